"""JAX functions, against `jax.jacrev`."""

import os
import pickle
import subprocess
import sys
from functools import cache, partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx
from jax import lax
from jax_models import MODELS, POINTS, call, filled, flax_cnn, flax_transformer, made, normal, plain_mlp, shaped
from oracle import assert_close, gram

import gradgram
from gradgram import Network

# These tests spend most of their time compiling, and XLA's older code generator takes half as long.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
QUICKLY = {"xla_backend_optimization_level": 0}


def jacobians(apply, params, points):
    """The outputs, and for each floating leaf an array of [point, output, weight]."""
    arrays, rest = eqx.partition(params, eqx.is_inexact_array)

    def outputs(arrays, point):
        return (apply(eqx.combine(arrays, rest), point).ravel(),) * 2

    run = jax.jit(jax.vmap(jax.jacrev(outputs, has_aux=True), (None, 0)), compiler_options=QUICKLY)
    found, values = run(arrays, points)
    return np.asarray(values), [np.asarray(each, float).reshape(*values.shape, -1) for each in jax.tree.leaves(found)]


def kernel_of(leaves):
    return gram(np.concatenate(leaves, axis=2))


def assert_matches(apply, params, points):
    network = Network.from_jax(apply, params, jax.tree.map(lambda each: each[0], points))
    outputs, leaves = jacobians(apply, params, points)
    assert_close(network(points), outputs)
    assert_close(gradgram.kernel(network, points, backend="cpu"), kernel_of(leaves))
    return network


@cache
def traced(model):
    apply, params, points = made(model)
    return Network.from_jax(apply, params, points[0]), points, *jacobians(apply, params, points)


def dense(params, x):
    return x @ params["w"] + params["b"]


def around(function, width=6):
    """A function between two layers, and points. At the point 0, all of the function's operands are 0."""
    params = {"w": shaped(3, width), "head": jax.eval_shape(lambda z: jnp.ravel(function(z)), shaped(width))}
    params = filled(params) | {"b": np.zeros(width, np.float32)}
    points = normal(POINTS, 3) * np.arange(POINTS, dtype=np.float32)[::-1, None]
    return lambda params, x: params["head"] * jnp.ravel(function(dense(params, x))), params, points


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("model", MODELS)
def test_an_architecture_has_the_kernel_of_jacrev(model, backend):
    network, points, outputs, leaves = traced(model)
    try:
        kernel = gradgram.kernel(network, jnp.asarray(points), backend=backend)
    except RuntimeError as error:
        if "no GPU adapter" not in str(error) or "GRADGRAM_REQUIRE_GPU" in os.environ:
            raise
        pytest.skip("there is no GPU adapter")
    assert_close(kernel, kernel_of(leaves))
    assert_close(network(points.reshape(POINTS, -1), backend=backend), outputs)


def test_layers_stay_whole():
    kinds = [(kind, len(tensors)) for kind, _, tensors in traced(MODELS[1])[0].layers]
    assert kinds == [("input", 0), ("dense", 2), ("gelu-tanh", 0), ("dense", 2), ("silu", 0), ("dense", 2)]
    assert [len(tensors) for kind, _, tensors in traced(flax_cnn)[0].layers if kind == "convolution"] == [2, 2, 2]


def each_of(*functions):
    return lambda z: jnp.concatenate([jnp.ravel(function(z)) for function in functions])


def stepped(z):
    def step(state, x):
        state = jnp.tanh(state * z[:2] + x)
        return state, state.sum()

    state, sums = lax.scan(step, z[4:], z.reshape(3, 2), reverse=True)
    return jnp.concatenate([state, sums, lax.fori_loop(0, 3, lambda at, own: own * jnp.cos(z[at]), z)])


@jax.custom_vjp
def cube(z):
    return z**3


cube.defvjp(lambda z: (z**3, z), lambda z, cotangent: (3 * z**2 * cotangent,))

ACTIVATIONS = """relu relu6 leaky_relu elu selu celu gelu silu softplus mish sigmoid log_sigmoid soft_sign hard_tanh
    hard_sigmoid hard_swish squareplus sparse_plus sparse_sigmoid glu standardize"""
MASK = np.array([True, False, True, True, False, True])

FUNCTIONS = {
    "activations": each_of(*(getattr(jax.nn, name) for name in ACTIVATIONS.split())),
    "kinks": each_of(
        partial(jax.nn.gelu, approximate=False),
        partial(jax.nn.leaky_relu, negative_slope=0.0),
        partial(jax.nn.elu, alpha=0.3),
        jnp.abs,
        jnp.max,
        jnp.min,
        lambda z: jnp.maximum(z, 0),
        lambda z: jnp.clip(z, 0, 1),
        lambda z: lax.clamp(0.0, z, 1.0),
        lambda z: jnp.logaddexp(z, z[::-1]),
    ),
    "arithmetic": each_of(
        lambda z: jnp.sinh(z / 4) + jnp.cosh(z / 4) * jnp.tan(z / 9) + jnp.exp2(z / 4) + lax.erf(z),
        lambda z: jnp.log1p(z**2) + (1 + z**2) ** -2 + (2 + jnp.sin(z)) ** jnp.cos(z),
        lambda z: z % 0.7 + z * (jnp.floor(z) + jnp.round(z + 2.5)) / 9,
        lambda z: z * ((7 * z).astype(int) // 3 % 4) * ((z > 0) ^ ~(z < 1) | jnp.any(z > 2)) / 4,
        lambda z: jnp.cumsum(z) + lax.cumsum(z, reverse=True) + jnp.var(z) + jnp.prod(jnp.tanh(z)),
        jax.grad(lambda z: jnp.tanh(z[1:] * z[:-1]).sum()),
    ),
    "moves": each_of(
        lambda z: lax.pad(z, z[0], [(-1, 2, 1)]),
        lambda z: jnp.pad(z.reshape(2, 3), 1, "reflect").T,
        lambda z: jnp.roll(jnp.tile(z, 2), 1)[::-3],
        lambda z: jnp.stack(jnp.unstack(z.reshape(2, 3))[::-1], axis=1),
        lambda z: z.at[np.array([7, 0])].get(mode="fill", fill_value=2),
        lambda z: z.at[1:3].set(z[:2] ** 2).at[np.array([0, 4, 0])].add(z[3:]),
        lambda z: lax.dynamic_update_slice(z, z[:2], [3]),
        lambda z: lax.reshape(z.reshape(2, 3), (6,), (1, 0)),
    ),
    "lookups": each_of(
        lambda z: z[jnp.argmin(z) - 3],
        lambda z: lax.dynamic_slice(z.reshape(2, 3), [jnp.argmax(z) % 2, jnp.argmax(z)], [1, 2]),
        lambda z: jnp.take_along_axis(z.reshape(2, 3), z.reshape(2, 3).argmax(1, keepdims=True), 1),
        lambda z: jnp.take(z.reshape(2, 3), (2 * z).astype(int), axis=1, mode="fill", fill_value=1),
        lambda z: z.reshape(3, 2)[(z > 0) * 2, (z > 1) * 1],
    ),
    "windows": each_of(
        lambda z: lax.reduce_window(z.reshape(2, 3), -jnp.inf, lax.max, (2, 2), (1, 1), "SAME"),
        lambda z: lax.reduce_window(z.reshape(3, 2), jnp.inf, lax.min, (2, 1), (1, 1), "VALID"),
        lambda z: lax.reduce_window(z, 0.0, lax.add, (2,), (2,), [(1, 2)], window_dilation=(2,)),
        lambda z: lax.conv_general_dilated(z[None, None], z[None, None, :2], (2,), [(-1, 2)]) / 9,
        lambda z: lax.conv_general_dilated(z[None, None], z[None, None, :2], (2,), [(4, 5)], (3,), (2,)) / 9,
    ),
    "control": each_of(
        stepped,
        jax.checkpoint(jax.jit(jnp.sin)),
        lambda z: cube(z / 4),
        lambda z: lax.cond(True, jnp.sin, jnp.sort, z),
        lambda z: lax.switch(jnp.argmax(z[:3]), [jnp.sin, jnp.cos, jnp.tanh], z),
        lambda z: jnp.where(z > 1, jnp.log(jnp.where(z > 1, z, 1)), z),
    ),
    "stopped gradients": each_of(
        lambda z: jnp.sin(z) * lax.stop_gradient(z),
        lambda z: z + lax.stop_gradient(jnp.floor(z) - z),
        jax.nn.logsumexp,
        lambda z: jax.nn.softmax(z, where=MASK),
        lambda z: jax.nn.softmax(z.reshape(3, 1, 2), axis=(0, 1)),
        lambda z: jax.nn.dot_product_attention(*[z.reshape(3, 1, 2)] * 3, is_causal=True),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_primitives_have_jaxs_slopes(name):
    assert_matches(*around(FUNCTIONS[name]))


@pytest.mark.parametrize(
    "ending",
    [
        jax.nn.softmax,
        jax.nn.log_softmax,
        lambda z: jax.vmap(jax.nn.softmax)(z[None]),
        lambda z: z - jax.nn.logsumexp(z),
        lambda z: jnp.exp(z - z.max()) / jnp.exp(z - z.max()).sum(),
    ],
)
def test_gradients_are_taken_before_a_final_softmax(ending):
    (apply, params, points), (_, _, logits, leaves) = made(plain_mlp), traced(plain_mlp)
    network = Network.from_jax(lambda params, x: ending(apply(params, x)), params, points[0])
    assert_close(gradgram.kernel(network, points), kernel_of(leaves))
    assert_close(network(points[1]).ravel(), ending(logits[1]).ravel())


def test_a_softmax_that_is_not_recognised_is_warned_of():
    params = filled({"w": shaped(3, 6), "b": shaped(6)})
    with pytest.warns(UserWarning, match="return the logits"):
        assert_matches(lambda params, x: jax.nn.softmax(dense(params, x), where=MASK), params, normal(POINTS, 3))


def test_a_quotient_by_the_sums_of_other_lanes_is_no_softmax():
    assert_matches(*around(lambda z: jnp.exp(z.reshape(2, 2) / 4) / jnp.exp(z.reshape(2, 2) / 4).sum(axis=1), 4))


def test_tensors_keep_their_names_and_shapes(tmp_path):
    (network, points, _, leaves), params = traced(flax_cnn), made(flax_cnn)[1]
    own = {
        jax.tree_util.keystr(path, simple=True, separator="."): each for path, each in jax.tree.leaves_with_path(params)
    }
    by_name, sizes = dict(zip(own, leaves, strict=True)), {name: np.abs(each) for name, each in own.items()}
    np.testing.assert_equal(network.tensors, jax.device_get(own))
    assert_close(network.gradients(points, 1), np.concatenate([by_name[name][:, 1] for name in network.tensors], 1))

    scaled = [by_name[name] * np.sqrt(sizes[name].ravel()) for name in own]
    assert_close(gradgram.kernel(network, points, step_sizes=sizes), kernel_of(scaled))
    first = kernel_of([by_name["params.Conv_0.kernel"], by_name["params.Conv_0.bias"]])
    assert_close(gradgram.kernel(network, points, only="params.Conv_0"), first)
    assert_close(gradgram.Map(network, points).layers()["params.Conv_0"].matrix("kernel"), first)

    network.save(tmp_path / "saved.safetensors")
    loaded = Network.load(tmp_path / "saved.safetensors")
    assert_close(gradgram.kernel(loaded, points), kernel_of(leaves))
    with pytest.raises(ValueError, match="only a network from from_jax"):
        loaded.to_pytree(params)


@pytest.mark.parametrize("model", [flax_cnn, MODELS[2], MODELS[3]])
def test_localized_weights_go_back_into_the_pytree(model):
    (apply, params, points), network = made(model), traced(model)[0]
    local = pickle.loads(pickle.dumps(gradgram.localize(network, points, untrained=True, iterations=5)))
    assert gradgram.localization(local, points) > gradgram.localization(network, points)
    assert_close(eqx.filter_jit(apply)(local.to_pytree(params), points[0]), local(points)[0])
    with pytest.raises(ValueError, match="params has no floating array"):
        local.to_pytree({})


def test_only_floating_arrays_that_have_gradients_are_trained():
    def apply(params, x):
        features = params["unit"](x @ lax.stop_gradient(params["frozen"]) @ mixing)
        return dense(params, features)[params["order"]] * params["scale"] + params["point"]

    mixing, others = normal(3, 3), {"unit": jnp.sin, "order": np.array([1, 0]), "scale": 2.0, "key": jax.random.key(0)}
    shapes = {"w": shaped(3, 2), "b": shaped(2), "point": shaped(), "frozen": shaped(3, 3), "spare": shaped(2)}
    network = assert_matches(apply, filled(shapes) | others, normal(POINTS, 3))
    assert set(network.tensors) == {"w", "b", "point#2"}
    assert network.notes == [
        "these tensors are fixed, not parameters: frozen",
        "these tensors play no part in the output: spare",
    ]


def test_flaxs_running_statistics_are_fixed():
    module, points = linen.Sequential([linen.Dense(4), linen.BatchNorm(True), linen.Dense(2)]), normal(POINTS, 3)
    variables = jax.tree.map(np.abs, filled(jax.eval_shape(module.init, jax.random.key(0), points[0])))
    _, leaves = jacobians(lambda own, x: module.apply(variables | {"params": own}, x), variables["params"], points)
    assert_close(gradgram.kernel(Network.from_jax(module.apply, variables, points[0]), points), kernel_of(leaves))


class Tied(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.first, self.second = nnx.Linear(3, 3, rngs=rngs), nnx.Linear(3, 3, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
        self.second.kernel = self.first.kernel

    def __call__(self, x):
        return self.second(self.dropout(jnp.tanh(self.norm(self.first(x)))))


def test_an_nnx_module_trains_its_params_and_a_shared_one_once():
    module, points = Tied(), normal(POINTS, 3)
    for layer, message in (module.dropout, "turn dropout off"), (module.norm, "training mode"):
        with pytest.raises(ValueError, match=message):
            Network.from_jax(call, module, points[0])
        layer.eval()
    graph, params, rest = nnx.split(module, nnx.Param, ...)
    expected = kernel_of(jacobians(lambda own, x: nnx.merge(graph, own, rest)(x), params, points)[1])
    for apply, tree in (call, module), (lambda state, x: nnx.merge(graph, state)(x), nnx.state(module)):
        network = Network.from_jax(apply, tree, points[0])
        assert set(network.tensors) == {"first.kernel", "first.bias", "norm.scale", "norm.bias", "second.bias"}
        assert_close(gradgram.kernel(network, points), expected)


def test_equinoxs_state_is_fixed():
    norm, state = eqx.nn.make_with_state(eqx.nn.BatchNorm)(3, "batch", inference=True, mode="ema")
    params = norm, jax.tree.map(jnp.ones_like, state)
    assert set(Network.from_jax(lambda own, x: own[0](x, own[1])[0], params, normal(3)).tensors) == {
        "0.weight",
        "0.bias",
    }


class Step(NamedTuple):
    state: jax.Array
    action: jax.Array


def test_several_inputs_come_by_name_by_position_or_flat():
    def apply(params, point):
        return dense(params, point.state)[point.action]

    params, points = filled({"w": shaped(3, 4), "b": shaped(4)}), Step(normal(POINTS, 3), np.arange(POINTS) % 4)
    expected = gradgram.kernel(assert_matches(apply, params, points), points)
    named = Network.from_jax(lambda params, x: apply(params, Step(**x)), params, {"state": [0.0] * 3, "action": 0})
    assert_close(gradgram.kernel(named, {"action": points.action, "state": points.state}), expected)
    assert_close(gradgram.kernel(named, np.column_stack(points)), expected)


@pytest.mark.parametrize("model", MODELS[-3:])
@pytest.mark.parametrize("token", [-1, 11])
def test_a_token_beyond_the_table_is_refused(model, token):
    with pytest.raises(ValueError, match="column 2 .* a whole number from 0 to 10"):
        gradgram.kernel(traced(model)[0], np.array([[1, 1, token, 1, 1]]))


def test_narrow_and_wide_floats():
    apply, params, points = made(plain_mlp)
    narrow, rows = jax.tree.map(lambda each: np.asarray(each).astype(jnp.bfloat16), (params, points))
    network = Network.from_jax(apply, narrow, rows[0])
    _, leaves = jacobians(apply, *jax.tree.map(np.float32, (narrow, rows)))
    assert_close(gradgram.kernel(network, jnp.asarray(rows)), kernel_of(leaves))
    assert network.to_pytree(narrow)[0][0].dtype == jnp.bfloat16

    with jax.enable_x64(True):
        wide, rows = jax.tree.map(lambda each: np.asarray(each, float) / 3, (params, points))
        found = gradgram.kernel(Network.from_jax(apply, wide, rows[0]), rows, backend="reference")
        assert_close(found, kernel_of(jacobians(apply, wide, rows)[1]), 1e-12)


def test_rounding_at_a_point_of_the_checks_own_is_no_reason_to_refuse():
    def apply(params, point):
        return jax.nn.softmax(dense(params, point[0]) - 1e9 * (1 - point[1])) * 2

    assert_matches(apply, filled({"w": shaped(3, 4), "b": shaped(4)}), (normal(POINTS, 3), np.tri(POINTS, 4)))


@jax.custom_vjp
def clipped(z):
    return z


clipped.defvjp(lambda z: (z, None), lambda _, cotangent: (jnp.clip(cotangent, -100, 100),))


@jax.custom_jvp
def spike(z):
    return (z > 0).astype(z.dtype)


spike.defjvps(lambda tangent, _, z: tangent / (1 + z**2))


@jax.custom_jvp
def steep_at_zero(z):
    return jnp.maximum(z, 0)


steep_at_zero.defjvps(lambda tangent, _, z: tangent * (z >= 0))

HERE = r"at \S*test_jax.py:\d+"


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda z: jnp.sort(z), f"primitive sort {HERE}"),
        (lambda z: z.at[z.argmax()].set(0), f"primitive scatter {HERE}.* indices that depend on the point"),
        (lambda z: z * (z.astype(int) & 1), f"primitive and {HERE}.* on integers"),
        (lambda z: lax.while_loop(lambda z: z.sum() > 1, lambda z: z / 2, z), f"primitive while {HERE}"),
        (lambda z: z * jax.random.bernoulli(jax.random.key(0), 0.5, z.shape), f"random numbers {HERE}"),
        (lambda z: z.astype(jnp.bfloat16), f"{HERE}.* gives bfloat16"),
        (lambda z: clipped(z), f"custom_vjp_call of clipped {HERE}"),
        (lambda z: spike(z), f"custom_jvp_call of spike {HERE}"),
        (steep_at_zero, "at the point 0, .* the gradient by b"),
        (lambda z: jnp.log(-1 - z**2), "not finite"),
        (lambda z: jnp.where(z > 9, jnp.nan, z), f"select_n {HERE} has a constant that is NaN"),
        (lambda z: eqx.error_if(z, z[0] > 9, "too large"), f"{HERE} is not supported"),
        (jnp.ones_like, "must depend on the point"),
    ],
)
def test_a_refusal_names_its_cause(function, message):
    apply, params, points = around(function)
    with pytest.raises(ValueError, match=message):
        Network.from_jax(apply, params, points[0])


def test_a_slip_in_the_trace_is_caught(monkeypatch):
    from gradgram._jax import writer

    monkeypatch.setitem(writer.RULES, "sin", writer.RULES["tanh"])
    apply, params, points = around(jnp.sin)
    with pytest.raises(ValueError, match="differs from JAX in its outputs"):
        Network.from_jax(apply, params, points[0])


def test_mistaken_arguments():
    params, x = filled({"w": shaped(3, 4), "b": shaped(4)}), normal(3)
    statistics = params | {"mean": x, "var": x}
    for error, message, *arguments in [
        (ValueError, r"batch of 6 points.*points\[0\]", dense, params, normal(POINTS, 3)),
        (ValueError, "batch of 6 points", lambda own, x: dense(own, x).squeeze(), params, normal(POINTS, 3)),
        (ValueError, "seems to be a batch", lambda own, x: own["w"].T @ x, params, normal(POINTS, 3)),
        (ValueError, r"example\[None\]", lambda own, x: dense(own, x)[:, 0], params, x),
        (ValueError, "also if the example is a tuple", lambda own, a, b: a, params, (x, x)),
        (ValueError, "jnp.where", lambda own, x: dense(own, x) if x[0] > 0 else x, params, x),
        (ValueError, "no floating array", dense, {"w": 1.0}, x),
        (ValueError, "cache.b may be trained or fixed", lambda own, x: dense(own["params"] | own["cache"], x), {"params": params, "cache": {"b": params["b"]}}, x),
        (ValueError, "mean may be trained or fixed", lambda own, x: dense(own, x - own["mean"]), statistics, x),
        (TypeError, "one array, not this tuple", lambda own, x: (dense(own, x), x), params, x),
        (TypeError, "returns int32", lambda own, x: dense(own, x).argmax(), params, x),
        (TypeError, "holds this dict", dense, params, {"a": {"b": x}}),
        (TypeError, "must be a function", params, dense, x),
    ]:  # fmt: skip
        with pytest.raises(error, match=message):
            Network.from_jax(*arguments)


def test_rows_that_meet_are_one_point():
    assert_matches(
        lambda own, x: jnp.cumsum(dense(own, x), 0), filled({"w": shaped(3, 2), "b": shaped(2)}), normal(4, 5, 3)
    )


def test_a_pickled_network_needs_no_jax():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).inputs, 'jax' in sys.modules)"
    given = pickle.dumps(traced(flax_transformer)[0])
    assert subprocess.check_output([sys.executable, "-c", script], input=given).split() == [b"5", b"False"]

"""An MLP, a CNN and a transformer block, each in plain JAX, in Flax and in Equinox.

Each function gives `apply`, the shapes of its parameters, and some points.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx
from jax import lax

POINTS, TOKENS, VOCABULARY, WIDTH = 6, 5, 11, 8


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def shaped(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def filled(shapes):
    """Random weights, drawn by NumPy: the libraries' own initializers take seconds to compile."""
    random = np.random.default_rng(1)

    def draw(leaf):
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf
        return jnp.asarray(random.normal(scale=0.4, size=leaf.shape).astype(leaf.dtype))

    return jax.tree.map(draw, shapes)


def tokens():
    """Rows that end in different numbers of zeros, which are padding."""
    ids = np.random.default_rng(0).integers(1, VOCABULARY, (POINTS, TOKENS), dtype=np.int32)
    return ids * (np.arange(TOKENS) < 2 + np.arange(POINTS)[:, None])


def call(module, x):
    return module(x)


def of_linen(module, points):
    return module.apply, jax.eval_shape(module.init, jax.random.key(0), points[0]), points


def of_equinox(make, points, apply=call):
    return apply, eqx.filter_eval_shape(make, jax.random.key(0)), points


def plain_mlp():
    def apply(layers, x):
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    return apply, [(shaped(a, b), shaped(b)) for a, b in [(4, 16), (16, 16), (16, 3)]], normal(POINTS, 4)


def flax_mlp():
    layers = [linen.Dense(16), linen.gelu, linen.Dense(16), linen.silu, linen.Dense(3)]
    return of_linen(linen.Sequential(layers), normal(POINTS, 4))


def equinox_mlp():
    return of_equinox(lambda key: eqx.nn.MLP(4, 3, 16, 2, jax.nn.softplus, key=key), normal(POINTS, 4))


def nnx_mlp():
    def make():
        rngs = nnx.Rngs(0)
        return nnx.Sequential(nnx.Linear(4, 16, rngs=rngs), nnx.elu, nnx.Linear(16, 3, rngs=rngs))

    return call, nnx.eval_shape(make), normal(POINTS, 4)


class Layer(NamedTuple):
    weight: jax.Array
    bias: jax.Array


def plain_cnn():
    def apply(params, image):
        first, second, head = params["first"], params["second"], params["head"]
        x = jax.nn.relu(lax.conv(image[None], first.weight, (1, 1), "SAME") + first.bias[:, None, None])
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        x = jnp.tanh(lax.conv(x, second.weight, (2, 2), "SAME") + second.bias[:, None, None])
        return head.weight @ x.ravel() + head.bias

    shapes = {"first": (4, 2, 3, 3), "second": (5, 4, 3, 3), "head": (3, 20)}
    return apply, {name: Layer(shaped(*own), shaped(own[0])) for name, own in shapes.items()}, normal(POINTS, 2, 8, 7)


class FlaxCNN(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.max_pool(linen.relu(linen.Conv(4, (3, 3))(x)), (3, 3), (2, 2), "SAME")
        x = linen.Conv(6, (2, 3), feature_group_count=2, kernel_dilation=(2, 1))(x)
        x = linen.leaky_relu(linen.GroupNorm(2, reduction_axes=(0, 1, 2))(x))
        x = linen.avg_pool(linen.ConvTranspose(3, (3, 3), (2, 2))(x), (2, 2), (2, 2))
        return linen.Dense(3)(x.ravel())


def flax_cnn():
    return of_linen(FlaxCNN(), normal(POINTS, 8, 7, 2))


def equinox_cnn():
    def make(key):
        layers = [
            eqx.nn.Conv2d(2, 4, 3, padding=1, key=key),
            eqx.nn.Lambda(jax.nn.relu),
            eqx.nn.MaxPool2d(2, 2),
            eqx.nn.ConvTranspose2d(4, 4, 3, stride=2, groups=2, key=key),
            eqx.nn.Lambda(jnp.tanh),
            eqx.nn.AvgPool2d(3, 3),
            eqx.nn.Lambda(jnp.ravel),
            eqx.nn.Linear(24, 3, key=key),
        ]
        return eqx.nn.Sequential(layers)

    return of_equinox(make, normal(POINTS, 2, 8, 7))


def plain_transformer():
    """Causal, with RMS normalization, and an output layer that is tied to the embedding."""

    def norm(x, gain):
        return gain * x * lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6)

    def apply(params, ids):
        x = params["embedding"][ids] + params["positions"]
        queries, keys, values = jnp.einsum("td,dkhc->khtc", norm(x, params["gains"][0]), params["qkv"])
        scores = jnp.where(jnp.tri(TOKENS, dtype=bool), queries @ keys.mT / 2, -jnp.inf)
        x += jnp.einsum("hts,hsc,hcd->td", jax.nn.softmax(scores), values, params["out"])
        gate, up = jnp.split(norm(x, params["gains"][1]) @ params["up"], 2, axis=-1)
        x += (jax.nn.silu(gate) * up) @ params["down"]
        return x[-1] @ params["embedding"].T

    shapes = {
        "embedding": shaped(VOCABULARY, WIDTH),
        "positions": shaped(TOKENS, WIDTH),
        "gains": shaped(2, WIDTH),
        "qkv": shaped(WIDTH, 3, 2, 4),
        "out": shaped(2, 4, WIDTH),
        "up": shaped(WIDTH, 24),
        "down": shaped(12, WIDTH),
    }
    return apply, shapes, tokens()


class FlaxTransformer(linen.Module):
    @linen.compact
    def __call__(self, ids):
        x, mask = linen.Embed(VOCABULARY, WIDTH)(ids), linen.make_attention_mask(ids > 0, ids > 0)
        x += linen.MultiHeadDotProductAttention(2)(linen.LayerNorm()(x), mask=mask)
        x += linen.Dense(WIDTH)(linen.gelu(linen.Dense(12)(linen.LayerNorm()(x))))
        return linen.Dense(3)(linen.Dropout(0.1, deterministic=True)(x.mean(axis=0)))


def flax_transformer():
    return of_linen(FlaxTransformer(), tokens())


def equinox_transformer():
    def make(key):
        return {
            "embedding": eqx.nn.Embedding(VOCABULARY, WIDTH, key=key),
            "norm": eqx.nn.LayerNorm(WIDTH),
            "attention": eqx.nn.MultiheadAttention(2, WIDTH, key=key),
            "mlp": eqx.nn.MLP(WIDTH, WIDTH, 12, 1, jax.nn.gelu, key=key),
            "head": eqx.nn.Linear(WIDTH, "scalar", key=key),
        }

    def apply(model, ids):
        x = jax.vmap(model["embedding"])(ids)
        normed = jax.vmap(model["norm"])(x)
        x += model["attention"](normed, normed, normed, mask=jnp.broadcast_to(ids > 0, (TOKENS, TOKENS)))
        return jax.vmap(model["head"])(x + jax.vmap(model["mlp"])(x))

    return of_equinox(make, tokens(), apply)


MODELS = [
    *(plain_mlp, flax_mlp, equinox_mlp, nnx_mlp),
    *(plain_cnn, flax_cnn, equinox_cnn),
    *(plain_transformer, flax_transformer, equinox_transformer),
]


def made(model):
    apply, shapes, points = model()
    return apply, filled(shapes), points

"""From a JAX function and its parameters to a network that has been checked against them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr

from .. import _core
from .._arrays import Array, Inputs
from .._layout import Layout
from .checks import Comparison, Function, compiled
from .custom import check_custom_derivatives
from .example import Example
from .inlining import Inliner
from .parameters import Parameters
from .plan import Plan
from .terms import INPUT, TENSOR, Term
from .writer import write

ONE_POINT = "give one point, such as points[0]"


class Traced(NamedTuple):
    core: _core.Network
    layout: Layout
    example: Inputs
    notes: tuple[str, ...]


def trace(apply: Callable[[Any, Any], Any], params: Any, point: Any) -> Traced:
    parameters, example = Parameters(params), Example(point)
    tensors = parameters.tensors()
    free = {name: each for name, each in tensors.items() if name not in parameters.fixed}
    if not free:
        raise ValueError("params has no floating array to train; it must be a pytree of JAX's or NumPy's arrays")

    def of_all(own: Mapping[str, Any], parts: Sequence[Any]) -> Any:
        return apply(parameters.tree(own), example.point(parts))

    def function(own: Mapping[str, Any], parts: Sequence[Any]) -> Any:
        """Of the free tensors alone. The fixed ones are traced by name too, to see which of them are read."""
        return of_all({name: jnp.asarray(tensors[name]) for name in parameters.fixed} | dict(own), parts)

    # On a GPU, JAX's products would otherwise keep too few digits to compare with.
    with jax.default_matmul_precision("highest"):
        jaxpr = _jaxpr(of_all, tensors, example)
        _check_is_one_point(function, free, example, jaxpr)
        inliner = Inliner()
        plan = Plan(inliner.call(jaxpr, _arguments(tensors, example))[0], parameters.fixed)
        graph, output = write(plan, example.width)
        check_custom_derivatives(plan, inliner.custom_calls)
        _check_roles(plan, parameters)
        shapes = {name: tensors[name].shape for name in plan.trained}
        core, layout = graph.lower(output, shapes, {name: tensors[name] for name in plan.fixed})
        core = core.with_weights([tensors[name] for name in layout.shapes], layout.places)
        Comparison(function, free, core, layout).check(example.probes())
    return Traced(core, layout, example.no_points(), _notes(plan, tensors))


def _jaxpr(function: Function, tensors: Mapping[str, Array], example: Example) -> ClosedJaxpr:
    try:
        jaxpr, result = jax.make_jaxpr(function, return_shape=True)(tensors, example.parts)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"apply must be traceable, as for jax.jit: use jnp and not NumPy, and jnp.where and not `if`. JAX says: {error}"
        ) from error
    except Exception as error:  # A function may object to a shape in any way that it likes.
        if example.rows and _result_shape(function, tensors, [part[0] for part in example.parts]) is not None:
            advice = f"it takes its first row, so the example seems to be a batch; {ONE_POINT}"
        elif _result_shape(function, tensors, [part[None] for part in example.parts]) is not None:
            advice = "it takes a batch of one, so give example[None]"
        else:
            advice = "it is called as apply(params, example), also if the example is a tuple"
        shapes = " and ".join(str(part.shape) for part in example.parts)
        raise ValueError(f"apply fails on a point of shape {shapes}: {advice}. The error is: {error}") from error
    if not isinstance(result, jax.ShapeDtypeStruct):
        raise TypeError(
            f"apply must return one array, not this {type(result).__name__}; "
            "choose one, as in lambda params, x: apply(params, x)[0]"
        )
    if not jnp.issubdtype(result.dtype, jnp.floating):
        raise TypeError(f"apply returns {result.dtype}, which has no gradient")
    return jaxpr


def _result_shape(function: Function, tensors: Mapping[str, Array], parts: list[Array]) -> tuple[int, ...] | None:
    try:
        return tuple(jax.eval_shape(function, tensors, parts).shape)
    except Exception:  # noqa: BLE001, since this only asks whether the function takes such a point.
        return None


def _check_is_one_point(function: Function, tensors: Mapping[str, Array], example: Example, jaxpr: ClosedJaxpr) -> None:
    """A function of any leading axes would take a whole batch for one point. Its rows then never meet."""
    rows, shape = example.rows or 0, jaxpr.out_avals[0].shape
    if rows < 2 or shape[:1] != (rows,):
        return
    of_one = _result_shape(function, tensors, [part[:1] for part in example.parts])
    if of_one is None or rows * math.prod(of_one) != math.prod(shape):
        return
    run, first, second = compiled(function), example.parts, example.probes()["a random point"]
    outputs = np.asarray(run(tensors, first))
    # Both halves are changed in turn, since in a causal model the later rows do not reach the earlier ones.
    for is_changed in (np.arange(rows) < rows // 2, np.arange(rows) >= rows // 2):
        mixed = [own.copy() for own in first]
        for own, other in zip(mixed, second, strict=True):
            own[is_changed] = other[is_changed]
        moves = (np.asarray(run(tensors, mixed)) != outputs).reshape(rows, -1).any(axis=1)
        if moves[~is_changed].any() or not moves.any():
            return
    raise ValueError(
        f"the example seems to be a batch of {rows} points, since apply treats each of its rows alone; {ONE_POINT}. "
        "If it is one point, let apply return its result flattened"
    )


def _arguments(tensors: Mapping[str, Array], example: Example) -> list[Term]:
    """In the order of the jaxpr's variables."""
    named = {name: Term(TENSOR, (), {"name": name}, each.shape, each.dtype) for name, each in tensors.items()}
    starts = accumulate((part.size for part in example.parts), initial=0)
    parts = [
        Term(INPUT, (), {"start": at}, own.shape, own.dtype) for own, at in zip(example.parts, starts, strict=False)
    ]
    return jax.tree.leaves((named, parts))


def _check_roles(plan: Plan, parameters: Parameters) -> None:
    """Refuses what may be trained by mistake."""
    if not plan.trained or not any(term.primitive == INPUT for term in plan.steps):
        raise ValueError("the result of apply must depend on the point, and have a gradient by an array in params")
    for name in (name for name in plan.trained if name in parameters.doubts):
        raise ValueError(
            f"{name} may be trained or fixed: {parameters.doubts[name]}. If it is fixed, pass only what is trained as "
            "params, and let apply close over the rest. If it is trained, choose other keys"
        )
    if parameters.statistics and parameters.statistics.isdisjoint(plan.fixed):
        raise ValueError(
            f"apply does not read the running statistics, such as {min(parameters.statistics)}, so batch normalization "
            "seems to be in training mode; use model.eval() or use_running_average=True, or leave them out of params"
        )


def _notes(plan: Plan, names: Iterable[str]) -> tuple[str, ...]:
    """They name the tensors that are not trained."""
    unused = [name for name in names if name not in plan.trained and name not in plan.fixed]
    groups = {"are fixed, not parameters": plan.fixed, "play no part in the output": unused}
    return tuple(f"these tensors {what}: {_listed(group)}" for what, group in groups.items() if group)


def _listed(names: Iterable[str], most: int = 8) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")

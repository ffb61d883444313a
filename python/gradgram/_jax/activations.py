"""The activations that JAX spells out in primitives, and that the engine has as one operator.

Each one's pattern is the trace of JAX's own function, so it follows JAX's spelling from version to version.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._graph import Graph, Symbol
from .inlining import Inliner
from .terms import CONSTANT, INPUT, Term


class Activation(NamedTuple):
    function: Callable[..., Any]
    #: It takes the graph, a symbol for each of the function's arrays, and then its numbers.
    write: Callable[..., Symbol]
    arrays: int = 1
    numbers: int = 0


def _leaky_relu(graph: Graph, x: Symbol, slope: float) -> Symbol:
    """At 0 the operator has its slope for negative values, and JAX has 1. So the operator is applied to −x."""
    if slope == 0:
        return graph("Add", x, graph("Relu", graph("Neg", x)))
    return graph("Mul", graph("LeakyRelu", graph("Neg", x), alpha=1 / slope), -slope)


def _log_add_exp(graph: Graph, a: Symbol, b: Symbol) -> Symbol:
    distance = graph("Abs", graph("Sub", a, b))
    return graph("Add", graph("Max", a, b), graph("Softplus", graph("Neg", distance)))


ACTIVATIONS = [
    Activation(jax.nn.relu, lambda graph, x: graph("Relu", x)),
    Activation(jax.nn.relu6, lambda graph, x: graph("Clip", graph("Relu", x), None, 6)),
    Activation(jax.nn.leaky_relu, _leaky_relu, numbers=1),
    Activation(jax.nn.elu, lambda graph, x, alpha: graph("Elu", x, alpha=alpha), numbers=1),
    Activation(jax.nn.celu, lambda graph, x, alpha: graph("Celu", x, alpha=alpha), numbers=1),
    Activation(jax.nn.gelu, lambda graph, x: graph("Gelu", x, approximate="tanh")),
    Activation(partial(jax.nn.gelu, approximate=False), lambda graph, x: graph("Gelu", x)),
    Activation(jax.nn.softplus, lambda graph, x: graph("Softplus", x)),
    Activation(jnp.logaddexp, _log_add_exp, arrays=2),
]


@cache
def _patterns() -> list[tuple[Activation, Term, list[Term]]]:
    """Each activation, its result, and the terms that stand for its arguments."""
    patterns = []
    for activation in ACTIVATIONS:
        count = activation.arrays + activation.numbers
        arguments = [Term(INPUT, (), {}, (), np.dtype(np.float32)) for _ in range(count)]
        jaxpr = jax.make_jaxpr(activation.function)(*[np.float32(0)] * count)
        patterns.append((activation, Inliner().call(jaxpr, arguments)[0], arguments))
    return patterns


def _matches(pattern: Term, term: Term, found: dict[Term, Term]) -> bool:
    """Shapes do not count, since every primitive in a pattern is elementwise."""
    if pattern.primitive == INPUT:
        return found.setdefault(pattern, term) is term
    if pattern.primitive == CONSTANT:
        return term.number is not None and math.isclose(term.number, pattern.params["value"], rel_tol=2e-7)
    return (
        (pattern.primitive, len(pattern.operands)) == (term.primitive, len(term.operands))
        and all(pattern.params.get(setting) == term.params.get(setting) for setting in ("name", "y"))
        and all(_matches(own, other, found) for own, other in zip(pattern.operands, term.operands, strict=True))
    )


def as_activation(term: Term) -> Term | None:
    """A term of the activation's arrays, with the same value, if this is the result of one."""
    for activation, pattern, arguments in _patterns():
        found: dict[Term, Term] = {}
        if _matches(pattern, term, found):
            arrays = tuple(found[each] for each in arguments[: activation.arrays])
            numbers = [found[each].number for each in arguments[activation.arrays :]]
            if None not in numbers and np.broadcast_shapes(*(each.shape for each in arrays)) == term.shape:
                return Term(
                    "activation", arrays, {"write": activation.write, "numbers": numbers}, term.shape, term.dtype
                )
    return None

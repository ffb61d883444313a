"""The rules for elementwise primitives and reductions."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import jax.numpy as jnp
from jax.lax import RoundingMethod

from ..._graph import POINT, Graph, Symbol, argmax
from ..terms import CUSTOM, Term

Rule: TypeAlias = Callable[..., Symbol | None]

#: ONNX's number for 64-bit integers.
INT64 = 7

#: The primitives that differ only in name. In a tie, `max` and `min` halve the gradient, as the operators do.
SAME = {
    "add": "Add",
    "add_any": "Add",
    "ceil": "Ceil",
    "cos": "Cos",
    "eq": "Equal",
    "erf": "Erf",
    "erfc": "Erfc",
    "exp": "Exp",
    "floor": "Floor",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "log": "Log",
    "logistic": "Sigmoid",
    "lt": "Less",
    "max": "Max",
    "min": "Min",
    "mul": "Mul",
    "ne": "Xor",
    "neg": "Neg",
    "pow": "Pow",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tanh": "Tanh",
}

REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min"}


def same(operator: str, graph: Graph, term: Term, *operands: Symbol) -> Symbol:
    return graph(operator, *operands)


def reduce(kind: str, graph: Graph, term: Term, x: Symbol) -> Symbol:
    return graph(f"Reduce{kind}", x, axes=term.params["axes"], keepdims=0, noop_with_empty_axes=1)


def of_truths(rule: Rule) -> Rule:
    """On integers, the logical primitives work bit by bit."""
    return lambda graph, term, *operands: rule(graph, term, *operands) if term.dtype == bool else None


def convert(graph: Graph, term: Term, x: Symbol) -> Symbol | None:
    if term.dtype == bool:
        return graph("Xor", x, 0)
    is_rounded = jnp.issubdtype(term.dtype, jnp.integer) and jnp.issubdtype(term.operands[0].dtype, jnp.floating)
    return graph("Cast", x, to=INT64) if is_rounded else x


def quotient(graph: Graph, term: Term, a: Symbol, b: Symbol) -> Symbol:
    """a / b, rounded toward 0."""
    if jnp.issubdtype(term.dtype, jnp.integer):
        # The engine multiplies by a reciprocal, which may leave a whole quotient just short.
        a = graph("Add", a, graph("Mul", graph("Sign", a), 0.5))
    return graph("Cast", graph("Div", a, b), to=INT64)


def divide(graph: Graph, term: Term, a: Symbol, b: Symbol) -> Symbol:
    return quotient(graph, term, a, b) if jnp.issubdtype(term.dtype, jnp.integer) else graph("Div", a, b)


def rounded(graph: Graph, term: Term, x: Symbol) -> Symbol:
    size = graph("Abs", x)
    whole = graph("Floor", graph("Add", size, 0.5))
    if term.params["rounding_method"] == RoundingMethod.TO_NEAREST_EVEN:
        even = graph("Mul", graph("Floor", graph("Mul", whole, 0.5)), 2)
        whole = graph("Where", graph("Equal", graph("Sub", whole, size), 0.5), even, whole)
    return graph("Mul", whole, graph("Sign", x))


def magnitude(graph: Graph, term: Term, x: Symbol) -> Symbol:
    """JAX's slope at 0 is 1."""
    return graph("Add", x, graph("Mul", graph("Relu", graph("Neg", x)), 2))


def hyperbolic(operator: str, graph: Graph, term: Term, x: Symbol) -> Symbol:
    return graph("Mul", graph(operator, graph("Exp", x), graph("Exp", graph("Neg", x))), 0.5)


def select(graph: Graph, term: Term, index: Symbol, *cases: Symbol) -> Symbol:
    if len(cases) == 2:
        return graph("Where", index, cases[1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = graph("Where", graph("Equal", index, number), case, chosen)
    return chosen


def softmax(operator: str, graph: Graph, term: Term, x: Symbol) -> Symbol:
    """The operator has one axis, so several are put last and joined."""
    axes = term.params["axes"]
    if len(axes) == 1:
        return graph(operator, x, axis=axes[0])
    order = [axis for axis in range(len(x.shape)) if axis not in axes] + list(axes)
    lanes = graph("Reshape", graph("Transpose", x, perm=order), [-1, math.prod(x.shape[axis] for axis in axes)])
    shares = graph("Reshape", graph(operator, lanes, axis=1), [x.shape[axis] for axis in order])
    return graph("Transpose", shares, perm=[order.index(axis) for axis in range(len(order))])


def stop_gradient(graph: Graph, term: Term, x: Symbol) -> Symbol:
    """No gradient flows into an embedding's row for padding, so x becomes that row of a table which has no other.

    The row's number is 0. It is made from the point, since only then is `Gather` a lookup.
    """
    first = graph("Gather", Symbol(POINT), 0, axis=1)
    row = graph("Gather", graph("Reshape", x, [1, -1]), graph("Greater", first, first), padding=0)
    return graph("Reshape", row, x.shape)


ARITHMETIC: dict[str, Rule] = {
    **{name: partial(same, operator) for name, operator in SAME.items()},
    **{name: of_truths(partial(same, name.title())) for name in ("and", "or", "xor", "not")},
    **{f"reduce_{name}": partial(reduce, kind) for name, kind in REDUCTIONS.items()},
    "reduce_and": of_truths(partial(reduce, "Min")),
    "reduce_or": of_truths(partial(reduce, "Max")),
    "argmax": lambda graph, term, x: argmax(graph, x, *term.params["axes"]),
    "argmin": lambda graph, term, x: argmax(graph, Symbol(graph("Neg", x).name, x.shape), *term.params["axes"]),
    "cumsum": lambda graph, term, x: graph("CumSum", x, term.params["axis"], reverse=int(term.params["reverse"])),
    "convert_element_type": convert,
    "div": divide,
    "rem": lambda graph, term, a, b: graph("Sub", a, graph("Mul", quotient(graph, term, a, b), b)),
    "round": rounded,
    "abs": magnitude,
    "square": lambda graph, term, x: graph("Mul", x, x),
    "integer_pow": lambda graph, term, x: graph("Pow", x, term.params["y"]),
    "rsqrt": lambda graph, term, x: graph("Reciprocal", graph("Sqrt", x)),
    "log1p": lambda graph, term, x: graph("Log", graph("Add", x, 1)),
    "expm1": lambda graph, term, x: graph("Sub", graph("Exp", x), 1),
    "exp2": lambda graph, term, x: graph("Exp", graph("Mul", x, math.log(2))),
    "tan": lambda graph, term, x: graph("Div", graph("Sin", x), graph("Cos", x)),
    "sinh": partial(hyperbolic, "Sub"),
    "cosh": partial(hyperbolic, "Add"),
    "is_finite": lambda graph, term, x: graph("Not", graph("IsInf", x)),
    "clamp": lambda graph, term, low, x, high: graph("Clip", x, low, high),
    "select_n": select,
    "stop_gradient": stop_gradient,
    "softmax": partial(softmax, "Softmax"),
    "log_softmax": partial(softmax, "LogSoftmax"),
    "activation": lambda graph, term, *arrays: term.params["write"](graph, *arrays, *term.params["numbers"]),
    CUSTOM: lambda graph, term, x: x,
}

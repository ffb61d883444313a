"""PyTorch's arithmetic in ONNX's operators.

A rule takes the graph and then its ATen operator's arguments, with a symbol for each tensor. It
gives the first result, or `None` if it does not cover these arguments.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch

from .._graph import Graph, Symbol
from .calls import undisturbed
from .layers import LAYERS

Rule: TypeAlias = Callable[..., Symbol | None]
Axes: TypeAlias = int | Sequence[int] | None

#: The operators that differ only in name.
SAME = {
    "_prelu_kernel": "PRelu",
    "abs": "Abs",
    "bitwise_and": "And",
    "bitwise_not": "Not",
    "bitwise_or": "Or",
    "bitwise_xor": "Xor",
    "bmm": "MatMul",
    "ceil": "Ceil",
    "cos": "Cos",
    "dot": "MatMul",
    "eq": "Equal",
    "erf": "Erf",
    "erfc": "Erfc",
    "exp": "Exp",
    "floor": "Floor",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "hardswish": "HardSwish",
    "isinf": "IsInf",
    "isnan": "IsNaN",
    "le": "LessOrEqual",
    "log": "Log",
    "logical_and": "And",
    "logical_not": "Not",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "lt": "Less",
    "maximum": "Max",
    "minimum": "Min",
    "mish": "Mish",
    "mm": "MatMul",
    "mul": "Mul",
    "mv": "MatMul",
    "ne": "Xor",
    "neg": "Neg",
    "pow": "Pow",
    "reciprocal": "Reciprocal",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "sign": "Sign",
    "silu": "Swish",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
    "where": "Where",
}


def same(operator: str, graph: Graph, *operands: Any) -> Symbol:
    return graph(operator, *operands)


def times(graph: Graph, x: Any, factor: float) -> Any:
    return x if factor == 1 else graph("Mul", x, factor)


def addmm(graph: Graph, bias: Symbol, a: Symbol, b: Symbol, beta: float = 1, alpha: float = 1) -> Symbol:
    return graph("Add", times(graph, graph("MatMul", a, b), alpha), times(graph, bias, beta))


def elu(graph: Graph, x: Symbol, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return times(graph, graph("Elu", x, alpha=alpha), scale) if input_scale == 1 else None


def softplus(graph: Graph, x: Symbol, beta: float = 1, threshold: float = 20) -> Any:
    """From a threshold of 15 up, torch's turn to a straight line is within float32's rounding."""
    steep = times(graph, x, beta)
    curve = times(graph, graph("Softplus", steep), 1 / beta)
    return curve if threshold >= 15 else graph("Where", graph("Greater", steep, threshold), x, curve)


def reduce(kind: str, graph: Graph, x: Symbol, dim: Axes = None, keepdim: bool = False, dtype: Any = None) -> Symbol:
    axes = [dim] if isinstance(dim, int) else list(dim or [])
    return graph(f"Reduce{kind}", x, axes=axes, keepdims=int(keepdim))


def extreme(kind: str, graph: Graph, x: Symbol, dim: int | None = None, keepdim: bool = False) -> Symbol:
    """Along an axis, `max` and `min` give the whole gradient to the first of several equal elements."""
    return graph(
        f"Reduce{kind}", x, axes=[] if dim is None else [dim], keepdims=int(keepdim), first=int(dim is not None)
    )


def _slope_at(bound: Any) -> float:
    """That of `clamp` at its bound, which differs between versions of torch."""
    with undisturbed():
        x = torch.zeros((), requires_grad=True, device="cpu")
        return float(torch.autograd.grad(x.clamp(min=bound), x)[0])


#: Where the bound is a number, and where it is a tensor.
CLAMP_SLOPES = _slope_at(0.0), _slope_at(torch.zeros((), device="cpu"))


def clamp(graph: Graph, x: Symbol, low: Any = None, high: Any = None) -> Symbol:
    return graph("Clip", x, low, high, tie=CLAMP_SLOPES[isinstance(low, Symbol) or isinstance(high, Symbol)])


def norm(
    graph: Graph, x: Symbol, ord: float = 2, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Symbol | None:
    if ord == math.inf:
        return reduce("Max", graph, graph("Abs", x), dim, keepdim)
    return reduce(f"L{ord:g}", graph, x, dim, keepdim) if ord in (1, 2) else None


def distances(graph: Graph, a: Symbol, b: Symbol, p: float, mode: Any) -> Symbol | None:
    return norm(graph, graph("Sub", graph("Unsqueeze", a, [-2]), graph("Unsqueeze", b, [-3])), p, -1)


def variance(
    graph: Graph, x: Symbol, dim: Sequence[int] | None = None, correction: float | None = None, keepdim: bool = False
) -> Symbol:
    count = math.prod([x.shape[axis] for axis in dim] if dim else x.shape)
    squares = reduce("SumSquare", graph, graph("Sub", x, reduce("Mean", graph, x, dim, True)), dim, keepdim)
    return graph("Div", squares, count - (1 if correction is None else correction))


def pad(graph: Graph, x: Symbol, pads: Sequence[int], value: float = 0) -> Symbol | None:
    axes = [-1 - axis for axis in range(len(pads) // 2)]
    return graph("Pad", x, [*pads[::2], *pads[1::2]], value, axes) if min(pads) >= 0 else None


RULES: dict[str, Rule] = {name: partial(same, operator) for name, operator in SAME.items()} | {
    "add": lambda graph, a, b, alpha=1: graph("Add", a, times(graph, b, alpha)),
    "sub": lambda graph, a, b, alpha=1: graph("Sub", a, times(graph, b, alpha)),
    "rsub": lambda graph, a, b, alpha=1: graph("Sub", b, times(graph, a, alpha)),
    "div": lambda graph, a, b, rounding_mode=None: None if rounding_mode else graph("Div", a, b),
    "rsqrt": lambda graph, x: graph("Reciprocal", graph("Sqrt", x)),
    "log1p": lambda graph, x: graph("Log", graph("Add", x, 1)),
    "expm1": lambda graph, x: graph("Sub", graph("Exp", x), 1),
    "addmm": addmm,
    "leaky_relu": lambda graph, x, slope=0.01: graph("LeakyRelu", x, alpha=slope),
    "elu": elu,
    "celu": lambda graph, x, alpha=1: graph("Celu", x, alpha=alpha),
    "gelu": lambda graph, x, approximate="none": graph("Gelu", x, approximate=approximate),
    "softplus": softplus,
    "log_sigmoid_forward": lambda graph, x: graph("Neg", graph("Softplus", graph("Neg", x))),
    "hardsigmoid": lambda graph, x: graph("HardSigmoid", x, alpha=1 / 6),
    "hardtanh": lambda graph, x, low=-1, high=1: graph("Clip", x, low, high),
    "clamp": clamp,
    "clamp_min": clamp,
    "clamp_max": lambda graph, x, high: clamp(graph, x, None, high),
    "_softmax": lambda graph, x, dim, widen: graph("Softmax", x, axis=dim),
    "_log_softmax": lambda graph, x, dim, widen: graph("LogSoftmax", x, axis=dim),
    "sum": partial(reduce, "Sum"),
    "mean": partial(reduce, "Mean"),
    "prod": partial(reduce, "Prod"),
    "max": partial(extreme, "Max"),
    "amax": partial(reduce, "Max"),
    "min": partial(extreme, "Min"),
    "amin": partial(reduce, "Min"),
    "logsumexp": partial(reduce, "LogSumExp"),
    "linalg_vector_norm": norm,
    "_cdist_forward": distances,
    "var": variance,
    "std": lambda graph, *arguments, **keywords: graph("Sqrt", variance(graph, *arguments, **keywords)),
    "constant_pad_nd": pad,
    "cumsum": lambda graph, x, dim, dtype=None: graph("CumSum", x, dim),
    "any": lambda graph, x, dim=None, keepdim=False: reduce("Max", graph, graph("Xor", x, 0), dim, keepdim),
    "all": lambda graph, x, dim=None, keepdim=False: reduce("Min", graph, graph("Xor", x, 0), dim, keepdim),
    **LAYERS,
}

#: The operators that only move values about, and which of their arguments hold those values.
MOVES = {
    "_unsafe_index": (0,),
    "cat": (0,),
    "copy": (0, 1),
    "embedding": (0,),
    "flip": (0,),
    "gather": (0,),
    "index": (0,),
    "index_select": (0,),
    "repeat": (0,),
    "roll": (0,),
    "stack": (0,),
}

#: Those whose result has the values of their first argument, unless it rounds them.
COPIES = {"_to_copy", "clone", "convert_element_type"}

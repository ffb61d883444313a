"""The rules for layers that work on images and on sequences of tokens."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._graph import Graph, Symbol, argmax

#: A softmax's lane is wholly masked if its largest value is below this. The engine holds ∞ as 1e30.
MASKED = -0.75e30


def _each(numbers: int | Sequence[int], axes: int) -> list[int]:
    listed = [numbers] if isinstance(numbers, int) else list(numbers)
    return listed * axes if len(listed) == 1 else listed


def convolution(graph: Graph, x: Symbol, weight: Symbol, bias: Symbol | None, *settings: Any) -> Symbol:
    stride, padding, dilation, is_transposed, extra, groups = settings
    axes = len(weight.shape) - 2
    window = {"strides": _each(stride, axes), "pads": 2 * _each(padding, axes), "dilations": _each(dilation, axes)}
    if is_transposed:
        return graph("ConvTranspose", x, weight, bias, group=groups, output_padding=_each(extra, axes), **window)
    return graph("Conv", x, weight, bias, group=groups, **window)


def _pool(graph: Graph, operator: str, axes: int, x: Symbol, **attributes: Any) -> Symbol:
    """torch also pools an array that has no axis for the batch."""
    if len(x.shape) > axes + 1:
        return graph(operator, x, **attributes)
    return graph("Squeeze", graph(operator, graph("Unsqueeze", x, [0]), **attributes), [0])


def _window(axes: int, size: Sequence[int], stride: Sequence[int], padding: Any) -> dict[str, list[int]]:
    return {"kernel_shape": _each(size, axes), "strides": _each(stride or size, axes), "pads": 2 * _each(padding, axes)}


def max_pool(
    axes: int,
    graph: Graph,
    x: Symbol,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil: bool = False,
) -> Symbol:
    window = _window(axes, size, stride, padding)
    return _pool(graph, "MaxPool", axes, x, dilations=_each(dilation, axes), ceil_mode=int(ceil), **window)


def average_pool(
    axes: int,
    graph: Graph,
    x: Symbol,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Symbol | None:
    settings = {
        "ceil_mode": int(ceil),
        "count_include_pad": int(counts_padding),
        **_window(axes, size, stride, padding),
    }
    return _pool(graph, "AveragePool", axes, x, **settings) if divisor is None else None


def adaptive_pool(kind: str, graph: Graph, x: Symbol, lengths: Sequence[int]) -> Symbol:
    return _pool(graph, f"Adaptive{kind}Pool", len(lengths), x, output_shape=list(lengths))


def layer_norm(graph: Graph, x: Symbol, shape: Sequence[int], gain: Any, bias: Any, epsilon: float) -> Symbol:
    return graph("LayerNormalization", x, gain, bias, axis=-len(shape), epsilon=epsilon)


def batch_norm(graph: Graph, x: Symbol, gain: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Symbol:
    """Instance normalization is a batch normalization, in training, of one point."""
    is_training, _momentum, epsilon = settings
    if is_training:
        return graph("InstanceNormalization", x, gain, bias, epsilon=epsilon)
    return graph("BatchNormalization", x, gain, bias, mean, variance, epsilon=epsilon)


def group_norm(graph: Graph, x: Symbol, gain: Any, bias: Any, *settings: Any) -> Symbol:
    *_lengths, groups, epsilon = settings
    return graph("GroupNormalization", x, gain, bias, num_groups=groups, epsilon=epsilon)


def safe_softmax(graph: Graph, x: Symbol, dim: int, dtype: Any = None) -> Symbol:
    """Attention's softmax, which gives 0 where all of a lane is masked."""
    is_live = graph("Greater", graph("ReduceMax", x, axes=[dim], first=1), MASKED)
    return graph("Mul", graph("Softmax", x, axis=dim), is_live)


def embedding(graph: Graph, table: Symbol, tokens: Symbol, padding: int = -1, *_: Any) -> Symbol:
    return graph("Gather", table, tokens, **({"padding": padding} if padding >= 0 else {}))


def index(graph: Graph, x: Symbol, indices: Sequence[Symbol | None]) -> Symbol | None:
    """With an array of indices for one axis, or for each of the first few."""
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    wrapped = {
        axis: graph("Add", each, graph("Mul", graph("Less", each, 0), x.shape[axis])) for axis, each in given.items()
    }
    if len(given) == 1:
        return graph("Gather", x, *wrapped.values(), axis=len(indices) - 1)
    if len(given) < len(indices):
        return None
    steps = (graph("Mul", each, math.prod(x.shape[axis + 1 : len(given)])) for axis, each in wrapped.items())
    return graph("Gather", graph("Reshape", x, [-1, *x.shape[len(given) :]]), graph("Sum", *steps))


def gather(graph: Graph, x: Symbol, dim: int, indices: Symbol, sparse_grad: bool = False) -> Symbol | None:
    rank = len(x.shape)
    along = [
        graph("Reshape", list(range(length)), [-1] + [1] * (rank - 1 - axis))
        for axis, length in enumerate(indices.shape)
    ]
    along[dim] = indices
    return index(graph, x, along)


LAYERS: dict[str, Callable[..., Symbol | None]] = {
    "convolution": convolution,
    **{f"max_pool{axes}d_with_indices": partial(max_pool, axes) for axes in (2, 3)},
    **{f"avg_pool{axes}d": partial(average_pool, axes) for axes in (2, 3)},
    **{f"_adaptive_avg_pool{axes}d": partial(adaptive_pool, "Average") for axes in (2, 3)},
    **{f"adaptive_max_pool{axes}d": partial(adaptive_pool, "Max") for axes in (2, 3)},
    "native_layer_norm": layer_norm,
    "native_batch_norm": batch_norm,
    "cudnn_batch_norm": batch_norm,
    "native_group_norm": group_norm,
    "_safe_softmax": safe_softmax,
    "argmax": argmax,
}

#: The rules for the operators that only move values about, where their indices depend on the input.
LOOKUPS: dict[str, Callable[..., Symbol | None]] = {
    "embedding": embedding,
    "gather": gather,
    "index": index,
    "index_select": lambda graph, x, dim, indices: graph("Gather", x, indices, axis=dim),
}

#: Which argument of a layer is its bias.
BIASES = {"addmm": 0, "convolution": 2, "native_batch_norm": 2, "native_group_norm": 2, "native_layer_norm": 3}

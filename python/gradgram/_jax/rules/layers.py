"""The rules for products, convolutions and pooling."""

import math
from collections.abc import Sequence
from functools import partial
from string import ascii_letters

import numpy as np

from ..._arrays import Array
from ..._graph import Graph, Symbol
from ..terms import Term, numbered
from .arithmetic import Rule


def dot_general(graph: Graph, term: Term, a: Symbol, b: Symbol) -> Symbol:
    (a_summed, b_summed), (a_stacked, b_stacked) = term.params["dimension_numbers"]
    partners = dict(zip([*b_summed, *b_stacked], [*a_summed, *a_stacked], strict=True))
    left = ascii_letters[: len(a.shape)]
    right = "".join(ascii_letters[partners.get(axis, len(left) + axis)] for axis in range(len(b.shape)))
    result = [left[axis] for axis in a_stacked] + [each for each in left + right if (each in left) != (each in right)]
    return graph("Einsum", a, b, equation=f"{left},{right}->{''.join(result)}")


def _is_transposed(convolution: Term) -> bool:
    return any(step > 1 for step in convolution.params["lhs_dilation"])


def filter_places(convolution: Term) -> Array:
    """The filters as ONNX's operator takes them, by their places in JAX's array."""
    places = numbered(convolution.operands[1].shape).transpose(convolution.params["dimension_numbers"].rhs_spec)
    if not _is_transposed(convolution):
        return places
    groups, (outputs, inputs, *taps) = convolution.params["feature_group_count"], places.shape
    swapped = places.reshape(groups, outputs // groups, inputs, *taps).swapaxes(1, 2)
    return np.flip(swapped.reshape(groups * inputs, outputs // groups, *taps), tuple(range(2, places.ndim)))


def _cropped(graph: Graph, x: Symbol, margins: Array, steps: Sequence[int] | None = None) -> Symbol:
    """Without so many positions before and after each axis of the grid, and with every so many of the rest."""
    if not margins.any() and set(steps or [1]) == {1}:
        return x
    ends = [-after or 2**31 for after in margins[1]]
    return graph("Slice", x, margins[0], ends, range(2, 2 + len(ends)), steps)


def convolution(graph: Graph, term: Term, x: Symbol, weights: Symbol) -> Symbol | None:
    params, layouts, places = term.params, term.params["dimension_numbers"], filter_places(term)
    if params["batch_group_count"] != 1 or places.ndim < 3:
        return None
    x = graph("Transpose", x, perm=layouts.lhs_spec)
    filters = graph("Gather", graph("Reshape", weights, [-1]), places)
    settings = {"group": params["feature_group_count"], "dilations": params["rhs_dilation"]}
    pads, strides = np.array(params["padding"]).T, params["window_strides"]
    if _is_transposed(term):
        # The operator starts from every window that meets the input, and its padding takes outputs away.
        cuts = (np.array(places.shape[2:]) - 1) * params["rhs_dilation"] - pads
        taken, (before, after) = cuts.clip(min=0).ravel(), (-cuts).clip(min=0)
        spacing = params["lhs_dilation"]
        result = graph("ConvTranspose", x, filters, strides=spacing, pads=taken, output_padding=after, **settings)
        if any(before):
            result = graph("Pad", result, [0, 0, *before, *[0] * places.ndim])
        result = _cropped(graph, result, np.zeros_like(pads), strides)
    else:
        x = _cropped(graph, x, (-pads).clip(min=0))
        result = graph("Conv", x, filters, strides=strides, pads=pads.clip(min=0).ravel(), **settings)
    return graph("Transpose", result, perm=np.argsort(layouts.out_spec))


def pool(kind: str, graph: Graph, term: Term, x: Symbol) -> Symbol | None:
    """The axes along which the window does not slide become the operator's channels."""
    sizes, strides, pads = (term.params[name] for name in ("window_dimensions", "window_strides", "padding"))
    if set(term.params["base_dilation"]) - {1} or np.min(pads, initial=0) < 0:
        return None
    axes = range(len(x.shape))
    grid = [axis for axis in axes if (sizes[axis], strides[axis], *pads[axis]) != (1, 1, 0, 0)]
    if not grid:
        return x
    order = [axis for axis in axes if axis not in grid] + grid
    window = {
        "kernel_shape": [sizes[axis] for axis in grid],
        "strides": [strides[axis] for axis in grid],
        "dilations": [term.params["window_dilation"][axis] for axis in grid],
        "pads": [pads[axis][side] for side in (0, 1) for axis in grid],
    }
    image = graph("Reshape", graph("Transpose", x, perm=order), [1, -1, *(x.shape[axis] for axis in grid)])
    if kind == "sum":
        pooled = graph("Mul", graph("AveragePool", image, count_include_pad=1, **window), math.prod(sizes))
    elif kind == "max":
        pooled = graph("MaxPool", image, **window)
    else:
        pooled = graph("Neg", graph("MaxPool", graph("Neg", image), **window))
    unfolded = graph("Reshape", pooled, [term.shape[axis] for axis in order])
    return graph("Transpose", unfolded, perm=np.argsort(order))


LAYERS: dict[str, Rule] = {
    "dot_general": dot_general,
    "conv_general_dilated": convolution,
    **{f"reduce_window_{kind}": partial(pool, kind) for kind in ("sum", "max", "min")},
}

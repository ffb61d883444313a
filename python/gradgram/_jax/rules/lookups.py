"""`gather` and `dynamic_slice` at indices that depend on the point, as an embedding's do."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from ..._graph import POINT, Graph, Symbol
from ..._layout import Shape
from ..terms import INPUT, Elements, Term, numbered
from .arithmetic import Rule


def dynamic_slice(graph: Graph, term: Term, table: Symbol, *starts: Symbol) -> Symbol:
    sizes, checked = term.params["slice_sizes"], {}
    axes = [axis for axis, size in enumerate(sizes) if size < table.shape[axis]]
    for axis in axes:
        checked[axis] = graph("Clip", starts[axis], 0, table.shape[axis] - sizes[axis])
        if [sizes[each] for each in axes] == [1]:
            checked[axis] = _tokens(graph, Elements.of(term.operands[1 + axis]), table.shape[axis]) or checked[axis]
    return _windows(graph, table, checked, (), sizes)


def gather(graph: Graph, term: Term, table: Symbol, indices: Symbol) -> Symbol:
    numbers, sizes, fill = (term.params[name] for name in ("dimension_numbers", "slice_sizes", "fill_value"))
    batch, mode = indices.shape[:-1], term.params["mode"]
    fills = mode == GatherScatterMode.FILL_OR_DROP and fill is not None and not np.isnan(fill)
    limits = [table.shape[axis] - sizes[axis] for axis in numbers.start_index_map]
    clipped = graph("Clip", indices, 0, limits)
    columns = {axis: column for column, axis in enumerate(numbers.start_index_map) if limits[column]}

    starts: dict[int, Any] = {axis: graph("Gather", clipped, column, axis=-1) for axis, column in columns.items()}
    for axis, own in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True):
        starts[axis] = np.indices(batch)[own]
    if [sizes[axis] for axis in starts] == [1] and not fills:
        for axis, column in columns.items():
            starts[axis] = _tokens(graph, _column(term.operands[1], column), table.shape[axis]) or starts[axis]

    picked = _windows(graph, table, starts, batch, sizes)
    if fills:
        is_within = graph("ReduceMin", graph("Equal", indices, clipped), axes=[-1], keepdims=0)
        picked = graph("Where", graph("Reshape", is_within, [*batch, *[1] * len(sizes)]), picked, fill)
    # The result has the windows' axes at `offset_dims`, but for those of one element that were dropped.
    order = [axis for axis in range(len(term.shape)) if axis not in numbers.offset_dims] + list(numbers.offset_dims)
    picked = graph("Reshape", picked, [term.shape[axis] for axis in order])
    return graph("Transpose", picked, perm=np.argsort(order))


def _windows(graph: Graph, table: Symbol, starts: Mapping[int, Any], batch: Shape, sizes: Sequence[int]) -> Symbol:
    """The windows of these sizes, as [*batch, *sizes]. Each start has the batch's shape. Other axes start at 0."""
    moving = sorted(starts)
    order = moving + [axis for axis in range(len(sizes)) if axis not in starts]
    lengths, rest = [table.shape[axis] for axis in moving], order[len(moving) :]
    if any(sizes[axis] < table.shape[axis] for axis in rest):
        rows = graph("Slice", table, [0] * len(rest), [sizes[axis] for axis in rest], rest)
    else:
        rows = table
    rows = graph("Reshape", graph("Transpose", rows, perm=order), [-1, *(sizes[axis] for axis in rest)])

    offsets = numbered(tuple(lengths))[tuple(slice(sizes[axis]) for axis in moving)]
    parts: list[Any] = [] if moving and offsets.size == 1 else [np.broadcast_to(offsets, batch + offsets.shape)]
    for at, axis in enumerate(moving):
        start, stride = graph("Reshape", starts[axis], [*batch, *[1] * len(moving)]), math.prod(lengths[at + 1 :])
        parts.append(start if stride == 1 else graph("Mul", start, stride))
    picked = graph("Gather", rows, parts[0] if len(parts) == 1 else graph("Sum", *parts))
    return graph("Transpose", picked, perm=[*range(len(batch)), *(len(batch) + np.argsort(order))])


def _column(indices: Term, column: int) -> Elements:
    """The indices for one axis. Those for several have often just been joined."""
    if indices.primitive == "concatenate" and {each.shape for each in indices.operands} == {(*indices.shape[:-1], 1)}:
        indices, column = indices.operands[column], 0
    return Elements(indices, numbered(indices.shape)[..., column])


def _tokens(graph: Graph, indices: Elements, rows: int) -> Symbol | None:
    """The point's own numbers, if the indices are those but for JAX's wrapping of negative ones.

    The engine refuses a point whose token is not in the table, where JAX would read another row or give NaN.
    It can only do so if the lookup reads the point directly.
    """
    indices = indices.origin()
    if indices.term.primitive == "select_n":
        test, plain, wrapped, *_ = indices.term.operands
        steps = [
            (each.primitive, *each.operands[:1], *(own.number for own in each.operands[1:])) for each in (test, wrapped)
        ]
        if steps == [("lt", plain, 0), ("add", plain, rows)]:
            indices = indices.operand(1).origin()
    if indices.term.primitive != INPUT:
        return None
    return graph("Gather", graph("Reshape", Symbol(POINT), [-1]), indices.term.params["start"] + indices.places)


LOOKUPS: dict[str, Rule] = {"dynamic_slice": dynamic_slice, "gather": gather}

"""The rules for primitives that move values to places which are the same for every point."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..._graph import Graph, Symbol
from ..terms import CONSTANT, VIEWS, Term, aligned, numbered
from .arithmetic import Rule

#: For each primitive, the operands that hold the values. The others are indices.
VALUES = {
    "dynamic_slice": [0],
    "dynamic_update_slice": [0, 1],
    "gather": [0],
    "pad": [0, 1],
    "scatter": [0, 2],
    "split": [0],
    "tile": [0],
    "unstack": [0],
}


def has_fixed_indices(term: Term) -> bool:
    values = VALUES[term.primitive]
    return all(each.primitive == CONSTANT for at, each in enumerate(term.operands) if at not in values)


def _joined(graph: Graph, arrays: Sequence[Any]) -> Symbol:
    return graph("Concat", *(graph("Reshape", each, [-1]) for each in arrays), axis=0)


def move(graph: Graph, term: Term, *operands: Symbol) -> Symbol | None:
    """JAX itself says where the values go, when it applies the primitive to their numbers."""
    if not has_fixed_indices(term):
        return None
    arguments, arrays, count = [each.params.get("value") for each in term.operands], list[Any](), 0
    for at in VALUES[term.primitive]:
        arguments[at] = (count + numbered(operands[at].shape)).astype(np.int32)
        arrays.append(operands[at])
        count += term.operands[at].size
    params = dict(term.params)
    bind, fill = params.pop("bind"), params.get("fill_value")
    results = bind(*arguments, **params | ({"fill_value": count} if "fill_value" in params else {}))
    places = np.asarray(results[term.result] if isinstance(results, Sequence) else results)
    if (places == count).any():
        if fill is None or np.isnan(fill):
            raise ValueError(f"the gather{term.where} has an index beyond its array, and so gives NaN")
        arrays.append(fill)
    return graph("Gather", _joined(graph, arrays), places)


def scatter_add(graph: Graph, term: Term, x: Symbol, _indices: Symbol, updates: Symbol) -> Symbol | None:
    """Each element gathers its own updates, and zeros to make their count the same for all."""
    if term.operands[1].primitive != CONSTANT:
        return None
    params, indices, count = dict(term.params), term.operands[1].params["value"], term.operands[2].size
    bind = params.pop("bind")
    # The transpose brings each update the number of its element, from 1 up, or 0 if it is dropped.
    zeros = [np.zeros(each.shape, np.float32) for each in (x, updates)]
    transpose = jax.vjp(lambda own: bind(zeros[0], indices, own, **params), zeros[1])[1]
    targets = np.asarray(transpose((1 + numbered(x.shape)).astype(np.float32))[0], int).ravel()
    order = np.argsort(targets, kind="stable")
    ranks = np.arange(count) - np.searchsorted(targets[order], targets[order])
    table = np.full((1 + term.size, 1 + ranks.max()), count)
    table[targets[order], ranks] = order
    sums = graph("ReduceSum", graph("Gather", _joined(graph, [updates, 0]), table[1:]), axes=[1], keepdims=0)
    return graph("Add", x, graph("Reshape", sums, x.shape))


def view(graph: Graph, term: Term, x: Symbol) -> Symbol:
    return graph("Gather", graph("Reshape", x, [-1]), VIEWS[term.primitive](numbered(x.shape), term.params))


def reshape(graph: Graph, term: Term, x: Symbol) -> Symbol:
    return view(graph, term, x) if term.params["dimensions"] else graph("Reshape", x, term.shape)


def slice_(graph: Graph, term: Term, x: Symbol) -> Symbol:
    return graph("Slice", x, term.params["start_indices"], term.params["limit_indices"], None, term.params["strides"])


def broadcast(graph: Graph, term: Term, x: Symbol) -> Symbol:
    return graph("Expand", graph("Reshape", x, aligned(x.shape, term.params)), term.shape)


def stack(graph: Graph, term: Term, *rows: Symbol) -> Symbol:
    axis = term.params["axis"]
    return graph("Concat", *(graph("Unsqueeze", row, [axis]) for row in rows), axis=axis)


MOVES: dict[str, Rule] = {
    **dict.fromkeys(VALUES, move),
    "broadcast_in_dim": broadcast,
    "concatenate": lambda graph, term, *parts: graph("Concat", *parts, axis=term.params["dimension"]),
    "reshape": reshape,
    "rev": view,
    "scatter-add": scatter_add,
    "slice": slice_,
    "squeeze": lambda graph, term, x: graph("Reshape", x, term.shape),
    "stack": stack,
    "transpose": lambda graph, term, x: graph("Transpose", x, perm=term.params["permutation"]),
}

"""Maps too large for one machine, as Dask graphs. Each block is computed by its worker's own engine.

The arguments are those of `gradgram.Map`. `x` and `against` may also be Dask arrays, and `chunks`
is the number of points on a side of a block.
"""

import math
import uuid
from collections.abc import Mapping
from itertools import combinations_with_replacement, product
from typing import Any, Unpack

import dask
import dask.array as da
import numpy as np

from ._arrays import Array, Backend, Measure, Points, in_order, to_rows
from ._map import Map
from ._names import like
from ._network import Network, NetworkLike
from ._one_call import one_call
from ._question import Options, Question

__all__ = ["cosine", "interference", "kernel", "localization"]


class _Shared:
    """What all the blocks have in common: a map with no points, and the place of the first point felt at."""

    def __init__(self, whole: Map, first_against: int) -> None:
        self.whole, self.first_against = whole, first_against

    def block(self, rows: Array, row_places: Array, columns: Array, column_places: Array) -> Map:
        width, is_diagonal = self.whole.network.inputs, row_places[0] == column_places[0]
        places = [row_places] if is_diagonal else [row_places, column_places]
        question = self.whole._question.at(places, self.first_against)
        against = None if is_diagonal else to_rows(columns, width)
        return self.whole._changed(points=to_rows(rows, width), against=against, _question=question)


class _Blocks:
    def __init__(
        self,
        network: NetworkLike,
        x: Points,
        against: Points = None,
        output: Any = None,
        backend: Backend = "auto",
        *,
        chunks: int = 4096,
        **options: Unpack[Options],
    ) -> None:
        if chunks < 1:
            raise ValueError(f"chunks is {chunks}, and must be at least 1")
        if isinstance(output, str) and output == "pairs":
            raise ValueError("for output='pairs', repeat each point for each output, and list the outputs")
        whole = Map(network, _example(x), backend=backend)
        self.rows = _chunked(x, whole.network, chunks)
        self.columns = self.rows if against is None else _chunked(like(against, x), whole.network, chunks)
        # Each point's place in the lists of outputs and of targets.
        offset = 0 if against is None else len(self.rows)
        self.row_places = da.arange(len(self.rows), chunks=chunks)
        self.column_places = da.arange(offset, offset + len(self.columns), chunks=chunks)
        counts = [len(self.rows)] if against is None else [len(self.rows), len(self.columns)]
        question = Question.ask(whole.network, counts, output, **options)
        # One task holds the weights for all the blocks.
        shared = _Shared(whole._changed(points=None, grid=None, _question=question), offset)
        self.shared = dask.delayed(shared, name=f"gradgram-{uuid.uuid4().hex}", traverse=False)
        self.is_sketched = options.get("sketch") is not None
        self.dtype = np.dtype(np.float64 if backend == "reference" else np.float32)

    def matrix(self, measure: Measure) -> Any:
        sides = [self.rows, "ia", self.row_places, "i", self.columns, "jb", self.column_places, "j"]
        meta = np.empty((0, 0), self.dtype)
        return da.blockwise(_matrix, "ij", self.shared, None, *sides, measure=measure, concatenate=True, meta=meta)

    def localization(self) -> Any:
        if self.is_sketched:
            raise ValueError("a sketch's bias cannot be taken out block by block; use gradgram.localization")
        rows, columns = (
            list(zip(points.to_delayed().flat, places.to_delayed(), strict=True))
            for points, places in [(self.rows, self.row_places), (self.columns, self.column_places)]
        )
        # Of a set against itself, a block also gives the sum for its mirror image.
        is_square = self.columns is self.rows
        pairs = combinations_with_replacement(rows, 2) if is_square else product(rows, columns)
        sums = [dask.delayed(_squares)(self.shared, *a, *b, is_square and a is not b) for a, b in pairs]
        count = float(len(self.rows) * len(self.columns))
        return da.from_delayed(dask.delayed(_inverse_mean)(sums, count), shape=(), dtype=np.float64)


_LAZY = "As gradgram's function of the same name, but the result is a lazy Dask array."

interference = one_call(__name__, "interference", _Blocks, lambda blocks: blocks.matrix("interference"), _LAZY)
kernel = one_call(__name__, "kernel", _Blocks, lambda blocks: blocks.matrix("kernel"), _LAZY)
cosine = one_call(__name__, "cosine", _Blocks, lambda blocks: blocks.matrix("cosine"), _LAZY)
localization = one_call(
    __name__, "localization", _Blocks, _Blocks.localization, f"{_LAZY} Each block is reduced as it is made."
)


def _parts(points: Points) -> list[Any]:
    if isinstance(points, Mapping):
        return list(points.values())
    return list(points) if isinstance(points, tuple) else [points]


def _is_lazy(points: Points) -> bool:
    return any(isinstance(part, da.Array) for part in _parts(points))


def _example(points: Points) -> Points:
    """Points of their shapes on which a module is checked, and for which nothing is computed."""
    if not _is_lazy(points):
        return points

    def like_part(part: Any) -> Array:
        """Whole numbers are 0 and 1, which are tokens of any table, and a mask's values."""
        numbers = np.random.default_rng(0).uniform(0.1, 1.0, (64, *part.shape[1:]))
        dtype = da.asarray(part).dtype
        return numbers.round().astype(dtype) if dtype.kind in "biu" else numbers

    parts = tuple(map(like_part, _parts(points)))
    return dict(zip(points, parts, strict=True)) if isinstance(points, Mapping) else parts


def _chunked(points: Points, network: Network, chunks: int) -> Any:
    width = network.inputs
    if _is_lazy(points):
        parts = _parts(in_order(points, network._keys))
        rows = da.concatenate([da.asarray(part).reshape(len(part), -1) for part in parts], axis=1)
    else:
        rows = da.from_array(network._rows(points), chunks=(chunks, -1))
    if rows.shape[1] != width or not len(rows):
        raise ValueError(f"the points have shape {rows.shape}, but the network takes rows of {width} inputs")
    return rows.rechunk((chunks, -1))


def _matrix(shared: _Shared, rows: Array, row_places: Array, columns: Array, places: Array, measure: Measure) -> Array:
    return shared.block(rows, row_places, columns, places).matrix(measure)


def _squares(shared: _Shared, rows: Array, row_places: Array, columns: Array, places: Array, mirrored: bool) -> float:
    """ΣI² over a block."""
    survey = shared.block(rows, row_places, columns, places).survey(measure="interference")
    total = np.square(survey.points["caused"]).sum() * len(columns)
    if mirrored:
        total += np.square((survey.against or survey.points)["caused"]).sum() * len(rows)
    return float(total)


def _inverse_mean(sums: list[float], count: float) -> Any:
    total = math.fsum(sums)
    return np.float64(count / total if total else math.inf)

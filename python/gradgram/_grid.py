"""Evenly spaced points along a line, or over a plane, of the input space."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, to_floats, to_ranges


class Grid:
    """Points that serve wherever an array does, and give `plot` its axes.

    Args:
        count: the points along each varied input, both ends included. The last input changes fastest.
        ranges: (low, high), or one such pair for each varied input.
        vary: which inputs those are. By default they are the first.
        at: a whole point, which holds the other inputs. By default there are no others, and it is the centre.
    """

    def __init__(self, count: int, ranges: Any, vary: Sequence[int] | None = None, at: Any = None) -> None:
        self.count = count
        self.vary = list(range(len(np.atleast_2d(ranges))) if vary is None else vary)
        self.ranges = to_ranges(ranges, len(self.vary))
        self.at: Array = np.mean(self.ranges, axis=1) if at is None else to_floats(at).reshape(-1)
        if not (len(self.at) >= len(self.vary) == len(set(self.vary)) > 0):
            raise ValueError(f"the varied inputs are {self.vary}; name one or more of the {len(self.at)}, each once")
        self.points = _core.grid_points(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.points, dtype) if copy else np.asarray(self.points, dtype)

"""The user's one point, and other points like it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import Array, Inputs, to_numpy
from .parameters import widened


class Example:
    """A point's parts are its arrays, in the user's order."""

    def __init__(self, point: Any) -> None:
        self._point = point
        self.names = tuple(point) if isinstance(point, Mapping) else None
        given = point.values() if isinstance(point, Mapping) else point if isinstance(point, tuple) else [point]
        self.parts = [_array(each) for each in given]
        self.width = sum(part.size for part in self.parts)

    def point(self, parts: Sequence[Any]) -> Any:
        """These parts as `apply` takes them."""
        if self.names is not None:
            return dict(zip(self.names, parts, strict=True))
        if isinstance(self._point, tuple):
            return getattr(self._point, "_make", tuple)(parts)
        return parts[0]

    @property
    def rows(self) -> int | None:
        """The length of the first axis, if all the parts agree on it, as those of a batch would."""
        lengths = {part.shape[:1] for part in self.parts}
        return len(self.parts[0]) if len(lengths) == 1 and lengths != {()} else None

    def no_points(self) -> Inputs:
        """An empty batch, which has the parts' shapes, types and names."""
        return Inputs([np.empty((0, *part.shape), part.dtype) for part in self.parts], self.names)

    def probes(self) -> dict[str, list[Array]]:
        """The points at which a trace is checked, by their descriptions. An example is often all zeros or ones."""
        random = np.random.default_rng(0)
        return {
            "the example": self.parts,
            "a random point": [_near(part, random) for part in self.parts],
            "another random point": [_near(part, random) for part in self.parts],
            # Here logarithms and roots are defined.
            "a positive point": [np.asarray(abs(_near(part, random))) for part in self.parts],
            # With biases of 0, this one lies on every kink.
            "the point 0": [np.zeros_like(part) if part.dtype.kind == "f" else part for part in self.parts],
        }


def _array(part: Any) -> Array:
    array = None if isinstance(part, Mapping | tuple) else widened(to_numpy(part))
    if array is None or array.dtype.kind not in "biuf":
        raise TypeError(
            "the example must be an array of real numbers, or one tuple or dict of such arrays, "
            f"but it holds this {type(part).__name__}"
        )
    return array


def _near(part: Array, random: np.random.Generator) -> Array:
    """A whole number may be a token, so it goes no further from 0 than the example's does, or than 1."""
    if part.dtype.kind != "f":
        least, most = np.minimum(part, 0).astype(int), np.maximum(part, 1).astype(int)
        return np.asarray(random.integers(least, most, part.shape, endpoint=True), part.dtype)
    finite = np.where(np.isfinite(part), part, 0)
    return np.asarray(finite + random.normal(size=part.shape) * (abs(finite).max(initial=0) or 1), part.dtype)

"""From whatever holds a caller's numbers to the arrays that the engine reads."""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Backend: TypeAlias = Literal["auto", "cpu", "gpu", "reference"]
Measure: TypeAlias = Literal["interference", "kernel", "cosine"]

#: An array or a tensor with one row for each point, or a tuple or a `dict` of those for a network of several inputs.
Points: TypeAlias = Any

NATIVE = (np.dtype(np.float32), np.dtype(np.float64))


def is_torch(value: object, kind: str) -> bool:
    """Whoever has made a tensor or a module has imported torch, so it is never imported to find out."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor if kind == "tensor" else torch.nn.Module)


def to_numpy(values: Any) -> Array:
    """A view if one is possible."""
    if not is_torch(values, "tensor"):
        return np.asarray(values)
    # NumPy has no bfloat16 or float8.
    is_narrow = values.itemsize < 4 and values.is_floating_point()
    array: Array = (values.float() if is_narrow else values).numpy(force=True)
    return array


def to_floats(values: Any) -> Array:
    """float32 or float64, with any strides."""
    array = to_numpy(values)
    if array.dtype in NATIVE and array.flags.aligned:
        return array
    if array.dtype.kind in "cSUMm":
        raise TypeError(f"real numbers are needed, and these are {array.dtype}")
    return array.astype(np.float32 if array.itemsize < 4 else np.float64)


def to_indices(values: Any, what: str) -> Array:
    """One whole number for each point."""
    array = to_floats(values).reshape(-1)
    if not ((array >= 0) & (array < 2**31) & (array == np.floor(array))).all():
        raise ValueError(f"{what} must be whole numbers from 0 up")
    return array.astype(np.uintp)


class Inputs(list[Array]):
    """One array for each of a network's inputs, and their names if they came in a `dict`."""

    def __init__(self, parts: Iterable[Array], names: tuple[str, ...] | None = None) -> None:
        super().__init__(parts)
        self.names = names


def in_order(points: Points, names: tuple[str, ...] | None) -> Points:
    """The points as they are, but for a `dict`: its arrays come as a tuple, in the order of the inputs' `names`."""
    if not isinstance(points, Mapping):
        return points
    if names is None:
        raise TypeError("this network's inputs have no names; give its points as a tuple of arrays, in order")
    if set(names) != set(points):
        raise ValueError(f"the inputs are {list(names)}, but the points have {list(points)}")
    return tuple(points[name] for name in names)


def split_inputs(points: Points, names: tuple[str, ...] | None = None) -> Inputs:
    """Integers and truths keep their types. A `dict` is taken in the order of the `names`, if those are known."""

    def numbers(part: Any) -> Array:
        array = to_numpy(part)
        return array if array.dtype.kind in "biu" and array.dtype.isnative else to_floats(array)

    if isinstance(points, Mapping):
        names = names or tuple(points)
        return Inputs(map(numbers, in_order(points, names)), names)
    is_several = isinstance(points, tuple) and points and all(getattr(part, "ndim", 0) for part in points)
    return Inputs(map(numbers, points if is_several else [points]))


def join_inputs(parts: list[Array], width: int) -> Array:
    """A matrix with a row for each point. A lone vector is one point, unless a point is one number."""
    parts = [part if part.dtype in NATIVE else to_floats(part) for part in parts]
    if len(parts) == 1 and parts[0].ndim == 2:
        return parts[0]
    if all(part.ndim < 2 for part in parts) and sum(part.size for part in parts) == width:
        return np.concatenate(parts, axis=None)[None]
    if any(part.ndim == 0 or len(part) != len(parts[0]) for part in parts):
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"rows of {width} numbers are needed, one for each point, but the shapes are {shapes}")
    matrices = [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts]
    return matrices[0] if len(matrices) == 1 else np.concatenate(matrices, axis=1)


def to_rows(points: Points, width: int, names: tuple[str, ...] | None = None) -> Array:
    return join_inputs(split_inputs(in_order(points, names)), width)


def to_doubles(array: Array) -> Array:
    return array.astype(np.float64, copy=False)


def to_ranges(ranges: Any, count: int) -> list[tuple[float, float]]:
    """Bounds that are given once for all, or once for each."""
    bounds = to_floats(ranges)
    if bounds.shape not in ((2,), (1, 2), (count, 2)):
        raise ValueError(f"the ranges have shape {bounds.shape}; give one (low, high), or {count} of them")
    return [(float(low), float(high)) for low, high in np.broadcast_to(bounds, (count, 2))]

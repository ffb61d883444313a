"""Where a caller's weights lie in the engine's vector of parameters."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from . import _core
from ._arrays import Array

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """The engine holds each matrix as [outputs, inputs], whichever way its owner has it."""

    #: The tensors as their owner has them, in the engine's order.
    shapes: dict[str, Shape]
    #: Each parameter's place among those tensors' values end to end, unless that is its own.
    places: Array | None = None

    @classmethod
    def of(cls, core: _core.Network) -> Self:
        return cls({name: tuple(shape) for name, shape in core.shapes()})

    @classmethod
    def discover(
        cls, build: Callable[[dict[str, Array]], _core.Network], shapes: Mapping[str, Shape]
    ) -> tuple[_core.Network, Self]:
        """Builds a network whose weights are their own indices, and sees where they land."""
        core = build({name: np.arange(float(math.prod(shape))).reshape(shape) for name, shape in shapes.items()})
        used = {name: shapes[name] for name, _ in core.shapes()}
        sizes = np.array([math.prod(shape) for shape in used.values()])
        places = core.parameters().astype(np.intp) + np.repeat(sizes.cumsum() - sizes, sizes)
        return core, cls(used, None if (places == np.arange(len(places))).all() else places)

    def flatten(self, tensors: Iterable[Array]) -> Array:
        """From an array for each of `shapes`."""
        values = np.concatenate(list(tensors), axis=None, dtype=np.float64)
        return values if self.places is None else values[self.places]

    def unflatten(self, parameters: Array) -> dict[str, Array]:
        values = parameters if self.places is None else parameters[np.argsort(self.places)]
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        runs = zip(self.shapes.items(), np.split(values, ends[:-1]), strict=True)
        return {name: run.reshape(shape) for (name, shape), run in runs}

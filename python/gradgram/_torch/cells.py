"""Which of the graph's values each element of torch's memory holds.

Every storage has a twin that holds, for each element, the number of a cell in one of the graph's
arrays. A view of a tensor is the same view of its twin, so no view needs a rule, and what is
written in place is seen through all of them.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._arrays import Array, to_numpy
from .._graph import POINT, Graph, Symbol

UNKNOWN = -1


class Unsupported(ValueError):
    """The module does something that a network cannot."""


@dataclass(frozen=True)
class Source:
    """A run of cells: one of the graph's arrays, or a result that the graph cannot have."""

    symbol: Symbol | Unsupported
    #: The names of the input and of the module's tensors that it depends on.
    depends_on: frozenset[str]


def address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Cells:
    def __init__(self, graph: Graph, names: dict[Tensor, str]) -> None:
        self.graph = graph
        #: The tensors that were there before `forward` was called, and that it has read.
        self.leaves: dict[str, Tensor] = {}
        self._names = names
        self._sources: list[Source] = []
        self._starts = [0]
        #: Each twin is kept with a tensor, so that its storage's address is not used again.
        self._twins: dict[int, tuple[Tensor, Tensor]] = {}

    def twin(self, tensor: Tensor) -> Tensor:
        if address(tensor) not in self._twins:
            length = tensor.untyped_storage().nbytes() // tensor.element_size()
            self._twins[address(tensor)] = tensor, torch.full((length,), UNKNOWN, device="cpu")
        return self._twins[address(tensor)][1].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def read(self, tensor: Tensor) -> Tensor:
        """The tensor's cells. One that no operator has made is a leaf."""
        twin = self.twin(tensor)
        if (twin == UNKNOWN).any():
            name = self._names.get(tensor, f"%tensor{len(self.leaves)}")
            self.leaves[name] = tensor
            self.write(tensor, Symbol(name), frozenset([name]))
        return twin

    def allot(self, symbol: Symbol | Unsupported, shape: tuple[int, ...], depends_on: frozenset[str]) -> Array:
        """New cells."""
        self._sources.append(Source(symbol._replace(shape=shape) if isinstance(symbol, Symbol) else symbol, depends_on))
        self._starts.append(self._starts[-1] + math.prod(shape))
        return np.arange(*self._starts[-2:]).reshape(shape)

    def write(self, tensor: Tensor, symbol: Symbol | Unsupported, depends_on: frozenset[str]) -> None:
        self.twin(tensor).numpy()[...] = self.allot(symbol, tuple(tensor.shape), depends_on)

    def write_literal(self, tensor: Tensor) -> None:
        self.write(tensor, self.graph.literal(to_numpy(tensor)), frozenset())

    def write_refusal(self, tensor: Tensor, refusal: Unsupported) -> None:
        """It is raised only if the output needs the tensor."""
        self.write(tensor, refusal, frozenset([POINT]))

    def leaf_under(self, tensor: Tensor) -> str | None:
        return next((name for name, leaf in self.leaves.items() if address(leaf) == address(tensor)), None)

    def _owners(self, cells: Array) -> Array:
        """The indices of the sources of some cells, in rising order."""
        ends = np.searchsorted(self._starts, [cells.min(), cells.max()] if cells.size else [], side="right") - 1
        return np.unique(ends if len(set(ends)) == 1 else np.searchsorted(self._starts, cells, side="right") - 1)

    def depends_on(self, tensor: Tensor) -> frozenset[str]:
        return frozenset().union(
            *(self._sources[index].depends_on for index in self._owners(self.read(tensor).numpy()))
        )

    def computed(self) -> int:
        """The numbers that depend on the point, in all the arrays so far."""
        sizes = np.diff(self._starts)
        return int(sum(size for size, source in zip(sizes, self._sources, strict=True) if POINT in source.depends_on))

    def symbol(self, tensor: Tensor) -> Symbol:
        """An array of the graph that has the tensor's values."""
        if not tensor.numel():
            return self.graph.literal(to_numpy(tensor))
        cells = self.read(tensor).numpy()
        used, symbols = self._owners(cells), []
        for source in (self._sources[index] for index in used):
            if isinstance(source.symbol, Unsupported):
                raise source.symbol
            symbols.append(source.symbol)
        starts = np.array(self._starts)
        sizes = starts[used + 1] - starts[used]
        owners = np.searchsorted(starts[used], cells, side="right") - 1 if len(used) > 1 else 0
        places = cells - (starts[used] - (sizes.cumsum() - sizes))[owners]
        whole = np.arange(sizes[0])
        if len(used) == 1 and cells.size == whole.size:
            # A new shape, or a matrix's transpose, needs no list of its places.
            if (places.ravel() == whole).all():
                same = symbols[0] if symbols[0].shape == cells.shape else self.graph("Reshape", symbols[0], cells.shape)
                return Symbol(same.name, cells.shape)
            if cells.ndim == 2 and symbols[0].shape == cells.shape[::-1] and (places.T.ravel() == whole).all():
                return Symbol(self.graph("Transpose", symbols[0]).name, cells.shape)
        joined = self.graph("Concat", *(self.graph("Reshape", symbol, [-1]) for symbol in symbols), axis=0)
        return Symbol(self.graph("Gather", joined, places).name, cells.shape)

"""A graph of ONNX's operators, as it is written down."""

from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import Array
from ._layout import Layout, Shape

#: The graph's one input: a row that holds all the model's inputs end to end.
POINT = "point"


class Symbol(NamedTuple):
    """An array of the graph. Its shape is known only if it stands for a tensor."""

    name: str
    shape: Shape = ()


class Graph:
    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.literals: dict[str, Array] = {}
        self.nodes: list[dict[str, Any]] = []
        #: The tensors that the nodes read in another order than their owner's: each element's place in that one.
        self.rearranged: dict[str, Array] = {}

    def literal(self, values: Any) -> Symbol:
        name, array = f"%literal{len(self.literals)}", np.array(values, dtype=np.float64)
        self.literals[name] = array
        return Symbol(name, array.shape)

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Symbol:
        """Adds a node. An operand is a symbol, some numbers, or `None` to leave it out."""
        inputs = [
            "" if each is None else (each if isinstance(each, Symbol) else self.literal(each)).name for each in operands
        ]
        name = f"%{len(self.nodes)}"
        # The binding reads Python's own numbers, and not NumPy's.
        attributes = {key: np.asarray(value).tolist() for key, value in attributes.items()}
        self.nodes.append({"operator": operator, "inputs": inputs, "outputs": [name], "attributes": attributes})
        return Symbol(name)

    def lower(
        self, output: Symbol, trainable: dict[str, Shape], fixed: dict[str, Array]
    ) -> tuple[_core.Network, Layout]:
        """The network, which has yet to be given its weights."""
        constants = self.literals | {name: array.astype(np.float64) for name, array in fixed.items()}

        def build(tensors: dict[str, Array]) -> _core.Network:
            tensors = tensors | {name: tensors[name].ravel()[places] for name, places in self.rearranged.items()}
            return _core.Network.lower(self.inputs, constants | tensors, set(tensors), self.nodes, output.name)

        return Layout.discover(build, trainable)


def argmax(graph: Graph, x: Symbol, dim: int | None = None, keepdim: bool = False) -> Symbol | None:
    """The first largest element has the greatest distance from the end."""
    if dim is None:
        return None
    length, after = x.shape[dim], len(x.shape) - 1 - dim % len(x.shape)
    distances = graph("Reshape", list(range(length, 0, -1)), [-1] + [1] * after)
    is_largest = graph("Equal", x, graph("ReduceMax", x, axes=[dim], first=1))
    return graph(
        "Sub", length, graph("ReduceMax", graph("Mul", is_largest, distances), axes=[dim], keepdims=int(keepdim))
    )

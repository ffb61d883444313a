"""A graph of ONNX's operators, as it is written down."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Array
from .._layout import Layout, Shape

#: The graph's one input: a row that holds all the module's inputs end to end.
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
        self.nodes.append({"operator": operator, "inputs": inputs, "outputs": [name], "attributes": attributes})
        return Symbol(name)

    def lower(
        self, output: Symbol, trainable: dict[str, Shape], fixed: dict[str, Array]
    ) -> tuple[_core.Network, Layout]:
        """The network, which has yet to be given its weights."""
        constants = self.literals | {name: array.astype(np.float64) for name, array in fixed.items()}

        def build(tensors: dict[str, Array]) -> _core.Network:
            return _core.Network.lower(self.inputs, constants | tensors, set(tensors), self.nodes, output.name)

        return Layout.discover(build, trainable)

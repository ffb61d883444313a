"""A module's trace, kept for as long as it holds, and filled with the module's present values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from torch import nn

from .. import _core
from .._arrays import Array, join_inputs, to_numpy
from .._layout import Layout
from .calls import PROBES, Shapes, chosen, inputs_for, probes, undisturbed, width_of
from .cells import Unsupported
from .checks import check_trace
from .fingerprint import Fingerprint
from .graph import POINT
from .recorder import EVAL, Recorder
from .shapes import input_shapes


class Trace:
    """Each kind of change to a module costs no more than it must.

    New weights are copied in. New values of a buffer or a frozen weight are built into the
    network, which is lowered again. Anything else needs a new trace.
    """

    def __init__(self, module: nn.Module, example: list[Array] | None, part: int | str | None) -> None:
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError("none of the module's parameters requires a gradient; call its requires_grad_()")
        if any(isinstance(parameter, nn.UninitializedParameter) for parameter in module.parameters()):
            raise ValueError("the module's lazy layers have no weights yet; call it once first")
        self.shapes = input_shapes(module, example)
        rows = _rows(example, width_of(self.shapes))
        self._parameters = list(module.parameters())

        inputs = inputs_for(module, rows[:1], self.shapes)
        with Recorder(module, inputs) as recorder:
            result = chosen(module(*inputs), part)
        self._graph, self._output = recorder.graph, recorder.cells.symbol(result)
        depends_on = recorder.cells.depends_on(result)
        if POINT not in depends_on or recorder.trainable.isdisjoint(depends_on):
            raise Unsupported("the module's output must depend on its input, and on a parameter that is not frozen")
        leaves = {name: leaf for name, leaf in recorder.cells.leaves.items() if name in depends_on | recorder.baked}
        self._trainable = {name: leaf for name, leaf in leaves.items() if name in recorder.trainable}
        self._fixed = {name: leaf for name, leaf in leaves.items() if name not in recorder.trainable}
        self._baked = {name: to_numpy(leaves[name]).tobytes() for name in recorder.baked}
        self._kinds = self._present_kinds()
        self._lowered: tuple[list[bytes], _core.Network, Layout, dict[str, Any]] | None = None

        self._fingerprint = Fingerprint(module)
        check_trace(*self.filled()[:2], module, rows, self.shapes, part)
        self._fingerprint.ignore_changes()

    def _present_kinds(self) -> list[Any]:
        return [(tensor.requires_grad, tensor.shape) for tensor in (*self._parameters, *self._fixed.values())]

    def holds(self) -> bool:
        return (
            self._fingerprint.holds()
            and self._present_kinds() == self._kinds
            and all(to_numpy(self._fixed[name]).tobytes() == content for name, content in self._baked.items())
        )

    def filled(self) -> tuple[_core.Network, Layout, Shapes, dict[str, Any]]:
        """The parts of a `Network`."""
        contents, lowered = [to_numpy(tensor).tobytes() for tensor in self._fixed.values()], self._lowered
        if lowered is None or lowered[0] != contents:
            shapes = {name: tuple(parameter.shape) for name, parameter in self._trainable.items()}
            fixed = {name: to_numpy(tensor) for name, tensor in self._fixed.items()}
            core, layout = self._graph.lower(self._output, shapes, fixed)
            lowered = self._lowered = contents, core, layout, {name: self._trainable[name] for name in layout.shapes}
        _, core, layout, origins = lowered
        return core.with_parameters(layout.flatten(map(to_numpy, origins.values()))), layout, self.shapes, origins


#: For each module, its traces by the example's shapes and the part.
TRACES: WeakKeyDictionary[nn.Module, dict[Any, Trace]] = WeakKeyDictionary()


def current(
    module: nn.Module, example: list[Array] | None, part: int | str | None
) -> tuple[_core.Network, Layout, Shapes, dict[str, Any]]:
    """The parts of a `Network` for the module as it now is."""
    traces, key = TRACES.setdefault(module, {}), (part, example and tuple([each.shape[1:] for each in example]))
    trace = traces.get(key)
    if trace is None or not trace.holds():
        with undisturbed(), _buffers_kept(module):
            trace = traces[key] = Trace(module, example, part)
    return trace.filled()


def _rows(example: list[Array] | None, width: int) -> Array:
    """The caller's own points are the surest to lie where the module is defined."""
    if example is None or example[0].ndim < 2 or len(example[0]) < 2:
        return probes(width)
    rows = join_inputs([part[:PROBES] for part in example], width)
    return rows if np.isfinite(rows).all() and (rows != rows[0]).any() else probes(width)


@contextmanager
def _buffers_kept(module: nn.Module) -> Iterator[None]:
    """Puts back any buffer that `forward` replaces, as a running normalizer does, and refuses such a module."""
    before = [(each._buffers, dict(each._buffers)) for each in module.modules()]
    try:
        yield
    finally:
        replaced = [name for now, old in before for name in old if now.get(name) is not old[name]]
        for now, old in before:
            now.update(old)
        if replaced:
            TRACES.pop(module, None)
            raise Unsupported(f"the module's forward changes {replaced[0]}; {EVAL}")

"""A module's trace. It is kept between calls, and each call checks it against the module itself."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core
from .._arrays import Array, Inputs, join_inputs, to_floats, to_numpy
from .._graph import POINT
from .._layout import Layout
from .buffers import Buffers
from .calls import PROBES, chosen, is_undisturbed, probes, recordable, undisturbed, width_of
from .cells import Unsupported
from .checks import LARGE, check_trace, gradient_misses
from .recorder import EVAL, Branches, Recorder
from .shapes import find_caller

#: The parts of a `Network`.
Parts: TypeAlias = tuple[_core.Network, Layout, Inputs, dict[str, Any]]

#: About the most points of a set on which the module is run, and the most numbers that it computes for them.
SPREAD = 256
MOST_COMPUTED = 1 << 20

#: The multiply-adds from which it is run on all of torch's threads.
WORTH_THREADS = 1 << 28

#: The misses of outputs and of gradients that float32's rounding explains, in an ordinary module.
ROUNDING = (2e-5, 1e-4)

#: Any module may miss by so many times what it did when it was traced.
LEEWAY = 4


class Trace:
    """The operators that a module ran, and the tensors that they read.

    Each call takes those tensors' present values. Whatever else may have changed, it shows in the
    module's outputs or in the way that they were made, and then calls for a new trace.
    """

    def __init__(self, module: nn.Module, examples: Sequence[Inputs], part: int | str | None) -> None:
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError("none of the module's parameters requires a gradient; call its requires_grad_()")
        if any(isinstance(parameter, nn.UninitializedParameter) for parameter in module.parameters()):
            raise ValueError("the module's lazy layers have no weights yet; call it once first")
        self._caller, self._part = find_caller(module, examples[0] if examples else None), part
        self._like, self._width = next(module.parameters()), width_of(self._caller.shapes)
        self._size = sum(parameter.numel() for parameter in module.parameters())
        self._count = SPREAD
        rows = self._spread(examples)
        # The caller's own points are the surest to lie where the module is defined.
        if len(rows) < 2 or not np.isfinite(rows).all() or (rows == rows[0]).all():
            rows = probes(self._width)
        try:
            self._record(module, rows[:1], as_compiled=False)
        except Branches:
            self._record(module, rows[:1], as_compiled=True)
        rows = rows[:: -(-len(rows) // self._count) if self._count < SPREAD else 1]

        core, layout, *_ = self.filled()
        rows, outputs = self._run(module, rows)
        self._history = _core.history(outputs.grad_fn, nn.Parameter)
        # A point at which the module is not defined is for the job to refuse.
        is_defined = ~outputs.reshape(len(outputs), -1).isnan().any(dim=1) if outputs.ndim else torch.tensor(True)
        if is_defined.any() and not is_defined.all():
            rows, outputs = self._run(module, rows[to_numpy(is_defined)])
        gradient_miss, output_miss = check_trace(core, layout, module, rows, outputs, self._is_large), 0.0
        with suppress(OverflowError):
            output_miss = core.miss(rows, _as_rows(outputs, len(rows)))[0]
        self._allowed = max(ROUNDING[0], LEEWAY * output_miss), max(ROUNDING[1], LEEWAY * gradient_miss)

    def _record(self, module: nn.Module, row: Array, as_compiled: bool) -> None:
        inputs = self._caller.inputs(row, self._like)
        with recordable(as_compiled), Recorder(module, inputs) as recorder:
            result = chosen(self._caller.call(module, inputs), self._part)
        computed = recorder.cells.computed()
        self._count, self._is_large = min(max(MOST_COMPUTED // computed, PROBES), SPREAD), computed > LARGE
        self._biases = recorder.biases
        #: No points, but their shapes, types and names.
        self._example = Inputs([to_numpy(each)[:0].copy() for each in inputs], self._caller.names)
        self._graph, self._output = recorder.graph, recorder.cells.symbol(result)
        depends_on = recorder.cells.depends_on(result)
        if POINT not in depends_on or recorder.trainable.isdisjoint(depends_on):
            raise Unsupported("the module's output must depend on its input, and on a parameter that is not frozen")
        leaves = {name: leaf for name, leaf in recorder.cells.leaves.items() if name in depends_on}
        self._trainable = {name: leaf for name, leaf in leaves.items() if name in recorder.trainable}
        self._fixed = {name: leaf for name, leaf in leaves.items() if name not in recorder.trainable}
        self._shared: tuple[list[int], list[Array]] = [], []
        self.is_compiled = recorder.is_compiled
        self._lowered: tuple[list[bytes], _core.Network, Layout, dict[str, Any]] | None = None

    def filled(self) -> Parts:
        """With the tensors' present values. Those of buffers and frozen weights are built into the network."""
        contents, lowered = [to_numpy(tensor).tobytes() for tensor in self._fixed.values()], self._lowered
        if lowered is None or lowered[0] != contents:
            shapes = {name: tuple(parameter.shape) for name, parameter in self._trainable.items()}
            fixed = {name: to_numpy(tensor) for name, tensor in self._fixed.items()}
            core, layout = self._graph.lower(self._output, shapes, fixed)
            lowered = self._lowered = contents, core, layout, {name: self._trainable[name] for name in layout.shapes}
        _, core, layout, origins = lowered
        return core.with_weights(self._weights(origins), layout.places), layout, self._example, origins

    def _weights(self, parameters: dict[str, Tensor]) -> list[Array]:
        """Arrays that share the parameters' memory are kept for as long as they do."""
        if [each.data_ptr() for each in parameters.values()] != self._shared[0]:
            arrays = [to_floats(each) for each in parameters.values()]
            self._shared = [array.ctypes.data for array in arrays], arrays
        return self._shared[1]

    def if_current(self, module: nn.Module, examples: Sequence[Inputs]) -> Parts | None:
        """The same, if that is still what the module computes on these points and how it is trained."""
        try:
            parts = core, layout, _, _ = self.filled()
            rows, outputs = self._run(module, self._spread(examples))
            miss, varies = core.miss(rows, _as_rows(outputs, len(rows)))
            if miss > self._allowed[0] or _core.history(outputs.grad_fn, nn.Parameter) != self._history:
                return None
            # Outputs do not show what a tensor of zeros, other than a bias, is multiplied by, nor what lies behind a saturated unit.
            if not varies or not self._biases.issuperset(core.tensors_of_zeros):
                misses = gradient_misses(core, layout, module, rows, outputs, 1 if self._is_large else PROBES)
                return parts if max(misses.values(), default=0.0) <= self._allowed[1] else None
        except Exception:  # noqa: BLE001, since a changed module may fail in any way. A new trace will say how.
            return None
        return parts

    def _spread(self, examples: Sequence[Inputs]) -> Array:
        """Rows from all over each set of points."""
        spreads = []
        for parts in examples:
            rows = join_inputs(parts, self._width)
            if len(rows) and rows.shape[1] == self._width:
                spreads.append(rows if len(rows) <= self._count else rows[:: _stride(len(rows), self._count)])
        if not spreads:
            return probes(self._width)
        return spreads[0] if len(spreads) == 1 else np.concatenate(spreads)

    def _run(self, module: nn.Module, rows: Array) -> tuple[Array, Tensor]:
        """The rows as the module's own type rounds them, and its outputs there."""
        inputs = self._caller.inputs(rows, self._like)
        if self._like.itemsize < rows.itemsize or self._caller.types:
            rows = np.concatenate([to_floats(each).reshape(len(rows), -1) for each in inputs], axis=1)
        # After their work torch's other threads spin for milliseconds, on cores that the job needs.
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if len(rows) * self._size < WORTH_THREADS else threads)
        try:
            return rows, chosen(self._caller.call(module, inputs), self._part)
        finally:
            torch.set_num_threads(threads)


#: For each module, its traces by the example's shapes and the part.
TRACES: WeakKeyDictionary[nn.Module, dict[Any, Trace]] = WeakKeyDictionary()


def current(module: nn.Module, examples: Sequence[Inputs], part: int | str | None) -> Parts:
    """The parts of a `Network` for the module as it now is. There may be several sets of example points, or none."""
    traces = TRACES.get(module) or TRACES.setdefault(module, {})
    key = (
        (part, examples[0].names, *[(each.shape[1:], each.dtype.kind) for each in examples[0]]) if examples else (part,)
    )
    if (trace := traces.get(key)) is not None:
        buffers = Buffers(module)
        if trace.is_compiled or not is_undisturbed():
            with undisturbed():
                parts = trace.if_current(module, examples)
        else:
            parts = trace.if_current(module, examples)
        if buffers.put_back() is None and parts is not None:
            return parts
    with undisturbed():
        buffers = Buffers(module)
        try:
            trace = Trace(module, examples, part)
        finally:
            changed = buffers.put_back()
            # That is the cause of whatever else went wrong.
            if changed is not None:
                raise Unsupported(f"the module's forward changes {changed}; {EVAL}")
    traces[key] = trace
    return trace.filled()


def _stride(count: int, wanted: int) -> int:
    """One that shares no factor with the count, so that it does not keep to a few lines of a grid."""
    stride = count // wanted
    while math.gcd(stride, count) > 1:
        stride += 1
    return stride


def _as_rows(outputs: Tensor, count: int) -> Array:
    return to_floats(outputs).reshape(count, -1)

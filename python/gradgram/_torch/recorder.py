"""Runs a module on one point, and writes down the ATen operators that it calls.

At that level a layer, its functional form and a tensor's method are the same few operators, and
hooks, loops and branches on shapes have already done their work.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .cells import Cells, Unsupported
from .graph import POINT, Graph, Symbol
from .rules import COPIES, MOVES, RULES

EVAL = "if it is in training mode, call its eval()"


def tensors_in(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def name_of(operator: Any) -> str:
    return str(operator.overloadpacket.__name__)


class Recorder(TorchDispatchMode):
    def __init__(self, module: nn.Module, inputs: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        names = {tensor: name for name, tensor in [*module.named_parameters(), *module.named_buffers()]}
        self.graph = Graph(sum(each.numel() for each in inputs))
        self.cells = Cells(self.graph, names)
        self.trainable = {name for name, parameter in module.named_parameters() if parameter.requires_grad}
        #: The fixed leaves whose values have been built into the graph, beyond its use of their names.
        self.baked: set[str] = set()
        self._decomposing: list[Any] = []
        point = torch.from_numpy(self.cells.allot(Symbol(POINT), (1, self.graph.inputs), frozenset([POINT])))
        for each, cells in zip(inputs, point.split([each.numel() for each in inputs], dim=1), strict=True):
            self.cells.twin(each).copy_(cells.reshape(each.shape))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds, only to turn it off."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        if name == "lift_fresh":
            self.cells.write_literal(args[0])
        for tensor in tensors_in((args, kwargs)):
            self.cells.read(tensor)
        if name.endswith("_batch_norm") and args[5] is True:
            raise Unsupported(f"the module normalizes by the batch's own statistics; {EVAL}")
        if func.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if name.endswith("_"):
            return self._in_place(func, args, kwargs)

        result = func(*args, **kwargs)
        try:
            self._record(func, args, kwargs, result)
        except Unsupported as refusal:
            if not tensors_in(result):
                raise
            for tensor in tensors_in(result):
                self.cells.write_refusal(tensor, refusal)
        return result

    def _in_place(self, func: Any, args: Any, kwargs: Any) -> Any:
        target, name = args[0], name_of(func)
        if (leaf := self.cells.leaf_under(target)) is not None:
            raise Unsupported(f"the module's forward changes {leaf}; {EVAL}")
        if name == "copy_":
            self.cells.twin(target).copy_(self.cells.twin(args[1]).clone())
            return func(*args, **kwargs)
        if not hasattr(torch.ops.aten, name[:-1]):
            raise self._refusal(func)
        if torch.Tag.nondeterministic_seeded in func.tags:
            self.cells.write_refusal(target, self._refusal(func))
            return func(*args, **kwargs)
        with self:
            return target.copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))

    def _record(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        name, results = name_of(func), tensors_in(result)
        takes_shape_only = name.endswith("_like") or name.startswith("new_") or name in ("fill", "zero")
        depends_on = self._depends_on((args[takes_shape_only:], kwargs))
        is_fixed = not self._varies(depends_on) and torch.Tag.nondeterministic_seeded not in func.tags
        is_real = bool(results) and results[0].is_floating_point()
        if is_fixed and not (depends_on and is_real and (name in RULES or name in MOVES or name in COPIES)):
            self.baked |= depends_on
            for tensor in results:
                self.cells.write_literal(tensor)
        elif not results:
            raise Unsupported("the module's forward turns a tensor into a Python value, as `if` and item() do")
        elif name in COPIES and (is_real or result.dtype == args[0].dtype):
            self.cells.twin(result).copy_(self.cells.twin(args[0]))
        elif name in MOVES:
            moved = [
                tree_map_only(Tensor, self.cells.twin if at in MOVES[name] else self._indices, argument)
                for at, argument in enumerate(args)
            ]
            self.cells.twin(result).copy_(func(*moved, **kwargs))
        elif name in RULES:
            symbols, keywords = tree_map_only(Tensor, self.cells.symbol, (args, kwargs))
            symbol = RULES[name](self.graph, *symbols, **keywords)
            self.cells.write(results[0], symbol or self._refusal(func), depends_on)
            for tensor in results[1:]:
                self.cells.write_refusal(tensor, Unsupported(f"only the first result of {name} is supported"))
        else:
            for tensor, same in zip(results, tensors_in(self._decompose(func, args, kwargs)), strict=False):
                if tensor.shape == same.shape:
                    self.cells.twin(tensor).copy_(self.cells.twin(same))
                else:
                    self.cells.write_refusal(tensor, self._refusal(func))

    def _decompose(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Records torch's own spelling of an operator in simpler ones."""
        refusal, result = self._refusal(func), NotImplemented
        if func not in self._decomposing:
            self._decomposing.append(func)
            try:
                with self:
                    result = decomposition_table.get(func, func.decompose)(*args, **kwargs)
            except (RuntimeError, TypeError) as error:
                raise refusal from error
            finally:
                self._decomposing.pop()
        if result is NotImplemented:
            raise refusal
        return result

    def _refusal(self, func: Any) -> Unsupported:
        """It names the operator that the module called, not one that this was spelt with."""
        called = [*self._decomposing, func][0]
        if torch.Tag.nondeterministic_seeded in func.tags:
            return Unsupported(f"the module draws at random, with {name_of(called)}, as dropout does; {EVAL}")
        return Unsupported(f"the module uses {name_of(called)} ({called}), which is not supported")

    def _depends_on(self, values: Any) -> frozenset[str]:
        return frozenset().union(*map(self.cells.depends_on, tensors_in(values)))

    def _varies(self, depends_on: frozenset[str]) -> bool:
        return POINT in depends_on or not self.trainable.isdisjoint(depends_on)

    def _indices(self, tensor: Tensor) -> Tensor:
        if self._varies(depends_on := self.cells.depends_on(tensor)):
            raise Unsupported("the module indexes a tensor by values that depend on its input or its weights")
        self.baked |= depends_on
        return tensor.cpu()

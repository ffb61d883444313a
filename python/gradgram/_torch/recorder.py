"""Runs a module on one point, and writes down the ATen operators that it calls.

At that level a layer, its functional form and a tensor's method are the same few operators, and
hooks, loops and branches on shapes have already done their work.
"""

import traceback
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .._graph import POINT, Graph, Symbol
from .cells import Cells, Unsupported, address
from .layers import BIASES, LOOKUPS
from .rules import COPIES, MOVES, RULES, Rule

EVAL = "if it is in training mode, call its eval()"

#: ONNX's number for the type.
INT64 = 7


class Branches(Unsupported):
    """The module looks at its input's values to choose what to do."""


def tensors_in(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def name_of(operator: Any) -> str:
    return str(operator.overloadpacket.__name__)


def is_view(result: Any, args: Any) -> bool:
    made, given = ({address(tensor) for tensor in tensors_in(values)} for values in (result, args))
    return bool(made) and made <= given


def _is_called_from(name: str) -> bool:
    """Whether a function of this name, or of the module of this name, is running."""
    return any(
        name in (frame.f_globals.get("__name__"), frame.f_code.co_name) for frame, _ in traceback.walk_stack(None)
    )


class Recorder(TorchDispatchMode):
    def __init__(self, module: nn.Module, inputs: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        names = {tensor: name for name, tensor in [*module.named_parameters(), *module.named_buffers()]}
        self.graph = Graph(sum(each.numel() for each in inputs))
        self.cells = Cells(self.graph, names)
        self.trainable = {name for name, parameter in module.named_parameters() if parameter.requires_grad}
        #: Whether any of the module is under `torch.compile`.
        self.is_compiled = False
        #: The tensors that a layer adds as they are.
        self.biases: set[str] = set()
        self._names = names
        self._decomposing: list[Any] = []
        self._layers = {id(layer): f"{type(layer).__name__} '{name}'" for name, layer in module.named_modules() if name}
        point = torch.from_numpy(self.cells.allot(Symbol(POINT), (1, self.graph.inputs), frozenset([POINT])))
        for each, cells in zip(inputs, point.split([each.numel() for each in inputs], dim=1), strict=True):
            self.cells.twin(each).copy_(cells.reshape(each.shape))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds, only to turn it off."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        self.is_compiled = self.is_compiled or _is_called_from("torch._dynamo.eval_frame")
        # Forward differentiation's zeros have no memory for a twin to follow.
        if name == "_efficientzerotensor":
            func, name = torch.ops.aten.zeros.default, "zeros"
        if name == "lift_fresh":
            self.cells.write_literal(args[0])
        for tensor in tensors_in((args, kwargs)):
            self.cells.read(tensor)
        if (
            name.endswith("_batch_norm")
            and args[5] is True
            and not (args[3] is None and _is_called_from("instance_norm"))
        ):
            raise Unsupported(f"{self._caller()} normalizes by the batch's own statistics; {EVAL}")
        if torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if name.endswith("_") or "out" in kwargs:
            return self._in_place(func, args, kwargs)

        result = func(*args, **kwargs)
        # Some operators, such as `reshape`, give a view only when they can.
        if is_view(result, args):
            return result
        try:
            self._record(func, args, kwargs, result)
        except Unsupported as refusal:
            if not tensors_in(result):
                raise
            for tensor in tensors_in(result):
                self.cells.write_refusal(tensor, refusal)
        return result

    def _in_place(self, func: Any, args: Any, kwargs: Any) -> Any:
        target, name = kwargs["out"] if "out" in kwargs else args[0], name_of(func).removesuffix("_")
        if (leaf := self.cells.leaf_under(target)) is not None:
            raise Unsupported(f"{self._caller()} changes {leaf}; {EVAL}")
        if name == "copy":
            self.cells.twin(target).copy_(self.cells.twin(args[1]).clone())
            return func(*args, **kwargs)
        if not hasattr(torch.ops.aten, name):
            raise self._refusal(func)
        if torch.Tag.nondeterministic_seeded in func.tags:
            self.cells.write_refusal(target, self._refusal(func))
            return func(*args, **kwargs)
        with self:
            result = getattr(torch.ops.aten, name)(*args, **{key: kwargs[key] for key in kwargs.keys() - {"out"}})
            return target.copy_(result)

    def _record(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        name, results = name_of(func), tensors_in(result)
        takes_shape_only = name.endswith("_like") or name.startswith("new_") or name in ("fill", "zero")
        depends_on = self._depends_on((args[takes_shape_only:], kwargs))
        is_fixed = not self._varies(depends_on) and torch.Tag.nondeterministic_seeded not in func.tags
        if name in BIASES and not kwargs and args[BIASES[name]] in self._names:
            self.biases.add(self._names[args[BIASES[name]]])
        is_real = bool(results) and results[0].is_floating_point()
        if is_fixed and not (depends_on and is_real and (name in RULES or name in MOVES or name in COPIES)):
            for tensor in results:
                self.cells.write_literal(tensor)
        elif not results:
            # A distribution's tests of its arguments decide only whether to raise an error.
            if torch.Tag.data_dependent_output in func.tags and not _is_called_from("torch.distributions.distribution"):
                raise Branches(f"{self._caller()} turns a tensor into a Python value, as `if` and item() do")
        elif name in COPIES and (is_real or args[0].dtype in (result.dtype, torch.bool)):
            self.cells.twin(result).copy_(self.cells.twin(args[0]))
        elif name in COPIES and result.dtype == torch.bool:
            self.cells.write(
                result, RULES["ne"](self.graph, self.cells.symbol(args[0]), 0) or self._refusal(func), depends_on
            )
        elif name in COPIES and not args[0].is_floating_point():
            self.cells.twin(result).copy_(self.cells.twin(args[0]))
        elif name in COPIES:
            self.cells.write(result, self.graph("Cast", self.cells.symbol(args[0]), to=INT64), depends_on)
        elif name in LOOKUPS and self._varies(self._depends_on(args[1:])):
            if any(each.dtype == torch.bool for each in tensors_in(args[1:])):
                raise Unsupported(
                    f"{self._caller()} indexes a tensor by a mask that depends on the input or the weights"
                )
            self._apply(LOOKUPS[name], func, (args, kwargs), results, depends_on)
        elif name in MOVES:
            moved = [
                tree_map_only(Tensor, self.cells.twin if at in MOVES[name] else self._indices, argument)
                for at, argument in enumerate(args)
            ]
            self.cells.twin(result).copy_(func(*moved, **kwargs))
        elif name in RULES:
            self._apply(RULES[name], func, (args, kwargs), results, depends_on)
        else:
            for tensor, same in zip(results, tensors_in(self._decompose(func, args, kwargs)), strict=False):
                if tensor.shape == same.shape:
                    self.cells.twin(tensor).copy_(self.cells.twin(same))
                else:
                    self.cells.write_refusal(tensor, self._refusal(func))

    def _apply(self, rule: Rule, func: Any, arguments: Any, results: list[Tensor], depends_on: frozenset[str]) -> None:
        symbols, keywords = tree_map_only(Tensor, self.cells.symbol, arguments)
        self.cells.write(results[0], rule(self.graph, *symbols, **keywords) or self._refusal(func), depends_on)
        for tensor in results[1:]:
            self.cells.write_refusal(tensor, Unsupported(f"only the first result of {name_of(func)} is supported"))

    def _decompose(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Records torch's own spelling of an operator in simpler ones."""
        result = NotImplemented
        if func not in self._decomposing:
            self._decomposing.append(func)
            try:
                with self:
                    result = decomposition_table.get(func, func.decompose)(*args, **kwargs)
            except (RuntimeError, TypeError) as error:
                raise self._refusal(func) from error
            finally:
                self._decomposing.pop()
        if result is NotImplemented:
            raise self._refusal(func)
        return result

    def _refusal(self, func: Any) -> Unsupported:
        """It names the operator that the module called, not one that this was spelt with."""
        called = [*self._decomposing, func][0]
        if torch.Tag.nondeterministic_seeded in func.tags:
            return Unsupported(f"{self._caller()} draws at random, with {called}, as dropout does; {EVAL}")
        return Unsupported(f"{self._caller()} uses {called}, which is not supported")

    def _caller(self) -> str:
        """The innermost layer that is running."""
        callers = (id(frame.f_locals.get("self")) for frame, _ in traceback.walk_stack(None))
        return next((f"the module's {self._layers[each]}" for each in callers if each in self._layers), "the module")

    def _depends_on(self, values: Any) -> frozenset[str]:
        return frozenset().union(*map(self.cells.depends_on, tensors_in(values)))

    def _varies(self, depends_on: frozenset[str]) -> bool:
        return POINT in depends_on or not self.trainable.isdisjoint(depends_on)

    def _indices(self, tensor: Tensor) -> Tensor:
        if self._varies(self.cells.depends_on(tensor)):
            raise Unsupported(f"{self._caller()} indexes a tensor by values that depend on the input or the weights")
        return tensor.cpu()

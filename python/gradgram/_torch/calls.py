"""Calls a module on points of our own, and leaves it as it was."""

import inspect
import math
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._arrays import Array
from .._layout import Shape

Shapes = tuple[Shape, ...]

#: The points on which a module is tried.
PROBES = 4


@contextmanager
def undisturbed() -> Iterator[None]:
    """Eager operators, full precision and gradients, whatever the caller has set, and no use of its random numbers."""
    has_compiler = "torch._dynamo" in sys.modules
    with (
        torch.compiler.set_stance("force_eager") if has_compiler else nullcontext(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.random.fork_rng(devices=[]),
    ):
        yield


def is_undisturbed() -> bool:
    """Whether a call would run so as it is. Asking takes far less time than seeing to it."""
    return torch.is_grad_enabled() and not (torch.is_inference_mode_enabled() or torch._C._is_any_autocast_enabled())


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """For trials whose operators nothing watches, and which must not move a layer's statistics."""
    training = [each for each in module.modules() if each.training]
    try:
        for each in training:
            each.training = False
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for each in training:
            each.training = True


@contextmanager
def recordable(as_compiled: bool) -> Iterator[None]:
    """Plain operators in place of fused ones. Under `as_compiled` the module is told that it is being compiled, upon
    which Hugging Face's models no longer look at their masks' values.
    """
    with (
        # oneDNN would run a whole LSTM as one operator.
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
        patch.object(torch.compiler, "is_compiling", lambda: True) if as_compiled else nullcontext(),
    ):
        yield


def width_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def probes(width: int) -> Array:
    """Positive, so that logarithms and roots are defined."""
    return np.random.default_rng(0).uniform(0.1, 1.0, (PROBES, width))


@dataclass(frozen=True)
class Caller:
    """How a module's `forward` is called."""

    #: Of one point's part in each input.
    shapes: Shapes
    keywords: Mapping[str, Any]
    #: Whether `forward` takes gradients by its inputs, and leaves it to its caller to ask for them.
    differentiates: bool = False
    #: The type of each input that holds integers or truths, by its place.
    types: Mapping[int, torch.dtype] = field(default_factory=dict)
    #: The inputs' names, if they have any. They are keyword arguments, or else the keys of one `dict`.
    names: tuple[str, ...] | None = None
    takes_a_dict: bool = False

    @classmethod
    def of(cls, module: nn.Module, shapes: Shapes) -> Self:
        """A policy that can act either way, as Stable-Baselines3's do, is asked for its mean action."""
        can_choose = "deterministic" in inspect.signature(module.forward).parameters
        return cls(shapes, {"deterministic": True} if can_choose else {})

    def inputs(self, rows: Array, like: Tensor) -> list[Tensor]:
        """New tensors on a parameter's device. Real numbers have its type."""
        inputs = []
        for place, part in enumerate([rows] if self.shapes == (rows.shape[1:],) else self._cut(rows)):
            own = torch.from_numpy(part.copy())
            if place in self.types:
                # Rounding up makes a probe's numbers 1, which is a token in any table, and is not masked.
                inputs.append(own.ceil().to(like.device, self.types[place]))
                continue
            own = own if own.dtype == like.dtype and like.is_cpu else own.to(like)
            inputs.append(own.requires_grad_() if self.differentiates else own)
        return inputs

    def arguments(self, inputs: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Those of `forward`: by position, and by keyword."""
        if self.names is None:
            return tuple(inputs), dict(self.keywords)
        named = dict(zip(self.names, inputs, strict=True))
        return ((named,), dict(self.keywords)) if self.takes_a_dict else ((), {**named, **self.keywords})

    def call(self, module: nn.Module, inputs: Sequence[Tensor]) -> Any:
        positional, keywords = self.arguments(inputs)
        return module(*positional, **keywords)

    def _cut(self, rows: Array) -> Iterator[Array]:
        end = 0
        for shape in self.shapes:
            start, end = end, end + math.prod(shape)
            yield rows[:, start:end].reshape(len(rows), *shape)

    def __call__(self, module: nn.Module, rows: Array) -> Any:
        return self.call(module, self.inputs(rows, next(module.parameters())))


def _parts(result: Any) -> Mapping[Any, Any]:
    """What `forward` returned, by key, if it returned several things."""
    if isinstance(result, torch.distributions.Independent):
        return _parts(result.base_dist)
    if isinstance(result, torch.distributions.Distribution):
        return {name: getattr(result, name) for name in result.arg_constraints}
    return result if isinstance(result, Mapping) else dict(enumerate(result)) if isinstance(result, Sequence) else {}


def chosen(result: Any, part: int | str | None) -> Tensor:
    """The tensor that is meant, of what `forward` returned."""
    if part is None and isinstance(result, Tensor):
        return result
    parts = _parts(result)
    # A language model returns its cache beside its logits.
    arrays = [
        key
        for key, each in parts.items()
        if isinstance(each, Tensor | Sequence | Mapping | torch.distributions.Distribution)
    ]
    if part is None and len(arrays if arrays else parts) == 1:
        (part,) = arrays or parts
    if (parts or part is not None) and part not in parts:
        raise ValueError(
            f"the module returns the parts {list(parts)}; choose one with Network.from_torch(module, part=...)"
        )
    tensor = result if part is None else parts[part]
    if not isinstance(tensor, Tensor):
        raise TypeError(f"the module returns a {type(tensor).__name__}, and a tensor is needed")
    return tensor


def outputs_of(result: Any) -> list[Tensor]:
    """Every part of what `forward` returned."""
    return [part for part in (result, *_parts(result).values()) if isinstance(part, Tensor)]

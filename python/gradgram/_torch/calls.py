"""Calls a module on points of our own, and leaves it as it was."""

import inspect
import math
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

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
    #: Whether `forward` takes gradients by its inputs, and leaves it to its caller to ask for them.
    differentiates: bool
    keywords: Mapping[str, Any]

    @classmethod
    def of(cls, module: nn.Module, shapes: Shapes, differentiates: bool = False) -> Self:
        """A policy that can act either way, as Stable-Baselines3's do, is asked for its mean action."""
        can_choose = "deterministic" in inspect.signature(module.forward).parameters
        return cls(shapes, differentiates, {"deterministic": True} if can_choose else {})

    def inputs(self, rows: Array, like: Tensor) -> list[Tensor]:
        """New tensors of a parameter's type, on its device."""
        inputs = []
        for part in [rows] if self.shapes == (rows.shape[1:],) else self._cut(rows):
            own = torch.from_numpy(part.copy())
            own = own if own.dtype == like.dtype and like.is_cpu else own.to(like)
            inputs.append(own.requires_grad_() if self.differentiates else own)
        return inputs

    def _cut(self, rows: Array) -> Iterator[Array]:
        end = 0
        for shape in self.shapes:
            start, end = end, end + math.prod(shape)
            yield rows[:, start:end].reshape(len(rows), *shape)

    def __call__(self, module: nn.Module, rows: Array) -> Any:
        return module(*self.inputs(rows, next(module.parameters())), **self.keywords)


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
    if part is None and len(parts) == 1:
        (part,) = parts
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

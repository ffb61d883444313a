"""Calls a module on points of our own, and leaves it as it was."""

import math
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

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


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """For trials whose operators nothing watches, and which must not move a layer's statistics."""
    training = [each for each in module.modules() if each.training]
    try:
        for each in training:
            each.training = False
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for each in training:
            each.training = True


def width_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def probes(width: int) -> Array:
    """Positive, so that logarithms and roots are defined."""
    return np.random.default_rng(0).uniform(0.1, 1.0, (PROBES, width))


def inputs_for(module: nn.Module, rows: Array, shapes: Shapes) -> list[Tensor]:
    """New tensors of the module's type, on its device."""
    like = next(module.parameters())
    parts = torch.tensor(rows.copy()).to(like).split([math.prod(shape) for shape in shapes], dim=1)
    return [part.reshape(len(rows), *shape).clone() for part, shape in zip(parts, shapes, strict=True)]


def chosen(result: Any, part: int | str | None) -> Tensor:
    """The tensor that is meant, of what `forward` returned."""
    keys = list(result) if isinstance(result, Mapping) else range(len(result)) if isinstance(result, Sequence) else []
    if part is None and len(keys) == 1:
        part = keys[0]
    if (keys or part is not None) and part not in keys:
        raise ValueError(
            f"the module returns the parts {list(keys)}; choose one with Network.from_torch(module, part=...)"
        )
    tensor = result if part is None else result[part]
    if not isinstance(tensor, Tensor):
        raise TypeError(f"the module returns a {type(tensor).__name__}, and a tensor is needed")
    return tensor


def outputs_of(result: Any) -> list[Tensor]:
    """Every part of what `forward` returned."""
    parts = result.values() if isinstance(result, Mapping) else result if isinstance(result, Sequence) else [result]
    return [part for part in parts if isinstance(part, Tensor)]

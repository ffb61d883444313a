"""The shapes of a module's inputs, which torch does not record. They are found by trying."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

import numpy as np
import torch
from torch import Tensor, nn

from .._arrays import Inputs
from .calls import PROBES, Caller, Shapes, evaluating, outputs_of, probes, width_of

#: About the most combinations of small widths that are tried, besides those that the tensors suggest.
TRIALS = 1024

#: The most combinations of the inputs' types that are tried.
MOST_TYPES = 16

EXAMPLE = "give some points, as in Network.from_torch(module, example), with a tuple for several inputs"


def find_caller(module: nn.Module, example: Inputs | None) -> Caller:
    """The first way of calling the module that works. If none does, the error is the first one's."""
    errors = []
    with evaluating(module):
        # Other shapes are searched only when the example's own fit no way of calling.
        for searches in (False, True) if example is not None else (True,):
            for caller in _ways(module, example, searches):
                try:
                    return _with_shapes(module, caller, example, searches)
                except ValueError as error:
                    errors.append(error)
    raise errors[0]


def _ways(module: nn.Module, example: Inputs | None, searches: bool) -> Iterator[Caller]:
    """Integers stay integers if the module takes them so. Only a module that fails on plain inputs is given ones
    that ask for a gradient.
    """
    plain = replace(Caller.of(module, ()), names=None if example is None else example.names)
    choices = []
    for place, part in enumerate([] if searches else example or []):
        own = torch.from_numpy(np.empty(0, part.dtype)).dtype
        is_whole = own.is_floating_point and bool((part[:PROBES] % 1 == 0).all())
        types = [None, torch.long] if is_whole else [None] if own.is_floating_point else [own, None, torch.long]
        choices.append([(place, each) for each in dict.fromkeys(types)])
    for differentiates in (False, True):
        for chosen in islice(product(*choices), MOST_TYPES):
            for takes_a_dict in (False,) if plain.names is None else (False, True):
                types_of = {place: each for place, each in chosen if each is not None}
                yield replace(plain, differentiates=differentiates, types=types_of, takes_a_dict=takes_a_dict)


def _with_shapes(module: nn.Module, caller: Caller, example: Inputs | None, searches: bool) -> Caller:
    """Those of the example, or with `searches` any that hold as many numbers."""
    if example is None:
        return replace(caller, shapes=_search(module, caller, None))
    given = replace(caller, shapes=tuple(part.shape[1:] for part in example))
    if searches:
        return replace(caller, shapes=_search(module, caller, None if example[0].ndim < 2 else width_of(given.shapes)))
    try:
        # A module may take a batch of numbers for one vector, but not at two lengths.
        _run(module, given, 1)
        _run(module, given)
    except Exception as error:  # A module may object to a shape in any way that it likes.
        shapes = " and ".join(str(part.shape) for part in example)
        raise ValueError(f"the module fails on points of shape {shapes}: {error}") from error
    return given


def _run(module: nn.Module, caller: Caller, count: int = PROBES) -> list[Tensor]:
    outputs = [output.detach() for output in outputs_of(caller(module, probes(width_of(caller.shapes))[:count]))]
    # After a `view(-1, n)`, several short points pass for one.
    if count > 1 and outputs and all(output.shape[:1] != (count,) for output in outputs):
        raise ValueError(f"for {count} points it gives an output of shape {tuple(outputs[0].shape)}")
    return outputs


def _search(module: nn.Module, caller: Caller, total: int | None) -> Shapes:
    """Several ways to cut a point up will do if they give the same outputs, as before `torch.cat`."""
    working: dict[tuple[int, ...], list[Tensor]] = {}
    for widths in _candidates(module, total):
        with suppress(Exception):
            working[widths] = _run(module, replace(caller, shapes=tuple((width,) for width in widths)))

    def is_broadcast(widths: tuple[int, ...]) -> bool:
        wider = (other for other in working if other != widths)
        return any(all(own in (1, width) for own, width in zip(widths, other, strict=True)) for other in wider)

    found = [widths for widths in working if not is_broadcast(widths)]
    if not found:
        kinds = ", ".join(dict.fromkeys(type(layer).__name__ for layer in module.modules()))
        raise ValueError(f"the module ({kinds}) takes no vector of any length that was tried; {EXAMPLE}")
    for widths in found[1:]:
        if sum(widths) != sum(found[0]) or not all(map(torch.equal, working[widths], working[found[0]])):
            raise ValueError(f"the module takes inputs of lengths {found[0]}, but also {widths}; {EXAMPLE}")
    return tuple((width,) for width in found[0])


def _candidates(module: nn.Module, total: int | None) -> list[tuple[int, ...]]:
    parameters = inspect.signature(module.forward).parameters.values()
    positional = (each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD))
    count = max(1, sum(each.default is each.empty for each in positional))
    lengths = {length for tensor in module.state_dict().values() for length in getattr(tensor, "shape", ())}
    small = range(1, 1 + round(TRIALS ** (1 / count)))
    # An input that joins a hidden layer makes up the difference between two lengths.
    widths = sorted({*small, *(a - b for a in lengths for b in (*lengths, 0, 1, 2) if a > b)} if count < 4 else small)
    if total is None:
        return list(product(widths, repeat=count))
    return [(*first, total - sum(first)) for first in product(widths, repeat=count - 1) if sum(first) < total]

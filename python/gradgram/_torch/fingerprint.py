"""Tells, in microseconds, whether a module would still run the operators that it ran."""

from collections.abc import Iterable
from operator import getitem, is_
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from .._arrays import Array

#: Larger collections among a module's attributes are taken for data, such as a replay buffer, and not for settings.
MAX_ITEMS = 1024
MAX_VALUES = 1 << 16

#: Of the attributes that every module has, those that decide what it computes.
OWN = {"training", "_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks"}
IGNORED = set(vars(nn.Module())) - OWN


class Fingerprint:
    """Every attribute of every submodule, what those hold in turn, and the globals that `forward` names.

    Objects are compared by identity, and kept so that their addresses are not used again. A
    tensor's values are no concern of this.
    """

    def __init__(self, module: nn.Module) -> None:
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._collections: list[Any] = []
        self._arrays: list[tuple[Array, bytes]] = []
        self._visit(module, 0, set())
        self._lengths = list(map(len, self._collections))

    def _visit(self, value: Any, depth: int, seen: set[int]) -> None:
        """Looks `depth` levels into anything but a module, which is always looked into."""
        if id(value) in seen or isinstance(value, Tensor | type | ModuleType | FunctionType):
            return
        seen.add(id(value))
        if isinstance(value, nn.Module):
            self._collections.append(vars(value))
            self._watch(vars(value), vars(value).keys() - IGNORED, 1, seen)
            if isinstance(forward := type(value).forward, FunctionType):
                self._watch(forward.__globals__, forward.__globals__.keys() & set(forward.__code__.co_names), 1, seen)
        elif isinstance(value, np.ndarray):
            self._arrays += [(value, value.tobytes())] if value.size <= MAX_VALUES else []
        elif depth > 0:
            holder = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", None)
            if holder is not None and len(holder) <= MAX_ITEMS:
                self._collections.append(holder)
                self._watch(holder, list(holder) if isinstance(holder, dict) else range(len(holder)), depth - 1, seen)

    def _watch(self, holder: Any, keys: Iterable[Any], depth: int, seen: set[int]) -> None:
        for key in keys:
            self._holders.append(holder)
            self._keys.append(key)
            self._values.append(holder[key])
            self._visit(holder[key], depth, seen)

    def holds(self) -> bool:
        try:
            return (
                list(map(len, self._collections)) == self._lengths
                and all(map(is_, map(getitem, self._holders, self._keys), self._values))
                and all(array.tobytes() == content for array, content in self._arrays)
            )
        except LookupError:
            return False

    def ignore_changes(self) -> None:
        """Stops watching what has changed so far: what `forward` itself writes, such as a count of calls."""

        def is_same(holder: Any, key: Any, value: Any) -> bool:
            return (key in holder if isinstance(holder, dict) else key < len(holder)) and holder[key] is value

        kept = [slot for slot in zip(self._holders, self._keys, self._values, strict=True) if is_same(*slot)]
        self._holders, self._keys, self._values = map(list, zip(*kept, strict=True))
        sized = zip(self._collections, self._lengths, strict=True)
        self._collections = [collection for collection, length in sized if len(collection) == length]
        self._lengths = list(map(len, self._collections))

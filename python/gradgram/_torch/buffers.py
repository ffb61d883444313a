"""Keeps a module's buffers as they were, whatever its `forward` does to them."""

from torch import Tensor, nn

#: A larger buffer holds data, and not statistics that a call could move.
MAX_VALUES = 1 << 16


class Buffers:
    """The buffers of a module and of all its submodules, with a copy of their values."""

    def __init__(self, module: nn.Module) -> None:
        self._kept: list[tuple[dict[str, Tensor | None], str, Tensor, int, Tensor | None]] = []
        # `Module.modules` would take longer than a small module's `forward`.
        modules: list[nn.Module | None] = [module]
        for each in modules:
            if each is not None and each._modules:
                modules += each._modules.values()
            if each is not None and each._buffers:
                self._keep(each._buffers)

    def _keep(self, table: dict[str, Tensor | None]) -> None:
        for name, buffer in table.items():
            if buffer is not None and not buffer.is_inference():
                values = buffer.clone() if buffer.numel() <= MAX_VALUES else None
                self._kept.append((table, name, buffer, buffer._version, values))

    def put_back(self) -> str | None:
        """The name of a buffer that had been changed or replaced, if any had."""
        if not self._kept:
            return None
        changed = [
            name
            for table, name, buffer, version, _ in self._kept
            if table.get(name) is not buffer or buffer._version != version
        ]
        # Batch normalization moves its statistics without counting a version, but does count its calls.
        for table, name, buffer, _, values in self._kept if changed else ():
            table[name] = buffer
            if values is not None:
                buffer.detach().copy_(values)
        return changed[0] if changed else None

"""Which gradients are compared: of which outputs or loss, by which parameters, at what step sizes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from ._arrays import Array, to_doubles, to_floats, to_indices
from ._names import by_name
from ._network import Network, Path


class Options(TypedDict, total=False):
    """The keywords that every measure takes. `Map` describes them."""

    targets: Any
    only: str | Sequence[str]
    step_sizes: Mapping[str, Any] | Path | None
    optimizer: Any
    sketch: int | None
    memory_limit: float | None


class Question(NamedTuple):
    """As the engine takes it. What is given for each point has the first set's, and then the second's."""

    output: int | str | Array | None
    targets: Array | None
    only: Sequence[str]
    step_sizes: Array | None
    sketch: int | None
    memory_limit: float | None

    @classmethod
    def ask(
        cls,
        network: Network,
        output: Any,
        targets: Any = None,
        only: str | Sequence[str] = (),
        step_sizes: Mapping[str, Any] | Path | None = None,
        optimizer: Any = None,
        sketch: int | None = None,
        memory_limit: float | None = None,
    ) -> Self:
        if memory_limit is not None and not memory_limit > 0:
            raise ValueError(f"memory_limit is {memory_limit}, and must be above 0")
        if targets is not None and isinstance(output, str) and output == "pairs":
            raise ValueError("a loss is one number, so targets and output='pairs' do not go together")
        if targets is not None and output is None:
            targets = by_name(targets, network._native.names[1])
        return cls(
            None if output is None else _output(output),
            None if targets is None else _targets(to_floats(targets), network.outputs > 1 and output is None),
            [only] if isinstance(only, str) else list(only),
            _step_sizes(network, step_sizes, optimizer),
            None if sketch is None else max(operator.index(sketch), 0),
            memory_limit,
        )

    @property
    def per_point(self) -> dict[str, Array]:
        return {name: value for name in ("output", "targets") if isinstance(value := getattr(self, name), np.ndarray)}

    def check(self, points: int) -> None:
        for name, values in self.per_point.items():
            if len(values) != points:
                raise ValueError(f"{name}= has {len(values)} rows, but there are {points} points in all")

    def at(self, points: Array) -> Self:
        """The same question of these of the points."""
        chosen: dict[str, Any] = {name: values[points] for name, values in self.per_point.items()}
        return self._replace(**chosen)


def _output(output: Any) -> int | str | Array:
    if isinstance(output, str):
        if output not in ("max", "pairs"):
            raise ValueError(f"output is {output!r}; give a number, 'max', 'pairs', or a number for each point")
        return output
    indices = to_indices(output, "outputs")
    return indices if to_floats(output).ndim else operator.index(indices[0])


def _targets(targets: Array, may_be_classes: bool) -> Array:
    """One column for several outputs holds classes."""
    rows = targets if targets.ndim == 2 else targets.reshape(-1, *targets.shape[1:2] or [1])
    if may_be_classes and rows.shape[1] == 1:
        return to_indices(rows, "one column of targets for several outputs holds classes, which")
    return to_doubles(rows)


def _step_sizes(network: Network, given: Mapping[str, Any] | Path | None, optimizer: Any) -> Array | None:
    if optimizer is not None:
        if given is not None:
            raise ValueError("give step_sizes or optimizer, not both")
        if isinstance(optimizer, str):
            return network._native.saved_step_sizes(optimizer)
        from ._torch.optimizers import step_sizes

        given = step_sizes(optimizer, network._origins)
    if given is None:
        return None
    if not isinstance(given, Mapping):
        return network._native.step_sizes(given)

    arrays = []
    for name, shape in network._layout.shapes.items():
        if name not in given:
            raise ValueError(f"there are no step sizes for {name}; 0 freezes a tensor")
        sizes = to_floats(given[name])
        if sizes.shape not in (shape, ()):
            raise ValueError(f"the step sizes of {name} have shape {sizes.shape}, but the tensor has {shape}")
        arrays.append(np.broadcast_to(sizes, shape))
    return network._layout.flatten(arrays)

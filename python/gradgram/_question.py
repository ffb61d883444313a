"""Which gradients are compared: of which outputs or loss, by which parameters, at what step sizes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypedDict

import numpy as np

from ._arrays import Array, to_doubles, to_floats, to_indices
from ._names import by_name
from ._network import Network, Path

Output: TypeAlias = int | str | Array | None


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

    #: One for all the points, or one for each set.
    outputs: list[Output]
    targets: Array | None
    only: Sequence[str]
    step_sizes: Array | None
    sketch: int | None
    memory_limit: float | None

    @classmethod
    def ask(
        cls,
        network: Network,
        counts: Sequence[int],
        output: Any,
        targets: Any = None,
        only: str | Sequence[str] = (),
        step_sizes: Mapping[str, Any] | Path | None = None,
        optimizer: Any = None,
        sketch: int | None = None,
        memory_limit: float | None = None,
    ) -> Self:
        """`counts` has the number of points in each set."""
        if memory_limit is not None and not memory_limit > 0:
            raise ValueError(f"memory_limit is {memory_limit}, and must be above 0")
        if targets is not None and isinstance(output, str) and output == "pairs":
            raise ValueError("a loss is one number, so targets and output='pairs' do not go together")
        outputs = [None if own is None else _output(own) for own in _for_each_set(output, counts)]
        _check_each_set("output", outputs, counts)
        if targets is not None:
            parts = _for_each_set(targets, counts)
            sizes = counts if len(parts) > 1 else [sum(counts)]
            parts = [_targets(network, own, size, output is None) for own, size in zip(parts, sizes, strict=True)]
            _check_each_set("targets", parts, counts)
            if len({part.shape[1:] for part in parts}) > 1:
                raise ValueError("the two sets' targets have different numbers of columns")
            targets = np.concatenate(parts)
        return cls(
            outputs,
            targets,
            [only] if isinstance(only, str) else list(only),
            _step_sizes(network, step_sizes, optimizer),
            None if sketch is None else max(operator.index(sketch), 0),
            memory_limit,
        )

    @property
    def is_per_point(self) -> bool:
        return self.targets is not None or any(isinstance(own, np.ndarray) for own in self.outputs)

    def at(self, sets: list[Array], first_against: int) -> Self:
        """The same question of some points of each set. Those felt at are numbered on from `first_against`."""
        both = np.concatenate(sets)
        places = [both] if len(self.outputs) == 1 else [sets[0], sets[1] - first_against]
        outputs = [
            own[at] if isinstance(own, np.ndarray) else own for own, at in zip(self.outputs, places, strict=True)
        ]
        return self._replace(outputs=outputs, targets=None if self.targets is None else self.targets[both])


def _for_each_set(given: Any, counts: Sequence[int]) -> list[Any]:
    """With two sets, a tuple of two has a part for each. Anything else is one part, for all the points."""
    return list(given) if isinstance(given, tuple) and len(given) == len(counts) == 2 else [given]


def _check_each_set(name: str, parts: Sequence[Any], counts: Sequence[int]) -> None:
    expected = {"in all": sum(counts)} if len(parts) == 1 else dict(zip(["in x", "in against"], counts, strict=True))
    hint = "; a tuple gives each side its own" if len(parts) < len(counts) else ""
    for part, (where, count) in zip(parts, expected.items(), strict=True):
        if isinstance(part, np.ndarray) and len(part) != count:
            raise ValueError(f"{name}= has {len(part)} rows for {count} points {where}{hint}")


def _output(output: Any) -> Output:
    if isinstance(output, str):
        if output not in ("max", "pairs"):
            raise ValueError(f"output is {output!r}; give a number, 'max', 'pairs', or a number for each point")
        return output
    indices = to_indices(output, "outputs")
    return indices if to_floats(output).ndim else operator.index(indices[0])


def _targets(network: Network, given: Any, points: int, has_all_outputs: bool) -> Array:
    """One column for several outputs holds classes."""
    targets = to_floats(by_name(given, network._native.names[1]) if has_all_outputs else given)
    rows = targets.reshape(1, -1) if points == 1 and targets.ndim < 2 else targets
    rows = rows if rows.ndim == 2 else rows.reshape(-1, *rows.shape[1:2] or [1])
    if has_all_outputs and network.outputs > 1 and rows.shape[1] == 1:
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

"""Learning from a stream without forgetting."""

from collections.abc import Callable
from typing import Any, Literal, Self, overload

import numpy as np

from . import _core
from ._arrays import Array, Backend, Points, is_torch, join_inputs, split_inputs, to_doubles, to_ranges, to_rows
from ._names import by_name, own_names
from ._network import Network, NetworkLike, Path, convert


class OnlineLearner:
    """A copy of a network that learns from one sample at a time, in constant memory. It can be pickled.

    Args:
        network: a `Network`, a torch module, or a fitted scikit-learn MLP.
        method: the rule. The default takes the correction that least disturbs the outputs where
            the stream has been.
        trained: whether to start from what the network computes, in its units. If not, its weights
            are only a random start, and the learner scales inputs and targets of any size itself.
        ranges: the inputs' (low, high), if they are known: once for all, or once for each.
        protect: points where locality matters: permanent anchors, or the localizing rule's pairs.
        rate: α, for backprop and the localizing rule. The default is ½ / the greatest |g|² so far.
        nu: the localizing rule's weight on the error. The default is 0.97.
        pairs: the pairs that it draws at each step. The default is 1.
        anchors: the most earlier samples that least interference keeps. The default is 2,048.
        memory: the most samples that an anchor stands for; fewer follow a changing function
            sooner. The default is 200.
        seed: fixes the localizing rule's pairs.
    """

    def __init__(
        self,
        network: NetworkLike,
        method: Literal["least-interference", "localizing", "backprop"] = "least-interference",
        *,
        trained: bool = True,
        ranges: Any = None,
        protect: Points = None,
        rate: float | None = None,
        nu: float | None = None,
        pairs: int | None = None,
        anchors: int | None = None,
        memory: int | None = None,
        seed: int = 0,
    ) -> None:
        self._start = convert(
            network, [] if protect is None or not is_torch(network, "module") else [split_inputs(protect)]
        )
        self._learn_names(protect, None)
        inputs = self._start.inputs
        settings = {
            "method": method,
            "ranges": [] if ranges is None else to_ranges(ranges, inputs),
            "protect": None if protect is None else to_doubles(self._start._rows(protect)),
            "rate": rate,
            "nu": nu,
            "pairs": pairs,
            "anchors": anchors,
            "memory": memory,
            "seed": seed,
        }
        self._native = _core.Learner.start(self._start._native, trained, settings)

    @staticmethod
    def sizes(inputs: int, outputs: int = 1) -> list[int]:
        """The layers' sizes that `gradgram learn` would choose, for `Network.mlp`."""
        return _core.Learner.sizes(inputs, outputs)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Goes on from what `save` or `gradgram learn` wrote, as if it had never stopped."""
        learner = cls.__new__(cls)
        learner._start = Network.load(path)
        learner._native = _core.Learner.resume(learner._start._native)
        return learner

    def update(self, x: Points, y: Any) -> Array:
        """Learns one sample, or each row in turn, and returns what was predicted for each before it was learned.

        A row whose targets are all NaN is only predicted. After an error or Ctrl-C, the earlier rows stay learned.
        """
        if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray | float)):
            self._learn_names(x, y)
            inputs, outputs = self._start._native.names
            x, y = by_name(x, inputs), by_name(y, outputs)
        points, shaped = self._points(x)
        return shaped(self._native.update(points, to_doubles(to_rows(y, self._start.outputs))))

    def _points(self, x: Points) -> tuple[Array, Callable[[Array], Array]]:
        """Rows of points, and what gives a result for each row their shape: a vector, if `x` is one point."""
        parts = split_inputs(x)
        points = to_doubles(join_inputs(parts, self._start.inputs))
        return points, lambda rows: rows[0] if len(rows) == 1 and parts[0].ndim < 2 else rows

    def _learn_names(self, x: Points, y: Any) -> None:
        """The first DataFrames name the inputs and the outputs, unless the network has names already."""
        known = inputs, outputs = self._start._native.names
        names = inputs or own_names(x, self._start.inputs), outputs or own_names(y, self._start.outputs)
        if names != known:
            self._start = self._start._named(*names)

    @overload
    def predict(self, x: Points, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, x: Points, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, x: Points, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The outputs, in float64: a vector for one point, and a row each for rows of points.

        With `return_std`, their spreads too: the standard deviations of the targets about them, which grow away from the data.
        """
        points, shaped = self._points(by_name(x, self._start.input_names))
        if not return_std:
            return shaped(self._native.predict(points, self._start.outputs))
        mean, spread = self._native.predict_with_spread(points, self._start.outputs)
        return shaped(mean), shaped(spread)

    def interference(self, x: Points, backend: Backend = "auto") -> Array:
        """The interference between the points under this learner's own rule, as it now stands."""
        return self._native.interference(self._start._rows(x), backend)

    def save(self, path: Path) -> None:
        """Writes a model that every command reads, with the learner's state. A name that ends in .onnx gives ONNX, without it."""
        self.network.save(path)

    @property
    def network(self) -> Network:
        """The network as it now is, with any scaling built in."""
        return self._start._with(self._native.network().named(*self._start._native.names))

    @property
    def steps(self) -> int:
        """The samples that it has learned from."""
        return self._native.steps

"""The common questions, each in one call."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, Unpack

from ._arrays import Array, Backend, Measure, Points
from ._map import Map
from ._network import Network, NetworkLike, with_points
from ._question import Options

Answer_co = TypeVar("Answer_co", covariant=True)
Answer = TypeVar("Answer")


class OneCall(Protocol[Answer_co]):
    """A function that takes the arguments of a `Map`, and gives one view of it."""

    def __call__(
        self,
        network: NetworkLike,
        x: Points,
        against: Points = None,
        output: Any = None,
        backend: Backend = "auto",
        **options: Unpack[Options],
    ) -> Answer_co: ...


def named(function: Answer, name: str, description: str) -> Answer:
    """The function, with the name and the docstring that `help` and pickling go by."""
    for attribute, value in {"__name__": name, "__qualname__": name, "__doc__": description}.items():
        setattr(function, attribute, value)
    return function


def _one_call(name: str, view: Callable[[Map], Answer], description: str) -> OneCall[Answer]:
    def call(
        network: NetworkLike,
        x: Points,
        against: Points = None,
        output: Any = None,
        backend: Backend = "auto",
        **options: Unpack[Options],
    ) -> Answer:
        return view(Map(network, x, against, output, backend, **options))

    return named(call, name, f"{description}\n\n`Map` describes the arguments.")


def _matrix(measure: Measure, description: str) -> OneCall[Array]:
    precision = "It is float32, or float64 from the reference."
    return _one_call(measure, lambda whole: whole.matrix(measure), f"{description} {precision}")


interference = _matrix(
    "interference", "g′·g″ / |g′|²: how far the output moves at each column's point, for a unit step at each row's."
)
kernel = _matrix("kernel", "g′·g″: the empirical neural tangent kernel.")
cosine = _matrix("cosine", "g′·g″ / (|g′| |g″|), which suits points whose gradients are tiny.")
localization = _one_call(
    "localization",
    lambda whole: float(whole.summary("interference")["localization"]),
    "1 / the mean of I²: 1 if every step moves all outputs alike, and N if each moves only its own. "
    "It holds no N × N array.",
)


def localize(
    network: NetworkLike,
    x: Points,
    *,
    nu: float | None = None,
    untrained: bool = False,
    iterations: int | None = None,
    backend: Backend = "auto",
) -> Network:
    """A network that has less interference over the points. Its `copy_to` writes the weights into a module.

    Args:
        nu: the weight, below 1, on keeping the outputs at the points as they are. The default is 0.99.
        untrained: lets the outputs go, and keeps the weights small instead.
        iterations: the most iterations of scaled conjugate gradient. The default is 500.
    """
    own, points, _ = with_points(network, x)
    return own._with(own._native.localize(points, nu, untrained, iterations, backend))

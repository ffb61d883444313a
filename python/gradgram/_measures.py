"""The common questions, each in one call."""

from typing import Any, Unpack

from ._arrays import Array, Backend, Points
from ._map import Map
from ._network import Network, NetworkLike, with_points
from ._question import Options


def interference(
    network: NetworkLike,
    x: Points,
    against: Points = None,
    output: Any = None,
    backend: Backend = "auto",
    **options: Unpack[Options],
) -> Array:
    """g′·g″ / |g′|²: how far the output moves at each column's point, for a unit step at each row's.

    It is float32, or float64 from the reference. `Map` describes the arguments.
    """
    return Map(network, x, against, output, backend, **options).matrix("interference")


def kernel(
    network: NetworkLike,
    x: Points,
    against: Points = None,
    output: Any = None,
    backend: Backend = "auto",
    **options: Unpack[Options],
) -> Array:
    """g′·g″: the empirical neural tangent kernel. `Map` describes the arguments."""
    return Map(network, x, against, output, backend, **options).matrix("kernel")


def cosine(
    network: NetworkLike,
    x: Points,
    against: Points = None,
    output: Any = None,
    backend: Backend = "auto",
    **options: Unpack[Options],
) -> Array:
    """g′·g″ / (|g′| |g″|), which suits points whose gradients are tiny. `Map` describes the arguments."""
    return Map(network, x, against, output, backend, **options).matrix("cosine")


def localization(
    network: NetworkLike,
    x: Points,
    against: Points = None,
    output: Any = None,
    backend: Backend = "auto",
    **options: Unpack[Options],
) -> float:
    """1 / the mean of I²: 1 if every step moves all outputs alike, and N if each moves only its own.

    It holds no N × N array. `Map` describes the arguments.
    """
    return float(Map(network, x, against, output, backend, **options).summary("interference")["localization"])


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

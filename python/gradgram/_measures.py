"""The common questions, each in one call."""

from ._arrays import Backend, Points
from ._map import Map
from ._network import Network, NetworkLike, with_points
from ._one_call import one_call

_MATRIX = "\n\nIt is float32, or float64 from the reference. `Map` describes the arguments."

interference = one_call(
    __name__,
    "interference",
    Map,
    lambda whole: whole.matrix("interference"),
    "g′·g″ / |g′|²: how far the output moves at each column's point, for a unit step at each row's." + _MATRIX,
)
kernel = one_call(
    __name__,
    "kernel",
    Map,
    lambda whole: whole.matrix("kernel"),
    "g′·g″: the empirical neural tangent kernel." + _MATRIX,
)
cosine = one_call(
    __name__,
    "cosine",
    Map,
    lambda whole: whole.matrix("cosine"),
    "g′·g″ / (|g′| |g″|), which suits points whose gradients are tiny." + _MATRIX,
)
localization = one_call(
    __name__,
    "localization",
    Map,
    lambda whole: float(whole.summary("interference")["localization"]),
    "1 / the mean of I²: 1 if every step moves all outputs alike, and N if each moves only its own."
    "\n\nIt holds no N × N array. `Map` describes the arguments.",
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

"""Shows where training a small neural network at one input changes it elsewhere.

>>> import gradgram
>>> network = gradgram.Network.mlp([1, 10, 10, 1], "sigmoid")
>>> gradgram.interference(network, [0.0, 0.5, 1.0]).shape
(3, 3)
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._core import VERSION as __version__
from ._grid import Grid
from ._learner import OnlineLearner
from ._map import Map, Survey
from ._measures import cosine, interference, kernel, localization, localize
from ._network import Network
from ._plot import plot

if TYPE_CHECKING:
    from . import dask as dask
    from ._estimators import PNNClassifier as PNNClassifier
    from ._estimators import SCGClassifier as SCGClassifier

# Outside a desktop, Mesa's device-selection layer complains on standard error when GPUs are looked for.
if "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")

# The names that need an optional package are left out, so that `import *` works without one.
__all__ = [
    "Grid",
    "Map",
    "Network",
    "OnlineLearner",
    "Survey",
    "__version__",
    "cosine",
    "interference",
    "kernel",
    "localization",
    "localize",
    "plot",
]


def __getattr__(name: str) -> Any:
    if name == "dask":
        return import_module(".dask", __name__)
    if name in ("PNNClassifier", "SCGClassifier"):
        return getattr(import_module("._estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

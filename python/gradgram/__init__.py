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

if TYPE_CHECKING:
    from . import dask as dask
    from ._estimators import PNNClassifier as PNNClassifier
    from ._estimators import SCGClassifier as SCGClassifier
    from ._grid import Grid
    from ._learner import OnlineLearner
    from ._map import Map, Survey
    from ._measures import cosine, interference, kernel, localization, localize
    from ._network import Network
    from ._page import Page
    from ._plot import plot

# Outside a desktop, Mesa's device-selection layer complains on standard error when GPUs are looked for.
if "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")

# The names that need an optional package are left out, so that `import *` works without one.
__all__ = [
    "Grid",
    "Map",
    "Network",
    "OnlineLearner",
    "Page",
    "Survey",
    "__version__",
    "cosine",
    "interference",
    "kernel",
    "localization",
    "localize",
    "plot",
]

# A module is imported when one of its names is first used. So the command does not import NumPy, whose
# threads would spin on its cores for a tenth of a second.
_NAMES = {
    "._estimators": ["PNNClassifier", "SCGClassifier"],
    "._grid": ["Grid"],
    "._learner": ["OnlineLearner"],
    "._map": ["Map", "Survey"],
    "._measures": ["cosine", "interference", "kernel", "localization", "localize"],
    "._network": ["Network"],
    "._page": ["Page"],
    "._plot": ["plot"],
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "dask":
            return import_module(".dask", __name__)
        for module, names in _NAMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(module, __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

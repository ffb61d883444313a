"""The line of the user's code that made a primitive."""

import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jax.extend import source_info_util

#: Their layers' lines say less than the line that calls the layer.
LIBRARIES = ("jax", "flax", "equinox")


def where(sources: Sequence[Any]) -> str:
    """Such as " at model.py:12", from JAX's records of some nested calls. It is empty if they have no line."""
    for source in sources:
        for frame in source.traceback.frames if source.traceback else ():
            if Path(frame.file_name).parent == Path(__file__).parent:
                break
            if _is_users(Path(frame.file_name)):
                return f" at {frame.file_name}:{frame.line_num}"
    return next((f" at {line}" for line in map(source_info_util.summarize, sources) if line), "")


def _is_users(file: Path) -> bool:
    folders = [folder for name in LIBRARIES for folder in getattr(sys.modules.get(name), "__path__", ())]
    return file.parent != Path(sysconfig.get_path("stdlib")) and not any(map(file.is_relative_to, folders))

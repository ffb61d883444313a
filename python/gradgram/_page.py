"""The page for exploring a map, as a file or within a notebook."""

import html
import pathlib
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

from ._grid import Grid

#: Of the frame in a notebook, in pixels.
HEIGHT = 820


class About(NamedTuple):
    """What the page is told of the points."""

    labels: list[str] | None
    grid: Grid | None
    input_names: list[str]
    #: A point's shape, and whether the caller has said that it is an image's.
    shape: list[int]
    is_image: bool


@dataclass(frozen=True, repr=False)
class Page:
    """What `Map.explore` returns."""

    #: The whole page, which needs no other file.
    html: str

    def save(self, path: str | PathLike[str]) -> None:
        pathlib.Path(path).write_text(self.html, encoding="utf-8", newline="")

    def _repr_html_(self) -> str:
        """In a frame of its own, so that neither its style nor its script meets the notebook's."""
        frame = f'title="gradgram" sandbox="allow-scripts" style="width: 100%; height: {HEIGHT}px; border: none"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"Page({len(self.html) / 1e6:.1f} MB)"

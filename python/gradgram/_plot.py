"""Maps on matplotlib's axes, in the colours of the command's pictures."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._arrays import Array, Measure, to_doubles, to_floats, to_numpy
from ._grid import Grid
from ._map import Map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Shown: TypeAlias = Measure | Literal["caused", "eigenvector"]

#: The most pixels on a side of a map, and the most classes that are named along an axis.
PIXELS = 1024
NAMED_CLASSES = 30

#: The most letters in a class's name, and side by side under a plot.
LONGEST_NAME = 24
LETTERS_ACROSS = 40

SHOWN = ("interference", "kernel", "cosine", "caused", "eigenvector")


class Look(NamedTuple):
    """How the command draws a quantity."""

    title: str
    #: Of the colour bar.
    label: str
    #: The value of the deepest red.
    limit: float
    signed: bool
    #: Whether no value passes the limit.
    bounded: bool


def plot(
    values: Any,
    ax: "Axes | None" = None,
    *,
    measure: Shown | None = None,
    labels: Any = None,
    order: Literal["similar", "label", "given"] | None = None,
    grid: Grid | None = None,
    limit: float | None = None,
) -> "Axes":
    """Draws a map with its title, axes and colour bar, and returns the axes.

    Args:
        values: a `Map`, which is drawn without holding its matrix; a matrix; or one value for each
            point of a plane `grid`. A map over a plane shows the footprint of training at the grid's `at`.
        ax: where to draw. The default is a new figure.
        measure: what a map shows, or what an array holds. Over a plane it may be "caused", or for an array "eigenvector".
        labels: a class for each point.
        order: of the points: by label if there are labels, and otherwise a map's by similarity.
        grid: the grid that an array was computed on. It gives the axes their units.
        limit: the value of the deepest red. Beyond it colours turn to gold and green, up to ten times it.
    """
    is_map = isinstance(values, Map)
    measure = measure or (values.measure if is_map else "interference")
    if measure not in SHOWN:
        raise ValueError(f"there is no measure {measure!r}; choose from {', '.join(SHOWN)}")
    grid = values.grid if is_map else grid
    labels = None if labels is None else to_numpy(labels).reshape(-1)
    values = values if is_map else to_floats(values)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, 5.2), layout="constrained")[1]

    if grid is not None and len(grid.vary) == 2 and (is_map or values.size == len(grid.points)):
        return _plane(ax, values, measure, grid, limit)
    if measure == "caused" or measure == "eigenvector":
        raise ValueError(f"{measure!r} is drawn over a plane, and so needs a Grid of two inputs")
    if grid is not None and len(grid.vary) == 1 and labels is None and order in (None, "given"):
        _pairs(ax, values, "given", measure, limit, [_span(grid, 0)] * 2, [f"input {grid.vary[0]}"] * 2)
        return ax

    if not is_map and values.ndim != 2:
        raise ValueError(f"the values have shape {values.shape}; give a matrix, or the plane grid that they lie on")
    is_square = values.against is None if is_map else values.shape[0] == values.shape[1]
    order = order or ("label" if labels is not None else "similar" if is_map else "given")
    if is_map and labels is not None and len(labels) == len(values.points):
        labels = labels.repeat(values.shape[0] // len(labels))
    rows = _order(values, order, labels)
    name = {"similar": "points by similarity", "label": "points by class", "given": "points"}[order]
    names = [name, name if is_square or order == "similar" else "points"]
    _pairs(ax, values, rows, measure, limit, [(-0.5, count - 0.5) for count in values.shape], names)
    if order == "label":
        classes, sizes = np.unique(labels, return_counts=True)
        step = -(-len(classes) // NAMED_CLASSES)
        places, names = (sizes.cumsum() - (sizes + 1) / 2)[::step], _legible(classes[::step])
        ax.yaxis.set_ticks(places, names, parse_math=False)
        if is_square:
            is_crowded = len(names) * max(map(len, names)) > LETTERS_ACROSS
            ax.xaxis.set_ticks(places, names, parse_math=False, rotation=90 * is_crowded)
    return ax


def _legible(classes: Array) -> list[str]:
    """Names that can be told apart: short, on one line, and with no letter that the fonts lack."""
    from matplotlib import font_manager, rcParams

    paths = (font_manager.findfont(font_manager.FontProperties(family=[family])) for family in rcParams["font.family"])
    known = {code for path in paths for code in font_manager.get_font(path).get_charmap()}
    names = [
        "".join(each if each.isprintable() and ord(each) in known else ascii(each)[1:-1] for each in str(name))
        for name in classes
    ]
    half = LONGEST_NAME // 2
    short = [name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}" for name in names]
    return short if len(set(short)) == len(short) else [f"{number}: {name}" for number, name in enumerate(short, 1)]


def _order(values: Map | Array, order: str, labels: Array | None) -> str | Array:
    """The rows in turn, or the word for an order that needs no list."""
    if order == "given" or (order == "similar" and isinstance(values, Map)):
        return order
    if order == "label" and labels is not None and len(labels) == values.shape[0]:
        return labels.argsort(kind="stable")
    raise ValueError(f"order is {order!r}; give 'given', 'similar' for a Map, or 'label' with {values.shape[0]} labels")


def _span(grid: Grid, axis: int) -> tuple[float, float]:
    """Each point is a cell's centre."""
    low, high = grid.ranges[axis]
    half = (high - low) / max(grid.count - 1, 1) / 2
    return low - half, high + half


def _pairs(
    ax: "Axes",
    values: Map | Array,
    rows: str | Array,
    measure: Measure,
    limit: float | None,
    spans: list[tuple[float, float]],
    names: list[str],
) -> None:
    """`spans` and `names` are the rows', and then the columns'."""
    headline = ""
    if isinstance(values, Map):
        survey, (name, figure) = values._native.survey(
            measure, PIXELS, rows if isinstance(rows, str) else rows.tolist()
        )
        values, headline = np.asarray(survey["picture"]), f": {name} {figure:.3g}"
    elif not isinstance(rows, str):
        values = values[rows][:, rows if len(rows) == values.shape[1] else slice(None)]
    title = _heatmap(ax, values, (*spans[1], *spans[0]), measure, limit)
    ax.set(title=title + headline, ylabel=f"trained at x′ ({names[0]})", xlabel=f"felt at x″ ({names[1]})")


def _plane(ax: "Axes", values: Map | Array, measure: Shown, grid: Grid, limit: float | None) -> "Axes":
    headline = ""
    if isinstance(values, Map) and measure == "caused":
        values = values._over_plane().survey(measure="interference").points["caused"]
    elif isinstance(values, Map):
        values, headline = values._native.footprint(grid, measure), ": footprint of training at the dot"
        ax.plot(*grid.at[grid.vary], "o", color="black", markeredgecolor="white")
    title = _heatmap(ax, values.reshape(grid.count, grid.count).T, (*_span(grid, 0), *_span(grid, 1)), measure, limit)
    ax.set(title=title + headline, xlabel=f"input {grid.vary[0]}", ylabel=f"input {grid.vary[1]}")
    return ax


def _heatmap(
    ax: "Axes", values: Array, extent: tuple[float, float, float, float], measure: Shown, limit: float | None
) -> str:
    """Returns the picture's title."""
    from matplotlib.colors import ListedColormap, SymLogNorm

    look = Look(**_core.look(measure, to_doubles(values)))
    limit, high = limit or look.limit, 1 if look.bounded else 10
    low = -high if look.signed else 0
    multiples = [multiple for multiple in (-10, -3, -1, -0.5, 0, 0.5, 1, 3, 10) if low <= multiple <= high]
    # The way from 0 to the limit is four times as long as the decade beyond it.
    scale = SymLogNorm(limit, linscale=3.6, vmin=low * limit, vmax=high * limit)
    colours = ListedColormap(_core.colours((scale.inverse(np.linspace(0, 1, 511)) / limit).tolist()))
    image = ax.imshow(values, colours, scale, aspect="auto", origin="lower", extent=extent, interpolation_stage="data")
    bar = ax.figure.colorbar(image, ax=ax, label=look.label, ticks=np.multiply(multiples, limit), format="{x:g}")
    bar.minorticks_off()
    return look.title

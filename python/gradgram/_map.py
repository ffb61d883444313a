"""Every view of a network's gradients at some points."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np

from . import _core
from ._arrays import Array, Backend, Measure, Points, to_numpy
from ._grid import Grid
from ._network import NetworkLike, Path, with_points
from ._page import About, Page
from ._question import Options, Question


@dataclass(frozen=True)
class Survey:
    """All that one pass over a map's pairs finds."""

    #: As from `Map.summary`, and `mean_abs_interference`.
    summary: dict[str, Any]
    #: Arrays `caused`, `received` and `gradient_norm`, over the points trained at.
    points: dict[str, Array]
    #: The same over the points felt at, if those are others.
    against: dict[str, Array] | None
    #: The measure's mean over each pixel's pairs, if that was asked for.
    picture: Array | None


class Map:
    """A network's gradients at some points, to be compared pair by pair.

    Training is done at x′, which is a row, and felt at x″, which is a column. Only `matrix` holds
    all pairs at once. A map has a copy of the weights, but only refers to the points. It keeps their
    gradients and its other views for as long as the points stay the same, within its memory limit.

    Args:
        network: a `Network`, a torch module, or a fitted scikit-learn MLP.
        x: the points x′, one to a row; a tuple of such arrays for several inputs, or a dict of a module's
            keyword arguments; or a `Grid`.
        against: the points x″, if they are others.
        output: one output, counted from 0; "max" for each point's largest; one index for each point;
            or "pairs", which lists each point once for each output. By default the kernel is summed
            over the outputs, before any final softmax. With `against`, a tuple of two gives each side its own.
        backend: "auto", "cpu", "gpu", or "reference", which is slow and in float64.
        targets: takes the gradient of each point's loss instead: ½ squared error from these values,
            or cross-entropy if they are classes. They, and a list of outputs, cover `x` and then `against`;
            or they come as a tuple with a part for each.
        only: counts only the tensors whose names start with this, or with one of these.
        step_sizes: for each tensor's name an array or a number, which makes the kernel Σ s g′ g″; or a
            safetensors file of those. 0 freezes.
        optimizer: takes the present step sizes of a torch Adam, AdamW or RMSprop; or "saved", for
            those in the file that the network was loaded from; or the key of an optimizer in that file.
        sketch: compares random projections of the gradients, of so many numbers each. That suits large networks
            on many points. `summary` then has their measured error.
        memory_limit: about the most working memory, in GB. The default is 1.
    """

    def __init__(
        self,
        network: NetworkLike,
        x: Points,
        against: Points = None,
        output: Any = None,
        backend: Backend = "auto",
        **options: Unpack[Options],
    ) -> None:
        self.network, self.points, self.against = with_points(network, x, against)
        self.backend = backend
        #: The grid that both sides' points make up, if they do.
        is_pairs = isinstance(output, str) and output == "pairs"
        self.grid = x if isinstance(x, Grid) and against is None and not is_pairs else None
        counts = [len(own) for own in (self.points, self.against) if own is not None]
        self._question = Question.ask(self.network, counts, output, **options)
        #: For the page: a point's shape and its columns' names, as they were given.
        self._shape = list(getattr(x, "shape", ())[1:])
        self._columns = [str(name) for name in getattr(x, "columns", ())]
        self._made: _core.Map | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or a worker, makes its own gradients."""
        return vars(self) | {"_made": None}

    @property
    def _native(self) -> _core.Map:
        if self._made is None:
            self._made = _core.Map(self.network._native, self.points, self.against, self._question, self.backend)
        return self._made

    def _changed(self, **attributes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def _over_plane(self) -> Self:
        """The map that says what each place causes. That of a large plane compares it with a coarser grid."""
        coarser = None if self.grid is None or self._question.is_per_point else _core.coarser_points(self.grid)
        return self if coarser is None else self._changed(against=coarser)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._native.shape

    @property
    def measure(self) -> Measure:
        """What the views show unless they are told: interference, or the cosine if there are targets."""
        return self._native.measure

    def matrix(self, measure: Measure | None = None) -> Array:
        """The measure for every pair: float32, or float64 from the reference."""
        return self._native.matrix(measure)

    def summary(self, measure: Measure | None = None) -> dict[str, Any]:
        """What `gradgram localization` prints. With many points and few weights, it takes linear time."""
        return self._native.summary(measure)

    def survey(self, pixels: int | None = None, measure: Measure | None = None) -> Survey:
        """The summary, each point's figures and, with `pixels`, a picture of at most so many on a side."""
        return Survey(**self._native.survey(measure, pixels, "given")[0])

    def top(self, count: int, measure: Measure | None = None) -> dict[str, Array]:
        """For each point, the others that its training moves most: columns `point`, `other`, `value`, `cosine`."""
        if count < 1:
            raise ValueError(f"count is {count}, and must be at least 1")
        return self._native.top(measure, count)

    def spectrum(self, count: int) -> Array:
        """The kernel's largest eigenvalues, in falling order. Those that are lost in rounding are left out."""
        return self._native.spectrum(count)

    def eigenvectors(self, count: int) -> tuple[Array, Array]:
        """Those eigenvalues, and an array with a column of length 1 for each and a row for each point."""
        return self._native.eigenvectors(count)

    def paired(self, measure: Measure | None = None) -> Array:
        """The measure between row i of `x` and row i of `against`, for each i. It takes time linear in the rows."""
        return self._native.paired(measure)

    def forecast(self) -> dict[str, Any]:
        """What a step down the mean loss of `x` does to the loss at `against`, to first order and in linear time.

        Returns:
            For each point of `against` its `loss`, and that loss's `change` for each unit of learning rate. The other
            keys are those of the command's summary, such as the `mean_cosine` between the two sets' loss gradients.
        """
        return self._native.forecast()

    def suspects(self, labels: Any) -> Array:
        """For each point, the share of its 20 nearest others' votes that are against its label, from 0 to 1."""
        return self._native.suspects(_classes(labels)[1])[0]

    def suggestions(self, labels: Any) -> Array:
        """For each point, the label that wins that vote."""
        classes, of_points = _classes(labels)
        return classes[self._native.suspects(of_points)[1]]

    def explore(
        self,
        path: Path | None = None,
        labels: Any = None,
        *,
        measure: Measure | None = None,
        image: Sequence[int] | None = None,
    ) -> Page:
        """The page of `gradgram map --html`. A notebook shows it inline. It holds some of the points.

        Args:
            path: a file to write it to.
            labels: a class for each point of `x`. The page then lists the suspects.
            image: the shape of points that are images but came as flat rows, such as (28, 28).
        """
        about = About(
            labels=None if labels is None else [str(label) for label in to_numpy(labels).reshape(-1)],
            grid=self.grid if self.grid is not None and len(self.grid.vary) <= 2 else None,
            input_names=self.network.input_names or self._columns,
            shape=self._shape if image is None else list(image),
            is_image=image is not None,
        )
        page = Page(self._over_plane()._native.page(measure, about).decode())
        if path is not None:
            page.save(path)
        return page

    def class_averages(self, labels: Any, measure: Measure | None = None) -> Array:
        """The mean over each two classes' pairs, without a point's own. The classes are `np.unique(labels)`."""
        return self._native.class_averages(measure, _classes(labels)[1])

    def layers(self) -> dict[str, Self]:
        """For each layer, the map if it alone were trained. Their kernels add up to the whole."""
        whole = self._question.step_sizes
        return {
            name: self._changed(
                _question=self._question._replace(only=only, step_sizes=whole if sizes is None else sizes)
            )
            for name, (only, sizes) in self._native.layers().items()
        }

    def similarity_order(self) -> Array:
        """The indices of the points x′, in an order that puts those with similar gradients side by side."""
        return np.array(self._native.similarity_order())


def _classes(labels: Any) -> tuple[Array, list[int]]:
    """The different labels, and each point's place among them."""
    classes, of_points = np.unique(to_numpy(labels).reshape(-1), return_inverse=True)
    return classes, of_points.tolist()

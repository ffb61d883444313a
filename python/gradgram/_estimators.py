"""The classifiers, as scikit-learn estimators."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from . import _core
from ._arrays import Array, Backend
from ._names import by_name
from ._network import Network, Path, names_of

Priors: TypeAlias = Literal["balanced"] | Mapping[Any, float] | Sequence[float] | None
Features: TypeAlias = Literal["kl", "upright", "standard", "log", "raw"] | None

#: NaN stands for a missing value.
INPUTS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


def flattened(X: Any) -> tuple[Any, tuple[int, ...]]:
    """The rows with one axis each, and the shape that each had, not counting axes of length 1."""
    if getattr(X, "ndim", 2) <= 2:
        return X, ()
    rows = np.asarray(X)
    shape = tuple(length for length in rows.shape[1:] if length != 1)
    return rows.reshape(len(rows), math.prod(shape)), shape


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the estimators share.

    Attributes:
        classes_: the classes, in the order of `predict_proba`'s columns.
        held_out_: how it did on rows that training held out, as from `evaluate`.
    """

    priors: Priors
    backend: Backend

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on the rows, in their own units. NaN is a missing value. Rows with two axes are images."""
        X, shape = flattened(X)
        X, y = validate_data(self, X, y, ensure_min_samples=2, **INPUTS)
        check_classification_targets(y)
        self.classes_, of_points = np.unique(y, return_inverse=True)
        settings = self.get_params()
        seed = settings.get("random_state", 0)
        settings["seed"] = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        settings["priors"] = self._prior_of_each_class()
        if settings["image"] is None:
            settings["image"] = shape if len(shape) == 2 else None
        elif np.shape(settings["image"]) != (2,) or min(settings["image"]) < 2:
            raise ValueError(f"image is {settings['image']!r}; give the height and the width, as in (28, 28)")
        for listed in settings.keys() & {"hidden", "regularization", "image"}:
            settings[listed] = None if settings[listed] is None else np.ravel(settings[listed]).tolist()
        classes = [str(name) for name in self.classes_]
        self._native = _core.Classifier.train(X, names_of(self), classes, of_points.tolist(), settings, self.backend)
        self.held_out_ = self._native.held_out()
        return self

    def _prior_of_each_class(self) -> list[float] | None:
        if self.priors is None:
            return None
        if isinstance(self.priors, Mapping):
            priors = [self.priors[name] for name in self.classes_ if name in self.priors]
        elif isinstance(self.priors, str):
            priors = [1.0] * len(self.classes_) if self.priors == "balanced" else []
        else:
            priors = list(self.priors)
        if len(priors) != len(self.classes_):
            raise ValueError(f"priors is {self.priors!r}; give 'balanced', or a number for each of {self.classes_}")
        return priors

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        rows: Array = validate_data(self, self._in_fitted_order(flattened(X)[0]), reset=False, **INPUTS)
        return rows

    def _in_fitted_order(self, X: Any) -> Any:
        """A DataFrame's columns are found by name. scikit-learn then wants those spelt as they were."""
        ordered = by_name(X, names_of(self))
        return (
            X
            if ordered is X or not hasattr(X, "set_axis")
            else ordered.set_axis(self.feature_names_in_, axis=X.ndim - 1)
        )

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class."""
        rows = self._rows(X)
        return self._native.predict(rows, 0.0, self.backend)[0]

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        classes: Array = self.classes_[likeliest]
        return classes

    def reject(self, X: Any, max_error: float) -> Array:
        """Whether to withhold each row's answer, by the threshold that gave this error on held-out rows.

        A row far outside the training data is always rejected.
        """
        rows = self._rows(X)
        threshold = self._native.threshold(max_error)
        if threshold is None:
            raise ValueError(f"no threshold brought the held-out error down to {max_error}")
        return self._native.predict(rows, threshold, self.backend)[1]

    def evaluate(self, X: Any, y: Any) -> dict[str, Any]:
        """The errors, weighted by the priors, each class's figures, and the error-reject `curve`."""
        rows = self._rows(X)
        return self._native.evaluate(rows, [str(label) for label in column_or_1d(y)], self.backend)

    def save(self, path: Path) -> None:
        """Writes a file for `gradgram classifier predict` and `evaluate`, or ONNX if the name ends in .onnx."""
        check_is_fitted(self)
        self._native.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_native")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class SCGClassifier(Classifier):
    """A perceptron of sine units, trained by scaled conjugate gradient, regularized in stages and pruned.

    Args:
        hidden: the hidden layer's size, or each one's.
        activation: the hidden units.
        output_activation: output units, trained on squared error. The default is a softmax, on cross-entropy.
        regularization: each stage's factor of ½ mean w². By default it falls until validation stops it.
        iterations: the iterations in a stage.
        prune_share: the share of the weights that Boltzmann pruning takes; 0 for none.
        priors: how often each class occurs in use: "balanced", or a number for each. The default is as in the data.
        features: what is made of the inputs. By default validation chooses.
        image: the height and the width of flat rows that are images. Images may be centred and sheared upright.
        components: the most Karhunen–Loève features.
        spread: the root of the features' total variance.
        random_state: fixes the validation split, the first weights and the pruning.
        backend: where the work is done.
    """

    def __init__(
        self,
        hidden: int | Sequence[int] = (256,),
        *,
        activation: str = "sin",
        output_activation: str | None = None,
        regularization: float | Sequence[float] | None = None,
        iterations: int = 60,
        prune_share: float = 0.5,
        priors: Priors = None,
        features: Features = None,
        image: tuple[int, int] | None = None,
        components: int = 64,
        spread: float = 12.0,
        random_state: Any = 0,
        backend: Backend = "auto",
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.output_activation = output_activation
        self.regularization = regularization
        self.iterations = iterations
        self.prune_share = prune_share
        self.priors = priors
        self.features = features
        self.image = image
        self.components = components
        self.spread = spread
        self.random_state = random_state
        self.backend = backend

    @property
    def network_(self) -> Network:
        """The perceptron from the inputs to the classes' scores, which can be mapped. It makes the features itself."""
        check_is_fitted(self)
        return Network._of(self._native.network())._named(names_of(self))

    @property
    def pruned_fraction_(self) -> float | None:
        """The share of the weights that are 0."""
        check_is_fitted(self)
        return self._native.pruned_fraction()


class PNNClassifier(Classifier):
    """A probabilistic neural network: each training row adds exp(−s × squared distance) to its class.

    Args:
        smoothing: s, in the features' units. By default leave-one-out chooses it.

    The other arguments are those of `SCGClassifier`.
    """

    def __init__(
        self,
        smoothing: float | None = None,
        *,
        priors: Priors = None,
        features: Features = None,
        image: tuple[int, int] | None = None,
        components: int = 64,
        spread: float = 12.0,
        backend: Backend = "auto",
    ) -> None:
        self.smoothing = smoothing
        self.priors = priors
        self.features = features
        self.image = image
        self.components = components
        self.spread = spread
        self.backend = backend

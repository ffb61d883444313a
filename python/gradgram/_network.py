"""A feed-forward network with its weights."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from . import _core
from ._arrays import Array, Backend, Inputs, Points, is_torch, join_inputs, split_inputs, to_floats, to_rows
from ._layout import Layout
from ._names import by_name, like

if TYPE_CHECKING:
    from torch import nn

Path: TypeAlias = str | PathLike[str]

#: A `Network`, a torch module, or a fitted scikit-learn MLP.
NetworkLike: TypeAlias = Any


@dataclass(eq=False, repr=False)
class Network:
    """A feed-forward network, with a copy of its weights that never changes.

    Make one with `from_torch`, `from_jax`, `from_sklearn`, `from_arrays`, `load` or `mlp`. It can be pickled.
    """

    _native: _core.Network
    _layout: Layout
    #: A module's inputs for no points: their shapes, types and names.
    _example: Inputs | None = None
    #: The torch parameters that it was made from, by which an optimizer knows them.
    _origins: dict[str, Any] = field(default_factory=dict)
    #: What `from_jax` has to say of the pytree. It is `None` for a network from anywhere else.
    _pytree_notes: tuple[str, ...] | None = None

    @classmethod
    def from_torch(cls, module: "nn.Module", example: Points = None, *, part: int | str | None = None) -> "Network":
        """The module as it now is. Its parameters are those that require a gradient.

        The module is run on some of the example's points at each call. It is traced again if its
        outputs, or the tensors that they are trained by, are no longer those of its last trace.

        Args:
            example: some points: a tuple if `forward` takes several inputs, or a dict of its keyword arguments.
                It is needed unless the inputs are vectors, whose lengths can be found by trying.
            part: the index or key of the result that is meant, if `forward` returns several.

        Raises:
            ValueError: if the module does something that a network cannot. The message names it.
        """
        if not is_torch(module, "module"):
            raise TypeError(f"a torch.nn.Module is needed, not {type(module).__name__}")
        return convert(module, [] if example is None else [split_inputs(example)], part)

    @classmethod
    def from_jax(cls, apply: Callable[[Any, Any], Any], params: Any, example: Any) -> Self:
        """The function `apply(params, point)`, traced through its jaxpr and checked against JAX.

        Args:
            apply: gives one array for one point. Arrays that it closes over are constants.
            params: any pytree, such as Flax's variables or an NNX or Equinox module. Its floating arrays are trained,
                but for those that Flax or Equinox marks as state. They are named by their key paths, joined with dots.
            example: one point as `apply` takes it: an array, or a tuple or a dict of arrays.

        Raises:
            ValueError: if the function does something that a network cannot. The message names the primitive and its line.
        """
        if not callable(apply):
            raise TypeError(f"apply must be a function of the parameters and a point, not {type(apply).__name__}")
        from ._jax.traces import trace

        traced = trace(apply, params, example)
        return cls(traced.core, traced.layout, traced.example, _pytree_notes=traced.notes)

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """A fitted `MLPRegressor` or `MLPClassifier`. A classifier's outputs are those of `predict_proba`."""
        if not hasattr(estimator, "coefs_"):
            raise TypeError(f"a fitted MLPRegressor or MLPClassifier is needed, not this {type(estimator).__name__}")
        is_binary = estimator.out_activation_ == "logistic" and estimator.n_outputs_ == 1
        network = cls.from_arrays(
            zip(estimator.coefs_, estimator.intercepts_, strict=True),
            estimator.activation,
            output_activation="softmax" if is_binary else estimator.out_activation_,
        )
        return network._named(names_of(estimator))

    @classmethod
    def from_arrays(cls, arrays: Iterable[Any], activation: str, *, output_activation: str = "identity") -> Self:
        """A chain of dense layers, as JAX and Keras hold them. The tensors are named `0.weight`, `0.bias`, `2.weight`…

        Args:
            arrays: each layer's matrix as [inputs, outputs], followed by its bias if it has one. The
                list may be flat, as from Keras's `get_weights`, or of (matrix, bias) pairs.
            activation: the function between the layers, such as "relu", "tanh" or "leaky-relu:0.2".
            output_activation: the one after the last, which may also be "softmax", "log-softmax" or "exp".
        """
        flat = (each for item in arrays for each in (item if isinstance(item, tuple | list) else [item]))
        tensors: dict[str, Array] = {}
        layers, width = 0, None
        for array in (to_floats(each) for each in flat if each is not None):
            if array.ndim == 2 and width in (None, len(array)):
                tensors[f"{2 * layers}.weight"] = array
                layers, width = layers + 1, array.shape[1]
            elif array.shape == (width,) and f"{2 * layers - 2}.bias" not in tensors:
                tensors[f"{2 * layers - 2}.bias"] = array
            else:
                raise ValueError(
                    f"array {len(tensors)} has shape {array.shape}, so it is neither the next layer's "
                    "[inputs, outputs] matrix nor the last one's bias"
                )
        if not layers:
            raise ValueError("there are no arrays")
        functions = [activation] * (layers - 1) + [output_activation]

        def build(own: dict[str, Array]) -> _core.Network:
            dense = [(own[f"{2 * at}.weight"], own.get(f"{2 * at}.bias"), name) for at, name in enumerate(functions)]
            return _core.Network.chain(len(own["0.weight"]), dense)

        core, layout = Layout.discover(build, {name: array.shape for name, array in tensors.items()})
        return cls(core.with_weights(list(tensors.values()), layout.places), layout)

    @classmethod
    def load(
        cls,
        path: Path,
        activation: str | None = None,
        part: str | None = None,
        *,
        output_activation: str | None = None,
        as_exported: bool = False,
    ) -> Self:
        """Reads an ONNX, PyTorch, Stable-Baselines3, .npz or safetensors file. `notes` says what was assumed.

        Args:
            activation: the function between the layers, for a file that holds only weights.
            part: which network, for a file that holds several.
            output_activation: what follows the last layer, for a file that holds only weights.
            as_exported: takes an ONNX file as it stands, though it shows that the exporter folded
                parameters away. Without this, such a network only gives outputs.
        """
        return cls._of(_core.Network.load(path, activation, part, output_activation, as_exported))

    @classmethod
    def mlp(cls, sizes: Sequence[int], activation: str = "tanh", *, seed: int = 0) -> Self:
        """A new perceptron with random weights and a linear output. `sizes` runs from the inputs to the outputs."""
        return cls._of(_core.Network.mlp(sizes, activation, seed))

    @classmethod
    def _of(cls, core: _core.Network) -> Self:
        return cls(core, Layout.of(core))

    def _with(self, core: _core.Network) -> Self:
        """A network that has the same tensors."""
        return replace(self, _native=core)

    def _named(self, inputs: Sequence[str] | None, outputs: Sequence[str] | None = None) -> Self:
        return self if inputs is None and outputs is None else self._with(self._native.named(inputs, outputs))

    def _rows(self, points: Points) -> Array:
        """A matrix with a column for each input."""
        return to_rows(by_name(points, self.input_names), self.inputs, self._keys)

    @property
    def _keys(self) -> tuple[str, ...] | None:
        """The names of a module's inputs, if they came in a `dict`."""
        return self._example.names if self._example else None

    def __call__(self, x: Points, *others: Points, backend: Backend = "auto") -> Array:
        """The outputs, one row for each point."""
        return self._native.predict(self._rows((x, *others) if others else x), backend)

    def gradients(self, x: Points, output: int = 0, *, backend: Backend = "auto") -> Array:
        """One output's gradient, before any final softmax: a row for each point, over `tensors` end to end."""
        rows = self._native.gradients(self._rows(x), output, backend)
        return rows if self._layout.places is None else rows[:, self._layout.places.argsort()]

    def copy_to(self, module: "nn.Module") -> None:
        """Writes the weights into the module's parameters of the same names.

        Raises:
            ValueError: if the module would then not compute what this network does. It is left as it was.
        """
        from ._torch.checks import copy_weights

        copy_weights(self._native, self.tensors, self._example or Inputs([np.empty((0, self.inputs))]), module)

    def to_pytree(self, params: Any) -> Any:
        """A copy of the pytree that `from_jax` was given, with this network's weights in place of the trained arrays.

        Raises:
            ValueError: if the pytree lacks one of the tensors, or the network is not from `from_jax`.
        """
        # A square matrix would fit its leaf whichever way round it was held.
        if self._pytree_notes is None:
            raise ValueError("only a network from from_jax knows how a pytree holds its weights; pickling keeps that")
        from ._jax.parameters import Parameters

        return Parameters(params).updated(self.tensors)

    def save(self, path: Path) -> None:
        """Writes a safetensors file that `load` and every command read with no other argument.

        If the name ends in .onnx, it writes an ONNX file instead, whose `input` and `output` have a row for each point.
        They are float32, unless that is too coarse for the network's units. A warning then says which is float64.

        Raises:
            ValueError: if the name ends like another format's, such as .pt, or if ONNX cannot hold the network.
        """
        self._native.save(path)

    @property
    def inputs(self) -> int:
        """The numbers in a point."""
        return self._native.inputs

    @property
    def input_names(self) -> list[str] | None:
        """The columns that it was trained on, if it knows them. They are then found by name in a DataFrame."""
        return self._native.names[0]

    @property
    def outputs(self) -> int:
        """The numbers that it gives for a point."""
        return self._native.outputs

    @property
    def tensors(self) -> dict[str, Array]:
        """A copy of the trainable weights, with the names and shapes that they came with."""
        return self._layout.unflatten(self._native.parameters())

    @property
    def layers(self) -> list[tuple[str, int, list[str]]]:
        """Each step's kind, width and tensors, as `gradgram inspect` lists them."""
        return self._native.layers()

    @property
    def notes(self) -> list[str]:
        """What was assumed or left out when its file or its pytree was read."""
        return [*self._native.notes, *(self._pytree_notes or ())]

    def __getstate__(self) -> dict[str, Any]:
        """Without the torch parameters, so that a worker needs no torch."""
        return vars(self) | {"_origins": {}}

    def __repr__(self) -> str:
        return f"Network(inputs={self.inputs}, outputs={self.outputs}, parameters={len(self._native.parameters())})"


def names_of(estimator: Any) -> list[str] | None:
    """The columns that a scikit-learn estimator was fitted on."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else [name.strip() for name in names]


@cache
def _traces() -> ModuleType:
    """It needs torch. An import statement would take a fiftieth of every small call."""
    from ._torch import traces

    return traces


def convert(model: NetworkLike, examples: Sequence[Inputs], part: int | str | None = None) -> Network:
    """A `Network` of whatever may stand for one. A module is checked on each set of example points."""
    if isinstance(model, Network):
        return model
    if is_torch(model, "module"):
        return Network(*_traces().current(model, examples, part))
    if hasattr(model, "coefs_"):
        return Network.from_sklearn(model)
    raise TypeError(
        f"a gradgram.Network, a torch module or a fitted scikit-learn MLP is needed, not {type(model).__name__}"
    )


def with_points(model: NetworkLike, points: Points, against: Points = None) -> tuple[Network, Array, Array | None]:
    """The network, for which the points serve as an example, and each set of points as rows."""
    if is_torch(model, "module"):
        sets = [split_inputs(points)]
        sets += [] if against is None else [split_inputs(like(against, points), sets[0].names)]
        network = convert(model, sets)
        rows = [join_inputs(parts, network.inputs) for parts in sets]
        return network, rows[0], None if against is None else rows[1]
    network = convert(model, [])
    return network, network._rows(points), None if against is None else network._rows(like(against, points))

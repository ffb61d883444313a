"""Which leaves of a pytree are trained, and what they are called."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import tree_util

from .._arrays import Array
from .._graph import POINT
from .terms import is_narrow

KeyPath: TypeAlias = tuple[Any, ...]

#: Flax linen's collections of trained weights, and of batch normalization's running statistics.
PARAMS, STATISTICS = "params", "batch_stats"

#: How running statistics are named where nothing else marks them.
STATISTICS_NAMES = [("mean", "var"), ("running_mean", "running_var"), ("moving_mean", "moving_variance")]


class Parameters:
    """A pytree's floating arrays are its tensors. Its other leaves stay as they are."""

    def __init__(self, tree: Any) -> None:
        entries, self._structure = tree_util.tree_flatten_with_path(tree)
        self._leaves = [leaf for _, leaf in entries]
        #: The tensor's name, by its place among the leaves. A Flax NNX variable may have several places.
        self._names: dict[int, str] = {}
        #: The tensors that their library does not train, and those of them that are running statistics.
        self.fixed: set[str] = set()
        self.statistics: set[str] = set()
        #: For each tensor that may be trained or not, why that is in doubt.
        self.doubts: dict[str, str] = {}
        self._sort(tree, [(place, path) for place, (path, leaf) in enumerate(entries) if _is_floating(leaf)])
        self._doubt_unmarked_statistics()

    def _sort(self, tree: Any, paths: list[tuple[int, KeyPath]]) -> None:
        """Names the leaves at these places and paths, and finds their roles from the nodes that hold them."""
        variables = _nodes(tree, _is_a("flax.nnx", "Variable"))
        of_nnx = _nodes(tree, _is_a("flax.nnx", "Module", "State", "Variable"))
        states = _nodes(tree, _is_a("equinox.nn", "State", "StateIndex"))
        of_linen = _nodes(tree, lambda node: isinstance(node, Mapping) and PARAMS in node)
        by_identity: dict[int, str] = {}
        for place, path in paths:
            # An NNX variable's array has the variable's name, without the `.value`.
            own_path = _holder(path, variables)
            variable = None if own_path is None else variables[own_path]
            keys = [_key(each) for each in (path if own_path is None else own_path)]
            name = self._unused(".".join(keys) or PARAMS)
            if variable is not None:
                name = by_identity.setdefault(id(variable), name)
            self._names[place] = name

            if STATISTICS in keys or _is_a("flax.nnx", "BatchStat")(variable):
                self.statistics.add(name)
            if _holder(path, of_nnx) is not None:
                if not _is_a("flax.nnx", "Param")(variable):
                    self.fixed.add(name)
            elif name in self.statistics or _holder(path, states) is not None:
                self.fixed.add(name)
            elif (top := _holder(path, of_linen)) is not None and keys[len(top)] != PARAMS:
                self.doubts[name] = f"it lies beside '{PARAMS}', as Flax's untrained collections do"

    def _unused(self, name: str) -> str:
        """Different paths may be spelt alike, as `{"a.b": …}` and `{"a": {"b": …}}` are."""
        taken, unique, count = {POINT, *self._names.values()}, name, 1
        while unique in taken:
            count += 1
            unique = f"{name}#{count}"
        return unique

    def _doubt_unmarked_statistics(self) -> None:
        names = set(self._names.values()) - self.fixed
        for name in names:
            layer, dot, own = name.rpartition(".")
            if any(own == mean and layer + dot + variance in names for mean, variance in STATISTICS_NAMES):
                self.doubts[name] = "it is named as running statistics are"

    def tensors(self) -> dict[str, Array]:
        return {name: widened(self._leaves[place]) for place, name in self._names.items()}

    def tree(self, tensors: Mapping[str, Any]) -> Any:
        """The pytree, with these values for the tensors of these names."""
        leaves = list(self._leaves)
        for place, name in self._names.items():
            leaves[place] = tensors.get(name, leaves[place])
        return tree_util.tree_unflatten(self._structure, leaves)

    def updated(self, tensors: Mapping[str, Array]) -> Any:
        """The same, but each value must fit its leaf, and takes its type."""
        leaves, given = {name: self._leaves[place] for place, name in self._names.items()}, {}
        for name, values in tensors.items():
            if name not in leaves or leaves[name].shape != values.shape:
                raise ValueError(f"params has no floating array {name} of shape {values.shape}")
            own = values.astype(leaves[name].dtype)
            given[name] = jnp.asarray(own) if isinstance(leaves[name], jax.Array) else own
        return self.tree(given)


def widened(values: Any) -> Array:
    """An array as JAX would take it, but with at least float32's digits if it is floating."""
    array = np.asarray(values)
    return array.astype(
        np.float32 if is_narrow(array.dtype) else jax.dtypes.canonicalize_dtype(array.dtype), copy=False
    )


def _is_floating(leaf: Any) -> bool:
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic):
        return False
    if jnp.issubdtype(leaf.dtype, jnp.complexfloating):
        raise ValueError(f"real numbers are needed, and these are {leaf.dtype}")
    return bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def _is_a(library: str, *classes: str) -> Callable[[Any], bool]:
    """Whoever has an instance has imported its library, so that is never imported to find out."""
    module = sys.modules.get(library)
    return lambda node: module is not None and isinstance(node, tuple(getattr(module, name) for name in classes))


def _nodes(tree: Any, test: Callable[[Any], bool]) -> dict[KeyPath, Any]:
    """The outermost nodes that pass the test."""
    return {path: node for path, node in tree_util.tree_leaves_with_path(tree, is_leaf=test) if test(node)}


def _holder(path: KeyPath, nodes: Mapping[KeyPath, Any]) -> KeyPath | None:
    """The path of the node that holds this leaf, if any of them does."""
    return next((path[:length] for length in range(len(path) + 1) if path[:length] in nodes), None)


def _key(entry: Any) -> str:
    return tree_util.keystr((entry,), simple=True)

"""Whether a network has JAX's outputs and gradients."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._arrays import Array
from .._layout import Layout

#: The user's function, of the tensors by name and a point's parts.
Function: TypeAlias = Callable[[Mapping[str, Any], Sequence[Any]], Any]

#: The share by which outputs and gradients may differ. It is far above float32's rounding.
TOLERANCE = 1e-3

#: Beyond this size a value is a mask's, and below this a probability has too few digits in float32.
MASKED = 1e20
FAINTEST = 1e-30


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that is run only a few times, so that optimizing its code would take longer than it saves."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


class Comparison:
    """JAX runs the user's own function, so nothing in the trace is trusted."""

    def __init__(self, function: Function, tensors: Mapping[str, Array], core: _core.Network, layout: Layout) -> None:
        self._function, self._tensors, self._core, self._layout = function, tensors, core, layout
        self._run = compiled(self._outputs_and_gradients)

    def check(self, probes: Mapping[str, list[Array]]) -> None:
        compared = []
        for description, parts in probes.items():
            row = np.concatenate(parts, axis=None, dtype=np.float64)
            try:
                ours = self._core.predict(row[None], "reference")[0]
            except (OverflowError, ValueError) as error:
                if self._jaxs(self._tensors, parts, np.ones(self._core.outputs)) is None:
                    continue
                raise ValueError(f"the traced network fails at {description}: {error}") from error
            differences = self._differences(self._tensors, parts, ours)
            # At some points float32 itself is that far off, as where a mask of −1e9 swallows every score.
            if differences and self._differences_in_float64(parts, ours) != []:
                raise ValueError(
                    f"at {description}, the traced network differs from JAX in {', '.join(differences[:3])}. "
                    "A custom_jvp or custom_vjp must give the true derivative, also at a kink, and "
                    "apply must compute the same at each call"
                )
            if differences is not None:
                compared.append(ours)
        if not compared:
            raise ValueError(
                "JAX's outputs or gradients are not finite at the example or near it, so the trace cannot be checked"
            )
        if not self._core.ends_in_softmax and _are_probabilities(np.array(compared)):
            warnings.warn(
                "apply gives probabilities or their logarithms, but does not end in a plain softmax or log_softmax, so "
                "gradients are those of its outputs. To take them before the softmax, let apply return the logits",
                stacklevel=4,
            )

    def _outputs_and_gradients(self, tensors: Mapping[str, Any], parts: Sequence[Any], weights: Any) -> Any:
        def weighted(own: Mapping[str, Any]) -> tuple[Any, Any]:
            outputs = jnp.ravel(self._function(own, parts))
            if not self._core.ends_in_softmax:
                return weights @ outputs, outputs
            # Logarithms of probabilities are the logits less a constant, which weights that add up to 0 do not see.
            logarithms = jnp.where(outputs.max() > 0, jnp.log(jnp.maximum(outputs, FAINTEST)), outputs)
            return jnp.where(weights == 0, 0, weights * logarithms).sum(), outputs

        return jax.grad(weighted, has_aux=True)(tensors)

    def _weights(self, outputs: Array) -> Array:
        """Those of the sum of the outputs whose gradient is compared."""
        weights = np.random.default_rng(0).normal(size=len(outputs))
        if not self._core.ends_in_softmax:
            return weights
        is_live = outputs > (2 * FAINTEST if outputs.max() > 0 else -MASKED)
        return np.where(is_live, weights - weights[is_live].mean(), 0)

    def _jaxs(self, tensors: Mapping[str, Array], parts: Sequence[Array], weights: Array) -> Any:
        """JAX's gradients and outputs, or `None` if its function is not defined at this point."""
        try:
            gradients, outputs = jax.device_get(self._run(tensors, parts, weights))
        except NotImplementedError as error:
            raise ValueError(f"JAX cannot take the gradient of apply: {error}") from error
        is_defined = (outputs < np.inf).all() and all(np.isfinite(each).all() for each in gradients.values())
        return (gradients, outputs) if is_defined else None

    def _differences(self, tensors: Mapping[str, Array], parts: Sequence[Array], ours: Array) -> list[str] | None:
        """What differs at this point, where the network's outputs are `ours`. It is `None` if JAX cannot say."""
        weights = self._weights(ours)
        if (found := self._jaxs(tensors, parts, weights)) is None:
            return None
        gradients, theirs = found
        # A mask is infinite in JAX, and finite in the network.
        counts = (ours > -MASKED) | (theirs > -MASKED)
        if not agree(ours[counts], theirs[counts], 1e-6):
            return ["its outputs"]
        row = np.concatenate(parts, axis=None, dtype=np.float64)
        total = self._core.weighted_gradient(row.tolist(), weights.tolist())
        # Behind a saturated unit, JAX's gradient is mostly rounding.
        traced, floor = self._layout.unflatten(total), 1e-6 * max(1.0, float(np.linalg.norm(total)))
        wrong = [name for name, own in gradients.items() if not agree(traced.get(name, 0 * own), own, floor)]
        return [f"the gradient by {name}" for name in wrong]

    def _differences_in_float64(self, parts: Sequence[Array], ours: Array) -> list[str] | None:
        def doubled(array: Array) -> Array:
            return array.astype(np.float64) if array.dtype.kind == "f" else array

        # A function that has float32 built in may fail to run so.
        with jax.enable_x64(True), suppress(TypeError):
            return self._differences(jax.tree.map(doubled, self._tensors), [doubled(part) for part in parts], ours)
        return None


def agree(ours: Array, theirs: Array, floor: float) -> bool:
    return bool(np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(ours) + floor)


def _are_probabilities(rows: Array) -> bool:
    """Whether each row is several of them that add up to 1, or the logarithms of such."""
    shares = np.exp(rows) if rows.max() <= 0 else rows
    is_distribution = shares.min() >= 0 and np.allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-9)
    return bool(rows.shape[1] > 1 and is_distribution)

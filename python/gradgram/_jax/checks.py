"""Whether a network has JAX's outputs and gradients."""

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
        compared = 0
        for description, parts in probes.items():
            try:
                differences = self._differences(self._tensors, parts)
            except (NotImplementedError, TypeError) as error:
                raise ValueError(f"JAX cannot take the gradient of apply: {error}") from error
            # At some points float32 itself is that far off, as where a mask of −1e9 swallows every score.
            if differences and self._differences_in_float64(parts) != []:
                raise ValueError(
                    f"at {description}, the traced network differs from JAX in {', '.join(differences[:3])}. "
                    "A custom_jvp or custom_vjp must give the true derivative, also at a kink, and "
                    "apply must compute the same at each call"
                )
            compared += differences is not None
        if not compared:
            raise ValueError(
                "JAX's outputs or gradients are not finite at the example or near it, so the trace cannot be checked"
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

    def _differences(self, tensors: Mapping[str, Array], parts: Sequence[Array]) -> list[str] | None:
        """What differs at this point, or `None` if JAX's function is not defined there."""
        row = np.concatenate(parts, axis=None, dtype=np.float64)
        ours = np.full(self._core.outputs, np.nan)
        if np.isfinite(row).all():
            with suppress(OverflowError):
                ours = self._core.predict(row[None], "reference")[0]
        weights = self._weights(ours) if np.isfinite(ours).all() else np.ones(len(ours))
        gradients, theirs = jax.device_get(self._run(tensors, parts, weights))
        if np.isnan(theirs).any() or np.isposinf(theirs).any() or not np.isfinite(row).all():
            return None
        # A mask is infinite in JAX, and finite in the network.
        counts = ~((ours < -MASKED) & (theirs < -MASKED))
        if not agree(ours[counts], theirs[counts], 1e-6):
            return ["its outputs"]
        if not all(np.isfinite(each).all() for each in gradients.values()):
            return None
        total = self._core.weighted_gradient(row.tolist(), weights.tolist())
        # Behind a saturated unit, JAX's gradient is mostly rounding.
        traced, floor = self._layout.unflatten(total), 1e-6 * max(1.0, float(np.linalg.norm(total)))
        wrong = [name for name, own in gradients.items() if not agree(traced.get(name, 0 * own), own, floor)]
        return [f"the gradient by {name}" for name in wrong]

    def _differences_in_float64(self, parts: Sequence[Array]) -> list[str] | None:
        def doubled(array: Array) -> Array:
            return array.astype(np.float64) if array.dtype.kind == "f" else array

        # A function that has float32 built in may fail to run so.
        with jax.enable_x64(True), suppress(TypeError):
            return self._differences(jax.tree.map(doubled, self._tensors), [doubled(part) for part in parts])
        return None


def agree(ours: Array, theirs: Array, floor: float) -> bool:
    return bool(np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(ours) + floor)

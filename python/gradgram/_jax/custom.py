"""Whether the rules of `custom_jvp` and `custom_vjp` are true derivatives. A network has no others."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from .._arrays import Array
from .checks import agree, compiled
from .inlining import CustomCall
from .plan import Plan
from .terms import CONSTANT, CUSTOM, Term

#: The sizes of the operands and cotangents on which a custom derivative is tried. Clipping shows only at large ones.
SCALES = [(0.1, 1.0), (1.0, 1e4), (10.0, 1.0)]


def check_custom_derivatives(plan: Plan, calls: Mapping[Term, CustomCall]) -> None:
    """Each is checked once, though an unrolled loop repeats it."""
    has_gradient, checked = plan.with_gradients_by(plan.free), set()
    for term, step in plan.steps.items():
        if step.primitive == CUSTOM and term in plan.reached:
            trained = [at for at, operand in enumerate(calls[term].operands) if operand in has_gradient]
            if trained and (key := (id(calls[term].equation), *trained)) not in checked:
                checked.add(key)
                _check(term, calls[term], trained)


def _check(term: Term, call: CustomCall, trained: Sequence[int]) -> None:
    """The network differentiates the function's body, so its rule must give the same, by the `trained` operands.

    A rule may depart from that only far from where the example leads, so it is tried alone, at several scales.
    """
    equation, body = call.equation, call.equation.params["call_jaxpr"]
    variables = body.jaxpr.invars
    alone = Jaxpr(
        [], variables, equation.outvars, [equation.replace(invars=variables)], body.effects, body.jaxpr.debug_info
    )

    def gradients(function: ClosedJaxpr, operands: list[Any], size: Any) -> Any:
        def weighted(own: list[Any]) -> Any:
            given = dict(zip(trained, own, strict=True))
            results = jaxpr_as_fun(function)(*(given.get(at, each) for at, each in enumerate(operands)))
            draws = np.random.default_rng(0)
            return size * sum((each * draws.normal(size=each.shape)).sum() for each in results)

        return jnp.concatenate([each.ravel() for each in jax.grad(weighted)([operands[at] for at in trained])])

    both = compiled(lambda *arguments: [gradients(own, *arguments) for own in (body, ClosedJaxpr(alone, []))])
    random = np.random.default_rng(0)
    for scale, size in SCALES:
        operands = [
            each.params["value"] if each.primitive == CONSTANT else _drawn(each, scale, random)
            for each in call.operands
        ]
        true, ruled = (np.asarray(each, np.float64) for each in both(operands, size))
        # A rule is often there to avoid the body's overflow, and a random operand may lie outside its domain.
        counts = np.isfinite(true) & np.isfinite(ruled)
        if not agree(true[counts], ruled[counts], 1e-4 * size):
            raise ValueError(
                f"the {equation.primitive.name} of {term.params['name']}{term.where} has a rule that is not the "
                "function's derivative; a network has only true derivatives, and stop_gradient"
            )


def _drawn(term: Term, scale: float, random: np.random.Generator) -> Array:
    is_floating = jnp.issubdtype(term.dtype, jnp.floating)
    values = scale * random.normal(size=term.shape) if is_floating else random.integers(0, 2, term.shape)
    return np.asarray(values, term.dtype)

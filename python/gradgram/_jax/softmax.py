"""Softmax and its logarithm, which JAX spells out. The engine must know them, to take gradients before a final one.

They are recognised by their formulas, since users write them out too:

    softmax(z) = exp(z − m) / Σ exp(z − m)
    log_softmax(z) = (z − m) − log Σ exp(z − m) = z − (log Σ exp(z − m) + m)

where m is the largest z, or is left out.
"""

import math

import numpy as np

from .terms import Elements, Term, numbered


def as_softmax(term: Term) -> Term | None:
    """A term of the logits, with the same value, if this is a softmax or its logarithm."""
    if term.primitive not in ("div", "sub") or term.operands[0].shape != term.shape or not term.shape:
        return None
    first = term.operands[0]
    if term.primitive == "div":
        if first.primitive != "exp":
            return None
        first = first.operands[0]
        primitive, axes = "softmax", _sum_of_exponentials(Elements.of(term).operand(1), first)
    else:
        primitive, axes = "log_softmax", _log_sum_exp(Elements.of(term).operand(1), first)
    if axes is None:
        return None
    logits = first.operands[0] if _shift(first) == axes else first
    return Term(primitive, (logits,), {"axes": axes}, term.shape, term.dtype)


def _reduction(values: Elements, primitive: str) -> tuple[Term, tuple[int, ...]] | None:
    """The array and the axes, if the values hold, for each of the array's elements, the reduction of its own lane."""
    term, places = values.origin()
    if term.primitive != primitive or term.operands[0].shape != places.shape:
        return None
    axes = tuple(sorted(term.params["axes"]))
    return (term.operands[0], axes) if (places == np.expand_dims(numbered(term.shape), axes)).all() else None


def _sum_of_exponentials(values: Elements, z: Term) -> tuple[int, ...] | None:
    """The axes, if the values are Σ exp(z)."""
    values = values.origin()
    # `logsumexp` takes the sum's size, in case its terms have weights.
    found = _reduction(values.operand() if values.term.primitive == "abs" else values, "reduce_sum")
    return found[1] if found and found[0].primitive == "exp" and found[0].operands[0] is z else None


def _largest(values: Elements, z: Term) -> tuple[int, ...] | None:
    """The axes, if the values are the largest z. JAX's guards against infinities are passed over."""
    values = values.origin()
    term, numbers = values.term, [each.number for each in values.term.operands]
    if term.primitive == "stop_gradient":
        return _largest(values.operand(), z)
    if term.primitive == "max" and -math.inf in numbers:
        return _largest(values.operand(1 - numbers.index(-math.inf)), z)
    if term.primitive == "select_n" and term.operands[0].primitive == "is_finite":
        return _largest(values.operand(2), z) if term.operands[0].operands[0] is term.operands[2] else None
    found = _reduction(values, "reduce_max")
    return found[1] if found and found[0] is z else None


def _shift(term: Term) -> tuple[int, ...] | None:
    """The axes, if the term is z less the largest z."""
    return _largest(Elements.of(term).operand(1), term.operands[0]) if term.primitive == "sub" else None


def _log_sum_exp(values: Elements, z: Term) -> tuple[int, ...] | None:
    """The axes, if the values are log Σ exp(z)."""
    values = values.origin()
    if values.term.primitive == "log":
        return _sum_of_exponentials(values.operand(), z)
    if values.term.primitive != "add":
        return None
    for side in (0, 1):
        axes, logarithm = _largest(values.operand(side), z), values.operand(1 - side).origin()
        if axes is not None and logarithm.term.primitive == "log":
            shifted = _exponent(logarithm.term)
            if shifted and _shift(shifted) == axes and shifted.operands[0] is z:
                return axes if _log_sum_exp(logarithm, shifted) == axes else None
    return None


def _exponent(term: Term) -> Term | None:
    """The operand of the nearest exponential that the term is a function of."""
    while term.primitive != "exp" and len(term.operands) == 1:
        term = term.operands[0]
    return term.operands[0] if term.primitive == "exp" else None

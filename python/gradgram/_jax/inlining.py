"""From a jaxpr to terms: calls are inlined, loops are unrolled, and constants are worked out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from .._arrays import NATIVE
from .._layout import Shape
from .terms import CONSTANT, CUSTOM, VIEWS, Term, constant

#: The primitives that only call a jaxpr, and the parameter that holds it.
CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr", "call": "call_jaxpr"}
CUSTOM_CALLS = ("custom_jvp_call", "custom_vjp_call")

#: Those whose results are their operands.
COPIES = ("copy", "device_put", "name", "optimization_barrier", "sharding_constraint")


@dataclass(frozen=True)
class CustomCall:
    """A call of a function that has its own derivative rule."""

    equation: JaxprEqn
    operands: Sequence[Term]


def is_random(primitive: str) -> bool:
    return primitive.startswith(("random_", "rng_", "threefry"))


class Inliner:
    """Equal expressions become one term, so they can be recognised by identity."""

    def __init__(self) -> None:
        self._terms: dict[Any, Term] = {}
        self._sources: tuple[Any, ...] = ()
        #: The call behind each custom term.
        self.custom_calls: dict[Term, CustomCall] = {}

    def call(self, function: ClosedJaxpr | Jaxpr, arguments: Sequence[Term]) -> list[Term]:
        jaxpr, constants = (function.jaxpr, function.consts) if isinstance(function, ClosedJaxpr) else (function, [])
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(self._constant, constants), *arguments], strict=True))

        def read(atom: Any) -> Term:
            declared = atom.aval
            return self._constant(np.asarray(atom.val, declared.dtype)) if isinstance(atom, Literal) else known[atom]

        callers = self._sources
        for equation in jaxpr.eqns:
            # Printing and the like give nothing.
            if equation.outvars:
                self._sources = (equation.source_info, *callers)
                known.update(zip(equation.outvars, self._results(equation, [*map(read, equation.invars)]), strict=True))
        self._sources = callers
        return [read(atom) for atom in jaxpr.outvars]

    def _results(self, equation: JaxprEqn, operands: list[Term]) -> list[Term]:
        name, params = equation.primitive.name, equation.params
        types: list[Any] = [each.aval for each in equation.outvars]
        if name in CALLS:
            return self.call(params[CALLS[name]], operands)
        if name in CUSTOM_CALLS:
            return self._custom(equation, operands)
        if name in COPIES:
            return operands
        if name == "scan":
            return self._scan(operands, params, types)
        if name == "cond":
            branches = [self.call(branch, operands[1:]) for branch in params["branches"]]
            return [self._select(operands[0], cases) for cases in zip(*branches, strict=True)]
        if name == "select_n":
            return [self._select(operands[0], operands[1:])]
        if all(each.primitive == CONSTANT for each in operands) and _can_be_worked_out(equation):
            return [self._constant(value) for value in _evaluate(equation, [each.params["value"] for each in operands])]
        if name == "convert_element_type" and _keeps_values(operands[0].dtype, params["new_dtype"]):
            return operands
        # The rules that only move values apply the primitive itself. A view is left bare, to equal those of `_row`.
        params = {**params, "bind": equation.primitive.bind} if name not in VIEWS else params
        return [self._term(name, operands, params, own.shape, own.dtype, at) for at, own in enumerate(types)]

    def _term(
        self, primitive: str, operands: Sequence[Term], params: dict[str, Any], shape: Shape, dtype: Any, at: int = 0
    ) -> Term:
        if primitive in VIEWS and operands[0].primitive == CONSTANT:
            return self._constant(VIEWS[primitive](operands[0].params["value"], params))
        term = Term(primitive, tuple(operands), params, shape, dtype, self._sources, at)
        return self._terms.setdefault((primitive, at, *operands, *params.items()), term)

    def _constant(self, value: Any) -> Term:
        # NumPy has no random keys. Whatever is drawn with one is refused, so only its shape matters.
        is_key = jnp.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        term = constant(np.zeros(value.shape, np.uint32) if is_key else value)
        return term if term.shape else self._terms.setdefault((term.dtype, term.params["value"].tobytes()), term)

    def _select(self, index: Term, cases: Sequence[Term]) -> Term:
        if index.number is not None:
            return cases[int(index.number)]
        if all(each.primitive == CONSTANT for each in (index, *cases)):
            return self._constant(np.choose(index.params["value"], [each.params["value"] for each in cases]))
        return self._term("select_n", [index, *cases], {}, cases[0].shape, cases[0].dtype)

    def _custom(self, equation: JaxprEqn, operands: list[Term]) -> list[Term]:
        body = equation.params["call_jaxpr"]
        results = self.call(body, operands)
        for at, result in enumerate(results):
            if result.primitive != CONSTANT:
                params = {"name": body.jaxpr.debug_info.func_name}
                results[at] = Term(CUSTOM, (result,), params, result.shape, result.dtype, self._sources)
                self.custom_calls[results[at]] = CustomCall(equation, operands)
        return results

    def _scan(self, operands: list[Term], params: dict[str, Any], types: list[Any]) -> list[Term]:
        fixed, carried = params["num_consts"], params["num_carry"]
        carry, stacks = operands[fixed : fixed + carried], operands[fixed + carried :]
        steps, results = range(params["length"]), {}
        for step in reversed(steps) if params["reverse"] else steps:
            given = self.call(params["jaxpr"], [*operands[:fixed], *carry, *(self._row(each, step) for each in stacks)])
            carry, results[step] = given[:carried], given[carried:]
        return carry + [
            self._stack([results[step][at] for step in steps], own) for at, own in enumerate(types[carried:])
        ]

    def _row(self, stack: Term, step: int) -> Term:
        rest = stack.shape[1:]
        bounds = {"start_indices": (step, *[0] * len(rest)), "limit_indices": (step + 1, *rest), "strides": None}
        row = self._term("slice", [stack], bounds, (1, *rest), stack.dtype)
        return self._term("squeeze", [row], {"dimensions": (0,)}, rest, stack.dtype)

    def _stack(self, rows: list[Term], own: Any) -> Term:
        if all(row.primitive == CONSTANT for row in rows):
            return self._constant(np.array([row.params["value"] for row in rows], own.dtype).reshape(own.shape))
        return self._term("stack", rows, {"axis": 0}, own.shape, own.dtype)


def _keeps_values(old: Any, new: Any) -> bool:
    """Whether a conversion changes nothing in a network, which keeps its own precision."""
    are_whole = jnp.issubdtype(old, jnp.integer) and jnp.issubdtype(new, jnp.integer)
    return bool(old == new or are_whole or {old, new} == set(NATIVE))


def _can_be_worked_out(equation: JaxprEqn) -> bool:
    """A callback may lie in a branch that is not taken, and raise an error."""
    name = equation.primitive.name
    return not (is_random(name) or name.endswith("callback") or equation.effects)


def _evaluate(equation: JaxprEqn, values: list[Any]) -> Sequence[Any]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in VIEWS:
        return [VIEWS[primitive.name](values[0], params)]
    if primitive.name == "convert_element_type":
        return [values[0].astype(params["new_dtype"])]
    results = primitive.bind(*values, **params)
    return list(results) if primitive.multiple_results else [results]

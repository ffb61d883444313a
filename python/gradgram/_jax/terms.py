"""A traced function as one expression, with no calls or loops left in it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from .._arrays import Array
from .._layout import Shape
from .sources import where

#: The kinds of term that are no primitive of JAX's. An input has a `start` in the point, a tensor has a `name`, and a
#: constant has a `value`. A custom term is the result of a function that has its own derivative rule.
INPUT, TENSOR, CONSTANT, CUSTOM = "input", "tensor", "constant", "custom"


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """One result of a primitive."""

    primitive: str
    operands: tuple["Term", ...]
    params: Mapping[str, Any]
    shape: Shape
    dtype: Any
    #: JAX's records of the calls that led to it, from the innermost out.
    sources: tuple[Any, ...] = ()
    #: Which of the primitive's results it is.
    result: int = 0
    #: It is greater than its operands'.
    serial: int = field(default_factory=count().__next__)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def number(self) -> float | None:
        """The value of a constant whose elements are all the same."""
        if self.primitive != CONSTANT or not self.size:
            return None
        values = self.params["value"]
        return float(values.flat[0]) if (values == values.flat[0]).all() else None

    @property
    def where(self) -> str:
        """For a message: the user's line that made it, if JAX has kept that."""
        return where(self.sources)


def constant(value: Any) -> Term:
    array = np.asarray(value)
    return Term(CONSTANT, (), {"value": array}, array.shape, array.dtype)


def is_narrow(dtype: Any) -> bool:
    """Whether it is a floating type with fewer digits than float32."""
    return bool(jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4)


def numbered(shape: Shape) -> Array:
    """An array that holds each element's place in it."""
    return np.arange(math.prod(shape)).reshape(shape)


def aligned(shape: Shape, params: Mapping[str, Any]) -> list[int]:
    """The shape of `broadcast_in_dim`'s operand, with a 1 for each new axis."""
    lengths = dict(zip(params["broadcast_dimensions"], shape, strict=True))
    return [lengths.get(axis, 1) for axis in range(len(params["shape"]))]


def _slice(x: Array, params: Mapping[str, Any]) -> Array:
    steps = params["strides"] or [1] * x.ndim
    return x[tuple(map(slice, params["start_indices"], params["limit_indices"], steps))]


#: The primitives that only rearrange one array, in NumPy. JAX would compile a program for each use.
VIEWS: dict[str, Callable[[Array, Mapping[str, Any]], Array]] = {
    "broadcast_in_dim": lambda x, params: np.broadcast_to(x.reshape(aligned(x.shape, params)), params["shape"]),
    "reshape": lambda x, params: x.transpose(params["dimensions"] or range(x.ndim)).reshape(params["new_sizes"]),
    "rev": lambda x, params: np.flip(x, params["dimensions"]),
    "slice": _slice,
    "squeeze": lambda x, params: x.squeeze(params["dimensions"]),
    "transpose": lambda x, params: x.transpose(params["permutation"]),
}


class Elements(NamedTuple):
    """Some of a term's elements, by their places in it. They can be followed back to where they were computed."""

    term: Term
    places: Array

    @classmethod
    def of(cls, term: Term) -> Self:
        return cls(term, numbered(term.shape))

    def operand(self, index: int = 0) -> "Elements":
        """Those that they were made of, by a view or by an elementwise primitive."""
        term, operand = self.term, self.term.operands[index]
        own = numbered(operand.shape)
        own = VIEWS[term.primitive](own, term.params) if term.primitive in VIEWS else np.broadcast_to(own, term.shape)
        return Elements(operand, np.asarray(own.ravel()[self.places]))

    def origin(self) -> "Elements":
        """The same elements, before any views."""
        return self.operand().origin() if self.term.primitive in VIEWS else self

"""The terms that an output needs, and where gradients flow among them."""

from collections.abc import Iterable

import jax.numpy as jnp

from .activations import as_activation
from .softmax import as_softmax
from .terms import TENSOR, Term


class Plan:
    def __init__(self, output: Term, fixed: set[str]) -> None:
        """`fixed` names the tensors that are not to be trained."""
        steps, waiting = {}, [output]
        while waiting:
            if (term := waiting.pop()) not in steps:
                steps[term] = as_activation(term) or as_softmax(term) or term
                waiting.extend(steps[term].operands)
        self.output = output
        #: Each term, after its operands, and the term that is written in its place.
        self.steps: dict[Term, Term] = {term: steps[term] for term in sorted(steps, key=lambda term: term.serial)}

        #: The terms that the output's gradient reaches.
        self.reached = {output}
        for term in reversed(self.steps):
            if term in self.reached:
                self.reached.update(self._differentiated(term))

        tensors = {term.params["name"]: term for term in self.steps if term.primitive == TENSOR}
        #: The tensors that the user means to train.
        self.free = [term for name, term in tensors.items() if name not in fixed]
        #: By name, those of them that have a gradient, and all the other tensors.
        self.trained = {name: term for name, term in tensors.items() if name not in fixed and term in self.reached}
        self.fixed = [name for name in tensors if name not in self.trained]

    def _differentiated(self, term: Term) -> list[Term]:
        """The operands by which the term has a derivative."""
        step = self.steps[term]
        if step.primitive == "stop_gradient" or not jnp.issubdtype(step.dtype, jnp.inexact):
            return []
        return [each for each in step.operands if jnp.issubdtype(each.dtype, jnp.inexact)]

    def with_gradients_by(self, tensors: Iterable[Term]) -> set[Term]:
        """The terms that have a derivative by one of these tensors."""
        found = set(tensors)
        for term in self.steps:
            if not found.isdisjoint(self._differentiated(term)):
                found.add(term)
        return found

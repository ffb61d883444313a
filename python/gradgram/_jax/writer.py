"""From a plan's terms to a graph of operators."""

import jax.numpy as jnp
import numpy as np

from .._arrays import Array
from .._graph import POINT, Graph, Symbol
from .inlining import is_random
from .plan import Plan
from .rules.arithmetic import ARITHMETIC
from .rules.layers import LAYERS, filter_places
from .rules.lookups import LOOKUPS
from .rules.moves import MOVES, has_fixed_indices
from .terms import CONSTANT, INPUT, TENSOR, Elements, Term, is_narrow

RULES = ARITHMETIC | LAYERS | MOVES

#: What a mask's huge constant is held as. The engine's ∞ is twice this, so sums of a few stay within float32.
HUGE = 0.5e30


def write(plan: Plan, inputs: int) -> tuple[Graph, Symbol]:
    """The graph, and its output."""
    graph, symbols = Graph(inputs), dict[Term, Symbol]()
    graph.rearranged = _filters(plan)
    has_gradient = plan.with_gradients_by(plan.trained.values())
    for term, step in plan.steps.items():
        operands = [symbols[each] for each in step.operands]
        if step.primitive == "stop_gradient" and step.operands[0] not in has_gradient:
            symbols[term] = operands[0]
        else:
            symbols[term] = Symbol(_write(graph, step, operands).name, term.shape)
    return graph, graph("Reshape", symbols[plan.output], [1, -1])


def _filters(plan: Plan) -> dict[str, Array]:
    """The tensors that are filters, in ONNX's order.

    In any other order they would be no layer's weights but values computed from weights, which are slower to map.
    """
    orders: dict[str, Array] = {}
    for term in (each for each in plan.steps if each.primitive == "conv_general_dilated"):
        tensor, places = Elements(term.operands[1], filter_places(term)).origin()
        if tensor in plan.trained.values() and np.array_equal(np.sort(places, axis=None), np.arange(tensor.size)):
            orders.setdefault(tensor.params["name"], places)
    return orders


def _write(graph: Graph, term: Term, operands: list[Symbol]) -> Symbol:
    _check_kind(term)
    if not term.size:
        return graph.literal(np.zeros(term.shape))
    if term.primitive == CONSTANT:
        values = np.asarray(term.params["value"], np.float64)
        return graph.literal(np.where(np.isinf(values), values, values.clip(-HUGE, HUGE)))
    if term.primitive == INPUT:
        start = term.params["start"]
        return graph("Reshape", graph("Slice", Symbol(POINT), [start], [start + term.size], [1]), term.shape)
    if term.primitive == TENSOR:
        tensor = Symbol(term.params["name"])
        if tensor.name not in graph.rearranged:
            return tensor
        places = np.argsort(graph.rearranged[tensor.name], axis=None).reshape(term.shape)
        return graph("Gather", graph("Reshape", tensor, [-1]), places)

    is_lookup = term.primitive in LOOKUPS and not has_fixed_indices(term)
    rule = (LOOKUPS if is_lookup else RULES).get(term.primitive)
    if rule is None:
        raise ValueError(f"the primitive {term.primitive}{term.where} is not supported")
    if (symbol := rule(graph, term, *operands)) is None:
        raise ValueError(f"the primitive {term.primitive}{term.where} is not supported {_limit(term.primitive)}")
    return symbol


def _check_kind(term: Term) -> None:
    if is_random(term.primitive):
        raise ValueError(
            f"apply draws random numbers{term.where}; turn dropout off (deterministic=True, model.eval() or "
            "eqx.nn.inference_mode), and draw any fixed random array outside apply"
        )
    if any(each.primitive == CONSTANT and np.isnan(each.params["value"]).any() for each in term.operands):
        raise ValueError(f"{term.primitive}{term.where} has a constant that is NaN, which a network cannot hold")
    if jnp.issubdtype(term.dtype, jnp.complexfloating):
        raise ValueError(f"{term.primitive}{term.where} gives complex numbers, which are not supported")
    if is_narrow(term.dtype) and term.primitive != CONSTANT:
        raise ValueError(
            f"{term.primitive}{term.where} gives {term.dtype}, which is too coarse to check gradients with; "
            f"let apply compute in float32. Its parameters may still be stored as {term.dtype}"
        )


def _limit(primitive: str) -> str:
    """Why a rule that exists gave nothing."""
    if primitive in MOVES:
        return "at indices that depend on the point"
    if primitive == "conv_general_dilated":
        return "with batch groups, or without spatial axes"
    return "with base dilation or negative padding" if primitive in LAYERS else "on integers"

"""Whether a network and a module compute the same."""

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core
from .._arrays import Array, Inputs, to_floats
from .._layout import Layout
from .calls import PROBES, evaluating, outputs_of, probes, undisturbed
from .cells import Unsupported
from .shapes import find_caller

#: Beyond this size a value is a mask's, and below this a probability has too few digits in float32.
MASKED = 1e20
FAINTEST = 1e-30

#: A network that computes more numbers than this for a point is too slow in float64 to be tried at several.
LARGE = 1 << 16

CHECKPOINT = "give any checkpoint() use_reentrant=False"


def tolerance(module: nn.Module) -> float:
    """Far above rounding. Matrix products on a GPU may keep only float16's digits."""
    epsilons = (torch.finfo(torch.half if each.is_cuda else each.dtype).eps for each in module.parameters())
    return max(1e-3, 30 * max(epsilons))


def agree(ours: Array, theirs: Array, share: float) -> bool:
    if ours.size != theirs.size:
        return False
    # A mask is infinite in the module, and finite in the network.
    ours, theirs = ours.ravel().astype(np.float64), theirs.ravel()
    counts = (np.abs(ours) < MASKED) | (np.abs(theirs) < MASKED)
    return bool(np.linalg.norm((ours - theirs)[counts]) <= share * np.linalg.norm(ours[counts]) + 1e-6)


def gradient_misses(
    core: _core.Network, layout: Layout, module: nn.Module, rows: Array, outputs: Tensor, count: int
) -> dict[str, float]:
    """For each trainable tensor, how far the module's gradient at `count` of the rows is from the network's."""
    picks = np.linspace(0, len(rows) - 1, min(len(rows), count)).astype(int)
    theirs = outputs.reshape(len(rows), -1)[picks]
    weights = np.random.default_rng(0).normal(size=theirs.shape)
    if core.ends_in_softmax:
        # Logarithms of probabilities are the logits less a constant, which weights that add up to 0 do not see.
        is_logarithm = theirs.min() < 0 or theirs.max() == 0
        is_live = to_floats(theirs > (-MASKED if is_logarithm else FAINTEST))
        theirs = theirs if is_logarithm else theirs.clamp(min=FAINTEST).log()
        weights = is_live * (weights - np.average(weights, axis=1, weights=is_live, keepdims=True))
    gradients = [core.weighted_gradient(x.tolist(), w.tolist()) for x, w in zip(rows[picks], weights, strict=True)]
    total = np.sum(gradients, axis=0)
    traced, parameters = layout.unflatten(total), {name: p for name, p in module.named_parameters() if p.requires_grad}
    # Behind a saturated unit, torch's gradient is mostly rounding.
    floor = 1e-3 * max(1.0, float(np.linalg.norm(total)))
    misses = {}
    for name, gradient in zip(parameters, _gradients(theirs, weights, list(parameters.values())), strict=True):
        own = traced.get(name, np.zeros_like(gradient))
        # Through a branch that is not taken, torch's gradient may be NaN.
        if np.isfinite(gradient).all():
            misses[name] = float(np.linalg.norm(own - gradient) / (np.linalg.norm(own) + floor))
    return misses


def _gradients(outputs: Tensor, weights: Array, parameters: list[nn.Parameter]) -> list[Array]:
    if not outputs.requires_grad:
        return [np.zeros(parameter.shape) for parameter in parameters]
    seeds = torch.from_numpy(weights).to(outputs)
    try:
        return [to_floats(each) for each in torch.autograd.grad(outputs, parameters, seeds, materialize_grads=True)]
    except RuntimeError as error:
        raise Unsupported(f"torch cannot take the module's gradients; {CHECKPOINT}. It says: {error}") from error


def check_trace(
    core: _core.Network, layout: Layout, module: nn.Module, rows: Array, outputs: Tensor, is_large: bool
) -> float:
    """A trace is of one point, and shows neither what passes between points nor where gradients are cut.

    Returns the greatest miss of a tensor's gradient.
    """
    if not agree(core.predict(rows, "cpu" if is_large else "reference"), to_floats(outputs), tolerance(module)):
        raise Unsupported(
            "the module's outputs differ from its trace's; a point's outputs must depend on that point alone, "
            "and be computed with torch"
        )
    misses = gradient_misses(core, layout, module, rows, outputs, 1 if is_large else PROBES)
    for name in (name for name, miss in misses.items() if miss > 10 * tolerance(module)):
        raise Unsupported(
            f"the module's gradient by {name} is not that of its outputs, as after detach(), no_grad() or a "
            f"custom backward; to freeze weights, clear their requires_grad, and {CHECKPOINT}"
        )
    return max(misses.values(), default=0.0)


def copy_weights(core: _core.Network, tensors: dict[str, Array], example: Inputs, module: nn.Module) -> None:
    """Tries the weights in the module before it writes them."""
    parameters, given = dict(module.named_parameters(remove_duplicate=False)), {}
    for name, values in tensors.items():
        if name not in parameters or parameters[name].shape != values.shape:
            raise ValueError(f"the module has no parameter {name} of shape {values.shape}")
        given[name] = torch.from_numpy(values).to(parameters[name])

    rows = probes(core.inputs)
    with undisturbed(), evaluating(module):
        caller = find_caller(module, example)
        inputs = caller.inputs(rows, next(module.parameters()))
        rows = np.concatenate([to_floats(each).reshape(len(rows), -1) for each in inputs], axis=1)
        results = outputs_of(torch.func.functional_call(module, given, *caller.arguments(inputs)))
        ours = core.predict(rows, "reference")
        if not any(agree(ours, to_floats(theirs), tolerance(module)) for theirs in results):
            raise ValueError(
                "with these weights the module would not compute what the network does: its layers or its "
                "fixed tensors differ, or the network has a scaling built in"
            )
        for name, tensor in given.items():
            parameters[name].detach().copy_(tensor)

"""Whether a network and a module compute the same."""

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core
from .._arrays import Array, to_floats
from .._layout import Layout
from .calls import Shapes, chosen, evaluating, inputs_for, outputs_of, probes, undisturbed
from .cells import Unsupported


def tolerance(module: nn.Module) -> float:
    """Far above rounding. Matrix products on a GPU may keep only float16's digits."""
    epsilons = (torch.finfo(torch.half if each.is_cuda else each.dtype).eps for each in module.parameters())
    return max(1e-3, 30 * max(epsilons))


def agree(ours: Array, theirs: Array, share: float, floor: float = 0.0) -> bool:
    if ours.size != theirs.size:
        return False
    return bool(np.linalg.norm(ours.ravel() - theirs.ravel()) <= share * np.linalg.norm(ours) + floor)


def check_trace(
    core: _core.Network, layout: Layout, module: nn.Module, rows: Array, shapes: Shapes, part: int | str | None
) -> None:
    """A trace is of one point, and shows neither what passes between points nor where gradients are cut."""
    inputs = inputs_for(module, rows, shapes)
    rows = np.concatenate([to_floats(each).reshape(len(rows), -1) for each in inputs], axis=1)
    ours, theirs, share = core.predict(rows, "reference"), chosen(module(*inputs), part), tolerance(module)
    if not agree(ours, to_floats(theirs), share, 1e-6):
        raise Unsupported(
            "the module's outputs differ from its trace's; a point's outputs must depend on that point alone, "
            "and be computed with torch"
        )

    weights, theirs = np.random.default_rng(0).normal(size=ours.shape), theirs.reshape(ours.shape)
    if core.ends_in_softmax:
        # Logarithms of probabilities are the logits less a constant, which weights that add up to 0 do not see.
        theirs = theirs.log() if ours.max() > 0 else theirs
        weights -= weights.mean(axis=1, keepdims=True)
    total = np.sum([core.weighted_gradient(x.tolist(), w.tolist()) for x, w in zip(rows, weights, strict=True)], axis=0)
    traced, parameters = layout.unflatten(total), {name: p for name, p in module.named_parameters() if p.requires_grad}
    # Behind a saturated unit, torch's gradient is mostly rounding.
    floor = 0.01 * share * max(1.0, float(np.linalg.norm(total)))
    for name, gradient in zip(parameters, _gradients(theirs, weights, list(parameters.values())), strict=True):
        own = traced.get(name, np.zeros_like(gradient))
        # A probability that has underflowed has no logarithm to compare with.
        if np.isfinite(gradient).all() and not agree(own, gradient, 10 * share, floor):
            raise Unsupported(
                f"the module's gradient by {name} is not that of its outputs, as after detach(), no_grad() or a "
                "custom backward; to freeze weights, clear their requires_grad"
            )


def _gradients(outputs: Tensor, weights: Array, parameters: list[nn.Parameter]) -> list[Array]:
    if not outputs.requires_grad:
        return [np.zeros(parameter.shape) for parameter in parameters]
    seeds = torch.from_numpy(weights).to(outputs)
    return [to_floats(each) for each in torch.autograd.grad(outputs, parameters, seeds, materialize_grads=True)]


def copy_weights(core: _core.Network, tensors: dict[str, Array], shapes: Shapes, module: nn.Module) -> None:
    """Tries the weights in the module before it writes them."""
    parameters, given = dict(module.named_parameters(remove_duplicate=False)), {}
    for name, values in tensors.items():
        if name not in parameters or parameters[name].shape != values.shape:
            raise ValueError(f"the module has no parameter {name} of shape {values.shape}")
        given[name] = torch.from_numpy(values).to(parameters[name])

    rows = probes(core.inputs)
    with undisturbed(), evaluating(module):
        results = outputs_of(torch.func.functional_call(module, given, tuple(inputs_for(module, rows, shapes))))
        ours = core.predict(rows, "reference")
        if not any(agree(ours, to_floats(theirs), tolerance(module), 1e-6) for theirs in results):
            raise ValueError(
                "with these weights the module would not compute what the network does: its layers or its "
                "fixed tensors differ, or the network has a scaling built in"
            )
        for name, tensor in given.items():
            parameters[name].copy_(tensor)

"""How far a torch optimizer now moves each parameter for a unit of its gradient."""

from numbers import Real
from typing import Any

from torch import Tensor, optim

from .. import _core
from .._arrays import Array, to_doubles, to_floats

KINDS = (optim.Adam, optim.AdamW, optim.RMSprop)


def step_sizes(optimizer: Any, parameters: dict[str, Tensor]) -> dict[str, Any]:
    """rate / (√v + ε), by name. It is 0 for a parameter that is not the optimizer's, or never had a gradient."""
    if not isinstance(optimizer, KINDS):
        raise TypeError(f"optimizer must be a torch Adam, AdamW or RMSprop, or 'saved', not {type(optimizer).__name__}")
    groups = {parameter: group for group in optimizer.param_groups for parameter in group["params"]}
    stepped = {name: each for name, each in parameters.items() if each in groups and optimizer.state.get(each)}
    if not stepped:
        raise ValueError(
            "the optimizer has yet to take a step on any of the network's parameters; pass the module that it trains"
        )
    sizes = _core.step_sizes([_entries(groups[each] | optimizer.state[each]) for each in stepped.values()])
    return dict.fromkeys(parameters, 0.0) | dict(zip(stepped, sizes, strict=True))


def _entries(state: dict[str, Any]) -> dict[str, Array]:
    """The settings and the moments that are numbers. Adam's two betas become one array."""
    numbers = {key: value for key, value in state.items() if isinstance(value, Tensor | Real)}
    betas = {"betas": [float(each) for each in state["betas"]]} if "betas" in state else {}
    return {key: to_doubles(to_floats(value)) for key, value in (numbers | betas).items()}

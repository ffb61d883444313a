"""How far a torch optimizer now moves each parameter for a unit of its gradient."""

from typing import Any

import torch
from torch import Tensor, optim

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
    # A schedule that has run out leaves a rate of 0. The ratios still hold.
    has_run_out = all(groups[parameter]["lr"] <= 0 for parameter in stepped.values())
    sizes: dict[str, Any] = dict.fromkeys(parameters, 0.0)
    for name, parameter in stepped.items():
        group = groups[parameter]
        squares = _mean_squares(optimizer.state[parameter], group)
        rate = 1.0 if has_run_out else max(float(group["lr"]), 0.0)
        sizes[name] = torch.where(squares <= 0, 0.0, rate / (squares.sqrt() + group["eps"]))
    return sizes


def _mean_squares(state: dict[str, Any], group: dict[str, Any]) -> Tensor:
    moments: dict[str, Tensor] = {name: torch.as_tensor(value).cpu().double() for name, value in state.items()}
    if "square_avg" in moments:
        return moments["square_avg"] - (moments["grad_avg"].square() if "grad_avg" in moments else 0)
    # AMSGrad divides by the greatest mean square so far. Adam corrects either for its start at 0.
    squares = moments.get("max_exp_avg_sq", moments["exp_avg_sq"])
    return squares / (1 - torch.pow(float(group["betas"][1]), moments["step"]))

"""Forecasts which of several new tasks will make a classifier of digits forget most, and then trains on each to see.

Give a file's name to have a picture drawn there.
"""

import copy
import sys
from collections.abc import Callable

import torch
from matplotlib import pyplot
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import gradgram

torch.manual_seed(0)
digits = load_digits()
shuffled, pixels = torch.randperm(len(digits.target)), torch.randperm(64)
old, fresh = torch.tensor(digits.images / 16).float()[shuffled].tensor_split(2)
old_labels, fresh_labels = torch.tensor(digits.target)[shuffled].tensor_split(2)

TASKS: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "more of the same": lambda x, y: (x, y),
    "noisy": lambda x, y: (x + 0.3 * torch.randn_like(x), y),
    "moved one pixel": lambda x, y: (x.roll(1, 2), y),
    "mirrored": lambda x, y: (x.flip(2), y),
    "turned 90°": lambda x, y: (x.rot90(1, (1, 2)), y),
    "pixels shuffled": lambda x, y: (x.flatten(1)[:, pixels].view_as(x), y),
    "inverted": lambda x, y: (1 - x, y),
    "0 and 1 swapped": lambda x, y: (x, torch.where(y < 2, 1 - y, y)),
    "all relabelled": lambda x, y: (x, (y + 1) % 10),
}


def trained(network: nn.Module, x: Tensor, y: Tensor, steps: int, rate: float) -> nn.Module:
    network = copy.deepcopy(network)
    optimizer = torch.optim.SGD(network.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        cross_entropy(network(x), y).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return network


network = trained(
    nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)), old, old_labels, 300, 0.3
)
rows = {}
for name, change in TASKS.items():
    new, new_labels = change(fresh, fresh_labels)
    forecast = gradgram.Map(network, new, against=old, targets=(new_labels, old_labels)).forecast()
    rise = cross_entropy(trained(network, new, new_labels, 50, 0.1)(old), old_labels).item() - forecast["mean_loss"]
    rows[name] = forecast["mean_cosine"], forecast["mean_change"], cross_entropy(network(new), new_labels).item(), rise

print(f"{'new task':<18}{'mean cosine':>12}{'mean change':>13}{'its loss':>10}{'forgetting':>12}")
for name, (cosine, change_of_loss, loss, rise) in rows.items():
    print(f"{name:<18}{cosine:>12.4f}{change_of_loss:>13.3f}{loss:>10.2f}{rise:>12.2f}")
*signs, rises = zip(*rows.values(), strict=True)
cosine, change_of_loss, loss = (spearmanr(own, rises).statistic for own in signs)
print(f"{'rank correlation':<18}{cosine:>12.2f}{change_of_loss:>13.2f}{loss:>10.2f}")

if len(sys.argv) > 1:
    figure, axes = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
    axes.scatter(signs[0], rises)
    for name, (cosine, *_, rise) in rows.items():
        axes.annotate(name, (cosine, rise), xytext=(5, 3), textcoords="offset points", fontsize=9)
    axes.set(title="Forgetting against its forecast", xlabel="mean cosine between the two sets' loss gradients")
    axes.set(ylabel="rise in the old loss after 50 steps")
    axes.margins(0.15, 0.08)
    figure.savefig(sys.argv[1], dpi=100)

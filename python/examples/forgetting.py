"""Forecasts what each of several new tasks will do to a classifier of digits, and then trains on each to see.

Give a file's name to have a picture drawn there.
"""

import copy
import sys
from collections.abc import Callable

import pandas
import torch
from matplotlib import pyplot
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import gradgram

torch.manual_seed(0)
digits = load_digits()
shuffled, pixels = torch.randperm(len(digits.target)), torch.randperm(64)
old, fresh = torch.tensor(digits.images / 16).float()[shuffled].tensor_split(2)
old_labels, fresh_labels = torch.tensor(digits.target)[shuffled].tensor_split(2)

SMALL_RATE = 0.001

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
        cross_entropy(network(x), y).backward()
        optimizer.step()
    return network


network = trained(
    nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)), old, old_labels, 300, 0.3
)
before, rows = cross_entropy(network(old), old_labels).item(), {}
for name, change in TASKS.items():
    new, new_labels = change(fresh, fresh_labels)
    forecast = gradgram.Map(network, new, against=old, targets=(new_labels, old_labels)).forecast()
    small_step, long_run = (
        cross_entropy(trained(network, new, new_labels, steps, rate)(old), old_labels).item() - before
        for steps, rate in [(1, SMALL_RATE), (50, 0.1)]
    )
    rows[name] = {
        "mean change": forecast["mean_change"],
        "one step": small_step / SMALL_RATE,
        "mean cosine": forecast["mean_cosine"],
        "its loss": cross_entropy(network(new), new_labels).item(),
        "50 steps": long_run,
    }
table = pandas.DataFrame(rows).T
print(table.round(4))
print("\nrank correlation with the rise after 50 steps")
print(table.corr("spearman")["50 steps"][["mean change", "mean cosine", "its loss"]].round(2).to_string())

if len(sys.argv) > 1:
    figure, (near, far) = pyplot.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    near.axline((0, 0), slope=1, color="grey", linestyle="--")
    near.scatter(table["mean change"], table["one step"])
    near.set(title="One small step", xlabel="forecast change of the old loss, per unit of rate", ylabel="real change")
    far.scatter(table["mean cosine"], table["50 steps"])
    for name, row in rows.items():
        far.annotate(
            name, (row["mean cosine"], row["50 steps"]), (0, 6), textcoords="offset points", ha="center", size=8
        )
    far.set(title="50 large steps", xlabel="mean cosine between the loss gradients", ylabel="rise in the old loss")
    far.margins(0.12, 0.08)
    figure.savefig(sys.argv[1], dpi=90)

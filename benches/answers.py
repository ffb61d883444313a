"""Times paired rows, forecasts and suspects beside PyTorch, and then the command and its page.

    pip install . && python benches/answers.py

The peers are written by hand with the layerwise identity of peers.py, and take the points in runs that fit the cache.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peers import factors, perceptron, squares
from playwright.sync_api import sync_playwright
from safetensors.torch import save_file
from timing import best_seconds
from torch import Tensor, nn

import gradgram

#: Each network, and its numbers of rows.
JOBS = [
    ("critic", [8, 64, 64, 1], "relu", [256, 1_000_000]),
    ("field", [2, 256, 256, 256, 1], "tanh", [50_000]),
    ("11-400-300-1", [11, 400, 300, 1], "relu", [3_000]),
]
RUN = 2048


def paired(model: nn.Sequential, x: Tensor, others: Tensor) -> Tensor:
    parts = []
    for rows, columns in zip(x.split(RUN), others.split(RUN), strict=True):
        own, other = factors(model, rows), factors(model, columns)
        layers = zip(own[1], other[1], strict=True)
        kernel = sum(((a * b).sum(1) * (d * e).sum(1) for (a, d), (b, e) in layers), (own[0] * other[0]).sum(1))
        parts.append(kernel / squares(own))
    return torch.cat(parts)


def loss_factors(model: Any, x: Tensor, y: Tensor) -> Iterator[tuple[list[tuple[Tensor, Tensor]], Tensor]]:
    """For each run: its layers' inputs and sensitivities, and what makes of those a loss's gradient and a unit one."""
    for rows, targets in zip(x.split(RUN), y.split(RUN), strict=True):
        last, layers = side = factors(model, rows)
        misses = last @ torch.cat([model[-1].weight[0], model[-1].bias]) - targets
        yield [*layers, (last, torch.ones(len(rows), 1))], torch.stack([misses, misses.sign() / squares(side).sqrt()])


def forecast(model: nn.Sequential, new: Tensor, old: Tensor, targets: tuple[Tensor, Tensor]) -> Tensor:
    """The changes of loss. The mean cosine comes with them."""
    sums: Any = None
    for layers, scales in loss_factors(model, new, targets[0]):
        terms = [(scales[:, None] * d.T) @ a for a, d in layers]
        sums = terms if sums is None else [total + term for total, term in zip(sums, terms, strict=True)]
    products = [
        scales * sum(((d @ total) * a).sum(2) for (a, d), total in zip(layers, sums, strict=True))
        for layers, scales in loss_factors(model, old, targets[1])
    ]
    return -torch.cat(products, 1)[0] / len(new)


def suspects(model: nn.Sequential, x: Tensor, labels: Tensor) -> Tensor:
    side, parts = factors(model, x), []
    scales = squares(side).rsqrt()[:, None]
    last, layers = side[0] * scales, [(a * scales, d) for a, d in side[1]]
    for first in range(0, len(x), 256):
        rows = slice(first, first + 256)
        block = last[rows] @ last.T
        for a, d in layers:
            block.addcmul_(a[rows] @ a.T, d[rows] @ d.T)
        block.diagonal(first).zero_()
        votes, voters = block.topk(20)
        parts.append((votes * (labels[voters] != labels[rows, None])).sum(1) / votes.sum(1))
    return torch.cat(parts)


def compare(row: str, peer: Callable[[], Tensor], ours: Callable[[], Any]) -> None:
    # Rounding flips a ReLU at a few points.
    expected = peer().numpy()
    if not np.quantile(np.abs(ours() - expected), 0.95) < 1e-4 * np.abs(expected).max():
        raise SystemExit(f"{row}: the results differ")
    theirs, own = best_seconds(peer), best_seconds(ours)
    print(f"| {row} | {theirs * 1e3:.3g} | {own * 1e3:.3g} | {theirs / own:.1f} |", flush=True)


def from_python(name: str, sizes: list[int], activation: str, count: int) -> None:
    model, (x, others), y = perceptron(sizes, activation), torch.rand(2, count, sizes[0]), torch.randn(2, count)
    network = gradgram.Network.from_torch(model.requires_grad_())
    model.requires_grad_(False)
    whole, targets = partial(gradgram.Map, network, backend="cpu"), (y[0], y[1])
    row = f"{name} | {count:,}"
    compare(f"paired | {row}", partial(paired, model, x, others), lambda: whole(x, others).paired())
    compare(
        f"forecast | {row}",
        partial(forecast, model, x, others, targets),
        lambda: whole(x, others, targets=targets).forecast()["change"],
    )
    few, labels = x[:10_000], torch.randint(10, (min(count, 10_000),))
    compare(
        f"suspects | {name} | {len(few):,}", partial(suspects, model, few, labels), lambda: whole(few).suspects(labels)
    )


def seconds_to_open(page: Path) -> float:
    """Until it has been drawn, in a browser that is running already."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return time.perf_counter() - start


def from_the_command(folder: Path) -> None:
    save_file(perceptron(*JOBS[0][1:3]).state_dict(), folder / "critic.safetensors")
    random = np.random.default_rng(0)
    for name, shape in [("s", (10**6, 8)), ("next", (10**6, 8)), ("y", (2 * 10**6, 1)), ("few", (10**5, 8))]:
        np.save(folder / f"{name}.npy", random.random(shape, np.float32))
    np.savetxt(folder / "labels", random.integers(10, size=10**5), "%d")
    for options in [
        "--points s.npy --against next.npy --paired",
        "--points s.npy --against next.npy --targets y.npy --forecast",
        "--points few.npy",
        "--points few.npy --labels labels",
        "--points few.npy --labels labels --html",
    ]:
        words = f"map --model critic.safetensors --activation relu --backend cpu --out out {options}".split()
        run = partial(
            subprocess.run, [sys.executable, "-m", "gradgram", *words], cwd=folder, capture_output=True, check=True
        )
        print(f"| `{options}` | {min(timeit.repeat(run, number=1, repeat=3)):.2f} |", flush=True)
    page = folder / "out/map.html"
    print(f"the page has {page.stat().st_size / 1e6:.1f} MB, and opens in {seconds_to_open(page):.2f} s")


def main() -> None:
    torch.manual_seed(0)
    print("| options | seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        from_the_command(Path(folder))
    print("\n| answer | network | rows | PyTorch | gradgram | ratio |\n|---|---|---|---|---|---|")
    for name, sizes, activation, counts in JOBS:
        for count in counts:
            from_python(name, sizes, activation, count)


if __name__ == "__main__":
    main()

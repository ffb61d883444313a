"""Times gradgram's interference matrix beside PyTorch, JAX and NumPy on the CPU, on the same weights and points.

    python benches/peers.py

The peers use the layerwise identity, which is far faster than the Jacobians that their libraries
offer. Every peer's result is compared with gradgram's. It needs torch, jax, numpy, onnx and safetensors.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file
from timing import best_seconds, build
from torch import Tensor, nn


class Workload(NamedTuple):
    name: str
    sizes: list[int]
    activation: str
    points: int
    against: int | None = None
    measure: str = "interference"


WORKLOADS = [
    Workload("paper-1k", [1, 10, 10, 1], "sigmoid", 1024),
    Workload("paper-8k", [1, 10, 10, 1], "sigmoid", 8192),
    Workload("critic", [8, 64, 64, 1], "relu", 4096),
    Workload("field", [2, 256, 256, 256, 1], "tanh", 4096),
    Workload("classifier", [784, 256, 128, 10], "relu", 2048),
    Workload("residual-64", [8, 64], "residual", 4096),
    Workload("residual-256", [48, 256], "residual", 4096),
]
UNITS = {"sigmoid": nn.Sigmoid, "relu": nn.ReLU, "tanh": nn.Tanh}
SLOPES: dict[type, Callable[[Tensor], Tensor]] = {
    nn.Sigmoid: lambda a: a * (1 - a),
    nn.ReLU: lambda a: a > 0,
    nn.Tanh: lambda a: 1 - a * a,
}


class Residual(nn.Sequential):  # type: ignore[misc, unused-ignore]
    """Scaled and clipped inputs, then LayerNorm and ReLU with a residual sum. gradgram reads it from ONNX."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(nn.Linear(inputs, width), nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width, 1))

    def stages(self, points: Tensor) -> tuple[Tensor, ...]:
        scaled = (4 * (points - 0.5)).clamp(-1.5, 1.5)
        first = self[0](scaled)
        normalized = self[1](first)
        hidden = normalized.relu()
        second = self[2](hidden)
        return scaled, first, normalized, hidden, second, hidden + second.relu()

    def forward(self, points: Tensor) -> Any:
        return self[3](self.stages(points)[-1])

    def factors(self, points: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        scaled, first, normalized, hidden, second, summed = self.stages(points.detach().requires_grad_())
        at_first, at_norm, at_second = torch.autograd.grad(self[3](summed).sum(), [first, normalized, second])
        scaled, hidden, summed = (nn.functional.pad(a.detach(), (0, 1), value=1.0) for a in (scaled, hidden, summed))
        by_gain = at_norm * nn.functional.layer_norm(first.detach(), first.shape[1:])
        return torch.cat([summed, by_gain, at_norm], 1), [(scaled, at_first), (hidden, at_second)]


def perceptron(sizes: list[int], activation: str) -> nn.Sequential:
    if activation == "residual":
        return Residual(*sizes).requires_grad_(False)
    modules = [module for shape in pairwise(sizes) for module in (UNITS[activation](), nn.Linear(*shape))]
    return nn.Sequential(*modules[1:]).requires_grad_(False)


def factors(model: Any, points: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """The last layer's factor, and each other layer's inputs and sensitivities, all outputs at once."""
    if isinstance(model, Residual):
        return model.factors(points)
    fed = [points]
    for index in range(0, len(model) - 1, 2):
        fed.append(model[index + 1](model[index](fed[-1])))
    padded = [nn.functional.pad(values, (0, 1), value=1.0) for values in fed]
    pairs, upstream = [], model[-1].weight
    for layer in range(len(fed) - 1, 0, -1):
        sensitivities = upstream * SLOPES[type(model[1])](fed[layer])[:, None, :]
        pairs.append((padded[layer - 1], sensitivities.flatten(1)))
        if layer > 1:
            upstream = sensitivities @ model[2 * layer - 2].weight
    return padded[-1] * model[-1].out_features ** 0.5, pairs


def both_sides(model: Any, points: Tensor, against: Tensor | None) -> tuple[Any, Any]:
    rows = factors(model, points)
    return rows, rows if against is None else factors(model, against)


def squares(side: Any) -> Any:
    """Each point's |g|²."""
    return sum(((a * a).sum(1) * (d * d).sum(1) for a, d in side[1]), (side[0] * side[0]).sum(1))


def scaled(kernel: Any, rows: Any, columns: Any, measure: str) -> Any:
    """In place, where the library allows it."""
    if measure != "kernel":
        own = kernel.diagonal() * 1 if rows is columns else squares(rows)
        kernel /= own[:, None] if measure == "interference" else own[:, None] ** 0.5
        if measure == "cosine":
            kernel /= (own if rows is columns else squares(columns)) ** 0.5
    return kernel


def with_torch(model: Any, points: Tensor, against: Tensor | None = None, measure: str = "interference") -> Any:
    rows, columns = both_sides(model, points, against)
    kernel = rows[0] @ columns[0].T
    for (a, d), (other_a, other_d) in zip(rows[1], columns[1], strict=True):
        kernel.addcmul_(a @ other_a.T, d @ other_d.T)
    return scaled(kernel, rows, columns, measure)


def as_arrays(model: Any, points: Tensor, against: Tensor | None) -> tuple[Any, Any]:
    sides = both_sides(model, points, against)
    rows, columns = ((last.numpy(), [(a.numpy(), d.numpy()) for a, d in pairs]) for last, pairs in sides)
    return rows, rows if against is None else columns


def with_numpy(model: Any, points: Tensor, against: Tensor | None = None, measure: str = "interference") -> Any:
    """NumPy gives a product with its own transpose to the symmetric BLAS routine.

    That halves the arithmetic, but is slow to fill in the other half, so only deep factors take it.
    """

    def gram(left: Any, right: Any) -> Any:
        return left @ (right.T if left is not right or left.shape[1] > 1000 else right.T.copy())

    rows, columns = as_arrays(model, points, against)
    kernel = gram(rows[0], columns[0])
    for (a, d), (other_a, other_d) in zip(rows[1], columns[1], strict=True):
        product = gram(a, other_a)
        kernel += np.multiply(product, gram(d, other_d), out=product)
    return scaled(kernel, rows, columns, measure)


def jax_peer() -> Callable[..., Any]:
    import jax

    @partial(jax.jit, static_argnums=2)
    def fused(rows: Any, others: Any, measure: str) -> Any:
        last, pairs = others or rows
        layers = ((a @ other_a.T) * (d @ other_d.T) for (a, d), (other_a, other_d) in zip(rows[1], pairs, strict=True))
        return scaled(sum(layers, rows[0] @ last.T), rows, (last, pairs), measure)

    def with_jax(model: Any, points: Tensor, against: Tensor | None = None, measure: str = "interference") -> Any:
        rows, columns = as_arrays(model, points, against)
        return fused(rows, None if against is None else columns, measure).block_until_ready()

    return with_jax


def cpu_peers() -> dict[str, Callable[..., Any]]:
    return {"torch": with_torch, "numpy": with_numpy, "jax": jax_peer()}


@cache
def product_rate() -> float:
    """The multiply-adds a second in a large matrix product, by the faster library."""
    square = torch.rand(2048, 2048)
    array, other = square.numpy(), square.numpy().copy()
    return 2048**3 / min(best_seconds(lambda: square @ square), best_seconds(lambda: array @ other))


def floor(workload: Workload) -> float:
    """The seconds for the least arithmetic at that rate, or for filling a fresh array if that takes longer."""
    sizes, rows, columns = workload.sizes, workload.points, workload.against or workload.points
    if workload.activation == "residual":
        depth, passes = sizes[0] + 6 * sizes[1], sizes[0] * sizes[1] + 2 * sizes[1] ** 2
    else:
        depth = sum(sizes[:-1]) + len(sizes) - 1 + sizes[-1] * sum(sizes[1:-2]) + sizes[-2]
        weights = [a * b for a, b in pairwise(sizes)]
        passes = sum(weights[:-1]) + sizes[-1] * sum(weights[1:-1])
    pairs, points = (rows * rows / 2, rows) if workload.against is None else (rows * columns, rows + columns)
    fills = [lambda: torch.ones(rows, columns), lambda: np.ones((rows, columns), np.float32)]
    return max((pairs * depth + points * passes) / product_rate(), min(map(best_seconds, fills)))


def beside_peers(name: str, model: nn.Sequential, points: Tensor, rows: Any, own: float) -> str:
    """A line with the CPU peers' times and gradgram's `own`. `rows` are every 61st of gradgram's matrix."""
    seconds = {}
    for peer, compute in cpu_peers().items():
        # Rounding flips a ReLU at a few points, which changes their rows and columns.
        if not np.quantile(np.abs(np.asarray(compute(model, points))[::61] - rows), 0.95) < 1e-5:
            raise SystemExit(f"{name}: {peer} and gradgram disagree")
        seconds[peer] = best_seconds(partial(compute, model, points))
    times = ", ".join(f"{peer} {each * 1e3:.3f}" for peer, each in seconds.items())
    return (
        f"{name:<12} N = {len(points):<5}  ms: {times}; gradgram {own * 1e3:.3f} ({min(seconds.values()) / own:.1f}x)"
    )


def with_gradgram(
    program: Path, backend: str, workload: Workload, model: nn.Sequential, sets: list[Tensor], jobs: list[str]
) -> tuple[Any, dict[str, Any]]:
    """The report of the `maps` benchmark, which has each job's seconds; and what it wrote of each job's result."""
    with tempfile.TemporaryDirectory() as folder:
        for name, points in zip(["points", "against"], sets, strict=False):
            np.save(f"{folder}/{name}.npy", points.numpy())
        command = [str(program), "--folder", folder, "--backend", backend, "--measure", workload.measure]
        command += ["--jobs", ",".join(jobs)]
        if isinstance(model, Residual):
            torch.onnx.export(model, (sets[0][:1],), f"{folder}/model", dynamo=False)
        else:
            save_file(model.state_dict(), f"{folder}/model")
            command += ["--activation", workload.activation]
        return json.loads(subprocess.check_output(command)), {job: np.load(f"{folder}/{job}.npy") for job in jobs}


def compare(program: Path, workload: Workload, peers: dict[str, Callable[..., Any]]) -> float:
    """Prints one workload's times, and returns gradgram's ratio to the fastest peer."""
    torch.manual_seed(0)
    model = perceptron(workload.sizes, workload.activation)
    sets = [torch.rand(count, workload.sizes[0]) for count in (workload.points, workload.against) if count]
    ours, results = with_gradgram(program, "cpu", workload, model, sets, ["matrix"])
    seconds = {}
    for peer, compute in peers.items():
        call = partial(compute, model, sets[0], sets[1] if workload.against else None, workload.measure)
        rows = torch.from_dlpack(call())[::61].cpu().numpy()
        # Rounding flips a ReLU at a few points, which changes their rows and columns.
        if not np.quantile(np.abs(rows - results["matrix"]), 0.95) < 1e-5 * np.abs(rows).max():
            raise SystemExit(f"{workload.name}: {peer} and gradgram disagree")
        seconds[peer] = best_seconds(call)

    own = ours["matrix"]
    ratio = min(seconds.values()) / own
    verdict = f"gradgram {own * 1e3:.2f} ({ratio:.1f}x), floor {floor(workload) * 1e3:.2f}"
    times = ", ".join(f"{peer} {time * 1e3:.2f}" for peer, time in seconds.items())
    shape = " x ".join(str(len(points)) for points in sets)
    print(f"{workload.name}, N = {shape}, {workload.measure}, on {ours['ran']}\n    ms: {times}; {verdict}", flush=True)
    return float(ratio)


def main() -> None:
    program = build("maps")
    for workload in WORKLOADS:
        compare(program, workload, cpu_peers())


if __name__ == "__main__":
    main()

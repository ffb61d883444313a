"""Times gradgram's interference matrix beside PyTorch, JAX and NumPy, on the same weights and points.

    python benches/peers.py           # the CPU
    python benches/peers.py --cuda    # a GPU, against PyTorch on CUDA

The peers use the layerwise identity, which is far faster than the Jacobians that their libraries
offer. Every peer's result is compared with gradgram's. It needs torch, jax, numpy, onnx and safetensors.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from timing import best_seconds, build
from torch import Tensor, nn

WORKLOADS = [
    ("paper-1k", [1, 10, 10, 1], "sigmoid", 1024),
    ("paper-8k", [1, 10, 10, 1], "sigmoid", 8192),
    ("critic", [8, 64, 64, 1], "relu", 4096),
    ("field", [2, 256, 256, 256, 1], "tanh", 4096),
    ("classifier", [784, 256, 128, 10], "relu", 2048),
    ("residual", [8, 64], "residual", 4096),
    ("residual", [48, 256], "residual", 4096),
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


def with_torch(model: nn.Sequential, points: Tensor) -> Tensor:
    last, pairs = factors(model, points)
    kernel = last @ last.T
    for inputs, sensitivities in pairs:
        kernel.addcmul_(inputs @ inputs.T, sensitivities @ sensitivities.T)
    return kernel.div_(kernel.diagonal()[:, None].clone())


def with_numpy(model: nn.Sequential, points: Tensor) -> Any:
    """NumPy gives a product with its own transpose to the symmetric BLAS routine.

    That halves the arithmetic, but is slow to fill in the other half, so only deep factors take it.
    """

    def gram(factor: Tensor) -> Any:
        array = factor.numpy()
        return array @ (array.T if array.shape[1] > 1000 else array.T.copy())

    last, pairs = factors(model, points)
    kernel = gram(last)
    for inputs, sensitivities in pairs:
        product = gram(inputs)
        kernel += np.multiply(product, gram(sensitivities), out=product)
    return np.divide(kernel, kernel.diagonal()[:, None].copy(), out=kernel)


def jax_peer() -> Callable[[nn.Sequential, Tensor], Any]:
    import jax

    @jax.jit
    def fused(last: Any, pairs: list[tuple[Any, Any]]) -> Any:
        kernel = sum(((a @ a.T) * (d @ d.T) for a, d in pairs), last @ last.T)
        own = sum(((a**2).sum(1) * (d**2).sum(1) for a, d in pairs), (last**2).sum(1))
        return kernel / own[:, None]

    def with_jax(model: nn.Sequential, points: Tensor) -> Any:
        return fused(*jax.tree.map(Tensor.numpy, factors(model, points))).block_until_ready()

    return with_jax


def cuda_left(model: nn.Sequential, points: Tensor) -> Tensor:
    result = with_torch(model, points.cuda())
    torch.cuda.synchronize()
    return result


def cuda_read_back(model: nn.Sequential, points: Tensor) -> Tensor:
    return with_torch(model, points.cuda()).cpu()


def cuda_pinned(model: nn.Sequential, points: Tensor) -> Tensor:
    """PyTorch keeps pinned memory between calls, so this result is not in fresh pages."""
    result = with_torch(model, points.cuda()).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    return result


def with_gradgram(program: Path, backend: str, model: nn.Sequential, activation: str, points: Tensor) -> Any:
    """The benchmark's report, with every 61st row of its matrix."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/points.npy", points.numpy())
        command = [str(program), "--folder", folder, "--backend", backend]
        if isinstance(model, Residual):
            torch.onnx.export(model, (points[:1],), f"{folder}/model", dynamo=False)
        else:
            save_file(model.state_dict(), f"{folder}/model")
            command += ["--activation", activation]
        return json.loads(subprocess.check_output(command)) | {"rows": np.load(f"{folder}/rows.npy")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cuda", action="store_true", help="compare on the GPU, at 4,096 and 16,384 points")
    parser.add_argument("--program", type=Path, help="the built `maps` benchmark, on a machine with no cargo")
    options = parser.parse_args()
    program = options.program or build("maps")

    workloads = WORKLOADS
    peers: dict[str, Callable[[nn.Sequential, Tensor], Any]]
    if options.cuda:
        workloads = [
            (name.split("-")[0], sizes, activation, count)
            for count in (4096, 16384)
            for name, sizes, activation, _ in WORKLOADS[1:]
        ]
        peers = {"on device": cuda_left, "read back": cuda_read_back, "pinned": cuda_pinned}
    else:
        peers = {"torch": with_torch, "numpy": with_numpy, "jax": jax_peer()}

    for name, sizes, activation, count in workloads:
        torch.manual_seed(0)
        model, points = perceptron(sizes, activation), torch.rand(count, sizes[0])
        ours = with_gradgram(program, "gpu" if options.cuda else "cpu", model, activation, points)
        model.to("cuda" if options.cuda else "cpu")
        seconds = {}
        for peer, compute in peers.items():
            rows = torch.from_dlpack(compute(model, points))[::61].cpu().numpy()
            # Rounding flips a ReLU at a few points, which changes their rows and columns.
            if not np.quantile(np.abs(rows - ours["rows"]), 0.95) < 1e-5:
                raise SystemExit(f"{name}: {peer} and gradgram disagree")
            seconds[peer] = best_seconds(partial(compute, model, points))

        times = ", ".join(f"{peer} {time * 1e3:.2f}" for peer, time in seconds.items())
        if options.cuda:
            left, back = seconds["on device"] / ours["on_device"], seconds["read back"] / ours["matrix"]
            verdict = f"on device {ours['on_device'] * 1e3:.2f} ({left:.1f}x), read back {ours['matrix'] * 1e3:.2f} ({back:.1f}x)"
        else:
            verdict = f"{ours['matrix'] * 1e3:.2f} ({min(seconds.values()) / ours['matrix']:.1f}x)"
        print(f"{name:<10} N = {count:<5}  ms: {times}; gradgram {verdict}", flush=True)
    print(f"gradgram ran on {ours['ran']}")


if __name__ == "__main__":
    main()

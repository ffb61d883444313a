"""Times the kernel of networks that share weights across positions, from Python, beside PyTorch.

    python benches/positions.py                 # the six workloads
    python benches/positions.py lenet atari
    python benches/positions.py --drawn 100     # five shapes drawn from the seeds 100 to 104

Each point's gradient is that of its largest output. gradgram is given the module itself, and finds that output.
The peers are told it.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from shaped_networks import WORKLOADS, Workload, drawn
from timing import best_seconds
from torch import Tensor, nn
from torch.nn import functional as F

import gradgram

#: A layer's part of each point's gradient: written out, or as inputs and sensitivities at each position.
Part = tuple[Tensor] | tuple[Tensor, Tensor]

#: The most numbers in all the gradients that torch.func is given to hold.
MOST_HELD = 1e9


def by_torch_func(module: nn.Module, points: Tensor, outputs: Tensor, chunk: int = 64) -> Tensor:
    """Whole gradients from `vmap`, and their products."""

    def output_at(weights: dict[str, Tensor], point: Tensor, output: Tensor) -> Tensor:
        values: Tensor = torch.func.functional_call(module, weights, (point.unsqueeze(0),))
        return values.flatten().gather(0, output.unsqueeze(0)).sum()

    weights = {name: each.detach() for name, each in module.named_parameters()}
    gradients = torch.vmap(torch.func.grad(output_at), (None, 0, 0), chunk_size=chunk)(weights, points, outputs)
    kernel = torch.zeros(len(points), len(points))
    for rows in (each.flatten(1) for each in gradients.values()):
        kernel.addmm_(rows, rows.T)
    return kernel


def parts_of(layer: nn.Module, fed: Tensor, felt: Tensor) -> Iterator[Part]:
    """`felt` has the sensitivities at the layer's output. A dense layer takes the cheaper of its two forms."""
    match layer:
        case nn.Conv2d():
            patches = F.unfold(fed, layer.kernel_size, padding=layer.padding, stride=layer.stride)  # type: ignore[arg-type]
            yield ((felt.flatten(2) @ patches.transpose(1, 2)).flatten(1),)
            yield from [] if layer.bias is None else [(felt.sum((2, 3)),)]
        case nn.BatchNorm2d():
            plain = F.batch_norm(fed, layer.running_mean, layer.running_var, eps=layer.eps)
            yield from [((plain * felt).sum((2, 3)),), (felt.sum((2, 3)),)]
        case nn.LayerNorm():
            yield from [((F.layer_norm(fed, fed.shape[-1:]) * felt).sum(1),), (felt.sum(1),)]
        case nn.Embedding():
            table = felt.new_zeros(len(fed), *layer.weight.shape)
            yield (table.scatter_add_(1, fed.unsqueeze(2).expand(felt.shape), felt).flatten(1),)
        case _:
            fed, felt = (
                each.view(len(each), -1, each.shape[-1]) for each in (F.pad(fed, (0, 1), value=1), felt.contiguous())
            )
            (_, positions, inputs), outputs = fed.shape, felt.shape[2]
            is_cheaper = positions**2 * (inputs + outputs) < inputs * outputs
            yield (fed, felt) if is_cheaper else ((felt.transpose(1, 2) @ fed).flatten(1),)


def layerwise(square: Callable[[Tensor], Tensor], module: nn.Module, points: Tensor, outputs: Tensor) -> Tensor:
    """Hooks catch each layer's inputs and sensitivities, for a few points at a time."""
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []
    owners = (layer for layer in module.modules() if next(layer.parameters(recurse=False), None) is not None)
    hooks = [
        layer.register_forward_hook(lambda own, fed, out: calls.append((own, fed[0].detach(), out))) for layer in owners
    ]
    batches, count = [], max(16, (1 << 16) // points[0].numel())
    for batch, picked in zip(points.split(count), outputs.split(count), strict=True):
        calls.clear()
        total = module(batch).take_along_dim(picked.unsqueeze(1), 1).sum()
        felt = torch.autograd.grad(total, [call[2] for call in calls])
        batches.append(
            [part for (layer, fed, _), own in zip(calls, felt, strict=True) for part in parts_of(layer, fed, own)]
        )
    for hook in hooks:
        hook.remove()

    # The parts that are written out go into one array, with one copy.
    written = torch.empty(len(points), sum(part[0].shape[1] for part in batches[0] if len(part) == 1))
    for parts, rows in zip(batches, written.split(count), strict=True):
        torch.cat([part[0] for part in parts if len(part) == 1], 1, out=rows)
    kernel = square(written)
    for same in (same for same in zip(*batches, strict=True) if len(same[0]) == 2):
        inputs, sensitivities = (torch.cat(factor) for factor in zip(*same, strict=True))
        pairs = square(inputs.flatten(0, 1)).mul_(square(sensitivities.flatten(0, 1)))
        kernel += pairs if inputs.shape[1] == 1 else pairs.view(2 * inputs.shape[:2]).sum((1, 3))
    return kernel


def torch_square(rows: Tensor) -> Tensor:
    return rows @ rows.T


def numpy_square(rows: Tensor) -> Tensor:
    """NumPy computes only half of a matrix times its own transpose."""
    array = rows.numpy()
    return torch.from_numpy(array @ array.T)


def compare(name: str, workload: Workload) -> float:
    """Prints a row of the table, and returns the ratio to the fastest peer."""
    module, points = workload.made()
    with torch.no_grad():
        outputs = module(points).argmax(1)
    weights = sum(each.numel() for each in module.parameters())
    peers = [partial(layerwise, square, module, points, outputs) for square in (torch_square, numpy_square)]
    ours, expected = partial(gradgram.kernel, module, points, output="max", backend="cpu"), peers[1]().numpy()
    # A few points lie within rounding of a ReLU's kink, or of a tie between two outputs.
    misses = np.abs(ours() - expected) / np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert np.quantile(misses, 0.9) < 1e-4, f"the kernels of {name} differ"

    by_layer, own = min(map(best_seconds, peers)), best_seconds(ours)
    whole = (
        best_seconds(partial(by_torch_func, module, points, outputs)) if weights * len(points) < MOST_HELD else np.inf
    )
    times = " | ".join("" if seconds == np.inf else f"{1e3 * seconds:,.0f}" for seconds in (whole, by_layer, own))
    print(f"| {name} | {weights:,} | {len(points):,} | {times} | {min(whole, by_layer) / own:.1f} |", flush=True)
    return min(whole, by_layer) / own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--drawn", type=int, metavar="SEED", help="times five shapes that are drawn at random instead")
    arguments = parser.parse_args()
    chosen = [(name, WORKLOADS[name]) for name in arguments.names or WORKLOADS]
    if arguments.drawn is not None:
        chosen = [drawn(arguments.drawn + step) for step in range(5)]
    print("| workload | weights | N | torch.func, ms | layerwise, ms | gradgram, ms | ratio |\n" + "|---" * 7 + "|")
    print(f"geometric mean of the ratios: {statistics.geometric_mean([compare(*each) for each in chosen]):.2f}")


if __name__ == "__main__":
    main()

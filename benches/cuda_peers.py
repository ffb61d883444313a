"""The jobs that a user can ask of a GPU, written by hand in PyTorch with the layerwise identity of peers.py.

The module's weights are on the device already. The points start on the host, and the results end
there, in pinned memory that PyTorch uses again from call to call.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from peers import factors, squares
from torch import Tensor, nn
from torch.linalg import vector_norm

BLOCK = 4096
PIXELS = 1024
TOP = 10


def blocks(model: nn.Sequential, points: Tensor, height: int = BLOCK) -> Iterator[tuple[int, Tensor]]:
    """The interference, some rows at a time, with the number of the first. The rows' factors carry the division."""
    side = factors(model, points.to(next(model.parameters()).device))
    (last, layers), own = side, squares(side)[:, None]
    for first in range(0, len(points), height):
        rows = slice(first, first + height)
        block = (last[rows] / own[rows]) @ last.T
        for inputs, sensitivities in layers:
            block.addcmul_((inputs[rows] / own[rows]) @ inputs.T, sensitivities[rows] @ sensitivities.T)
        yield first, block


def on_host(*results: Tensor) -> list[Tensor]:
    copies = [result.to("cpu", non_blocking=True) for result in results]
    if results[0].is_cuda:
        torch.cuda.synchronize()
    return copies


def survey(model: nn.Sequential, points: Tensor) -> list[Tensor]:
    """The picture, and each point's sums for the summary."""
    span = max(1, len(points) // PIXELS)
    pixels, caused, absolute, received = [], [], [], []
    for _, block in blocks(model, points):
        pixels.append(nn.functional.avg_pool2d(block[None], span)[0])
        caused.append(vector_norm(block, 2, dim=1))
        absolute.append(vector_norm(block, 1, dim=1))
        received.append(vector_norm(block, 2, dim=0))
    return on_host(torch.cat(pixels), torch.cat(caused), torch.cat(absolute), vector_norm(torch.stack(received), dim=0))


def top(model: nn.Sequential, points: Tensor) -> list[Tensor]:
    """For each point, the largest values in size, and the other points that they belong to."""
    values, others = [], []
    for first, block in blocks(model, points):
        block.diagonal(first).zero_()
        others.append(block.abs().topk(TOP).indices)
        values.append(block.gather(1, others[-1]))
    return on_host(torch.cat(values), torch.cat(others))


def matrix(model: nn.Sequential, points: Tensor) -> list[Tensor]:
    return on_host(next(blocks(model, points, len(points)))[1])


JOBS: dict[str, Callable[..., Any]] = {"survey": survey, "top": top, "matrix": matrix}

"""Times the Python package beside the peers of peers.py: from a torch module and a tensor to an array.

    pip install . && python benches/python_peers.py

Every call of gradgram's reads the module's weights anew. The first, which traces it, is timed apart.
"""

import copy
import time
from functools import partial

import torch
from peers import WORKLOADS, beside_peers, perceptron
from timing import best_seconds

import gradgram


def main() -> None:
    small = [each._replace(points=64) for each in WORKLOADS if each.name == "critic"]
    for name, sizes, activation, count, *_ in [*WORKLOADS, *small]:
        torch.manual_seed(0)
        frozen, points = perceptron(sizes, activation), torch.rand(count, sizes[0])
        ours = partial(gradgram.interference, copy.deepcopy(frozen).requires_grad_(), points, backend="cpu")
        start = time.perf_counter()
        rows = ours()[::61].copy()
        first, own = time.perf_counter() - start, best_seconds(ours)
        print(f"{beside_peers(name, frozen, points, rows, own)}, first call {first * 1e3:.0f}", flush=True)


if __name__ == "__main__":
    main()

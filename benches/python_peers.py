"""Times the Python package beside the peers of peers.py: from a torch module and a tensor to an array.

    pip install . && python benches/python_peers.py

Every call of gradgram's reads the module's weights anew. The first, which traces it, is timed apart.
"""

import copy
import time
from functools import partial

import numpy as np
import torch
from peers import WORKLOADS, cpu_peers, perceptron
from timing import best_seconds

import gradgram


def main() -> None:
    peers, small = cpu_peers(), [each._replace(points=64) for each in WORKLOADS if each.name == "critic"]
    for name, sizes, activation, count, *_ in [*WORKLOADS, *small]:
        torch.manual_seed(0)
        frozen, points = perceptron(sizes, activation), torch.rand(count, sizes[0])
        ours = partial(gradgram.interference, copy.deepcopy(frozen).requires_grad_(), points, backend="cpu")
        start = time.perf_counter()
        rows = ours()[::61].copy()
        first, own = time.perf_counter() - start, best_seconds(ours)

        seconds = {}
        for peer, compute in peers.items():
            # Rounding flips a ReLU at a few points, which changes their rows and columns.
            if not np.quantile(np.abs(np.asarray(compute(frozen, points))[::61] - rows), 0.95) < 1e-5:
                raise SystemExit(f"{name}: {peer} and gradgram disagree")
            seconds[peer] = best_seconds(partial(compute, frozen, points))
        times = ", ".join(f"{peer} {each * 1e3:.3f}" for peer, each in seconds.items())
        verdict = f"{own * 1e3:.3f} ({min(seconds.values()) / own:.1f}x), first call {first * 1e3:.0f}"
        print(f"{name:<12} N = {count:<5}  ms: {times}; gradgram {verdict}", flush=True)


if __name__ == "__main__":
    main()

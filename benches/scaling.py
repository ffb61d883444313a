"""Times the command as a whole, with its peak memory, as the points and the network grow.

    python benches/scaling.py

It runs on Linux and macOS, and needs numpy and safetensors. No peak is reported as less than the
script's own, which a child starts with.
"""

import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from timing import seconds_and_megabytes

ROOT = Path(__file__).parent.parent
PAPER, CRITIC = [1, 10, 10, 1], [8, 64, 64, 1]
JOBS = [
    *(("localization", PAPER, points) for points in (100_000, 1_000_000, 10_000_000)),
    *(("localization --spectrum 10", PAPER, points) for points in (100_000, 1_000_000)),
    *(("map --out maps", CRITIC, points) for points in (10_000, 100_000)),
    *(("map --top 10 --out maps", CRITIC, points) for points in (10_000, 100_000)),
    *(("map --save-matrix --out maps", CRITIC, points) for points in (4_000, 40_000)),
    *(("predict --out y.npy", CRITIC, points) for points in (100_000, 1_000_000)),
    *(("localization", [8, width, width, 1], 20_000) for width in (64, 256, 1024)),
    *(("localization", [8, *[64] * depth, 1], 20_000) for depth in (4, 16)),
    *(("localization", [8, 64, 64, outputs], 20_000) for outputs in (10, 40)),
]


def measure(command: str, sizes: list[int], points: int, folder: str) -> tuple[float, float]:
    """Seconds and megabytes."""
    rng, tensors = np.random.default_rng(0), {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        for name, shape in [("weight", (outputs, inputs)), ("bias", (outputs,))]:
            tensors[f"{2 * layer}.{name}"] = rng.uniform(-1, 1, shape) / inputs**0.5
    save_file(tensors, f"{folder}/model")
    np.save(f"{folder}/points.npy", rng.random((points, sizes[0]), np.float32))
    model = ["--model", "model", "--activation", "sigmoid" if sizes == PAPER else "relu", "--points", "points.npy"]
    return seconds_and_megabytes([str(ROOT / "target/release/gradgram"), *command.split(), *model], folder)


def main() -> None:
    subprocess.check_call(["cargo", "build", "--release"], cwd=ROOT)
    for command, sizes, points in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            seconds, megabytes = measure(command, sizes, points, folder)
        shape = "-".join(map(str, sizes)) if len(sizes) < 6 else f"8-64x{len(sizes) - 2}-1"
        print(f"{command:<30} {shape:<14} {points:>10,} points {seconds:>7.2f} s {megabytes:>6.0f} MB", flush=True)


if __name__ == "__main__":
    main()

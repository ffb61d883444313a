"""Times `gradgram map --save-matrix` beside the bare matrix of the peers of peers.py.

    pip install . && python benches/command_peers.py

gradgram's time is the `compute` of its summary. Besides the matrix, that covers the check against f64, the
summary, the order by similarity and the picture's values. Each run is a new process.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from peers import WORKLOADS, beside_peers, perceptron
from safetensors.torch import save_file

RUNS = 7


def compute_seconds(folder: Path, activation: str) -> float:
    words = f"map --model model.safetensors --activation {activation} --points points.npy --save-matrix --out maps"
    subprocess.run([sys.executable, "-m", "gradgram", *words.split()], cwd=folder, capture_output=True, check=True)
    return float(json.loads((folder / "maps/summary.json").read_text())["seconds"]["compute"])


def main() -> None:
    for name, sizes, activation, count, *_ in WORKLOADS[1:5]:
        torch.manual_seed(0)
        model, points = perceptron(sizes, activation), torch.rand(count, sizes[0])
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            save_file(model.state_dict(), folder / "model.safetensors")
            np.save(folder / "points.npy", points.numpy())
            own = min(compute_seconds(folder, activation) for _ in range(RUNS))
            rows = np.load(folder / "maps/matrix.npy")[::61].copy()
        print(beside_peers(name, model, points, rows, own), flush=True)


if __name__ == "__main__":
    main()

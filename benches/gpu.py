"""Tests, tunes and times gradgram on a GPU beside PyTorch CUDA, and prints the table of docs/performance.md.

    python benches/gpu.py --pack FOLDER    # where there is Rust: builds the three programs into the folder
    python benches/gpu.py FOLDER           # where there is a GPU: needs no Rust, only torch, onnx and safetensors
    python benches/gpu.py FOLDER --rehearse

A rehearsal does all the same on a few points, with any adapter and with PyTorch on the CPU. Its times mean nothing.
"""

import argparse
import json
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cuda_peers import JOBS
from peers import WORKLOADS, Workload, perceptron, with_gradgram
from timing import best_seconds, build

#: With this limit on the tests, the whole run stays within ten minutes.
TEST_SECONDS = 330
TITLES = {"survey": "summary and picture", "top": "top 10", "matrix": "the matrix"}


def pack(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind, name in [("bench", "maps"), ("test", "devices"), ("bin", "gradgram")]:
        shutil.copy(build(name, kind), folder / name)


def passes_tests(folder: Path) -> bool:
    try:
        subprocess.run([folder / "devices", "--quiet", "gpu::"], check=True, timeout=TEST_SECONDS)
    except subprocess.SubprocessError:
        return False
    return True


def tune(folder: Path, rehearse: bool) -> None:
    command = [str(folder / "gradgram"), "tune", "--backend", "gpu" if rehearse else "auto"]
    tuning = json.loads(subprocess.check_output(command))
    for trial in tuning.pop("variants"):
        print(f"{trial['name']:<24} {trial['seconds']} s, error {trial['error']}", "(chosen)" * trial["chosen"])
    print(tuning)


def error(job: str, found: Any, expected: Any) -> float:
    """As a share of the largest value, but for the worst 5%: rounding flips a ReLU at a few points."""
    found = found[0].numpy()[:: 61 if job == "matrix" else 1]
    # Two of a point's largest values may be equal in size and change places.
    difference = np.abs(found) - np.abs(expected) if job == "top" else found - expected
    return float(np.quantile(np.abs(difference), 0.95) / np.abs(expected).max())


def compare(program: Path, workload: Workload, device: str) -> dict[str, str]:
    """The workload's row of each job's table."""
    torch.manual_seed(0)
    model, points = perceptron(workload.sizes, workload.activation), torch.rand(workload.points, workload.sizes[0])
    ours, results = with_gradgram(program, "gpu", workload, model, [points], list(JOBS))
    rows = {}
    for job, compute in JOBS.items():
        call, seconds, errors = partial(compute, model.to(device), points), {}, {}
        for precision in ("highest", "high"):
            torch.set_float32_matmul_precision(precision)
            errors[precision], seconds[precision] = error(job, call(), results[job]), best_seconds(call)
        if not errors["highest"] < 1e-5:
            raise SystemExit(f"{workload.name}, {job}: PyTorch and gradgram differ by {errors['highest']:.1e}")
        cells = [workload.name.removesuffix("-8k"), f"{workload.points:,}", f"{seconds['highest'] * 1e3:.3g}"]
        cells += [f"{ours[job] * 1e3:.3g}", f"{seconds['highest'] / ours[job]:.1f}"]
        rows[job] = f"| {' | '.join(cells)} | {seconds['high'] * 1e3:.3g} | {errors['high']:.0e} |"
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the built programs are")
    parser.add_argument("--pack", action="store_true", help="build the programs, and stop")
    parser.add_argument("--rehearse", action="store_true", help="run without a hardware GPU")
    parser.add_argument("--no-tests", action="store_true", help="only tune and time")
    options = parser.parse_args()
    folder, start = options.folder.resolve(), time.perf_counter()
    if options.pack:
        return pack(folder)

    subprocess.run([folder / "gradgram", "devices"], check=True)
    # A failed test should not cost the timings, which may be hard to come by again.
    has_failed = not options.no_tests and not passes_tests(folder)
    tune(folder, options.rehearse)
    counts, device = ([256], "cpu") if options.rehearse else ([4096, 16384], "cuda")
    rows = [compare(folder / "maps", own._replace(points=count), device) for count in counts for own in WORKLOADS[1:]]

    peer = "a rehearsal, whose times mean nothing" if options.rehearse else torch.cuda.get_device_name()
    print(f"\nPyTorch {torch.__version__}, {peer}; in milliseconds; {time.perf_counter() - start:.0f} s in all")
    for job, title in TITLES.items():
        print(f"\n| {title} | N | PyTorch | gradgram | ratio | PyTorch in TF32 | its error |\n{'|---' * 7}|")
        print(*(row[job] for row in rows), sep="\n")
    if has_failed:
        raise SystemExit("some of the device tests failed, or took too long")


if __name__ == "__main__":
    main()

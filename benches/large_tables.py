"""Times `classifier train` on many rows and on many classes, and gives its error on new rows.

    python benches/large_tables.py

Each class is a mixture of Gaussian clouds in 12 dimensions, seen through 50 noisy features.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

PROGRAM = Path(__file__).parent.parent / "target/release/gradgram"
HIDDEN, FEATURES, TEST_ROWS = 12, 50, 20_000

#: The rows, the classes, each one's clouds, and the spread of the clouds' centres.
CASES = {"rows": (200_000, 10, 30, 1.5), "classes": (25_000, 500, 1, 1.8)}


def write(folder: Path, rows: int, classes: int, clouds: int, spread: float) -> None:
    random = np.random.default_rng(0)
    centres = spread * random.normal(size=(classes, clouds, HIDDEN))
    mixing = random.normal(size=(HIDDEN, FEATURES))
    for split, count in [("train", rows), ("test", TEST_ROWS)]:
        labels = np.arange(count) % classes
        points = centres[labels, random.integers(clouds, size=count)] + random.normal(size=(count, HIDDEN))
        np.save(folder / f"{split}.npy", (points @ mixing + random.normal(size=(count, FEATURES))).astype(np.float32))
        np.savetxt(folder / f"{split}.txt", labels, "%d")


def measure(program: Path, folder: Path, options: list[str]) -> str:
    def run(job: str, split: str, *rest: str) -> None:
        words = ["classifier", job, "--data", f"{split}.npy", "--labels", f"{split}.txt", *rest]
        subprocess.run([program, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def cpu_seconds() -> float:
        return os.times().children_user + os.times().children_system

    began, used = time.perf_counter(), cpu_seconds()
    run("train", "train", "--out", "model", *options)
    seconds, used = time.perf_counter() - began, cpu_seconds() - used
    run("evaluate", "test", "--model", "model", "--out", "report")
    error = json.loads((folder / "report/summary.json").read_text())["error"]
    return f"{seconds:.1f} s, {used:.1f} s of CPU; error {error:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(epilog="Any other option goes to `classifier train`.")
    parser.add_argument("--case", choices=CASES)
    parser.add_argument("--program", type=Path, help="a command that is built already")
    given, options = parser.parse_known_args()
    if not given.program:
        subprocess.check_call(["cargo", "build", "--release"], cwd=Path(__file__).parent)
    for case in [CASES[given.case]] if given.case else CASES.values():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), *case)
            figures = measure((given.program or PROGRAM).resolve(), Path(folder), options)
        print(f"{case[0]} rows of {case[1]} classes: {figures}", flush=True)


if __name__ == "__main__":
    main()

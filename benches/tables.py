"""Compares the default classifier's errors with those of scikit-learn's MLPClassifier on standardized inputs.

    python benches/tables.py FOLDER

The folder holds your copies of three UCI tables: ann-train.data and ann-test.data (thyroid disease), sat.trn
and sat.tst (Statlog Landsat), and winequality-red.csv, which is cut into five folds by row number.
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

PROGRAM = Path(__file__).parent.parent / "target/release/gradgram"
Split = tuple[str, str]


def ours(split: Split, seed: int) -> float:
    """The files are given as they were saved."""
    with tempfile.TemporaryDirectory() as folder:
        for job, text, rest in [("train", split[0], f"model --seed {seed}"), ("evaluate", split[1], ". --model model")]:
            Path(folder, "rows").write_text(text)
            words = f"classifier {job} --data rows --label last --out {rest}".split()
            subprocess.run([PROGRAM, *words], cwd=folder, check=True, capture_output=True)
        return float(json.loads(Path(folder, "summary.json").read_text())["error"])


def theirs(split: Split, seed: int) -> float:
    def read(text: str) -> Any:
        header = text.startswith(('"', "1\t2\t3"))
        return np.loadtxt(io.StringIO(text.replace(",", " ").replace(";", " ")), skiprows=int(header))

    train, test = map(read, split)
    model = make_pipeline(StandardScaler(), MLPClassifier(random_state=seed)).fit(train[:, :-1], train[:, -1])
    return 1 - float(model.score(test[:, :-1], test[:, -1]))


def main() -> None:
    subprocess.check_call(["cargo", "build", "--release"], cwd=Path(__file__).parent)

    def read(name: str) -> str:
        return Path(sys.argv[1], name).read_text()

    header, *wines = read("winequality-red.csv").splitlines(keepends=True)

    def fold(index: int, held_out: bool) -> str:
        return header + "".join(line for row, line in enumerate(wines) if (row % 5 == index) == held_out)

    for name, splits in {
        "thyroid": [(read("ann-train.data"), read("ann-test.data"))],
        "Landsat": [(read("sat.trn"), read("sat.tst"))],
        "wine": [(fold(index, False), fold(index, True)) for index in range(5)],
    }.items():
        own, peer = (median(mean(way(split, seed) for split in splits) for seed in range(3)) for way in (ours, theirs))
        print(f"{name}: gradgram {own:.2%}, scikit-learn {peer:.2%}; medians of three seeds", flush=True)


if __name__ == "__main__":
    main()

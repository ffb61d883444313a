"""Compares the default classifier's errors on digits with those of scikit-learn's SVC on the same features.

    python benches/digits.py FOLDER

The folder holds your copies of train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz, and the same with test.
The SVC's C and gamma are chosen on a fifth of the training rows. Its confidence is the winner's least margin over
another class.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from safetensors import safe_open
from scipy.ndimage import affine_transform
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.svm import SVC

PROGRAM = Path(__file__).parent.parent / "target/release/gradgram"

#: The error with every answer given, and with a tenth withheld.
Errors = tuple[float, float]


def files(folder: Path, split: str) -> tuple[Path, Path]:
    return folder / f"{split}-images-idx3-ubyte.gz", folder / f"{split}-labels-idx1-ubyte.gz"


def read(path: Path) -> Any:
    data = gzip.decompress(path.read_bytes())
    return np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(np.frombuffer(data, ">u4", data[3], 4))


def ours(program: Path, folder: Path, model: Path, options: list[str]) -> Errors:
    report = model.with_name("report")
    for job, split, rest in [("train", "train", [model, *options]), ("evaluate", "test", [report, "--model", model])]:
        images, labels = files(folder, split)
        words = ["classifier", job, "--data", images, "--labels", labels, "--out", *rest]
        subprocess.run([program, *map(str, words)], check=True, capture_output=True)
    summary = json.loads((report / "summary.json").read_text())
    return summary["error"], summary["error_at_10_percent_reject"]


def straightened(image: Any) -> Any:
    """As in docs/classifiers.md. The background has been subtracted."""
    places, centre = np.indices(image.shape).reshape(2, -1), (np.array(image.shape) - 1) / 2
    ink = np.abs(image.ravel())
    (variance, covariance), _ = np.cov(places, aweights=ink, ddof=0)
    matrix = np.array([[1, 0], [np.clip(covariance / (variance + 1 / 12), -1, 1), 1]])
    offset = np.average(places, axis=1, weights=ink) - matrix @ centre
    return affine_transform(image, matrix, offset, order=1, mode="grid-constant")


def features(model: Path, images: Any) -> Any:
    """Those that the model's own perceptron is given, from the tensors in its file."""
    with safe_open(model, "np") as file:
        upright = json.loads(file.metadata()["gradgram"])["classifier"].get("image")
        centre, scale, basis = (file.get_tensor(f"features.{name}") for name in ["centre", "scale", "basis"])
    if upright:
        images = np.array([straightened(image - upright["background"]) for image in images])
    return (images.reshape(len(images), -1) - centre) * scale @ basis.T


def theirs(folder: Path, model: Path) -> Errors:
    (images, labels), (test_images, truth) = (map(read, files(folder, split)) for split in ["train", "test"])
    train, test = features(model, images), features(model, test_images)
    grid = {"C": [1, 3, 10, 30], "gamma": np.array([0.5, 1, 2, 4]) / train.var(0).sum()}
    held_out = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    machine = GridSearchCV(SVC(decision_function_shape="ovo"), grid, cv=held_out).fit(train, labels).best_estimator_

    count = len(machine.classes_)
    margins = np.full((len(test), count, count), np.inf)
    first, second = np.triu_indices(count, 1)
    margins[:, first, second] = machine.decision_function(test)
    margins[:, second, first] = -margins[:, first, second]
    least = margins.min(2)
    wrong = (machine.classes_[least.argmax(1)] != truth)[np.argsort(least.max(1))]
    return wrong.mean(), wrong[len(wrong) // 10 :].mean()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--program", type=Path, help="a command that is built already")
    given = parser.parse_args()
    if not given.program:
        subprocess.check_call(["cargo", "build", "--release"], cwd=Path(__file__).parent)

    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.safetensors")
        for name, options in [("defaults", []), ("--features kl", ["--features", "kl"])]:
            runs = [
                ours(given.program or PROGRAM, given.folder, model, [*options, f"--seed={seed}"]) for seed in range(3)
            ]
            own, peer = [median(errors) for errors in zip(*runs, strict=True)], theirs(given.folder, model)
            print(f"{name}: gradgram {own[0]:.2%}, {own[1]:.2%}; SVC {peer[0]:.2%}, {peer[1]:.2%}")
            print("  seeds:", "; ".join(f"{error:.2%}, {rejecting:.2%}" for error, rejecting in runs), flush=True)


if __name__ == "__main__":
    main()

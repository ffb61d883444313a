"""Sets the default learner's error and time beside four simple peers', on recorded streams.

    python benches/real_streams.py FOLDER

Each .npz file in the folder has `x` and `y` in the order of their arrival, and held-out `test_x` and
`test_y`. An error is the mean squared error on those, as a share of their targets' variance.

The peers are flattered twice: their rows are standardized by the whole stream's statistics, and each
gets whichever of its settings does best on the held-out rows. gradgram's learner gets its defaults.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

import gradgram

Array = NDArray[np.float64]
Predictor = Callable[[Array], Array]


def with_ones(x: Array) -> Array:
    return np.column_stack([x, np.ones(len(x))])


def observe(covariance: Array, slopes: Array, noise: float) -> Array:
    """One scalar observation's Kalman gain. The covariance's upper half is updated in place."""
    reach: Array = blas.dsymv(1.0, covariance, slopes)
    variance = noise + float(reach @ slopes)
    blas.dsyr(-1 / variance, reach, a=covariance, overwrite_a=True)
    return reach / variance


def recursive_least_squares(x: Array, y: Array, width: float | None = None) -> Predictor:
    """On the inputs and, given a Gaussian kernel's `width`, on 500 random Fourier features too."""
    random, waves = np.random.default_rng(0), 500 if width else 0
    frequencies = random.normal(size=(x.shape[1], waves)) / ((width or 1) * x.shape[1] ** 0.5)
    phases = random.uniform(0, 2 * np.pi, waves)

    def features(points: Array) -> Array:
        return np.hstack([with_ones(points), np.cos(points @ frequencies + phases) / 250**0.5])

    count = x.shape[1] + 1 + waves
    weights, covariance = np.zeros((count, y.shape[1])), np.asfortranarray(100 * np.eye(count))
    for point, targets in zip(x, y, strict=True):
        row = features(point[None])[0]
        weights += np.outer(observe(covariance, row, 1.0), targets - row @ weights)
    return lambda points: features(points) @ weights


class Perceptron:
    """Two hidden layers of 16 tanh units. The layers are views of `weights`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        random, shapes = np.random.default_rng(0), [(n + 1, m) for n, m in pairwise([inputs, 16, 16, outputs])]
        self.weights = np.concatenate([random.uniform(-1, 1, n * m) / (n - 1) ** 0.5 for n, m in shapes])
        ends = pairwise(np.cumsum([0] + [n * m for n, m in shapes]))
        self.layers = [self.weights[start:end].reshape(shape) for (start, end), shape in zip(ends, shapes, strict=True)]

    def __call__(self, x: Array) -> Array:
        self.fed = [with_ones(x)]
        for layer in self.layers[:-1]:
            self.fed.append(with_ones(np.tanh(self.fed[-1] @ layer)))
        outputs: Array = self.fed[-1] @ self.layers[-1]
        return outputs

    def gradient(self, errors: Array) -> Array:
        """Of the last call's outputs, weighted by `errors`."""
        parts = []
        for layer, fed in zip(self.layers[::-1], self.fed[::-1], strict=True):
            parts.append((fed.T @ errors).ravel())
            errors = (errors @ layer.T * (1 - fed**2))[:, :-1]
        return np.concatenate(parts[::-1])


def kalman(x: Array, y: Array, noise: float) -> Predictor:
    """The extended Kalman filter on the weights, one output at a time."""
    network = Perceptron(x.shape[1], y.shape[1])
    covariance = np.asfortranarray(0.1 * np.eye(len(network.weights)))
    for point, targets in zip(x, y, strict=True):
        for pick in np.eye(len(targets)):
            error = (targets - network(point[None])[0]) @ pick
            network.weights += error * observe(covariance, network.gradient(pick[None]), noise)
    return network


def adam_with_replay(x: Array, y: Array) -> Predictor:
    """One step for each row, on it and 31 drawn from all so far."""
    network, random = Perceptron(x.shape[1], y.shape[1]), np.random.default_rng(0)
    mean, square = np.zeros((2, len(network.weights)))
    for seen in range(1, len(x) + 1):
        batch = np.append(random.integers(seen, size=31), seen - 1)
        gradient = network.gradient((network(x[batch]) - y[batch]) / 32)
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        network.weights -= 3e-3 * mean / (1 - 0.9**seen) / (np.sqrt(square / (1 - 0.999**seen)) + 1e-8)
    return network


PEERS: dict[str, list[Callable[[Array, Array], Predictor]]] = {
    "linear RLS": [recursive_least_squares],
    "Fourier RLS": [partial(recursive_least_squares, width=width) for width in (0.5, 1, 2)],
    "Kalman": [partial(kalman, noise=noise) for noise in (0.01, 0.1, 1)],
    "Adam with replay": [adam_with_replay],
}


def share_of_variance(predicted: Array, targets: Array) -> float:
    return float(np.mean(np.mean((predicted - targets) ** 2, axis=0) / targets.var(axis=0)))


def standardized(rows: Array, test: Array) -> tuple[Array, Array]:
    mean, scale = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
    return (rows - mean) / scale, (test - mean) / scale


def peers(x: Array, y: Array, test_x: Array, test_y: Array) -> Iterator[tuple[float, float]]:
    """Each one's least error, and the microseconds that it took for a row."""
    (x, test_x), (y, test_y) = standardized(x, test_x), standardized(y, test_y)
    for settings in PEERS.values():
        trials = []
        for learn in settings:
            start = time.perf_counter()
            predict = learn(x, y)
            microseconds = 1e6 * (time.perf_counter() - start) / len(x)
            trials.append((share_of_variance(predict(test_x), test_y), microseconds))
        yield min(trials)


def ours(x: Array, y: Array, test_x: Array, test_y: Array, seed: int) -> tuple[float, float, float]:
    """The error, the microseconds for a row, and the share of the targets within their 90% intervals."""
    network = gradgram.Network.mlp(gradgram.OnlineLearner.sizes(x.shape[1], y.shape[1]), seed=seed)
    learner, start = gradgram.OnlineLearner(network, trained=False), time.perf_counter()
    for point, targets in zip(x, y, strict=True):
        learner.update(point, targets)
    microseconds = 1e6 * (time.perf_counter() - start) / len(x)
    mean, spread = learner.predict(test_x, return_std=True)
    return share_of_variance(mean, test_y), microseconds, float(np.mean(abs(mean - test_y) < 1.645 * spread))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    print("stream", "inputs, outputs", *PEERS, "gradgram", "over the best", "covered", sep=" | ")
    ratios = []
    for path in sorted(parser.parse_args().folder.glob("*.npz")):
        x, y, test_x, test_y = (np.load(path)[name].astype(float) for name in ("x", "y", "test_x", "test_y"))
        error, microseconds, covered = np.median([ours(x, y, test_x, test_y, seed) for seed in range(3)], axis=0)
        others = list(peers(x, y, test_x, test_y))
        ratios.append(error / min(others)[0])
        cells = (f"{share:.2g} ({spent:.0f})" for share, spent in [*others, (error, microseconds)])
        print(
            path.stem,
            f"{x.shape[1]}, {y.shape[1]}",
            *cells,
            f"{ratios[-1]:.2f}",
            f"{covered:.0%}",
            sep=" | ",
            flush=True,
        )
    print(f"the ratios' geometric mean is {np.exp(np.mean(np.log(ratios))):.2f}")


if __name__ == "__main__":
    main()

"""Times gradgram's classifiers beside NumPy, PyTorch, JAX and scikit-learn, in float32.

    python benches/classifier_peers.py

A peer's iteration of scaled conjugate gradient is its two gradients alone, without the arithmetic
on the weights. Its PNN and k-NN take the queries in chunks that stay in the cache.
"""

import json
import subprocess
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.neighbors import KNeighborsClassifier
from timing import best_seconds, build

CLASSES, SMOOTHING, NEIGHBOURS, CHUNK = 10, 0.5, 5, 256
Peers = dict[str, Callable[[], Any]]


def scattered(rows: int, columns: int, start: int) -> Any:
    """As in classifiers.rs."""
    index = np.arange(start, start + rows * columns, dtype=np.uint64)
    return (index**2 * np.uint64(2_654_435_761) % 1_000_003 / 500_001 - 1).astype(np.float32).reshape(rows, columns)


def scg_peers(points: Any, hidden: int) -> Peers:
    """Each gives the length of the squared error's gradient."""
    rows, features = points.shape
    ends = np.cumsum([hidden * features, hidden, CLASSES * hidden, CLASSES])
    first, bias, second, last = np.split(0.2 * scattered(1, ends[-1], 7)[0], ends[:-1])
    targets = np.eye(CLASSES, dtype=np.float32)[np.arange(rows) % CLASSES]
    arrays = [points, targets, first.reshape(hidden, -1), bias, second.reshape(CLASSES, -1), last]

    def gradient(xp: Any, x: Any, t: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
        sums = x @ w1.T + b1
        units = xp.sin(sums)
        errors = (units @ w2.T + b2 - t) / rows
        back = (errors @ w2) * xp.cos(sums)
        return sum((part**2).sum() for part in (back.T @ x, back.sum(0), errors.T @ units, errors.sum(0))) ** 0.5

    def twice(once: Callable[..., Any], given: list[Any]) -> Callable[[], float]:
        return lambda: max(float(once(*given)), float(once(*given)))

    return {
        "numpy": twice(lambda *given: gradient(np, *given), arrays),
        "torch": twice(lambda *given: gradient(torch, *given), [torch.from_numpy(array) for array in arrays]),
        "jax": twice(jax.jit(lambda *given: gradient(jnp, *given)), [jnp.asarray(array) for array in arrays]),
    }


def neighbour_peers(points: Any, queries: Any) -> dict[str, Peers]:
    """Each gives every query's probabilities."""
    labels = np.arange(len(points)) % CLASSES
    members = np.eye(CLASSES, dtype=np.float32)[labels]
    arrays = [np.ascontiguousarray(2 * SMOOTHING * points.T), -SMOOTHING * (points**2).sum(1), members]
    tensors, on_jax = [torch.from_numpy(array) for array in arrays], [jnp.asarray(array) for array in arrays]
    chunks = [queries[start : start + CHUNK] for start in range(0, len(queries), CHUNK)]

    def numpy_pnn(chunk: Any) -> Any:
        near = chunk @ arrays[0]
        near += arrays[1]
        near -= near.max(1, keepdims=True)
        sums = np.exp(near, out=near) @ members
        return sums / sums.sum(1, keepdims=True)

    def numpy_knn(chunk: Any) -> Any:
        return members[np.argpartition(chunk @ arrays[0] + arrays[1], -NEIGHBOURS)[:, -NEIGHBOURS:]].mean(1)

    def torch_near(chunk: Any) -> Any:
        return torch.addmm(tensors[1], torch.from_numpy(chunk), tensors[0])

    def in_chunks(one: Callable[[Any], Any]) -> Callable[[], Any]:
        return lambda: np.concatenate([one(chunk) for chunk in chunks])

    jax_pnn = jax.jit(lambda chunk, scaled, offsets, classes: jax.nn.softmax(chunk @ scaled + offsets) @ classes)
    brute = KNeighborsClassifier(NEIGHBOURS, algorithm="brute").fit(points, labels)
    return {
        "pnn": {
            "numpy": in_chunks(numpy_pnn),
            "torch": in_chunks(lambda chunk: torch_near(chunk).softmax(1) @ tensors[2]),
            "jax": in_chunks(lambda chunk: jax_pnn(chunk, *on_jax)),
        },
        "knn": {
            "numpy": in_chunks(numpy_knn),
            "torch": in_chunks(lambda chunk: tensors[2][torch_near(chunk).topk(NEIGHBOURS).indices].mean(1)),
            "scikit-learn": lambda: brute.predict_proba(queries),
        },
    }


def main() -> None:
    for case in json.loads(subprocess.check_output([build("classifiers")])):
        rows, count, features, hidden = case["sizes"]
        print(f"{rows} rows of {features} features, {count} queries, {hidden} hidden units; in ms")
        points, queries = scattered(rows, features, 0), scattered(count, features, rows * features)
        for job, peers in {"scg": scg_peers(points, hidden), **neighbour_peers(points, queries)}.items():
            ours, times = case["jobs"][job], {}
            for name, peer in peers.items():
                answer = peer() if job == "scg" else (peer().astype(np.float64) ** 2).sum(1).mean()
                np.testing.assert_allclose(answer, ours["answer"], rtol=1e-3, err_msg=f"{job}, {name}")
                times[name] = best_seconds(peer)
            listed = ", ".join(f"{name} {1e3 * seconds:.3g}" for name, seconds in times.items())
            ratio = min(times.values()) / ours["seconds"]
            print(f"  {job}: {listed}; gradgram {1e3 * ours['seconds']:.3g} ({ratio:.1f}x)")


if __name__ == "__main__":
    main()

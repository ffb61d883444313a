"""Times the kernels of networks from JAX, against the same architectures from torch, and against `jax.jacrev`.

Usage: python benches/jax_peers.py
"""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from flax import linen
from torch import nn

import gradgram
from gradgram import Network


class FlaxBlock(linen.Module):
    @linen.compact
    def __call__(self, tokens: Any) -> Any:
        x = linen.Embed(100, 32)(tokens)
        x += linen.MultiHeadDotProductAttention(4)(linen.LayerNorm()(x))
        x += linen.Dense(32)(linen.relu(linen.Dense(64)(linen.LayerNorm()(x))))
        return linen.Dense(1)(x.ravel())


def cases() -> Iterator[tuple[str, linen.Module, nn.Module, Any, Any]]:
    """A name, the two libraries' modules, and the points as each takes them."""
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 32)).astype(np.float32)
    units: list[tuple[str, Any, type[nn.Module]]] = [
        ("relu", linen.relu, nn.ReLU),
        ("leaky_relu", linen.leaky_relu, nn.LeakyReLU),
        ("maximum(x, 0)", lambda z: jnp.maximum(z, 0), nn.ReLU),
    ]
    for name, function, unit in units:
        ours = linen.Sequential([linen.Dense(128), function, linen.Dense(128), function, linen.Dense(1)])
        theirs = nn.Sequential(nn.Linear(32, 128), unit(), nn.Linear(128, 128), unit(), nn.Linear(128, 1))
        yield f"MLP, {name}", ours, theirs, x, x

    images = random.normal(size=(500, 16, 16, 3)).astype(np.float32)
    pool = partial(linen.max_pool, window_shape=(2, 2), strides=(2, 2))
    stages: list[Any] = [each for width in (16, 32) for each in (linen.Conv(width, (3, 3)), linen.relu, pool)]
    layers = [each for a, b in [(3, 16), (16, 32)] for each in (nn.Conv2d(a, b, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2))]
    ours, theirs = (
        linen.Sequential([*stages, jnp.ravel, linen.Dense(1)]),
        nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 1)),
    )
    yield "CNN", ours, theirs, images, images.transpose(0, 3, 1, 2).copy()

    tokens = random.integers(0, 100, (500, 16))
    block = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True, norm_first=True)
    theirs = nn.Sequential(nn.Embedding(100, 32), block, nn.Flatten(), nn.Linear(512, 1))
    yield "transformer block", FlaxBlock(), theirs, tokens, tokens


def by_jacrev(apply: Callable[..., Any], params: Any, points: Any) -> Any:
    leaves = jax.tree.leaves(jax.vmap(jax.jacrev(apply), (None, 0))(params, points))
    return sum(rows @ rows.T for rows in (each.reshape(len(points), -1) for each in leaves))


def best(*jobs: Callable[[], Any], rounds: int) -> list[float]:
    """Each job's least time, in milliseconds. They take turns, so that a busy spell slows them alike."""

    def seconds(job: Callable[[], Any]) -> float:
        return timeit.timeit(lambda: np.asarray(job()), number=1)

    return list(1000 * np.min([[seconds(job) for job in jobs] for _ in range(rounds)], axis=0))


def main() -> None:
    torch.set_num_threads(1)
    kernel = partial(gradgram.kernel, backend="cpu")
    print("| network | points | `from_jax` | its kernel | from torch | `jacrev` |\n|---|---|---|---|---|---|")
    for name, ours, theirs, points, their_points in cases():
        params, start = jax.block_until_ready(jax.jit(ours.init)(jax.random.key(0), points[0])), time.perf_counter()
        network = Network.from_jax(ours.apply, params, points[0])
        seconds = time.perf_counter() - start
        twin = Network.from_torch(theirs, their_points)
        times = best(partial(kernel, network, points), partial(kernel, twin, their_points), rounds=40)
        times += best(partial(jax.jit(partial(by_jacrev, ours.apply)), params, points), rounds=6)
        print(f"| {name} | {len(points)} | {seconds:.1f} s |", *(f"{each:.1f} ms |" for each in times))


if __name__ == "__main__":
    main()

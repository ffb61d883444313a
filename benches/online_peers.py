"""Times gradgram's online learners beside the same steps as compiled JAX loops.

    python benches/online_peers.py

The JAX step of least interference is the bare formula on fixed anchors, with the layerwise
identity. gradgram's also keeps up to 2,048 anchors to draw them from, follows the stream's units,
calibrates a spread and checks each step.
"""

import json
import subprocess
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import best_seconds, build

jax.config.update("jax_enable_x64", True)
RNG = np.random.default_rng(0)


def localizing_steps_per_second(seeds: int, steps: int = 20_000) -> float:
    """Eq. 11 on Example 2, as the gradient of Eq. 10."""

    def network(weights: Any, x: Any) -> Any:
        first, second, last = weights[:20].reshape(2, 10), weights[20:130].reshape(11, 10), weights[130:]
        hidden = jax.nn.sigmoid(x * first[0] + first[1])
        return jax.nn.sigmoid(second[:10] @ hidden + second[10]) @ last[:10] + last[10]

    def cost(weights: Any, points: Any) -> Any:
        trained, felt = (jax.grad(network)(weights, points[index]) for index in (1, 2))
        error = network(weights, points[0]) - jnp.sin(2 * jnp.pi * points[0])
        return 0.5 * 0.97 * error**2 + 0.5 * 0.03 * (trained @ felt / (trained @ trained)) ** 2

    def learn(weights: Any, stream: Any) -> Any:
        return jax.lax.scan(lambda now, points: (now - 0.2 * jax.grad(cost)(now, points), None), weights, stream)[0]

    streams, weights = RNG.random((seeds, steps, 3)), RNG.uniform(-2, 2, (seeds, 141))
    streams[..., 0] = 0.5 + 0.5 * np.sin(np.arange(steps) * np.pi / 80)
    ways = [(jax.jit(jax.vmap(learn)), weights, streams)] + [(jax.jit(learn), weights[0], streams[0])] * (seeds == 1)
    return seeds * steps / min(best_seconds(lambda way=way: way[0](*way[1:]).block_until_ready()) for way in ways)  # type: ignore[misc]


def least_interference_seconds(steps: int = 2000) -> float:
    """One step of a 2-16-16-1 network with 64 anchors."""
    anchors, weights = RNG.uniform(-1, 1, (64, 2)), jnp.sqrt(jnp.append(jnp.full(64, 50.0), 1.0))

    def step(layers: Any, sample: Any) -> tuple[Any, None]:
        def padded(values: Any) -> Any:
            return jnp.pad(values, ((0, 0), (0, 1)), constant_values=1.0)

        fed = [padded(jnp.vstack([anchors, sample[:2]]))]
        for layer in layers[:-1]:
            fed.append(padded(jnp.tanh(fed[-1] @ layer)))
        sensitivities = [weights[:, None]]
        for layer, output in zip(layers[:0:-1], fed[:0:-1], strict=True):
            sensitivities.insert(0, (sensitivities[0] @ layer[:-1].T) * (1 - output[:, :-1] ** 2))
        factors = list(zip(fed, sensitivities, strict=True))
        system = sum(((a @ a.T) * (d @ d.T) for a, d in factors), 0.1 * jnp.eye(65))
        residuals = jnp.zeros(65).at[64].set(sample[2] - (fed[-1][64] @ layers[-1])[0])
        solved = jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(system, lower=True), residuals)
        changes = [a.T @ (solved[:, None] * d) for a, d in factors]
        share = jnp.minimum(1.0, 0.3 / jnp.sqrt(sum((change**2).sum() for change in changes)))
        return [layer + share * change for layer, change in zip(layers, changes, strict=True)], None

    layers = [RNG.uniform(-1, 1, (fed + 1, width)) / fed**0.5 for fed, width in pairwise([2, 16, 16, 1])]
    points = RNG.uniform(-1, 1, (steps, 2))
    stream = np.column_stack([points, np.sin(2 * points[:, 0]) * points[:, 1]])
    learn = jax.jit(lambda start, samples: jax.lax.scan(step, start, samples)[0])
    return best_seconds(lambda: jax.block_until_ready(learn(layers, stream))) / steps


def main() -> None:
    ours = json.loads(subprocess.check_output([build("online")]))
    for seeds in (1, 32):
        peer, own = localizing_steps_per_second(seeds), ours["localizing_steps_per_second"][str(seeds)]
        print(f"Eq. 11, {seeds:>2} seeds    steps/s: jax {peer:,.0f}; gradgram {own:,.0f} ({own / peer:.1f}x)")
    peer, own = least_interference_seconds() * 1e6, ours["least_interference_microseconds"]["2-16-16-1"]["mean"]
    print(f"least interference  µs a step: jax {peer:.1f}; gradgram {own:.1f} ({peer / own:.1f}x)")


if __name__ == "__main__":
    main()

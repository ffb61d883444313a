"""Times gradgram's matrix beside the peers of peers.py on shapes drawn at random, which nothing was tuned to.

python benches/shapes.py [SEED]
"""

import math
import random
import sys
from statistics import geometric_mean

from peers import Workload, compare, cpu_peers
from timing import build


def draw(rng: random.Random, index: int, count: int) -> Workload:
    """The depths, the outputs and the numbers of points each cover their range, in different orders."""

    def step(stride: int) -> float:
        return (index * stride % count) / (count - 1)

    depth, outputs, points = round(12 ** step(3)), round(100 ** step(7)), round(50 * 400 ** step(1))
    # The widest layer keeps the peers within seconds.
    widest = min(400.0, 1.5e11 / (points**2 * depth * (1 + outputs)))
    widths = [round(math.exp(rng.uniform(math.log(5), math.log(max(7.0, widest))))) | 1 for _ in range(depth + 1)]
    against = round(points * rng.uniform(0.2, 0.9)) if index % 3 == 1 else None
    measure = ["interference", "kernel", "cosine"][index // 2 % 3]
    name = "-".join(map(str, [*widths, outputs]))
    return Workload(name, [*widths, outputs], rng.choice(["relu", "tanh", "sigmoid"]), points, against, measure)


def main() -> None:
    rng, program, peers = random.Random(int(sys.argv[1]) if sys.argv[1:] else 0), build("maps"), cpu_peers()
    ratios = []
    for workload in (draw(rng, index, 10) for index in range(10)):
        # JAX holds every layer's two products at once.
        fits = 8 * len(workload.sizes) * workload.points * (workload.against or workload.points) < 8e9
        ratios.append(compare(program, workload, {name: peer for name, peer in peers.items() if fits or name != "jax"}))
    print(f"geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()

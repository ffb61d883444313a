"""Flips 100 labels of MNIST's digits, trains on them, and counts the flipped ones among the first 100 suspects.

Usage: python benches/suspects.py IMAGES LABELS, with MNIST's gzipped IDX files.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import gradgram

POINTS, FLIPPED = 2000, 100

#: The passes over the data after which the suspects are counted.
REGIMES = {3: "early", 80: "memorized"}


def main() -> None:
    images, labels = (
        np.frombuffer(gzip.decompress(Path(path).read_bytes()), np.uint8, offset=header)
        for path, header in zip(sys.argv[1:], [16, 8], strict=True)
    )
    print("| draw | regime | labels fitted | by suspects | by loss |\n|---|---|---|---|---|")
    for seed in range(100, 105):
        random = np.random.default_rng(seed)
        chosen, flipped = random.permutation(len(labels))[:POINTS], random.permutation(POINTS)[:FLIPPED]
        x, y = torch.tensor(images.reshape(-1, 784)[chosen] / 255).float(), torch.tensor(labels[chosen]).long()
        y[flipped] = (y[flipped] + torch.tensor(random.integers(1, 10, FLIPPED))) % 10
        torch.manual_seed(seed)
        network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
        optimizer = torch.optim.Adam(network.parameters(), 0.002)
        for done in range(1, max(REGIMES) + 1):
            for batch in torch.randperm(POINTS).chunk(20):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
                optimizer.step()
            if done in REGIMES:
                outputs = network(x).detach()
                losses = nn.functional.cross_entropy(outputs, y, reduction="none").numpy()
                scores = gradgram.Map(network, x).suspects(y)
                found = [np.isin(np.argsort(-own, stable=True)[:FLIPPED], flipped).sum() for own in (scores, losses)]
                print(
                    f"| {seed} | {REGIMES[done]} | {(outputs.argmax(1) == y).float().mean():.0%} | {found[0]} | {found[1]} |"
                )


if __name__ == "__main__":
    main()

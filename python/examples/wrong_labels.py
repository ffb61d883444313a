"""Finds the labels that were flipped among scikit-learn's digits, after a network has memorized them.

Give a file's name to have the page for exploring written there.
"""

import sys

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import gradgram

torch.manual_seed(0)
random, digits = np.random.default_rng(0), load_digits()
images, labels = torch.tensor(digits.images / 16).float(), digits.target.copy()
flipped = random.permutation(len(labels))[:100]
labels[flipped] = (labels[flipped] + random.integers(1, 10, len(flipped))) % 10

network = nn.Sequential(nn.Flatten(), nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.Adam(network.parameters(), 0.01)
for _ in range(400):
    optimizer.zero_grad()
    losses = nn.functional.cross_entropy(network(images), torch.tensor(labels), reduction="none")
    losses.mean().backward()
    optimizer.step()
print(f"it gives the stated label for {(network(images).argmax(1).numpy() == labels).mean():.1%} of the images")

whole = gradgram.Map(network, images)
for name, scores in [("loss", losses.detach().numpy()), ("suspects", whole.suspects(labels))]:
    print(f"by {name}, {np.isin(np.argsort(-scores)[:100], flipped).sum()} of the first 100 were flipped")
print(f"the true label is suggested for {(whole.suggestions(labels) == digits.target)[flipped].sum()} of the 100")
if len(sys.argv) > 1:
    whole.explore(sys.argv[1], labels=labels, measure="cosine")

"""Paired rows, forecasts, suspects and eigenvectors, against autograd and beside the command."""

import json
import os

import numpy as np
import oracle
import pandas as pd
import pytest
import torch
from oracle import assert_close, command, gram, perceptron
from sklearn.datasets import load_digits
from torch import nn

import gradgram
import gradgram.dask
from gradgram import Map

on_both = pytest.mark.parametrize("backend", ["cpu", "gpu"] if "GRADGRAM_REQUIRE_GPU" in os.environ else ["cpu"])


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = perceptron(5, 12, 1)

    def forward(self, state, action):
        return self.layers(torch.cat([state, action], 1))


@on_both
def test_an_update_at_the_action_taken_moves_the_greedy_value_next(backend):
    q, s, s_next, actions = perceptron(3, 12, 4), torch.randn(40, 3), torch.randn(40, 3), torch.randint(4, (40,))
    here = oracle.gradients(q, s)[range(40), actions]
    there = oracle.gradients(q, s_next)[range(40), q(s_next).argmax(1)]
    td = Map(q, s, against=s_next, output=(actions, "max"), backend=backend)
    assert_close(td.paired("kernel"), (here * there).sum(1))
    assert_close(td.paired(), (here * there).sum(1) / (here * here).sum(1))
    assert_close(td.matrix("kernel"), here @ there.T)


def test_dask_takes_an_output_and_targets_for_each_side():
    q, s, s_next = perceptron(3, 12, 4), torch.randn(20, 3), torch.randn(13, 3)
    keywords = {"output": ("max", torch.randint(4, (13,))), "targets": (torch.randn(20), torch.randn(13))}
    assert_close(gradgram.dask.kernel(q, s, s_next, chunks=6, **keywords), gradgram.kernel(q, s, s_next, **keywords))


def test_the_command_takes_states_and_actions_from_a_file_each(tmp_path):
    critic, sets = Critic(), [(torch.randn(30, 3), torch.randn(30, 2)) for _ in range(2)]
    torch.onnx.export(critic, sets[0], tmp_path / "critic.onnx", input_names=["state", "action"], dynamo=False)
    files = [tmp_path / f"{number}.npy" for number in range(4)]
    for file, values in zip(files, sets[0] + sets[1], strict=True):
        np.save(file, values)
    words = ["map", "--model", tmp_path / "critic.onnx", "--paired", "--out", tmp_path, "--against", *files[2:]]

    assert command(*words, "--points", *files[:2]).returncode == 0
    expected = gram(*(oracle.gradients(critic, *inputs) for inputs in sets)).diagonal()
    assert_close(pd.read_csv(tmp_path / "pairs.csv")["kernel"], expected)
    assert_close(Map(critic, *sets).paired("kernel"), expected)
    assert "takes state (3), then action (2)" in command(*words, "--points", files[1], files[0]).stderr


@on_both
@pytest.mark.parametrize("has_classes", [True, False])
def test_a_forecast_is_that_of_autograd(backend, has_classes):
    module, sets = perceptron(3, 12, 4), [torch.randn(25, 3), torch.randn(18, 3)]
    targets = tuple(torch.randint(4, (len(x),)) if has_classes else torch.randn(len(x), 4) for x in sets)

    def loss(outputs, y):
        return (
            nn.functional.cross_entropy(outputs, y, reduction="none")
            if has_classes
            else ((outputs - y) ** 2).sum(1) / 2
        )

    new, old = (
        oracle.gradients(module, x, finish=lambda outputs, y=y: loss(outputs, y))[:, 0]
        for x, y in zip(sets, targets, strict=True)
    )
    found = Map(module, sets[0], against=sets[1], targets=targets, backend=backend).forecast()
    assert_close(found["loss"], loss(module(sets[1]), targets[1]).detach())
    assert_close(found["change"], -old @ new.mean(0))
    units = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (new, old)]
    assert found["mean_cosine"] == pytest.approx((units[0] @ units[1].T).mean(), abs=1e-6)
    assert found["backend"] == backend


def test_questions_that_cannot_be_answered_say_why():
    module, x, y = perceptron(3, 12, 4), torch.randn(10, 3), torch.randint(4, (10,))
    for ask, cause in [
        (lambda: Map(module, x).paired(), "against="),
        (lambda: Map(module, x, x).forecast(), "needs targets"),
        (lambda: Map(module, x, x[:4], targets=(y[:4], y)), "4 rows for 10 points in x"),
        (lambda: Map(module, x, x, output=y), "a tuple gives each side its own"),
        (lambda: Map(module, x, x, output="pairs").paired(), "no pairs of outputs"),
        (lambda: Map(module, x, x[:4]).suspects(y), "one set of points"),
        (lambda: Map(module, x).suspects(y[:4]), "4 labels for 10 points"),
        (lambda: Map(module, x).explore(image=(4, 4)), "16 numbers, and a point has 3"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ask()


def test_flipped_labels_are_suspected_before_and_after_they_are_memorized(tmp_path):
    random, (images, labels) = np.random.default_rng(0), load_digits(return_X_y=True)
    x, truth = torch.tensor(images[:800] / 16).float(), labels[:800]
    flipped, labels = random.permutation(800)[:50], truth.copy()
    labels[flipped] = (truth[flipped] + random.integers(1, 10, 50)) % 10
    module = perceptron(64, 128, 10, unit=nn.ReLU)
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for steps, is_memorized in [(15, False), (400, True)]:
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(x), torch.tensor(labels)).backward()
            optimizer.step()
        assert (module(x).argmax(1).numpy() == labels).all() == is_memorized
        # The gradients of the largest output, or of the loss, follow the labels once those are learned.
        for keywords in [{}, {"output": "max"}, {"targets": labels}]:
            whole = Map(module, x, **keywords)
            assert np.isin(np.argsort(-whole.suspects(labels))[:50], flipped).sum() >= 35
            assert (whole.suggestions(labels)[flipped] == truth[flipped]).sum() >= 35

    gradgram.Network.from_torch(module).save(tmp_path / "net")
    np.save(tmp_path / "x.npy", x)
    np.savetxt(tmp_path / "y", labels, "%d")
    command(
        "map",
        "--model",
        tmp_path / "net",
        "--points",
        tmp_path / "x.npy",
        "--labels",
        tmp_path / "y",
        "--out",
        tmp_path,
    )
    written = pd.read_csv(tmp_path / "suspects.csv").sort_values("point")
    assert_close(written["score"], Map(module, x).suspects(labels))
    assert json.loads((tmp_path / "summary.json").read_text())["points"] == 800


@on_both
def test_eigenvectors_are_numpys(backend):
    module, x = perceptron(2, 12, 1), torch.randn(50, 2)
    expected_values, expected = np.linalg.eigh(oracle.kernel(module, x))
    values, vectors = Map(module, x, backend=backend).eigenvectors(3)
    assert_close(values, expected_values[::-1][:3])
    assert_close(np.abs(vectors.T @ expected[:, ::-1][:, :3]), np.eye(3), 1e-3)

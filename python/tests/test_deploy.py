"""The ONNX files that gradgram writes, as onnxruntime runs them."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from architectures import Custom
from oracle import assert_close, command, perceptron
from shaped import made
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

import gradgram
from gradgram import Network, OnlineLearner, SCGClassifier

pytestmark = pytest.mark.filterwarnings("error:.*float(32|64)")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def run(path, rows, dtype=np.float32):
    """The outputs of a file that passes ONNX's own checks."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(["output"], {"input": np.asarray(rows, dtype)})[0]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def assert_deploys(network, rows, path):
    """onnxruntime gives the network's outputs, and the file has the network's kernel."""
    network.save(path)
    assert_close(run(path, rows), network(rows, backend="reference"))
    kernels = [gradgram.kernel(each, rows, backend="reference") for each in (Network.load(path), network)]
    assert_close(*kernels)


ACTIVATIONS = "relu tanh sigmoid leaky-relu:0.2 elu:1.5 gelu gelu-tanh silu softplus sin sin:3 raised-sin"


@pytest.mark.parametrize("activation", ACTIVATIONS.split())
def test_a_perceptron_of_any_activation(activation, path):
    assert_deploys(Network.mlp([3, 8, 8, 2], activation), 3 * torch.randn(7, 3).numpy(), path)


def test_a_perceptron_is_a_plain_graph_for_any_batch(path):
    Network.mlp([3, 8, 2]).save(path)
    assert operators(path) == ["Gemm", "Tanh", "Gemm"]
    for points in (0, 1, 5):
        outputs = run(path, np.ones((points, 3)))
        assert (outputs.shape, outputs.dtype) == ((points, 2), np.float32)


def learned(input_units, output_units):
    """A learner of two inputs and one output, each as centre + radius × a number within ±1. And its inputs."""
    turns = np.linspace(-1, 1, 40)
    x = pd.DataFrame({"time": input_units[0] + input_units[1] * turns, "load": np.cos(7 * turns)})
    y = pd.DataFrame({"force": output_units[0] + output_units[1] * np.sin(3 * turns)})
    learner = OnlineLearner(Network.mlp([2, 16, 1]), trained=False)
    learner.update(x, y)
    return learner, x


def test_a_learner_takes_and_gives_the_users_units(path):
    learner, x = learned((500, 100), (-20, 10))
    learner.save(path)
    assert operators(path) == ["Add", "Mul", "Gemm", "Tanh", "Gemm", "Mul", "Add"]
    assert (metadata(path)["input_names"], metadata(path)["output_names"]) == (["time", "load"], ["force"])
    assert_deploys(learner.network, x.to_numpy(), path)
    assert_close(run(path, x), learner.predict(x))


@pytest.mark.parametrize("end", ["input", "output"])
def test_an_end_far_from_the_origin_is_float64(end, path):
    far, near = (1e6, 0.01), (0, 1)
    centre, radius = far if end == "output" else near
    learner, x = learned(far if end == "input" else near, (centre, radius))
    with pytest.warns(UserWarning, match=f"the {end} is float64"):
        learner.save(path)
    outputs = run(path, x, np.float64 if end == "input" else np.float32)
    assert outputs.dtype == (np.float64 if end == "output" else np.float32)
    assert_close((outputs - centre) / radius, (learner.predict(x) - centre) / radius)
    if end == "input":
        with pytest.raises(Exception, match="Unexpected input data type"):
            run(path, x, np.float32)


@pytest.mark.parametrize("features, output", [("kl", None), ("standard", "sigmoid"), ("log", None)])
def test_a_classifier_has_its_features_built_in(features, output, path):
    x = pd.DataFrame((torch.randn(90, 4) * torch.tensor([1, 30, 5, 2]) + 7).numpy(), columns=list("abcd"))
    y = np.array(["ant", "bee", "cow"])[np.digitize(x.a, [6.5, 7.5])]
    settings = {"features": features, "output_activation": output, "components": 3, "regularization": 0.01}
    classifier = SCGClassifier(8, iterations=10, **settings).fit(x, y)
    classifier.save(path.with_suffix(".safetensors"))
    assert command("export", "--model", path.with_suffix(".safetensors"), "--out", path).returncode == 0

    scores = run(path, x)
    assert_close(scores, classifier.network_(x, backend="reference") if output else classifier.predict_proba(x))
    assert np.array_equal(np.array(metadata(path)["classes"])[scores.argmax(1)], classifier.predict(x))
    assert metadata(path)["input_names"] == list("abcd")
    assert set(operators(path)) <= {"Add", "Mul", "Relu", "Log", "Gemm", "Sin", "Sigmoid", "Softmax"}
    assert_deploys(classifier.network_, x.to_numpy()[:9], path)


def test_a_classifier_of_images_straightens_them_itself(path):
    images, labels = load_digits().images[:150], load_digits().target[:150]
    classifier = SCGClassifier(12, iterations=10, features="upright").fit(images, labels)
    classifier.save(path)
    images = np.concatenate([images, np.zeros((1, 8, 8))])
    assert_close(run(path, images.reshape(-1, 64)), classifier.predict_proba(images))
    assert metadata(path)["classes"] == list("0123456789")


def flat(points):
    return torch.cat(
        [part.flatten(1).float() for part in (points if isinstance(points, tuple) else [points])], 1
    ).numpy()


SHAPED = "lenet volume residual separable u_net temporal poolings frames vision_transformer cross_attention ensemble"


@pytest.mark.parametrize("name", SHAPED.split())
def test_a_shaped_network(name, path):
    module, points = made(name)
    assert_deploys(Network.from_torch(module, points), flat(points), path)


def test_a_convolutions_file_does_not_grow_with_the_images_area(path):
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1)
    Network.from_torch(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)), torch.randn(2, 3, 96, 96)).save(path)
    assert path.stat().st_size < 96 * 96 + 4 * (3 + 8) * 8 * 9


def test_ties_and_padding_keep_their_slopes(path):
    def forward(m, tokens):
        return F.max_pool1d(m.words(tokens).transpose(1, 2), 3).flatten(1)

    module = Custom(forward, words=nn.Embedding(4, 2, padding_idx=1))
    with torch.no_grad():
        module.words.weight[:] = torch.tensor([[1, -1], [0, 0], [1, -2], [-1, 2]])
    tokens = torch.tensor([[0, 2, 1], [2, 0, 3], [1, 3, 2], [2, 2, 0]])
    assert_deploys(Network.from_torch(module, tokens), flat(tokens), path)


def test_each_point_may_pick_from_its_own_values_and_normalize_zeros(path):
    def forward(m, x):
        rows = m.layer(x[:, 1:]).reshape(len(x), 3, 2)
        picked = rows[torch.arange(len(x)), x[:, 0].long()]
        return picked / (x[:, 1:] ** 2).sum(1, keepdim=True).sqrt()

    x = torch.tensor([[0, 0.5, 1], [2, -1, 2], [1, 3, 1]])
    network = Network.from_torch(Custom(forward, layer=nn.Linear(2, 6)), x)
    assert_deploys(network, np.vstack([x, [1, 0, 0]]), path)


def test_a_file_that_has_lost_a_parameter_only_predicts(path):
    module, x = perceptron(2, 3, 1), torch.randn(4, 2).numpy()
    Network.from_torch(module).save(path)
    model = onnx.load(path)
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "folded"
    onnx.save(model, path)
    again = path.with_name("again.onnx")
    Network.load(path).save(again)
    for file, cause in [(path, "folded the parameter 0.weight away"), (again, "had lost parameters")]:
        assert_close(Network.load(file)(x), module(torch.tensor(x)).detach())
        with pytest.raises(ValueError, match=cause):
            gradgram.kernel(Network.load(file), x)

"""Networks from other sources than a torch module."""

import pickle
import warnings

import numpy as np
import oracle
import pytest
import torch
from architectures import bare_matrices
from oracle import assert_close, perceptron
from sklearn.neural_network import MLPClassifier, MLPRegressor

import gradgram
from gradgram import Network


def test_arrays_are_taken_flat_or_in_pairs():
    module, x = perceptron(3, 3, 5, 2), torch.randn(10, 3)
    pairs = [(layer.weight.detach().T, layer.bias.detach()) for layer in module[::2]]
    for arrays in (pairs, [array.numpy() for pair in pairs for array in pair]):
        network = Network.from_arrays(arrays, "tanh")
        assert_close(gradgram.kernel(network, x), oracle.kernel(module, x))
        np.testing.assert_array_equal(network.tensors["0.weight"], pairs[0][0])
    with pytest.raises(ValueError, match=r"array 1 has shape \(2, 5\)"):
        Network.from_arrays([np.ones((3, 5)), np.ones((2, 5))], "tanh")


@pytest.mark.parametrize("activation", ["relu", "logistic", "identity"])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_a_scikit_learn_perceptron_keeps_its_outputs(activation, classes):
    x = np.random.default_rng(0).normal(size=(30, 4))
    kind = MLPClassifier if classes else MLPRegressor
    estimator = kind(hidden_layer_sizes=(6, 5), activation=activation, max_iter=5, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(x, np.arange(30) % (classes or 7))
    expected = estimator.predict_proba(x) if classes else estimator.predict(x)[:, None]
    assert_close(Network.from_sklearn(estimator)(x), expected)
    logits = Network.from_arrays(zip(estimator.coefs_, estimator.intercepts_, strict=True), activation)
    assert_close(gradgram.kernel(estimator, x), gradgram.kernel(logits, x))


def test_a_network_survives_a_file_and_a_pickle(tmp_path):
    network, x = Network.from_torch(bare_matrices()), torch.randn(10, 3)
    network.save(tmp_path / "model")
    assert b"torch" not in pickle.dumps(network)
    for copy in (Network.load(tmp_path / "model"), pickle.loads(pickle.dumps(network))):
        np.testing.assert_array_equal(gradgram.kernel(copy, x), gradgram.kernel(network, x))


def test_weights_alone_need_their_activation(tmp_path):
    module, other, x = perceptron(3, 5, 2), perceptron(3, 5, 2), torch.randn(10, 3)
    torch.save(module.state_dict(), tmp_path / "weights.pt")
    with pytest.raises(ValueError, match="weights.pt.*activation="):
        Network.load(tmp_path / "weights.pt")
    Network.load(tmp_path / "weights.pt", activation="tanh").copy_to(other)
    assert torch.equal(other(x), module(x))

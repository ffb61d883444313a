import pickle

import numpy as np
import oracle
import pytest
import torch
from oracle import assert_close, perceptron

from gradgram import Network, OnlineLearner


def test_one_slow_pass_is_remembered_in_any_units():
    kelvin = np.linspace(250, 350, 500)
    radiance = 5.67e-8 * kelvin**4
    learner = OnlineLearner(Network.mlp([1, 16, 16, 1]), trained=False)
    learner.update(kelvin, radiance)
    assert learner.steps == 500
    assert_close(learner.predict(kelvin)[:, 0], radiance, 0.02)
    assert_close(learner.network(kelvin), learner.predict(kelvin))


def test_backprop_takes_torchs_step_and_has_the_plain_map():
    module, x, y = perceptron(2, 6, 2).double(), torch.randn(8, 2).double(), torch.randn(2).double()
    learner = OnlineLearner(module, "backprop", rate=0.1)
    learner.update(x[0], y)
    ((module(x[0]) - y).square().sum() / 2).backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert_close(learner.predict(x), module(x).detach(), 1e-12)
    assert_close(learner.predict(x[1]), module(x[1]).detach(), 1e-12)
    assert_close(learner.interference(x), oracle.interference(module, x), 1e-12)


@pytest.mark.parametrize("method", ["least-interference", "localizing"])
def test_a_saved_learner_goes_on_as_if_it_had_never_stopped(method, tmp_path):
    x = np.linspace(-1, 1, 60)
    learner = OnlineLearner(perceptron(1, 8, 1), method, ranges=(-1, 1))
    for point in x[:30]:
        learner.update(point, np.sin(point))
    learner.save(tmp_path / "learner")
    copies = [pickle.loads(pickle.dumps(learner)), OnlineLearner.load(tmp_path / "learner")]
    for each in [learner, *copies]:
        each.update(x[30:], np.sin(x[30:]))
    for copy in copies:
        np.testing.assert_array_equal(copy.predict(x), learner.predict(x))


def test_an_update_returns_what_was_predicted_before_it():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = np.column_stack([x.prod(axis=1), x.sum(axis=1)])
    y[100] = np.nan
    whole, single = (OnlineLearner(Network.mlp(OnlineLearner.sizes(2, 2)), trained=False) for _ in range(2))
    for point, targets, before in zip(x, y, whole.update(x, y), strict=True):
        np.testing.assert_array_equal(single.predict(point), before)
        np.testing.assert_array_equal(single.update(point, targets), before)
    assert whole.steps == 299

    mean, spread = whole.predict([[0, 0], [9, 0]], return_std=True)
    np.testing.assert_array_equal(mean, whole.predict([[0, 0], [9, 0]]))
    np.testing.assert_array_equal(whole.predict([9, 0], return_std=True)[1], spread[1])
    assert (spread[1] > 10 * spread[0]).all()


def test_a_bad_row_is_named_and_the_earlier_ones_stay_learned():
    learner = OnlineLearner(Network.mlp([1, 4, 1]))
    with pytest.raises(ValueError, match="row 2"):
        learner.update([0, 1, 2, 3], [0, 1, np.inf, 3])
    assert learner.steps == 2
    with pytest.raises(ValueError, match="ranges= or protect="):
        OnlineLearner(Network.mlp([1, 4, 1]), "localizing")

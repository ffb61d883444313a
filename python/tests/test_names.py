"""A DataFrame's columns are found by name, as the command finds a table's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, command, perceptron
from sklearn.neural_network import MLPRegressor

import gradgram
from gradgram import Network, OnlineLearner

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)) * [1, 10, 100], columns=["a", "b", "c"])
TARGETS = pd.DataFrame({"u": TABLE.a + TABLE.b, "v": TABLE.c / 10})

#: The same columns in another order and letter case, among others.
SHUFFLED = TABLE[["c", "a", "b"]].rename(columns=str.upper).assign(note="text")


@pytest.fixture(params=["learn", "sklearn"])
def network(request, tmp_path):
    if request.param == "sklearn":
        return Network.from_sklearn(
            MLPRegressor(hidden_layer_sizes=(5,), max_iter=5, random_state=0).fit(TABLE, TARGETS)
        )
    TABLE.join(TARGETS).to_csv(tmp_path / "rows.csv", index=False)
    command("learn", "--data", tmp_path / "rows.csv", "--target", "u,v", "--out", tmp_path)
    return Network.load(tmp_path / "model.safetensors")


def test_a_network_that_knows_its_inputs_finds_them(network):
    x = TABLE.to_numpy()
    assert network.input_names == ["a", "b", "c"]
    for use in [
        Network.__call__,
        Network.gradients,
        gradgram.kernel,
        lambda network, points: gradgram.kernel(network, x[:5], against=points),
        lambda network, points: gradgram.dask.kernel(network, points, chunks=50).compute(),
        lambda network, points: OnlineLearner(network).predict(points),
        lambda network, points: gradgram.localize(network, points, iterations=2)(points),
        lambda network, points: pickle.loads(pickle.dumps(network))(points),
    ]:
        assert_close(use(network, SHUFFLED), use(network, x))
    assert_close(network(SHUFFLED.iloc[3]), network(x[3]))
    assert_close(network(TABLE[["c"]], TABLE[["b", "a"]]), network(x))


def test_other_names_go_by_position_and_a_missing_one_is_refused(network):
    assert_close(network(TABLE.set_axis(["x", "y", "z"], axis=1)), network(TABLE.to_numpy()))
    with pytest.raises(ValueError, match="no column 'b'"):
        network(TABLE.rename(columns={"b": "d"}))


def test_the_first_points_name_the_columns_of_the_second():
    module, x = perceptron(3, 4, 1), TABLE.to_numpy()
    assert_close(gradgram.kernel(module, TABLE[:9], against=SHUFFLED), gradgram.kernel(module, x[:9], against=x))


def test_a_learner_keeps_the_names_of_its_first_rows(tmp_path):
    named, plain = (OnlineLearner(Network.mlp([3, 6, 2]), trained=False) for _ in range(2))
    plain.update(TABLE.to_numpy(), TARGETS.to_numpy())
    named.update(TABLE[:50], TARGETS[:50])
    named.save(tmp_path / "learner.safetensors")
    named = OnlineLearner.load(tmp_path / "learner.safetensors")
    named.update(SHUFFLED[50:], TARGETS[["v", "u"]][50:])
    np.testing.assert_array_equal(named.predict(SHUFFLED), plain.predict(TABLE.to_numpy()))


@pytest.mark.parametrize(
    "make", [lambda: gradgram.SCGClassifier(hidden=16, regularization=0.1), gradgram.PNNClassifier]
)
def test_a_classifier_saves_its_columns_names(make, tmp_path):
    fitted = make().fit(TABLE, np.where(TABLE.a > 0, "high", "low"))
    fitted.save(tmp_path / "model.safetensors")
    SHUFFLED.to_csv(tmp_path / "rows.csv", index=False)
    command(
        "classifier",
        "predict",
        "--model",
        tmp_path / "model.safetensors",
        "--data",
        tmp_path / "rows.csv",
        "--out",
        tmp_path / "answers.csv",
    )
    expected = fitted.predict(TABLE).tolist()
    assert pd.read_csv(tmp_path / "answers.csv")["class"].tolist() == fitted.predict(SHUFFLED).tolist() == expected


def test_a_poisson_regressor_gives_its_own_rates():
    fitted = MLPRegressor(loss="poisson", hidden_layer_sizes=(5,), max_iter=5, random_state=0).fit(
        TABLE / 100, TABLE.a.abs()
    )
    assert_close(Network.from_sklearn(fitted)(TABLE / 100)[:, 0], fitted.predict(TABLE / 100))

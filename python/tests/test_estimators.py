import pickle

import numpy as np
import pytest
from oracle import assert_close
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

from gradgram import PNNClassifier, SCGClassifier


@pytest.fixture
def wine():
    x, y = load_wine(return_X_y=True)
    return train_test_split(x, np.array(["c", "a", "b"])[y], random_state=0)


@pytest.mark.parametrize("kind", [SCGClassifier, PNNClassifier])
def test_scikit_learns_own_checks(kind):
    check_estimator(kind())


@pytest.mark.parametrize("kind", [SCGClassifier, PNNClassifier])
def test_unscaled_rows_are_classified_and_a_wild_one_is_rejected(kind, wine):
    x, test_x, y, test_y = wine
    classifier = pickle.loads(pickle.dumps(kind().fit(x, y)))
    assert classifier.score(test_x, test_y) > 0.9
    assert classifier.evaluate(test_x, test_y)["error"] == pytest.approx(1 - classifier.score(test_x, test_y))
    assert classifier.reject([test_x[0], 1e4 * test_x[0]], max_error=0.5).tolist() == [False, True]


def test_a_pnn_is_its_formula(wine):
    x, test_x, y, _ = wine
    x, test_x, priors = x / x.std(0), test_x / x.std(0), {"a": 0.7, "b": 0.2, "c": 0.1}
    weights = np.exp(-0.1 * np.square(test_x[:, None] - x).sum(2))
    scores = np.stack([prior * weights[:, y == name].mean(1) for name, prior in priors.items()], axis=1)
    found = PNNClassifier(0.1, priors=priors, features="raw").fit(x, y).predict_proba(test_x)
    assert_close(found, scores / scores.sum(1, keepdims=True))


def test_a_perceptron_is_pruned_and_can_be_mapped(wine):
    x, test_x, y, _ = wine
    classifier = SCGClassifier([12], prune_share=0.3, features="standard").fit(x, y)
    assert classifier.pruned_fraction_ == pytest.approx(0.3, abs=0.05)
    assert classifier.network_.tensors["0.weight"].shape == (12, 13)
    assert_close(classifier.network_(test_x), classifier.predict_proba(test_x))

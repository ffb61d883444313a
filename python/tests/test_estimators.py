import pickle

import numpy as np
import pytest
from oracle import assert_close
from scipy.ndimage import affine_transform
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

from gradgram import Network, PNNClassifier, SCGClassifier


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


def straightened(image):
    """By SciPy, from the manual's formula."""
    places, centre = np.indices(image.shape).reshape(2, -1), (np.array(image.shape) - 1) / 2
    (variance, covariance), _ = np.cov(places, aweights=image.ravel(), ddof=0)
    matrix = np.array([[1, 0], [np.clip(covariance / (variance + 1 / 12), -1, 1), 1]])
    offset = np.average(places, axis=1, weights=image.ravel()) - matrix @ centre
    return affine_transform(image, matrix, offset, order=1, mode="grid-constant")


@pytest.fixture
def digits():
    images, labels = load_digits().images[:150], load_digits().target[:150]
    return np.pad(images, [(0, 0), (0, 2), (3, 0)]), labels


def test_upright_features_are_kl_features_of_straightened_images(digits):
    images, labels = digits
    by_scipy = np.array([straightened(image).ravel() for image in images])
    expected = PNNClassifier(0.05, features="kl").fit(by_scipy, labels).predict_proba(by_scipy)
    for rows, image in [(images, None), (255 - images.reshape(150, -1), (10, 11))]:
        assert_close(
            PNNClassifier(0.05, features="upright", image=image).fit(rows, labels).predict_proba(rows), expected
        )
    with pytest.raises(ValueError, match="height and width with image="):
        PNNClassifier(features="upright").fit(by_scipy, labels)


def test_an_upright_perceptron_is_a_network_of_the_images_as_they_come(digits, tmp_path):
    images, labels = digits
    classifier = SCGClassifier(12, iterations=10, features="upright").fit(images, labels)
    classifier.save(tmp_path / "digits.safetensors")
    loaded = Network.load(tmp_path / "digits.safetensors")
    for network in [classifier.network_, loaded, pickle.loads(pickle.dumps(loaded))]:
        assert_close(network(images), classifier.predict_proba(images))

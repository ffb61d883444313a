"""A map keeps its gradients and its views, for as long as they are those of its points."""

import inspect
import os
import pickle

import numpy as np
import pytest
from oracle import assert_close

import gradgram
from gradgram import Map, Network

NETWORK = Network.mlp([3, 8, 2])


def points(count=40):
    return np.random.default_rng(0).normal(size=(count, 3))


def fresh(x, against=None):
    return gradgram.kernel(NETWORK, x.copy(), None if against is None else against.copy())


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, lambda x: x.repeat(2, 1)[::-1, ::2]])
@pytest.mark.parametrize("side", [0, 1])
def test_points_that_change_between_views_are_mapped_as_they_now_are(layout, side):
    sets = [layout(points()), layout(points(7) + 1)]
    whole = Map(NETWORK, *sets)
    before = whole.summary()
    assert whole.summary() == before
    sets[side][3, 1] += 1
    assert whole.summary() != before
    assert np.array_equal(whole.matrix("kernel"), fresh(*sets))


def test_a_result_is_the_callers_to_change():
    whole = Map(NETWORK, points())
    views = [whole.matrix, lambda: whole.survey(8).picture, lambda: whole.top(2)["value"], lambda: whole.spectrum(2)]
    for view in views:
        first = view()
        expected, first[...] = first.copy(), 0
        assert np.array_equal(view(), expected)


def test_a_map_that_has_been_used_can_be_pickled():
    whole = Map(NETWORK, points())
    matrix = whole.matrix()
    assert np.array_equal(pickle.loads(pickle.dumps(whole)).matrix(), matrix)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_map_that_has_been_used_serves_a_forked_child():
    whole = Map(NETWORK, points(600))
    matrix = whole.matrix()
    if not (child := os.fork()):
        os._exit(0 if np.array_equal(whole.matrix(), matrix) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_pairs_of_outputs_take_a_label_for_each_point_or_for_each_row():
    whole, labels = Map(NETWORK, points(), output="pairs"), np.arange(40) % 3
    assert whole.shape == whole.matrix().shape == (80, 80)
    assert_close(whole.class_averages(labels), whole.class_averages(labels.repeat(2)))


def test_the_functions_have_their_own_names_and_can_be_pickled():
    for module in (gradgram, gradgram.dask):
        for name in ("interference", "kernel", "cosine", "localization"):
            function = getattr(module, name)
            assert function.__name__ == name
            assert list(inspect.signature(function).parameters)[:3] == ["network", "x", "against"]
            assert pickle.loads(pickle.dumps(function)) is function

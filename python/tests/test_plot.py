import numpy as np
import pytest
from matplotlib.figure import Figure
from oracle import assert_close

import gradgram
from gradgram import Grid, Map, Network


def drawn(values, **options):
    figure = Figure()
    ax = gradgram.plot(values, figure.subplots(), **options)
    figure.draw_without_rendering()
    assert ax.get_title() and ax.get_xlabel() and ax.get_ylabel() and ax.images[0].colorbar
    return ax.images[0]


def test_a_line_is_drawn_in_its_own_units():
    network, grid = Network.mlp([1, 8, 1]), Grid(11, (0, 10))
    matrix = gradgram.interference(network, grid)
    for image in (drawn(Map(network, grid)), drawn(matrix, grid=grid)):
        assert_close(image.get_array(), matrix)
        assert image.get_extent() == [-0.5, 10.5, -0.5, 10.5]


def test_a_plane_shows_the_footprint_with_its_first_input_across():
    network, grid = Network.mlp([2, 8, 1]), Grid(5, [(0, 4), (10, 14)], at=[1, 12])
    image = drawn(Map(network, grid))
    assert image.get_extent() == [-0.5, 4.5, 9.5, 14.5]
    assert_close(image.get_array()[1, 4], gradgram.interference(network, [[1, 12]], [[4, 11]]).item())
    caused = np.sqrt(np.mean(gradgram.interference(network, [[4, 11]], grid) ** 2))
    assert_close(drawn(Map(network, grid), measure="caused").get_array()[1, 4], caused)


def test_points_are_ordered_with_their_targets():
    network, random = Network.mlp([2, 8, 3]), np.random.default_rng(0)
    x, labels = random.normal(size=(40, 2)), random.integers(3, size=40)
    whole = Map(network, x, targets=labels)
    for options, order in [({"labels": labels}, labels.argsort(kind="stable")), ({}, whole.similarity_order())]:
        assert_close(drawn(whole, **options).get_array(), whole.matrix()[order][:, order])


def test_colours_diverge_at_zero_and_mark_what_is_beyond_one():
    blue, white, red, gold = drawn(np.eye(2)).to_rgba(np.array([-1, 0, 1, 10]))[:, :3]
    assert blue.argmax() == 2 and white.min() > 0.9 and red.argmax() == 0 and red[1] < 0.2 and gold[1] > 0.7


def test_labels_must_fit():
    with pytest.raises(ValueError, match="3 labels"):
        drawn(np.eye(3), labels=[0, 1])

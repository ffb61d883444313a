"""Each measure and view, against its definition."""

import copy
import os

import numpy as np
import oracle
import pytest
import torch
from architectures import bare_matrices
from oracle import assert_close, gram, perceptron

import gradgram
from gradgram import Map


@pytest.fixture
def module():
    return perceptron(3, 8, 8, 3)


@pytest.fixture
def x():
    return torch.randn(30, 3)


@pytest.mark.parametrize("backend, dtype", [("cpu", np.float32), ("gpu", np.float32), ("reference", np.float64)])
def test_the_measures_against_other_points(module, x, backend, dtype):
    others = torch.randn(7, 3)
    try:
        found = gradgram.kernel(module, x, others, backend=backend)
    except RuntimeError as error:
        if "no GPU adapter" not in str(error) or "GRADGRAM_REQUIRE_GPU" in os.environ:
            raise
        pytest.skip("there is no GPU adapter")
    rows, columns = oracle.gradients(module, x), oracle.gradients(module, others)
    expected, own, theirs = gram(rows, columns), gram(rows).diagonal()[:, None], gram(columns).diagonal()
    assert found.dtype == dtype
    assert_close(found, expected)
    assert_close(gradgram.interference(module, x, others, backend=backend), expected / own)
    assert_close(gradgram.cosine(module, x, others, backend=backend), expected / np.sqrt(own * theirs))
    assert_close(gradgram.localization(module, x, others, backend=backend), 1 / np.mean((expected / own) ** 2))


def test_outputs_are_chosen(module, x):
    gradients, picks, each = oracle.gradients(module, x), torch.randint(3, (30,)), np.arange(30)
    assert_close(gradgram.kernel(module, x, output=1), gram(gradients[:, 1:2]))
    assert_close(gradgram.kernel(module, x, output=picks), gram(gradients[each, picks][:, None]))
    assert_close(gradgram.kernel(module, x, output="max"), gram(gradients[each, module(x).argmax(1)][:, None]))
    assert_close(gradgram.kernel(module, x, output="pairs"), gram(gradients.reshape(90, 1, -1)))


def test_targets_give_the_gradients_of_a_loss(module, x):
    values, classes = torch.randn(30, 3), torch.randint(3, (30,))
    losses = [
        ({"targets": values}, lambda y: (y - values).square().sum(1) / 2),
        ({"targets": values[:, 0], "output": 2}, lambda y: (y[:, 2] - values[:, 0]).square() / 2),
        ({"targets": classes}, lambda y: torch.nn.functional.cross_entropy(y, classes, reduction="none")),
    ]
    for options, loss in losses:
        assert_close(gradgram.kernel(module, x, **options), gram(oracle.gradients(module, x, finish=loss)))
    np.testing.assert_array_equal(Map(module, x, targets=values).matrix(), gradgram.cosine(module, x, targets=values))


def test_layers_are_counted_alone(module, x):
    jacobians, layers = oracle.jacobians(module, x), Map(module, x).layers()
    assert list(layers) == ["0", "2", "4"]
    for name, layer in layers.items():
        expected = gram(jacobians[f"{name}.weight"]) + gram(jacobians[f"{name}.bias"])
        assert_close(layer.matrix("kernel"), expected)
        assert_close(gradgram.kernel(module, x, only=f"{name}."), expected)


def test_step_sizes_have_the_modules_layout(x):
    module = bare_matrices()
    sizes = {"first": torch.rand(3, 3), "second": torch.rand(3, 2), "bias": torch.tensor(0.0)}
    expected = sum(gram(each, each * sizes[name].numpy().ravel()) for name, each in oracle.jacobians(module, x).items())
    assert_close(gradgram.kernel(module, x, step_sizes=sizes), expected)


OPTIMIZERS = {
    "adam": lambda weights: torch.optim.Adam(weights, lr=0.01, betas=(0.0, 0.9), eps=1e-3),
    "amsgrad": lambda weights: torch.optim.AdamW(weights, betas=(0.0, 0.5), weight_decay=0, amsgrad=True),
    "rmsprop": lambda weights: torch.optim.RMSprop(weights),
    "centred": lambda weights: torch.optim.RMSprop(weights, centered=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizers_step_sizes_are_those_of_its_last_step(module, x, name, tmp_path):
    module = module.double()
    optimizer = OPTIMIZERS[name](module[2:].parameters())
    with pytest.raises(ValueError, match="yet to take a step"):
        gradgram.kernel(module, x, optimizer=optimizer)
    for _ in range(5):
        module.zero_grad()
        module(torch.randn(8, 3).double()).square().sum().backward()
        before = copy.deepcopy(module.state_dict())
        optimizer.step()
    sizes = {name: ((before[name] - each) / each.grad).detach().numpy() for name, each in module.named_parameters()}
    expected = sum(gram(each, each * sizes[name].ravel()) for name, each in oracle.jacobians(module, x).items())
    assert_close(gradgram.kernel(module, x, optimizer=optimizer), expected)
    assert_close(gradgram.kernel(gradgram.Network.from_torch(module), x, optimizer=optimizer), expected)

    torch.save({"model": module.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "checkpoint.pt")
    saved = gradgram.Network.load(tmp_path / "checkpoint.pt", "tanh")
    assert_close(gradgram.kernel(saved, x, optimizer="saved"), expected)


def test_the_survey(module, x):
    kernel, interference = oracle.kernel(module, x), oracle.interference(module, x)
    survey = Map(module, x).survey(pixels=10)
    assert_close(survey.points["caused"], np.sqrt(np.mean(interference**2, axis=1)))
    assert_close(survey.points["received"], np.sqrt(np.mean(interference**2, axis=0)))
    assert_close(survey.points["gradient_norm"], np.sqrt(kernel.diagonal()))
    assert_close(survey.picture, interference.reshape(10, 3, 10, 3).mean(axis=(1, 3)))
    assert_close(survey.summary["mean_abs_interference"], np.abs(interference).mean())
    assert_close(survey.summary["effective_rank"], kernel.trace() ** 2 / np.sum(kernel**2))
    assert (survey.summary["points"], survey.summary["parameters"], survey.summary["backend"]) == (30, 131, "cpu")


def test_the_spectrum_the_top_and_the_classes(module, x):
    whole, interference = Map(module, x), oracle.interference(module, x)
    assert_close(whole.spectrum(4), np.linalg.eigvalsh(oracle.kernel(module, x))[:-5:-1])

    others, top = np.ma.array(interference, mask=np.eye(30)), whole.top(2)
    np.testing.assert_array_equal(top["other"].reshape(30, 2), np.argsort(-np.abs(others.filled(0)))[:, :2])
    assert_close(top["value"], interference[top["point"], top["other"]])

    labels = np.array(["dog", "cat", "eel"] * 10)
    expected = [[others[labels == a][:, labels == b].mean() for b in np.unique(labels)] for a in np.unique(labels)]
    assert_close(whole.class_averages(labels), expected)


def test_a_grid_is_points():
    grid = gradgram.Grid(3, [(0, 1), (10, 20)], vary=[2, 0], at=[0, 7, 0])
    np.testing.assert_array_equal(grid, [[b, 7, a] for a in (0, 0.5, 1) for b in (10, 15, 20)])


def unaligned(values):
    array = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.longdouble),
        lambda x: x.astype(np.int8),
        lambda x: x.reshape(-1, 2, 2),
        lambda x: (x[:, :3], x[:, 3]),
        lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True),
        lambda x: torch.tensor(x.T.copy()).T,
    ],
)
def test_points_may_be_of_any_type_and_stride(form):
    network, x = gradgram.Network.mlp([4, 8, 1]), np.random.default_rng(0).integers(-3, 4, (9, 4)).astype(float)
    np.testing.assert_array_equal(gradgram.interference(network, form(x)), gradgram.interference(network, x))


def test_a_vector_is_one_point_unless_a_point_is_one_number():
    assert gradgram.kernel(perceptron(4, 4, 4), torch.rand(4)).shape == (1, 1)
    assert gradgram.kernel(perceptron(1, 4, 1), torch.rand(3)).shape == (3, 3)


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"x": np.ones((5, 4))}, ValueError, "4 columns"),
        ({"x": np.ones((0, 3))}, ValueError, "no points"),
        ({"x": [[0, np.nan, 0]]}, ValueError, "row 0, column 1"),
        ({"x": np.ones((5, 3), complex)}, TypeError, "complex"),
        ({"network": "model.onnx"}, TypeError, "not str"),
        ({"backend": "cuda"}, ValueError, "auto, gpu, cpu, reference"),
        ({"output": 2}, ValueError, "no output 2"),
        ({"output": -1}, ValueError, "from 0 up"),
        ({"output": "min"}, ValueError, "'max'"),
        ({"output": [0, 1]}, ValueError, "for 5 points"),
        ({"targets": np.full(5, 0.5)}, ValueError, "classes"),
        ({"only": "9."}, ValueError, "0.weight"),
        ({"step_sizes": {"0.weight": 1}}, ValueError, "0.bias"),
        ({"step_sizes": "absent.safetensors"}, FileNotFoundError, "absent"),
        ({"optimizer": "saved"}, ValueError, "no optimizer"),
        ({"optimizer": "adam"}, ValueError, "no optimizer 'adam'"),
        ({"optimizer": torch.optim.Adam}, TypeError, "RMSprop"),
        ({"ouptut": 0}, TypeError, "ouptut"),
    ],
)
def test_bad_arguments_raise_ordinary_exceptions(options, error, message):
    with pytest.raises(error, match=message):
        gradgram.interference(**{"network": gradgram.Network.mlp([3, 4, 2]), "x": np.ones((5, 3))} | options)

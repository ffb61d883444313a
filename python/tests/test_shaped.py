"""Convolutions, attention and embeddings, against autograd."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from oracle import assert_close, gram
from shaped import POINTS, SHAPED, call, made, padded
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map, tree_structure, tree_unflatten

import gradgram
from gradgram import Network


def jacobians(module, points):
    """[point, output, weight], in float64, from the module's own backward pass over all the points at once."""
    module = copy.deepcopy(module).double()
    points = tree_map(lambda each: each.double() if each.is_floating_point() else each, points)
    torch.set_default_dtype(torch.double)
    try:
        outputs = call(module, points).reshape(POINTS, -1)
    finally:
        torch.set_default_dtype(torch.float)

    def gradient(output):
        found = torch.autograd.grad(output, list(module.parameters()), retain_graph=True, materialize_grads=True)
        return torch.cat([each.flatten() for each in found])

    return torch.stack([torch.stack([gradient(output) for output in row]) for row in outputs]).numpy(), outputs.detach()


@pytest.mark.parametrize("name", SHAPED)
def test_an_architecture_has_the_kernel_of_autograd(name):
    module, points = made(name)
    whole, outputs = jacobians(module, points)
    assert_close(Network.from_torch(module, points)(points), outputs, 1e-5)
    assert_close(gradgram.kernel(module, points, backend="reference"), gram(whole), 1e-6)
    assert_close(gradgram.kernel(module, points), gram(whole), 1e-5)

    largest = whole[np.arange(POINTS), outputs.argmax(1)][:, None]
    assert_close(gradgram.kernel(module, points, output="max"), gram(largest), 1e-5)
    assert_close(gradgram.kernel(module, points, output="max", memory_limit=1e-9), gram(largest), 1e-5)


class Positional(nn.Module):
    """An exporter takes the inputs one by one, and one result."""

    def __init__(self, module, points):
        super().__init__()
        self.module, self.structure = module, tree_structure(points)

    def forward(self, *inputs):
        return call(self.module, tree_unflatten(inputs, self.structure))


EXPORTS = {
    "default": ({}, "lenet separable u_net cross_attention"),
    "unoptimized": ({"optimize": False}, "residual temporal vision_transformer cross_attention ensemble bert gpt2"),
    "older": ({"dynamo": False}, "lenet separable u_net vision_transformer bert gpt2 llama"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter, name", [(own, name) for own in EXPORTS for name in EXPORTS[own][1].split()])
def test_so_has_its_export(exporter, name, tmp_path):
    module, points = made(name)
    if name == "u_net":
        # The default exporter deletes this, and it has to be put back at its full length.
        nn.init.zeros_(module.up.bias)
    (whole, outputs), inputs, path = jacobians(module, points), tuple(tree_leaves(points)), tmp_path / "m.onnx"
    example = tuple(each[1:2] for each in inputs)
    torch.onnx.export(Positional(module, points).eval(), example, path, verbose=False, **EXPORTS[exporter][0])
    assert_close(Network.load(path)(inputs), outputs)
    assert_close(gradgram.kernel(Network.load(path), inputs), gram(whole))


@pytest.mark.parametrize("name", ["residual", "vision_transformer", "ensemble", "gpt2"])
def test_step_sizes_layers_and_saving(name, tmp_path):
    module, points = made(name)
    sizes = {name: torch.rand_like(each) for name, each in module.named_parameters()}
    roots = torch.cat([each.flatten() for each in sizes.values()]).sqrt().numpy()
    whole = gradgram.Map(module, points, output=1, step_sizes=sizes)
    assert_close(whole.matrix("kernel"), gram(jacobians(module, points)[0][:, 1:2] * roots))
    assert_close(sum(layer.matrix("kernel") for layer in whole.layers().values()), whole.matrix("kernel"))

    whole.network.save(tmp_path / "saved.safetensors")
    for same in Network.load(tmp_path / "saved.safetensors"), pickle.loads(pickle.dumps(whole.network)):
        np.testing.assert_array_equal(
            gradgram.kernel(same, points, output=1), gradgram.kernel(module, points, output=1)
        )


def test_inputs_by_name_by_position_and_as_flat_rows():
    module, points = made("bert")
    ids, mask = points.values()
    expected, network = gradgram.kernel(module, points), Network.from_torch(module, points)
    assert_close(gradgram.kernel(module, (ids, mask)), expected)
    assert_close(gradgram.kernel(network, {"attention_mask": mask, "input_ids": ids}), expected)
    assert_close(gradgram.kernel(network, torch.cat([ids, mask], 1).float()), expected)
    assert_close(gradgram.kernel(module, points, against=dict(reversed(points.items()))), expected)
    with pytest.raises(ValueError, match="the inputs are .*attention_mask"):
        gradgram.kernel(network, {"input_ids": ids})
    with pytest.raises(ValueError, match="row 0, column 0 .* a whole number from 0 to 299"):
        gradgram.kernel(network, (ids + 300, mask))


def test_a_trace_without_padding_serves_points_with_it():
    module, points = made("bert")
    network = Network.from_torch(module, {name: each[:1].expand(2, -1) for name, each in padded(300, 7).items()})
    assert_close(gradgram.kernel(network, points), gram(jacobians(module, points)[0]))


def test_localizing_a_convolutional_module():
    module, x = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(36, 1)), torch.rand(40, 1, 5, 5)
    before = gradgram.localization(module, x)
    gradgram.localize(module, x, untrained=True, iterations=30).copy_to(module)
    assert gradgram.localization(module, x) > 2 * before


def test_a_sketch_has_the_error_that_it_reports():
    module, x = made("residual")[0], torch.randn(300, 3, 17, 20)
    exact, sketched = (gradgram.Map(module, x, output="max", sketch=size) for size in (None, 256))
    error, summary = np.sqrt(np.mean((sketched.matrix("cosine") - exact.matrix("cosine")) ** 2)), sketched.summary()
    assert 1e-3 < error < 0.1 and summary["sketch_error"] == pytest.approx(error, rel=0.25)
    least, most = summary["localization_interval"]
    assert least < exact.summary()["localization"] < most
    assert "sketch_error" not in exact.summary()


def test_a_long_job_says_so_at_its_start():
    module, x = nn.Sequential(nn.Conv1d(1, 300, 300), nn.Tanh(), nn.Flatten(), nn.Linear(9000, 1)), torch.randn(329)
    # As an error, the warning ends the job.
    with pytest.raises(UserWarning, match="hours.*sketch=.*output="), warnings.catch_warnings(action="error"):
        gradgram.localization(module, x.expand(300_000, 1, 329))

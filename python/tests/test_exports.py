"""ONNX files as the real exporters write them, against the models that they came from."""

import copy
import math

import numpy as np
import onnx
import pytest
import torch
from architectures import Custom, around
from oracle import assert_close, assert_same, command, perceptron
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier
from torch import nn
from torch.nn import functional as F

import gradgram
from gradgram import Network

pytestmark = pytest.mark.filterwarnings("ignore")

EXPORTERS = {"default": {}, "unoptimized": {"optimize": False}, "older": {"dynamo": False}}


@pytest.fixture
def export(tmp_path):
    def write(module, x, exporter="default", **options):
        torch.onnx.export(module.eval(), (x[:1],), tmp_path / "m.onnx", verbose=False, **EXPORTERS[exporter], **options)
        return tmp_path / "m.onnx"

    return write


def without_biases(module):
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
    return module


def trained_batch_norm(**options):
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, **options), nn.Tanh(), nn.Linear(4, 1))
    module(3 * torch.randn(50, 3) + 1)
    return module


def fourier():
    def forward(m, x):
        phases = 2 * math.pi * x @ m.frequencies.T
        return m.net(torch.cat([phases.sin(), phases.cos()], 1))

    return Custom(forward, frequencies=torch.randn(4, 3), net=perceptron(8, 5, 1))


def tied():
    return Custom(lambda m, x: F.linear(m.encoder(x).tanh(), m.encoder.weight.t()), encoder=nn.Linear(3, 5))


def scaled(value, how=lambda gain: gain):
    module = Custom(
        lambda m, x: m.last(m.drop(m.first(x).tanh() * how(m.gain))),
        first=nn.Linear(3, 4),
        drop=nn.Dropout(),
        last=nn.Linear(4, 2),
    )
    module.gain = nn.Parameter(torch.tensor(value))
    return module


def rescaled():
    return Custom(
        lambda m, x: m.net((x - m.mean) / (m.var + 1e-8).sqrt()) * m.action_scale,
        net=perceptron(3, 4, 2),
        mean=torch.randn(3),
        var=torch.rand(3) + 1,
        action_scale=torch.ones(2) * 2,
    )


def trained(module, **tensors):
    for name, tensor in tensors.items():
        module.register_parameter(name, nn.Parameter(tensor))
    return module


def low_rank():
    module = Custom(lambda m, x: F.linear(x, m.base.weight + m.B @ m.A, m.base.bias).tanh(), base=nn.Linear(3, 4))
    return trained(module, A=torch.randn(2, 3), B=torch.randn(4, 2))


def noisy():
    module = Custom(lambda m, x: F.linear(x, m.mu + m.sigma * m.noise).tanh(), noise=torch.randn(4, 3))
    return trained(module, mu=torch.randn(4, 3), sigma=torch.rand(4, 3))


def projected(is_buffer):
    module = Custom(lambda m, x: m.net((x @ m.mixing).tanh()), net=perceptron(5, 4, 1))
    (module.register_buffer if is_buffer else module.__setattr__)("mixing", torch.randn(3, 5))
    return module


def identities():
    layers = [nn.Linear(3, 3, bias=False), nn.Tanh(), nn.Linear(3, 3, bias=False)]
    for layer in layers[::2]:
        nn.init.eye_(layer.weight)
    return nn.Sequential(*layers)


def twins():
    first = perceptron(3, 4, 1)
    return Custom(lambda m, x: m.a(x) - 2 * m.b(x), a=first, b=copy.deepcopy(first))


def tokens(*layers):
    return nn.Sequential(nn.Unflatten(1, (3, 1)), *layers, nn.Flatten())


def twice():
    norm = nn.LayerNorm(4)
    return nn.Sequential(nn.Linear(3, 4), norm, nn.Tanh(), nn.Linear(4, 4), norm, nn.Linear(4, 1))


def with_spare_head():
    return Custom(
        lambda m, x: m.net(x.flatten(1)),
        net=nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.Linear(4, 1)),
        spare=nn.Linear(4, 1),
    )


def attention():
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    return Custom(lambda m, x: m.attend(*[m.embed(x[..., None])] * 3)[0], embed=nn.Linear(1, 4), attend=layer)


#: Each module, and the exporters that leave too little of it.
MODULES = {
    "zero biases": (lambda: without_biases(perceptron(3, 4, 4, 2)), ""),
    "batch norm": (trained_batch_norm, "default"),
    "batch norm without a gain": (lambda: trained_batch_norm(affine=False), "default"),
    "batch norm first": (
        lambda: nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 3), nn.LayerNorm(3), nn.Linear(3, 1)),
        "",
    ),
    "frequencies in a buffer": (fourier, "older"),
    "a tied transpose": (tied, ""),
    "equal norms": (
        lambda: nn.Sequential(
            nn.Linear(3, 4),
            nn.LayerNorm(4),
            nn.Linear(4, 4),
            nn.LayerNorm(4, elementwise_affine=False),
            nn.Tanh(),
            nn.LayerNorm(4),
            nn.Linear(4, 1),
        ),
        "",
    ),
    "one norm used twice": (twice, ""),
    "equal slopes": (
        lambda: nn.Sequential(nn.Linear(3, 4), nn.PReLU(4), nn.Linear(4, 4), nn.PReLU(4), nn.Linear(4, 1)),
        "",
    ),
    "tokens": (lambda: without_biases(tokens(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 2))), ""),
    "weight norm": (
        lambda: nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(3, 4)), nn.Tanh(), nn.Linear(4, 1)),
        "default",
    ),
    "a gain": (lambda: scaled(1.5), "older"),
    "a gain of 1": (lambda: scaled(1.0), "default older"),
    "a gain's logarithm": (lambda: scaled(0.5, torch.exp), "default older"),
    "scaled inputs and outputs": (rescaled, ""),
    "equal twins": (twins, "default"),
    "a spare head": (with_spare_head, ""),
    "attention": (attention, ""),
    "a temperature": (
        lambda: trained(Custom(lambda m, x: m.net(x) / m.t, net=perceptron(3, 4, 2)), t=torch.tensor(1.7)),
        "older",
    ),
    "a trained gain on the inputs": (
        lambda: trained(Custom(lambda m, x: m.net(x * m.scale), net=perceptron(3, 4, 2)), scale=torch.rand(3) + 1),
        "older",
    ),
    "a layer written by hand": (
        lambda: trained(Custom(lambda m, x: (x @ m.W1 + m.b1).tanh()), W1=torch.randn(3, 4), b1=torch.randn(4)),
        "",
    ),
    "layers without biases": (
        lambda: nn.Sequential(nn.Linear(3, 4, bias=False), nn.Tanh(), nn.Linear(4, 1, bias=False)),
        "",
    ),
    "a low-rank update": (low_rank, "default older"),
    "noisy weights": (noisy, "default older"),
    "a projection in a buffer": (lambda: projected(True), "older"),
    "a projection in an attribute": (lambda: projected(False), "older"),
    "equal matrices": (identities, "older"),
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", MODULES)
def test_an_export_is_the_module_or_only_predicts(name, exporter, export):
    make, losing = MODULES[name]
    module, x = make(), torch.randn(6, 3)
    path = export(module, x, exporter)
    network = Network.load(path)
    if exporter not in losing.split():
        return assert_same(network, module, x)
    assert_close(network(x), module(x).detach())
    for use in [gradgram.kernel, gradgram.localize, Network.gradients]:
        with pytest.raises(ValueError, match=r"optimize=False.*--as-exported"):
            use(network, x)
    assert np.isfinite(gradgram.kernel(Network.load(path, as_exported=True), x)).all()


def test_a_zero_bias_adds_one_to_the_kernel(export):
    x = torch.tensor([[0.5, -1.0]])
    assert gradgram.kernel(Network.load(export(without_biases(nn.Linear(2, 1)), x)), x) == 2.25


def test_the_command_predicts_from_a_folded_export_but_maps_it_only_when_told(export, tmp_path):
    path, points = export(trained_batch_norm(), torch.randn(2, 3)), tmp_path / "x.npy"
    np.save(points, np.eye(3))

    uses = [("predict", "--out", tmp_path / "y.npy"), ("localization", "--as-exported"), ("localization",)]
    runs = [command(*words, "--model", path, "--points", points) for words in uses]
    assert [run.returncode for run in runs] == [0, 0, 1]
    assert "optimize=False, or take it as it stands with --as-exported" in runs[2].stderr


@pytest.mark.parametrize("exporter", ["default", "unoptimized"])
def test_a_detached_value_is_refused(exporter, export):
    x = torch.randn(4, 3)
    with pytest.raises(ValueError, match="detaches"):
        gradgram.kernel(Network.load(export(around(lambda h: h * h.detach()), x, exporter)), x)


def test_a_loss_in_another_output_does_not_matter(export):
    module = Custom(lambda m, x: (m.plain(x), m.folded(x)), plain=perceptron(3, 4, 1), folded=trained_batch_norm())
    x = torch.randn(5, 3)
    path = export(module, x, output_names=["plain", "folded"])
    assert_same(Network.load(path, part="plain"), module.plain, x)
    with pytest.raises(ValueError, match="batch normalization"):
        gradgram.kernel(Network.load(path, part="folded"), x)


KINKS = {
    "relu6": F.relu6,
    "hardtanh": lambda h: F.hardtanh(h, 0.0, 1.0),
    "clamp": lambda h: h.clamp(0, 1),
    "clamp from below": lambda h: h.clamp(min=0),
    "clamp from above": lambda h: h.clamp(max=0),
    "clamp by a tensor": lambda h: h.clamp(min=torch.zeros(6)),
    "maximum": lambda h: torch.maximum(h, torch.zeros(6)),
    "minimum of two": lambda h: torch.minimum(h, 3 * h.flip(1)),
    "both": lambda h: torch.minimum(torch.maximum(h, torch.tensor(0.0)), torch.tensor(1.0)),
    "amax": lambda h: h + h.amax(1, keepdim=True),
    "max": lambda h: h + h.max(1, keepdim=True).values,
    "min": lambda h: h + h.min(1, keepdim=True).values,
}

MASK = torch.tensor([False, True, False, False, True, False])
BRANCHES = {
    "a fixed mask": lambda h: h.masked_fill(MASK, -math.inf).softmax(1),
    "an added mask": lambda h: ((h + torch.zeros(6).masked_fill(MASK, -math.inf)) / 0.1).softmax(1),
    "the least float": lambda h: h.masked_fill(MASK, torch.finfo(h.dtype).min).softmax(1),
    "a mask from the point": lambda h: h.masked_fill(h < h.mean(1, keepdim=True), -math.inf).softmax(1),
    "a mask by equality": lambda h: h.masked_fill(h.relu() == 0, 0.5),
    "a cast comparison": lambda h: h * (h > 0).long() + h.relu().bool(),
    "a logarithm": lambda h: torch.where(h > 0, h.log(), h),
    "several powers": lambda h: h ** torch.tensor([2.0, 3, 3, 1, 0, 2]),
}


@pytest.mark.parametrize("name", KINKS | BRANCHES)
def test_an_operator_has_torchs_slope_live_and_exported(name, export):
    module, x = without_biases(around((KINKS | BRANCHES)[name])), torch.randn(6, 3)
    x[0] = 0 if name in KINKS else x[0]
    assert_same(Network.from_torch(module, x), module, x)
    assert_same(Network.load(export(module, x)), module, x)
    if name in ("relu6", "clamp", "maximum") or name in BRANCHES:
        assert_same(Network.load(export(module, x, "older")), module, x)


def as_image(layer):
    return lambda h: layer(h.reshape(-1, 1, 2, 3)).flatten(1)[:, -6:]


def summed(equation, *shapes):
    operands = lambda h: (h.repeat(1, 6)[:, : math.prod(shape)].reshape(-1, *shape) for shape in shapes)
    return lambda h: torch.einsum(equation, *operands(h)).flatten(1).repeat(1, 6)[:, :6]


SHAPING = {
    "nearest": as_image(nn.Upsample((5, 4))),
    "bilinear": as_image(nn.Upsample(scale_factor=2.5, mode="bilinear")),
    "from corner to corner": as_image(nn.Upsample((3, 7), mode="bilinear", align_corners=True)),
    "a transposition": summed("bij->bji", (2, 3)),
    "a lone sum": summed("bij,bkl->bki", (2, 3), (3, 4)),
    "three operands": summed("bij,bjk,bk->bi", (2, 3), (3, 4), (4,)),
    "hidden axes": summed("...ik,...jk", (2, 3, 2), (1, 4, 2)),
}


@pytest.mark.parametrize("name", SHAPING)
def test_resizing_and_einsum(name, export):
    module, x = around(SHAPING[name]), torch.randn(6, 3)
    assert_same(Network.from_torch(module, x), module, x)
    assert_same(Network.load(export(module, x, "older")), module, x)


@pytest.mark.parametrize("is_causal", [False, True])
def test_fused_attention_as_one_operator(is_causal, export):
    def forward(m, x):
        queries, keys, values = m.layer(x[..., None]).tanh().reshape(-1, 3, 8, 2).transpose(1, 2).split([4, 2, 2], 1)
        mask = None if is_causal else (x > 0)[:, None, None]
        return F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=is_causal, enable_gqa=True)

    module, x = Custom(forward, layer=nn.Linear(1, 16)), torch.cat([torch.randn(5, 3), -torch.ones(1, 3)])
    path = export(module, x, opset_version=23)
    assert "Attention" in [node.op_type for node in onnx.load(path).graph.node]
    assert_same(Network.load(path), module, x)


def test_a_final_softmax_may_be_masked():
    logits, x = Custom(lambda m, x: m.net(x).masked_fill(MASK, -math.inf), net=perceptron(3, 5, 6)), torch.randn(7, 3)
    module = nn.Sequential(logits, nn.Softmax(1))
    assert_same(Network.from_torch(module, x), module, x, mapped=logits)


@pytest.mark.parametrize("zipmap", [False, True])
def test_a_binary_classifier_is_mapped_at_its_logit(zipmap, tmp_path):
    x = 30 * np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    fitted = MLPClassifier((8,), max_iter=300, random_state=0).fit(x, x[:, 0] > 0)
    onnx.save(to_onnx(fitted, x[:1], options={"zipmap": zipmap}), tmp_path / "m.onnx")
    network = Network.load(tmp_path / "m.onnx")
    assert_close(network(x), fitted.predict_proba(x))
    logit = Network.from_arrays(zip(fitted.coefs_, fitted.intercepts_, strict=True), "relu")
    assert_close(gradgram.kernel(network, x), gradgram.kernel(logit, x))


def test_large_numbers_that_cancel_are_taken_in_float64(export):
    module = Custom(lambda m, x: m.net((x + 1e10).relu() - 1e10), net=perceptron(1, 4, 1)).double()
    x = torch.tensor([[16.5], [0.25], [-1.0]], dtype=torch.float64)
    assert_same(Network.load(export(module, x)), module, x)
    assert_same(Network.from_torch(module, x), module, x)

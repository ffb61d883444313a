"""A module that changes between calls is never mapped as it was, and is traced no more than it must be."""

import gc
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import oracle
import pytest
import torch
from architectures import Custom, around
from oracle import assert_close, perceptron
from torch import nn

import gradgram
from gradgram._torch.traces import TRACES

GAIN = 1.0
config = ModuleType("config")


class Changing(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 1)
        self.frozen, self.twin = nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 3)
        self.unit, self.dropout = nn.LeakyReLU(0.1), nn.Dropout()
        self.register_buffer("order", torch.tensor([0, 1, 2]))
        self.register_buffer("temperature", torch.tensor(1.0))
        self.settings, self.shift, self.function = SimpleNamespace(scale=1.0), np.zeros(3), torch.tanh
        self.eval()

    def forward(self, x):
        x = GAIN * self.settings.scale * x[:, self.order] / self.temperature.item() + x.new_tensor(self.shift)
        hidden = self.unit(self.norm(self.first(x)))
        return self.last(self.dropout(self.function(self.frozen(self.twin(hidden)))))


def train(module):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
    module.train()(torch.randn(16, 3)).square().mean().backward()
    optimizer.step()
    module.eval()


def from_one_vector(module):
    vector = nn.utils.parameters_to_vector(module.parameters()).detach()
    nn.utils.vector_to_parameters(vector + torch.rand_like(vector), module.parameters())


NEW_VALUES = {
    "a training step": train,
    "through data": lambda m: m.first.weight.data.mul_(2),
    "through NumPy": lambda m: m.first.weight.detach().numpy().fill(0.3),
    "one vector": from_one_vector,
    "a state dict": lambda m: m.load_state_dict(Changing().state_dict()),
    "statistics": lambda m: m.norm.running_var.data.mul_(3),
    "a frozen weight": lambda m: m.frozen.weight.data.neg_(),
}

NEW_STRUCTURE = {
    "frozen": lambda m: m.first.requires_grad_(False),
    "thawed": lambda m: m.frozen.requires_grad_(),
    "a submodule": lambda m: setattr(m, "unit", nn.Sigmoid()),
    "a parameter": lambda m: setattr(m.last, "weight", nn.Parameter(torch.randn(1, 3))),
    "a transposed view": lambda m: setattr(m.first.weight, "data", m.first.weight.data.t()),
    "tied": lambda m: setattr(m.twin, "weight", m.first.weight),
    "a buffer": lambda m: setattr(m.norm, "running_mean", torch.ones(3)),
    "indices": lambda m: m.order.copy_(torch.tensor([2, 0, 1])),
    "a value read by Python": lambda m: m.temperature.fill_(3),
    "a layer's setting": lambda m: setattr(m.unit, "negative_slope", 0.7),
    "a function": lambda m: setattr(m, "function", torch.sin),
    "an object's setting": lambda m: setattr(m.settings, "scale", 2.0),
    "an array": lambda m: m.shift.fill(0.5),
    "a hook": lambda m: m.first.register_forward_hook(lambda _module, _inputs, output: 2 * output),
}


@pytest.mark.parametrize("name", NEW_VALUES | NEW_STRUCTURE)
def test_a_change_is_seen(name):
    module, x = Changing(), torch.randn(12, 3)
    before = gradgram.kernel(module, x)
    (NEW_VALUES | NEW_STRUCTURE)[name](module)
    traces, after = [*TRACES[module].values()], gradgram.kernel(module, x)
    assert ([*TRACES[module].values()] == traces) == (name in NEW_VALUES)
    assert not np.allclose(after, before, rtol=1e-3)
    assert_close(after, oracle.kernel(module, x))


def test_a_global_is_seen(monkeypatch):
    module, x = Changing(), torch.randn(12, 3)
    gradgram.kernel(module, x)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert_close(gradgram.kernel(module, x), oracle.kernel(module, x))


class Tempered(nn.Module):
    """Its number is wherever `read` finds it."""

    shared = 1.0

    def __init__(self, read):
        super().__init__()
        self.first, self.last, self.read = nn.Linear(3, 4), nn.Linear(4, 2), read
        self.cfg = SimpleNamespace(model=SimpleNamespace(t=1.0))

    def forward(self, x):
        return self.last(torch.tanh(self.first(x) / self.read(self)))


def closure():
    cell = [1.0]
    return lambda _: cell[0], lambda _, value: cell.__setitem__(0, value)


@pytest.mark.parametrize("value", [3.0, 1.001])
@pytest.mark.parametrize(
    "read, write",
    [
        (lambda m: m.cfg.model.t, lambda m, value: setattr(m.cfg.model, "t", value)),
        (lambda _: config.T, lambda _, value: setattr(config, "T", value)),
        (lambda m: m.shared, lambda _, value: setattr(Tempered, "shared", value)),
        closure(),
    ],
)
def test_a_number_is_seen_wherever_it_is_kept(read, write, value):
    module, x = Tempered(read), torch.randn(12, 3)
    for number in (1.0, value):
        write(module, number)
        assert_close(gradgram.kernel(module, x), oracle.kernel(module, x))


@pytest.mark.parametrize(
    "hide",
    [
        lambda m: nn.init.zeros_(m.last.weight),
        lambda m: nn.init.constant_(m.last.bias, 3000.0),
    ],
)
def test_a_change_that_the_outputs_hide_is_seen(hide):
    module, x = Tempered(lambda m: m.cfg.model.t), torch.randn(12, 3)
    hide(module)
    gradgram.kernel(module, x)
    module.cfg.model.t = 1.01
    assert_close(gradgram.kernel(module, x), oracle.kernel(module, x))


@pytest.mark.parametrize("side", ["x", "against"])
def test_a_change_is_seen_where_the_calls_points_lie(side):
    limit, layers = [100.0], oracle.perceptron(1, 4, 1)
    module = Custom(lambda m, x: m.layers(x.clamp(max=limit[0])), layers=layers)
    near, far = torch.linspace(0, 1, 9)[:, None], torch.linspace(0, 2, 2000)[:, None]
    x, against = (far, near) if side == "x" else (near, far)
    gradgram.kernel(module, x, against)
    limit[0] = 1.9
    assert_close(
        gradgram.kernel(module, x, against), oracle.gram(*(oracle.gradients(module, each) for each in (x, against)))
    )


def test_a_gradient_that_is_cut_later_is_refused():
    is_cut = [False]
    module, x = around(lambda h: h * (h.detach() if is_cut[0] else h)), torch.randn(9, 3)
    gradgram.kernel(module, x)
    is_cut[0] = True
    with pytest.raises(ValueError, match="detach"):
        gradgram.kernel(module, x)


def test_checking_a_module_moves_none_of_its_statistics():
    module, x = Changing(), torch.randn(12, 3)
    gradgram.kernel(module, x)
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    module.norm.train()
    with pytest.raises(ValueError, match=r"eval\(\)"):
        gradgram.kernel(module, x)
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)


def test_training_mode_is_seen():
    module, x = Changing(), torch.randn(12, 3)
    before = gradgram.kernel(module, x)
    module.dropout.train()
    with pytest.raises(ValueError, match="dropout"):
        gradgram.kernel(module, x)
    np.testing.assert_array_equal(gradgram.kernel(module.eval(), x), before)


def test_a_network_keeps_the_weights_that_it_was_made_with():
    module, x = Changing(), torch.randn(12, 3)
    network, expected = gradgram.Network.from_torch(module, x), module(x).detach()
    train(module)
    gradgram.Network.from_torch(module, x)
    assert_close(network(x), expected)


def test_a_trace_does_not_keep_its_module_alive():
    module = Changing()
    gradgram.Network.from_torch(module, torch.randn(2, 3))
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None


def test_a_compiled_module_is_checked_at_each_call_without_being_compiled():
    module, x = perceptron(3, 4, 1), torch.randn(5, 3)

    def refuse(*_):
        raise AssertionError("the module was compiled")

    compiled = torch.compile(module, backend=refuse)
    for unit in (nn.Tanh(), nn.Tanh(), nn.Sigmoid()):
        module[1] = unit
        assert_close(gradgram.kernel(compiled, x), oracle.kernel(module, x))

"""Modules of many kinds, against `torch.func`."""

import numpy as np
import oracle
import pytest
import torch
from architectures import ARCHITECTURES, FUNCTIONS, Critic, Custom, around, bare_matrices
from oracle import assert_close, perceptron
from torch import nn
from torch.utils.checkpoint import checkpoint

import gradgram
from gradgram import Network


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_has_the_kernel_of_torch_func(name):
    make, shapes = ARCHITECTURES[name]
    module, inputs = make(), tuple(torch.randn(24, *shape) for shape in shapes)
    expected = oracle.kernel(module, *inputs)
    assert_close(gradgram.kernel(module, inputs, backend="reference"), expected, 1e-12)
    assert_close(gradgram.kernel(module, inputs), expected)

    network = Network.from_torch(module, inputs if name == "set" else None)
    assert_close(network(*inputs), module(*inputs).detach().reshape(24, -1))
    assert_close(gradgram.interference(network, inputs), expected / expected.diagonal()[:, None])
    assert network.tensors.keys() == {name for name, each in module.named_parameters() if each.requires_grad}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_the_kernel_of_torch_func(name):
    module, x = around(FUNCTIONS[name]).double(), 2 * torch.randn(24, 3)
    assert_close(gradgram.kernel(module, x, backend="reference"), oracle.kernel(module, x), 1e-12)


def test_hardsigmoid_whose_slope_torch_has_only_in_float32():
    module, x = around(nn.Hardsigmoid()), 4 * torch.randn(24, 3)
    assert_close(gradgram.kernel(module, x), oracle.kernel(module, x))


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1)])
def test_maps_are_taken_before_a_final_softmax(last):
    logits, x = perceptron(3, 8, 4), torch.randn(10, 3)
    module = nn.Sequential(logits, last)
    assert_close(Network.from_torch(module)(x), module(x).detach())
    assert_close(gradgram.kernel(module, x), oracle.kernel(logits, x))


def test_cdist_which_torch_func_does_not_batch_rightly():
    module, x = around(lambda h: torch.cdist(h, torch.eye(6))), torch.randn(24, 3)
    spelt_out = Custom(lambda m, x: m.last((m.first(x)[:, None] - torch.eye(6)).norm(dim=2)), **module._modules)
    assert_close(gradgram.kernel(module, x), oracle.kernel(spelt_out, x))


def test_a_saturated_output_is_not_taken_for_a_cut_gradient():
    module, x = perceptron(3, 8, 2).append(nn.Sigmoid()), torch.randn(10, 3)
    nn.init.constant_(module[2].bias, 13)
    assert_close(gradgram.kernel(module, x, backend="reference"), oracle.kernel(module, x))


def test_dense_layers_keep_the_fast_path():
    kinds = [kind for kind, *_ in Network.from_torch(perceptron(3, 8, 2)).layers]
    assert kinds == ["input", "dense", "tanh", "dense"]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_a_module_may_be_of_any_float_type(dtype):
    module, x = perceptron(3, 16, 16, 2).to(dtype), torch.randn(10, 3).to(dtype)
    assert_close(gradgram.kernel(module, x), oracle.kernel(module, x))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_mode_does_not_matter(mode):
    module, x = perceptron(3, 8, 2), torch.randn(10, 3)
    with mode():
        found = gradgram.kernel(module, x)
    assert_close(found, oracle.kernel(module, x))


def test_several_inputs_may_come_joined():
    critic, state, action = Critic(), torch.randn(9, 5), torch.randn(9, 2)
    assert_close(gradgram.kernel(critic, torch.cat([state, action], 1)), oracle.kernel(critic, state, action))


def test_inputs_that_can_be_cut_up_in_several_ways_need_an_example():
    class Scaled(Critic):
        def forward(self, state, action):
            return super().forward(state, 2 * action)

    module, inputs = Scaled(), (torch.randn(9, 5), torch.randn(9, 2))
    with pytest.raises(ValueError, match="example"):
        Network.from_torch(module)
    assert_close(Network.from_torch(module, inputs)(inputs)[:, 0], module(*inputs).detach())


def test_one_of_several_results_is_chosen_and_the_others_may_be_anything():
    def forward(m, x):
        return {"action": torch.randn_like(x).cumsum(1) + x, "value": m.value(x)}

    module, x = Custom(forward, value=perceptron(3, 4, 1)), torch.randn(6, 3)
    with pytest.raises(ValueError, match=r"\['action', 'value'\].*part="):
        Network.from_torch(module)
    assert_close(gradgram.kernel(Network.from_torch(module, part="value"), x), oracle.kernel(module.value, x))


def residual(m, x):
    x = x.requires_grad_()
    (slopes,) = torch.autograd.grad(m.net(x).sum(), x, create_graph=True)
    (curvatures,) = torch.autograd.grad(slopes[:, 0].sum(), x, create_graph=True)
    return slopes[:, 1] - 0.1 * curvatures[:, 0]


def slopes_for_its_caller(m, x):
    y = m.net(x)
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]


def normal(m, x):
    mean = m.net(x)
    return torch.distributions.Normal(mean, mean.exp(), validate_args=True).log_prob(x[:, :1])


FORWARDS = {
    "a residual": residual,
    "slopes": slopes_for_its_caller,
    "jvp": lambda m, x: torch.func.jvp(m.net, (x,), (torch.ones_like(x),))[1],
    "a hessian": lambda m, x: torch.func.vmap(torch.func.hessian(m.net))(x),
    "a normal": normal,
    "a categorical": lambda m, x: torch.distributions.Categorical(logits=m.net(x) * x).entropy(),
    "a checkpoint": lambda m, x: checkpoint(m.net, x, use_reentrant=False),
}


@pytest.mark.parametrize("unit", [nn.Tanh, nn.SiLU, nn.Softplus, nn.GELU])
@pytest.mark.parametrize("name", FORWARDS)
def test_a_forward_may_differentiate_and_build_distributions(name, unit):
    module, x = Custom(FORWARDS[name], net=perceptron(2, 5, 5, 1, unit=unit)).double(), torch.randn(6, 2).double()
    expected = oracle.by_autograd(lambda x: module(x.requires_grad_()), module.parameters(), x)
    for _ in range(2):
        assert_close(gradgram.kernel(module, x), expected)


def test_a_distribution_has_parts():
    module = Custom(lambda m, x: torch.distributions.Normal(m.net(x), 1.0), net=perceptron(3, 4, 2))
    x = torch.randn(5, 3)
    with pytest.raises(ValueError, match="'loc', 'scale'"):
        Network.from_torch(module, x)
    assert_close(gradgram.kernel(Network.from_torch(module, x, part="loc"), x), oracle.kernel(module.net, x))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_is_unrolled(kind):
    module, x = Custom(lambda m, x: m.cells(x)[0][:, -1], cells=kind(2, 3, batch_first=True)), torch.randn(5, 4, 2)
    assert_close(gradgram.kernel(module, x), oracle.by_autograd(module, module.parameters(), x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("before", [nn.Identity(), nn.Linear(3, 3)])
def test_reentrant_checkpointing_is_named(before):
    module = Custom(
        lambda m, x: checkpoint(m.net, m.before(x), use_reentrant=True), before=before, net=perceptron(3, 4, 1)
    )
    with pytest.raises(ValueError, match="use_reentrant=False"):
        Network.from_torch(module, torch.randn(4, 3))


def through_numpy(hidden):
    return hidden + torch.from_numpy(np.sin(hidden.detach().numpy()))


def without_gradient(hidden):
    with torch.no_grad():
        gate = hidden.sigmoid()
    return hidden * gate


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda h: h.sort().values, "sort"),
        (torch.lgamma, "lgamma"),
        (lambda h: h if h.sum() > 0 else -h, "Python value"),
        (lambda h: h * h[h > 0].sum(), "indexes"),
        (nn.Dropout(), r"random.*eval\(\)"),
        (lambda h: h - h.mean(0), "that point alone"),
        (through_numpy, "outputs differ"),
        (lambda h: h * h.detach(), "gradient by first"),
        (without_gradient, "gradient by first"),
    ],
)
def test_what_cannot_be_taken_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        Network.from_torch(around(function))


def test_the_layer_that_cannot_be_taken_is_named():
    module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.FractionalMaxPool2d(1, 1), nn.Flatten(), nn.Linear(2, 1))
    with pytest.raises(ValueError, match="FractionalMaxPool2d '1'"):
        gradgram.kernel(module, torch.randn(5, 1, 4, 4))
    with pytest.raises(ValueError, match="Conv2d"):
        Network.from_torch(module)


def test_a_module_in_training_mode_is_refused_and_left_as_it_was():
    def replacing(m, x):
        m.mean = 0.9 * m.mean + 0.1 * x.mean(0)
        return m.layer(x - m.mean)

    batch_norm = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    spectral_norm = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4))
    for module in [batch_norm, spectral_norm, Custom(replacing, mean=torch.zeros(3), layer=nn.Linear(3, 1))]:
        before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        with pytest.raises(ValueError, match=r"eval\(\)"):
            Network.from_torch(module)
        assert all(each.training for each in module.modules())
        torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)


def test_tracing_leaves_gradients_and_random_numbers_alone():
    module = perceptron(3, 4, 1)
    state = torch.get_rng_state()
    Network.from_torch(module)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(parameter.grad is None for parameter in module.parameters())


def test_a_frozen_module_is_refused():
    with pytest.raises(ValueError, match="requires_grad_"):
        Network.from_torch(perceptron(3, 4, 1).requires_grad_(False))


def test_weights_keep_the_modules_layout():
    module, x = bare_matrices(), torch.randn(5, 3)
    network, jacobians = Network.from_torch(module), oracle.jacobians(module, x)
    for name, values in network.tensors.items():
        np.testing.assert_array_equal(values, module.get_parameter(name).detach())
    assert_close(network.gradients(x, 1), np.concatenate([jacobians[name][:, 1] for name in network.tensors], axis=1))


def test_a_localized_network_is_written_back():
    module, x = bare_matrices(), torch.randn(20, 3)
    before = gradgram.localization(module, x)
    local = gradgram.localize(module, x, untrained=True, iterations=50)
    assert gradgram.localization(module, x) == before
    local.copy_to(module)
    assert 1 / np.mean(oracle.interference(module, x) ** 2) > 1.5 * before
    assert_close(module(x).detach(), local(x))


def test_weights_are_not_written_into_another_architecture():
    network, other = Network.from_torch(perceptron(3, 8, 1)), perceptron(3, 8, 1, unit=nn.ReLU)
    before = other[0].weight.clone()
    with pytest.raises(ValueError, match="would not compute"):
        network.copy_to(other)
    assert torch.equal(other[0].weight, before)
    with pytest.raises(ValueError, match="no parameter 0.weight"):
        network.copy_to(perceptron(3, 9, 1))

"""What `torch.save` and TorchScript write: whole modules, state dicts and optimizers."""

import copy

import oracle
import pytest
import torch
from oracle import assert_close, assert_same, perceptron
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

import gradgram
from gradgram import Network

pytestmark = pytest.mark.filterwarnings("ignore")


class Sine(nn.Module):
    def __init__(self, omega=30.0):
        super().__init__()
        self.omega = omega

    def forward(self, x):
        return torch.sin(self.omega * x)


class ReLU(Sine):
    """Not what its name says."""


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Wrapper(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.net = nn.Sequential(*layers)

    def forward(self, x):
        return self.net(x)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.last = nn.Linear(3, 4), nn.Linear(4, 4, bias=False), nn.Linear(7, 2)
        self.register_buffer("mean", torch.randn(3))

    def forward(self, x):
        hidden = F.leaky_relu(self.first((x - self.mean) / 2), 0.2)
        hidden = hidden + torch.tanh(self.second(hidden))
        return 2 * torch.tanh(self.last(torch.cat([hidden, x], 1)))


def pickled(thing, path):
    torch.save(thing, path)


def streamed(thing, path):
    torch.save(thing, path, _use_new_zipfile_serialization=False)


# TorchScript is no longer among torch's public names, but its files are still about.
def scripted(module, path):
    torch.jit._script.script(module).save(str(path))


def traced(module, path):
    torch.jit._trace.trace(module, torch.randn(2, 3)).save(str(path))


@pytest.fixture
def load(tmp_path):
    def round_trip(thing, save=pickled, **options):
        save(thing, tmp_path / "m.pt")
        return Network.load(tmp_path / "m.pt", **options)

    return round_trip


def reused():
    layer, unit = nn.Linear(3, 3), nn.Tanh()
    return nn.Sequential(layer, unit, layer, unit, nn.Linear(3, 2))


def many_units():
    units = [
        nn.LeakyReLU(0.3),
        nn.ELU(0.5),
        nn.GELU("tanh"),
        nn.Softplus(2.0),
        nn.Mish(),
        nn.SELU(),
        nn.ReLU6(),
        nn.CELU(2.0),
        nn.Hardtanh(-0.2, 0.3),
        nn.PReLU(3),
        nn.LogSigmoid(),
        nn.Hardswish(),
        nn.SiLU(),
        nn.LayerNorm(3, eps=0.1),
        nn.Dropout(),
    ]
    return nn.Sequential(nn.Flatten(), *(nn.Sequential(nn.Linear(3, 3), unit) for unit in units))


SEQUENCES = {
    "a final sigmoid": lambda: perceptron(3, 4, 1).append(nn.Sigmoid()),
    "one layer in two places": reused,
    "many units": many_units,
    "a frozen layer": lambda: nn.Sequential(nn.Linear(3, 4).requires_grad_(False), nn.Tanh(), nn.Linear(4, 2)),
    "two layers in a row": lambda: nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 4), nn.ReLU(True), nn.Linear(4, 1)),
}


@pytest.mark.parametrize("save", [pickled, streamed, scripted, traced])
@pytest.mark.parametrize("name", SEQUENCES)
def test_a_whole_module_has_the_layers_that_its_file_names(name, save, load):
    module = SEQUENCES[name]().eval()
    assert_same(load(module, save), module, torch.randn(6, 3))


@pytest.mark.parametrize("save", [pickled, traced])
def test_batch_normalization_and_a_final_softmax(save, load):
    logits = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 3))
    logits(torch.randn(20, 3) + 1)
    module = nn.Sequential(logits, nn.Softmax(1)).eval()
    assert_same(load(module, save), module, torch.randn(6, 3), mapped=logits)


@pytest.mark.parametrize("save", [scripted, traced])
def test_torchscript_has_the_code_of_a_users_own_class(save, load):
    module = Residual()
    assert_same(load(module, save), module, torch.randn(6, 3))


@pytest.mark.parametrize("save", [pickled, scripted, traced])
def test_options_that_contradict_the_file_are_refused(save, load):
    module = SEQUENCES["a final sigmoid"]()
    assert_same(load(module, save, activation="tanh", output_activation="sigmoid"), module, torch.randn(4, 3))
    with pytest.raises(ValueError, match="has tanh between its layers, not relu"):
        load(module, save, activation="relu")
    with pytest.raises(ValueError, match="ends in sigmoid, not tanh"):
        load(module, save, output_activation="tanh")


@pytest.mark.parametrize("unit", [Sine, ReLU])
def test_a_users_own_activation_is_not_taken_by_its_name(unit, load):
    module = perceptron(3, 4, 4, 1, unit=unit).double()
    x = torch.randn(5, 3).double()
    assert_close(gradgram.kernel(load(module, activation="sin:30"), x, backend="reference"), oracle.kernel(module, x))
    with pytest.raises(ValueError, match=f"{unit.__name__} '1'; name it with activation="):
        load(module)
    module[1].omega = 1.0
    with pytest.raises(ValueError, match="differs from"):
        load(module, activation="sin:30")


def test_a_users_own_container_is_a_chain_unless_its_layers_say_otherwise(load):
    module, x = Wrapper(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1), nn.Tanh()), torch.randn(5, 3)
    assert_same(load(module, part="net"), module, x)
    assert_same(load({"actor": module}, activation="tanh", output_activation="tanh"), module, x)
    for options in [{}, {"activation": "tanh"}, {"activation": "relu", "output_activation": "tanh"}]:
        with pytest.raises(ValueError, match="part= net"):
            load(module, **options)


def test_what_a_file_cannot_say_is_refused(load):
    pruned = perceptron(3, 4, 1)
    prune.l1_unstructured(pruned[0], "weight", 0.5)
    with pytest.raises(ValueError, match="hook.*ONNX"):
        load(pruned, activation="tanh")
    with pytest.raises(ValueError, match="code of .*Doubled '0'.*state dict"):
        load(nn.Sequential(Doubled(3, 4), nn.Tanh(), nn.Linear(4, 1)), activation="tanh")
    with pytest.raises(ValueError, match="softmax is not supported.*ONNX"):
        load(nn.Sequential(nn.Linear(3, 4), nn.Softmax(0)))
    with pytest.raises(ValueError, match="Softshrink '1' is not supported.*ONNX"):
        load(perceptron(3, 4, 1, unit=nn.Softshrink), activation="tanh")
    with pytest.raises(ValueError, match="softshrink is not supported.*ONNX"):
        load(perceptron(3, 4, 1, unit=nn.Softshrink), traced)


def test_a_state_dict_may_end_in_an_activation(load):
    module = perceptron(3, 8, 2, unit=nn.ReLU).append(nn.Tanh())
    assert_same(load(module.state_dict(), activation="relu", output_activation="tanh"), module, torch.randn(5, 3))


def test_a_learners_file_does_not_pass_for_a_plain_module(tmp_path):
    module, x = perceptron(1, 4, 1).double(), torch.linspace(100, 200, 50).double()[:, None]
    for trained in (True, False):
        learner = gradgram.OnlineLearner(module, trained=trained)
        learner.update(x, x / 100)
        learner.save(tmp_path / f"{trained}.safetensors")
        assert_close(Network.load(tmp_path / f"{trained}.safetensors")(x), learner.predict(x))
    with pytest.raises(RuntimeError, match="scaling"):
        module.load_state_dict(load_file(tmp_path / "False.safetensors"))
    module.load_state_dict(load_file(tmp_path / "True.safetensors"))
    assert_close(module(x).detach(), Network.load(tmp_path / "True.safetensors")(x))


@pytest.mark.parametrize("name", ["m.h5", "m.PT", "m.npz"])
def test_a_model_is_not_saved_under_another_formats_name(name, tmp_path):
    with pytest.raises(ValueError, match="end the name in .safetensors"):
        Network.mlp([1, 1]).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


# Optimizers

X = torch.linspace(-2, 2, 24).reshape(8, 3).sin()


def stepped(optimizer, *modules):
    """Its state dict, after steps of sizes that no other optimizer has."""
    for _ in range(3):
        optimizer.zero_grad()
        sum((module(torch.randn(5, 3)) * 30 * torch.rand(1)).square().sum() for module in modules).backward()
        optimizer.step()
    return optimizer


def adam(module, parameters=None, **options):
    return stepped(torch.optim.Adam(parameters or module.parameters(), **options), module)


def assert_steps(network, module, optimizer, choice="saved"):
    """The kernel is Σ s g′ g″, with each s worked out here from the optimizer's own state."""
    expected = 0.0
    for name, jacobian in oracle.jacobians(module, X).items():
        parameter = module.get_parameter(name)
        for group in (group for group in optimizer.param_groups if any(parameter is own for own in group["params"])):
            state = optimizer.state[parameter]
            squares = state["exp_avg_sq"].double() / (1 - group["betas"][1] ** state["step"].item())
            sizes = group["lr"] / (squares.sqrt() + group["eps"])
            expected = expected + oracle.gram(jacobian * sizes.flatten().numpy(), jacobian)
    assert_close(gradgram.kernel(network, X, optimizer=choice), expected)


@pytest.fixture
def checkpoint(load):
    def round_trip(part=None, **things):
        return load({key: thing.state_dict() for key, thing in things.items()}, activation="tanh", part=part)

    return round_trip


def pair(named=False):
    modules = [perceptron(3, 4, 1) for _ in range(2)]
    return *modules, *(adam(each, list(each.named_parameters()) if named else None) for each in modules)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        "actor critic actor_optimizer critic_optimizer",
        "netG netD optimizerG optimizerD",
        "generator_state_dict discriminator_state_dict gen_opt disc_opt",
        "q1 q2 q1_optim q2_optim",
        "actor critic pi_optimizer critic_optimizer",
    ],
)
def test_the_keys_say_whose_an_optimizer_is(keys, named, checkpoint):
    things, keys = pair(named), keys.split()
    saved = {keys[place]: things[place] for place in (0, 3, 1, 2)}
    for own in (0, 1):
        assert_steps(checkpoint(keys[own], **saved), things[own], things[2 + own])


@pytest.mark.parametrize("named", [False, True])
def test_where_the_keys_do_not_say_the_user_does(named, checkpoint):
    actor, critic, first, second = pair(named)
    network = checkpoint("critic", actor=actor, critic=critic, one=second, two=first)
    with pytest.raises(ValueError, match=r"ambiguous.*\(one, two\)"):
        gradgram.kernel(network, X, optimizer="saved")
    assert_steps(network, critic, second, "one")
    with pytest.raises(ValueError, match="ambiguous"):
        gradgram.kernel(checkpoint(actor=actor, critic_optimizer=second), X, optimizer="saved")


def test_two_networks_in_one_state_dict(checkpoint):
    actor, critic, first, second = pair()
    agent = nn.ModuleDict({"actor": actor, "critic": critic, "critic_target": copy.deepcopy(critic)})
    saved = {"agent": agent, "critic_optimizer": second, "actor_optimizer": first}
    for part, module, optimizer in [("actor", actor, first), ("critic", critic, second)]:
        assert_steps(checkpoint(part, **saved), module, optimizer)
    with pytest.raises(ValueError, match="another network"):
        gradgram.kernel(checkpoint("critic_target", **saved), X, optimizer="saved")


def test_one_optimizer_for_two_state_dicts(checkpoint):
    actor, critic = perceptron(3, 4, 2), perceptron(3, 4, 1)
    both = stepped(torch.optim.Adam([*critic.parameters(), *actor.parameters()]), actor, critic)
    for part, module in [("actor", actor), ("critic", critic)]:
        assert_steps(checkpoint(part, actor=actor, critic=critic, optimizer=both), module, both)


def test_one_of_two_equal_layers_is_ambiguous_without_names(checkpoint):
    module = perceptron(3, 3, 3)
    with pytest.raises(ValueError, match="ambiguous.*named_parameters"):
        gradgram.kernel(
            checkpoint(model=module, optimizer=adam(module, list(module[2].parameters()))), X, optimizer="saved"
        )
    optimizer = adam(module, list(module.named_parameters())[2:])
    assert_steps(checkpoint(model=module, optimizer=optimizer), module, optimizer)


@pytest.mark.parametrize(
    "groups",
    [
        lambda own: [{"params": own[::2], "weight_decay": 0.1}, {"params": own[1::2]}],
        lambda own: [{"params": own[-2:], "lr": 0.1}, {"params": own[:-2]}],
        lambda own: [{"params": own[1::2]}, {"params": own[::2], "lr": 0.03}],
    ],
)
def test_groups_may_come_in_any_order(groups, checkpoint):
    module = perceptron(3, 4, 4, 4, 2)
    optimizer = adam(module, groups(list(module.parameters())))
    assert_steps(checkpoint(model=module, optimizer=optimizer), module, optimizer)


@pytest.mark.parametrize("key, average", [("ema", copy.deepcopy), ("smooth", torch.optim.swa_utils.AveragedModel)])
def test_an_averaged_copy_is_not_what_was_trained(key, average, checkpoint):
    module = perceptron(3, 4, 1)
    saved = {key: average(module), "model": module, "optimizer": adam(module)}
    assert_steps(checkpoint("model", **saved), module, saved["optimizer"])


@pytest.mark.parametrize("kind", [torch.optim.Muon, torch.optim.SGD, torch.optim.Adafactor])
def test_another_optimizer_beside_adam_is_refused(kind, checkpoint):
    module = perceptron(3, 4, 2)
    own = list(module.parameters())
    saved = {"model": module, "first": stepped(kind(own[::2], lr=1e-4), module), "second": adam(module, own[1::2])}
    with pytest.raises(ValueError, match="'first', which is not Adam"):
        gradgram.kernel(checkpoint(**saved), X, optimizer="saved")


def test_frozen_layers_in_an_optimizer_have_no_step(checkpoint):
    module = perceptron(3, 3, 3)
    module[0].requires_grad_(False)
    optimizer = adam(module)
    assert_steps(checkpoint(model=module, optimizer=optimizer), module, optimizer)

"""Stable-Baselines3's policies, saved and live, against their own actions and gradients."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from oracle import assert_close, by_autograd
from sb3_contrib import ARS, QRDQN, TQC
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from test_checkpoints import ReLU, Sine
from torch import nn

import gradgram
from gradgram import Network

pytestmark = pytest.mark.filterwarnings("ignore")


def small(**others):
    """New each time, since the algorithms add to it."""
    return {"net_arch": [8, 8]} | others


class Pixels(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (1, 4, 4), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)


class Camera(gymnasium.Env):
    """Its images have their channels last, so the algorithms turn them about."""

    observation_space = gymnasium.spaces.Box(0, 255, (36, 44, 2), np.uint8)

    def __init__(self, is_discrete=True):
        self.action_space = gymnasium.spaces.Discrete(3) if is_discrete else gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, **_):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def seeing(**others):
    return small(features_extractor_kwargs={"features_dim": 12}, **others)


def frames():
    return torch.randint(256, (4, 2, 36, 44)).float()


@pytest.fixture
def load(tmp_path):
    def round_trip(model, part, **options):
        model.save(tmp_path / "m.zip")
        return Network.load(tmp_path / "m.zip", part=part, **options)

    return round_trip


def assert_same(network, model, function, x):
    assert_close(network(x), function(x).detach().reshape(len(x), -1))
    assert_close(gradgram.kernel(network, x), by_autograd(function, model.policy.parameters(), x))


def acting(model):
    return partial(model.policy._predict, deterministic=True)


def enlarged(model):
    """With actions that reach far into tanh."""
    for parameter in model.policy.parameters():
        nn.init.normal_(parameter, std=0.5)
    return model


SQUASHED = {"use_sde": True, "policy_kwargs": small(squash_output=True)}
ACTORS = {
    "ars": (partial(ARS, "MlpPolicy"), "action_net"),
    "ars, not squashed": (partial(ARS, "MlpPolicy", policy_kwargs={"squash_output": False}), "action_net"),
    "linear ars": (partial(ARS, "LinearPolicy"), "action_net"),
    "ppo": (partial(PPO, "MlpPolicy", policy_kwargs=small()), "action_net"),
    "ppo with sde": (partial(PPO, "MlpPolicy", use_sde=True, policy_kwargs=small()), "action_net"),
    "squashed ppo": (partial(PPO, "MlpPolicy", **SQUASHED), "action_net"),
    "squashed a2c": (partial(A2C, "MlpPolicy", **SQUASHED), "action_net"),
    "sac": (partial(SAC, "MlpPolicy", buffer_size=9, policy_kwargs=small()), "actor"),
    "sac with sde": (partial(SAC, "MlpPolicy", buffer_size=9, use_sde=True, policy_kwargs=small()), "actor"),
    "tqc": (partial(TQC, "MlpPolicy", buffer_size=9, policy_kwargs=small()), "actor"),
    "td3": (partial(TD3, "MlpPolicy", buffer_size=9, policy_kwargs=small()), "actor"),
}


@pytest.mark.parametrize("name", ACTORS)
def test_an_actor_gives_the_policys_own_action(name, load):
    make, part = ACTORS[name]
    model, x = enlarged(make("Pendulum-v1")), torch.randn(6, 3)
    assert_same(load(model, part), model, acting(model), x)
    live = Network.from_torch(model.policy, x, part=0 if isinstance(model, PPO | A2C) else None)
    assert_same(live, model, acting(model), x)


def test_live_values_and_critics():
    ppo, sac, x = PPO("MlpPolicy", "CartPole-v1"), ACTORS["sac"][0]("Pendulum-v1"), torch.randn(5, 4)
    assert_same(Network.from_torch(ppo.policy, x, part=1), ppo, ppo.policy.predict_values, x)
    assert_same(Network.from_torch(sac.actor), sac, acting(sac), x[:, :3])
    critic = Network.from_torch(sac.critic, (x[:, :3], x[:, 3:]), part=1)
    assert_same(critic, sac, lambda x: sac.critic(x[:, :3], x[:, 3:])[1], x)


@pytest.mark.parametrize("normalize", [True, False])
def test_pixels_are_scaled_as_the_policy_scales_them(normalize, load):
    model = DQN("MlpPolicy", Pixels(), buffer_size=9, policy_kwargs=small(normalize_images=normalize))
    assert_same(load(model, "q_net"), model, model.q_net, torch.randint(256, (5, 1, 4, 4)).float())


@pytest.mark.parametrize("normalize", [True, False])
def test_a_convolutional_dqn_and_its_optimizer(normalize, load):
    settings = {"buffer_size": 20, "learning_starts": 4, "policy_kwargs": seeing(normalize_images=normalize)}
    model, x = DQN("CnnPolicy", Camera(), **settings).learn(12), frames()
    assert_same(load(model, "q_net"), model, model.q_net, x)
    expected = gradgram.kernel(model.q_net, x, optimizer=model.policy.optimizer)
    assert_close(gradgram.kernel(load(model, "q_net"), x, optimizer="saved"), expected)


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_convolutional_actor_and_critic(is_shared, load):
    ppo, x = PPO("CnnPolicy", Camera(False), policy_kwargs=seeing(share_features_extractor=is_shared)), frames()
    assert_same(load(ppo, "action_net"), ppo, acting(ppo), x)
    assert_same(load(ppo, "value_net"), ppo, ppo.policy.predict_values, x)

    sac = SAC("CnnPolicy", Camera(False), buffer_size=9, policy_kwargs=seeing(share_features_extractor=is_shared))
    assert_same(load(sac, "actor"), sac, acting(sac), x)
    if is_shared:
        with pytest.raises(ValueError, match="does not train the extractor"):
            load(sac, "critic.qf1")
    else:
        joined = torch.cat([x.flatten(1), torch.rand(4, 2)], 1)
        value = lambda row: sac.critic(row[:, :-2].reshape(-1, 2, 36, 44), row[:, -2:])[1]
        assert_same(load(sac, "critic.qf1"), sac, value, joined)


@pytest.mark.parametrize("unit", [nn.Mish, nn.SELU, nn.ReLU6, nn.LeakyReLU, nn.Hardtanh, nn.Identity])
def test_torchs_own_activations_are_known(unit, load):
    model = enlarged(
        QRDQN("MlpPolicy", "CartPole-v1", buffer_size=9, policy_kwargs=small(activation_fn=unit, n_quantiles=2))
    )
    assert_same(load(model, "quantile_net"), model, model.quantile_net, 4 * torch.randn(5, 4))


@pytest.mark.parametrize("unit", [Sine, ReLU, partial(Sine, 30.0), lambda: Sine()])
def test_any_other_activation_must_be_named(unit, load):
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=9, policy_kwargs={"net_arch": [8], "activation_fn": unit})
    assert_same(load(model, "q_net", activation="sin:30"), model, model.q_net, torch.randn(5, 4))
    with pytest.raises(ValueError, match="pass activation="):
        load(model, "q_net")


def test_an_activation_that_the_file_contradicts_is_refused(load):
    with pytest.raises(ValueError, match="has relu between its layers, not tanh"):
        load(DQN("MlpPolicy", "CartPole-v1", buffer_size=9), "q_net", activation="tanh")


@pytest.mark.parametrize(
    "kind, parts", [(SAC, {"actor": "actor", "critic.qf1": "critic"}), (TD3, {"critic.qf0": "critic"})]
)
def test_each_part_has_its_own_optimizer(kind, parts, load):
    model = kind(
        "MlpPolicy", "Pendulum-v1", buffer_size=99, learning_starts=5, batch_size=8, policy_kwargs=small()
    ).learn(12)
    for part, owner in parts.items():
        module = getattr(model, owner)
        live, x = model.policy.get_submodule(part), torch.randn(5, 3 if part == "actor" else 4)
        expected = gradgram.kernel(live, x, optimizer=module.optimizer)
        assert_close(gradgram.kernel(load(model, part), x, optimizer="saved"), expected)


def test_a_normalized_policy_says_so(load):
    environment = VecNormalize(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]))
    notes = [load(A2C("MlpPolicy", each).learn(5), "value_net").notes for each in (environment, "CartPole-v1")]
    assert ["VecNormalize" in "".join(each) for each in notes] == [True, False]


def test_a_bare_policys_last_layer_does_not_pass_for_the_policy(tmp_path):
    PPO("MlpPolicy", "Pendulum-v1", policy_kwargs=small()).policy.save(tmp_path / "policy.pt")
    with pytest.raises(ValueError, match="only the last layer.*zip"):
        Network.load(tmp_path / "policy.pt", part="action_net")


def test_an_off_policy_algorithm_is_not_taken_for_a_normalized_one(load):
    model = DQN("MlpPolicy", "MountainCar-v0", policy_kwargs=small()).learn(20)
    assert not any("VecNormalize" in note for note in load(model, "q_net").notes)

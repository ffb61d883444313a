//! Stable-Baselines3's archives.

use gradgram::{Function, Network};
use serde_json::{Value as Json, json};

use crate::common::assert_close;
use crate::pickle::{Py, adam, dict, layers, optimizer, tensor};
use crate::{assert_same, assert_says, load, load_with, mlp, outputs, zip};

fn members(family: &str, settings: Json, policy: Vec<(String, Py)>, optimizer: Py) -> Vec<(String, Vec<u8>)> {
    let data = json!({
        "policy_class": {"__module__": format!("{family}.policies")},
        "policy_kwargs": settings,
        "observation_space": {"low": "[-1.2e+00\n -3.4028235e+38]", "high": "[0.6  inf]"},
        "action_space": {"low": "[-2.]", "high": "[2.]"},
        "num_timesteps": 5000,
        "max_grad_norm": "unbounded",
    });
    let data = serde_json::to_string_pretty(&data).unwrap().replace("\"unbounded\"", "Infinity");
    let files =
        [("data", data.into()), ("policy.pth", dict(policy).streamed()), ("policy.optimizer.pth", optimizer.zipped())];
    files.map(|(name, contents)| (name.to_owned(), contents)).into()
}

fn q_network(activation: Function) -> Network {
    mlp(&[2, 4, 3], activation)
}

pub fn dqn(family: &str, settings: Json) -> Vec<(String, Vec<u8>)> {
    let network = q_network(Function::Relu);
    let mut target = network.clone();
    target.parameters_mut().iter_mut().for_each(|weight| *weight += 1.0);
    let policy = [
        layers(&network, &["q_net.q_net.0", "q_net.q_net.2"]),
        layers(&target, &["q_net_target.q_net.0", "q_net_target.q_net.2"]),
    ];
    members(family, settings, policy.concat(), adam(&network, 8, 0.5))
}

#[test]
fn a_dqn_has_two_parts_bounds_and_step_sizes() {
    let file = zip(&dqn("stable_baselines3.dqn", json!({})));
    assert_says(load(&file).unwrap_err(), &["`LoadOptions::part`: q_net, q_net_target"]);
    assert_says(load_with(&file, None, Some("actor")).unwrap_err(), &["the parts are q_net, q_net_target"]);
    let model = load_with(&file, None, Some("q_net")).unwrap();
    assert_same(&model.network, &q_network(Function::Relu));
    assert_eq!(model.bounds, Some(vec![-1.2..0.6, f64::NEG_INFINITY..f64::INFINITY]));
    assert_eq!((model.training_step, model.step_sizes.unwrap().values[1]), (Some(5000), 0.4));
    assert!(load_with(&file, None, Some("q_net_target")).unwrap().step_sizes.is_err());
}

#[test]
fn the_activation_follows_from_the_class_and_its_arguments() {
    let network = |family, settings, given| {
        load_with(&zip(&dqn(family, settings)), given, Some("q_net")).map(|model| model.network)
    };
    let elu = json!({"activation_fn": "<class 'torch.nn.modules.activation.ELU'>"});
    assert_same(&network("stable_baselines3.dqn", elu, None).unwrap(), &q_network(Function::Elu(1.0)));
    assert_says(network("my_own", json!({}), None).unwrap_err(), &["pass `LoadOptions::activation`"]);
    assert_same(&network("my_own", json!({}), Some(Function::Gelu)).unwrap(), &q_network(Function::Gelu));
    let extractor = json!({"features_extractor_class": "<class 'my_own.Whitening'>"});
    assert_says(network("stable_baselines3.dqn", extractor, None).unwrap_err(), &["not a plain MlpPolicy", "ONNX"]);
}

#[test]
fn an_actor_critic_runs_through_its_trunks() {
    let value = mlp(&[2, 4, 4, 1], Function::Tanh);
    let policy = [
        vec![("log_std".into(), Py::Tensor(tensor(&[1], &[0.0])))],
        layers(&value, &["mlp_extractor.shared_net.0", "mlp_extractor.value_net.0", "value_net"]),
        layers(&mlp(&[4, 5, 2], Function::Tanh), &["mlp_extractor.policy_net.0", "action_net"]),
    ];
    let settings = vec![("lr", Py::Float(2.0)), ("alpha", Py::Float(0.9)), ("eps", Py::Float(7.0))];
    let rmsprop = optimizer(&value, 6, settings, &[("square_avg", |_| 9.0)]);
    let class =
        json!({"optimizer_class": "<class 'stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike'>"});
    let file = zip(&members("stable_baselines3.common", class, policy.concat(), rmsprop));
    let model = load_with(&file, None, Some("value_net")).unwrap();
    assert_same(&model.network, &value);
    assert_says(model.notes.concat(), &["left out", "log_std"]);
    assert_eq!(model.step_sizes.unwrap().values, [0.5; 37]);
    assert_eq!(load_with(&file, None, Some("action_net")).unwrap().network.parameters().len(), 12 + 25 + 12);
}

#[test]
fn an_actor_is_squashed_and_a_critic_takes_the_action() {
    let (actor, critic) = (mlp(&[2, 4, 1], Function::Relu), mlp(&[3, 5, 1], Function::Relu));
    let policy = [
        layers(&actor, &["actor.latent_pi.0", "actor.mu"]),
        layers(&mlp(&[4, 1], Function::Relu), &["actor.log_std"]),
        layers(&mlp(&[3, 6, 1], Function::Relu), &["critic.qf0.0", "critic.qf0.2"]),
        layers(&critic, &["critic.qf1.0", "critic.qf1.2"]),
    ];
    let file = zip(&members("stable_baselines3.sac", json!({}), policy.concat(), Py::Int(0)));
    let part = |name| load_with(&file, None, Some(name));
    assert_close(
        outputs(&part("actor").unwrap().network, &[1.0, 2.0])[0],
        outputs(&actor, &[1.0, 2.0])[0].tanh(),
        1e-12,
        "action",
    );
    assert_says(part("critic").unwrap_err(), &["`LoadOptions::part`: critic.qf0, critic.qf1"]);
    assert_same(&part("critic.qf1").unwrap().network, &critic);
    assert_eq!(part("critic.qf1").unwrap().bounds.unwrap()[2], -1.0..1.0);
}

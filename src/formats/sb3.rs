//! Stable-Baselines3's archives: a policy's state dict, its optimizers', and its settings as JSON.
//!
//! Settings that are Python objects are pickled, but are also given as text, which is all that is read.

use std::ops::Range;

use serde_json::Value as Json;

use super::archive::Archive;
use super::weights::{Weight, Weights, is_under};
use super::{LoadOptions, Model, chain, torch};
use crate::error::{Error, Result, ensure, invalid};
use crate::network::Function;

/// Gym writes the largest f32 for a bound that there is not.
const UNBOUNDED: f64 = 1e30;

/// One of a policy's networks.
struct Part {
    name: String,
    /// The modules that it runs through, in order. Some may be absent.
    modules: Vec<String>,
}

/// Where the archive keeps its files. It has a folder only if it was packed again by hand.
pub(super) fn folder(archive: &Archive) -> Option<&str> {
    let mut folders = archive.keys().filter_map(|name| name.strip_suffix("policy.pth"));
    folders.find(|folder| archive.contains_key(&format!("{folder}data")))
}

pub(super) fn read(archive: &Archive, folder: &str, options: &LoadOptions) -> Result<Model> {
    let data = settings(&archive[&format!("{folder}data")])?;
    let weights = weights(archive, folder, &data)?;
    let parts = parts(&weights);
    let part = choose(&parts, options.part.as_deref())?;

    let (mut chosen, mut layers) = (Vec::new(), Vec::new());
    for module in &part.modules {
        let own: Vec<_> = weights.all.iter().filter(|weight| is_under(&weight.name, module)).collect();
        if !own.is_empty() {
            layers.extend(chain::layers(&own).map_err(|error| invalid!("{error}; {}", chain::WAY_OUT))?);
            chosen.extend(own);
        }
    }
    ensure!(!layers.is_empty(), "the part {} has no layers; {}", part.name, chain::WAY_OUT);
    let stated = activation(&data);
    let (mut builder, mut output, assumed) = chain::connect(&layers, stated.or(options.activation))?;
    let is_actor = part.name.starts_with("actor");
    if is_actor {
        let limit = data["policy_kwargs"]["clip_mean"].as_f64().unwrap_or(2.0);
        if data["use_sde"] == true && limit > 0.0 {
            output = builder.clip(output, &[-limit], &[limit])?;
        }
        output = builder.apply(Function::Tanh, output)?;
    }
    let ending = if is_actor { "tanh on the output: the mean action, scaled to ±1" } else { "a linear output" };
    let mut model = weights.model(&chosen, builder.finish(output)?, format!("{assumed}{ending}"));

    if stated.is_some() && options.activation.is_some() {
        model.notes.push("the file states its activation, so --activation is not used".into());
    }
    let mut bounds = bounds(&data["observation_space"]);
    if part.name.starts_with("critic") {
        model.notes.push("a point holds the observation, and then the action scaled to ±1".into());
        let actions = self::bounds(&data["action_space"]).map_or(0, |actions| actions.len());
        bounds.iter_mut().for_each(|bounds| bounds.extend(vec![-1.0..1.0; actions]));
    }
    model.bounds = bounds.filter(|bounds| bounds.len() == model.network.inputs());
    model.training_step = data["num_timesteps"].as_u64();
    model.parts = parts.into_iter().map(|part| part.name).collect();
    Ok(model)
}

/// Python writes numbers that are not finite as words, which JSON lacks. None of those matter here.
fn settings(bytes: &[u8]) -> Result<Json> {
    let words = [" -Infinity", " Infinity", " NaN"];
    let text =
        words.into_iter().fold(String::from_utf8_lossy(bytes).into_owned(), |text, word| text.replace(word, " null"));
    serde_json::from_str(&text).map_err(|cause| invalid!("its settings, in 'data', are damaged: {cause}"))
}

fn weights(archive: &Archive, folder: &str, data: &Json) -> Result<Weights> {
    let read = |name: &String| torch::read(&archive[name]).map_err(|error| error.in_file(name));
    let mut weights = read(&format!("{folder}policy.pth"))?;
    let settings = &data["policy_kwargs"];
    let is_flat =
        matches!(class(&settings["features_extractor_class"]), None | Some("FlattenExtractor" | "CombinedExtractor"));
    let is_foreign = |weight: &&Weight| weight.name.contains("features_extractor") || weight.name.contains("lstm");
    if let Some(found) =
        weights.all.iter().find(is_foreign).map(|weight| &*weight.name).or((!is_flat).then_some("its own extractor"))
    {
        return Err(invalid!("this is not a plain MlpPolicy: it has {found}; {}", chain::WAY_OUT));
    }
    for name in archive.keys().filter(|name| name.starts_with(folder) && name.ends_with(".optimizer.pth")) {
        for mut optimizer in read(name)?.optimizers {
            optimizer.name.clone_from(name);
            optimizer.epsilon_inside = class(&settings["optimizer_class"]) == Some("RMSpropTFLike");
            weights.optimizers.push(optimizer);
        }
    }
    Ok(weights)
}

fn parts(weights: &Weights) -> Vec<Part> {
    let mut parts = Vec::<Part>::new();
    for weight in &weights.all {
        let mut steps = weight.name.split('.');
        let (Some(root), Some(next)) = (steps.next(), steps.next()) else { continue };
        let through = |trunk| vec!["mlp_extractor.shared_net".into(), format!("mlp_extractor.{trunk}"), root.into()];
        let (name, modules) = match root.trim_end_matches("_target") {
            "action_net" => (root.into(), through("policy_net")),
            "value_net" => (root.into(), through("value_net")),
            "q_net" | "quantile_net" => (root.into(), vec![root.into()]),
            "actor" => (root.into(), vec![format!("{root}.latent_pi"), format!("{root}.mu")]),
            "critic" => (format!("{root}.{next}"), vec![format!("{root}.{next}")]),
            _ => continue,
        };
        if parts.iter().all(|part| part.name != name) {
            parts.push(Part { name, modules });
        }
    }
    parts
}

fn choose<'a>(parts: &'a [Part], wanted: Option<&str>) -> Result<&'a Part> {
    ensure!(!parts.is_empty(), "the policy's modules are of no known kind; {}", chain::WAY_OUT);
    let names = |parts: &[&Part]| parts.iter().map(|part| part.name.clone()).collect::<Vec<_>>();
    let matches = |part: &&Part| wanted.is_none_or(|wanted| part.name == wanted || is_under(&part.name, wanted));
    match parts.iter().filter(matches).collect::<Vec<_>>()[..] {
        [] => {
            let all = names(&Vec::from_iter(parts)).join(", ");
            Err(invalid!("there is no part '{}'; the parts are {all}", wanted.unwrap_or_default()))
        }
        [only] => Ok(only),
        ref several => Err(Error::SeveralParts(names(several))),
    }
}

/// The last name in text such as `<class 'torch.nn.modules.activation.ReLU'>`.
fn class(text: &Json) -> Option<&str> {
    text.as_str()?.trim_end_matches("'>").rsplit('.').next()
}

/// The one that the policy was given, or else its class's default. A custom class may have any.
fn activation(data: &Json) -> Option<Function> {
    if let Some(given) = data["policy_kwargs"].get("activation_fn") {
        return class(given)?.parse().ok();
    }
    match data["policy_class"]["__module__"].as_str()?.split('.').collect::<Vec<_>>()[..] {
        ["stable_baselines3" | "sb3_contrib", "common" | "ppo" | "a2c", ..] => Some(Function::Tanh),
        ["stable_baselines3" | "sb3_contrib", "dqn" | "sac" | "td3" | "qrdqn" | "tqc", ..] => Some(Function::Relu),
        _ => None,
    }
}

/// A `Box` space's bounds, from NumPy's printing of them.
fn bounds(space: &Json) -> Option<Vec<Range<f64>>> {
    let ends = |name| -> Option<Vec<f64>> {
        let words = space.get(name)?.as_str()?.split(['[', ']', ' ', '\n']).filter(|word| !word.is_empty());
        words
            .map(|word| word.parse().ok().map(|end: f64| if end.abs() < UNBOUNDED { end } else { end * f64::INFINITY }))
            .collect()
    };
    Some(ends("low")?.into_iter().zip(ends("high")?).map(|(low, high)| low..high).collect())
}

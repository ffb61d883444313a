//! Stable-Baselines3's archives: a policy's state dict, its optimizers', and its settings as JSON.
//!
//! Settings that are Python objects are pickled, but are also given as text, which is all that is read.

use std::ops::Range;

use serde_json::Value as Json;

use super::layers::{Argument, Layer, Layers};
use super::torch::Module;
use super::weight::{Weight, is_under};
use super::weights::Weights;
use super::{chain, nature_cnn, torch};
use crate::error::{Error, Result, ensure, invalid};
use crate::formats::arrays::archive::Archive;
use crate::formats::{LoadOptions, Model};
use crate::network::Activation;

/// Gym writes the largest f32 for a bound that there is not.
const UNBOUNDED: f64 = 1e30;

/// One of a policy's networks.
struct Part {
    name: String,
    /// The modules that it runs through, in order. Some may be absent.
    modules: Vec<String>,
    /// The names that its features extractor may have, the likeliest first.
    extractors: Vec<String>,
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

    let (mut chosen, mut dense) = (Vec::new(), Vec::new());
    for module in &part.modules {
        let own: Vec<_> =
            weights.all.iter().filter(|weight| is_under(&weight.name, module) && !is_extractors(weight)).collect();
        if !own.is_empty() {
            dense.extend(chain::layers(&own).map_err(|error| invalid!("{error}; {}", chain::WAY_OUT))?);
            chosen.extend(own);
        }
    }
    ensure!(!dense.is_empty(), "the part {} has no layers; {}", part.name, chain::WAY_OUT);

    let (mut layers, scales_pixels) = (Layers::default(), scales_pixels(&data));
    let (extractor, shape) = (extractor(&weights, part), shape(&data["observation_space"]));
    let (observed, mut action) = (shape.iter().copied().fold(1, usize::saturating_mul), None);
    if part.name.starts_with("critic") && (scales_pixels || extractor.is_some()) {
        let is_shared = extractor.is_some() && data["policy_kwargs"]["share_features_extractor"] == true;
        ensure!(
            !is_shared,
            "this critic does not train the extractor that it shares with the actor; {}",
            chain::WAY_OUT
        );
        let inputs =
            observed.saturating_add(self::shape(&data["action_space"]).into_iter().fold(1, usize::saturating_mul));
        action = Some(layers.call(Layer::torch("narrow", [Argument::Axes(vec![observed, inputs])]), Argument::Input));
        layers.call(Layer::torch("narrow", [Argument::Axes(vec![0, observed])]), Argument::Input);
        layers.inputs = Some(inputs);
    }
    if scales_pixels {
        layers.push(Layer::torch("div", [Argument::Number(255.0)]));
    }
    if let Some(module) = extractor {
        layers.inputs.get_or_insert(observed);
        chosen.extend(
            nature_cnn::append(&mut layers, &weights.all, module, &shape)
                .map_err(|error| invalid!("{error}; {}", chain::WAY_OUT))?,
        );
    }
    if let Some(action) = action {
        layers.call(Layer::torch("cat", [Argument::Number(1.0)]), Argument::List(vec![layers.last(), action]));
    }
    let given = options.activation.map(|function| Layer::Given(Activation::Function(function)));
    let start = chain::connect(&mut layers, &dense, activation(&data).or(given))?;
    let is_squashed = is_squashed(&data, &part.name);
    let limit = data["policy_kwargs"]["clip_mean"].as_f64().unwrap_or(2.0);
    if part.name.starts_with("actor") && data["use_sde"] == true && limit > 0.0 {
        layers.push(Layer::torch("hardtanh", [-limit, limit].map(Argument::Number)));
    }
    if is_squashed {
        layers.push(Layer::torch("tanh", []));
    }
    layers.check_against(options)?;
    let ending = if is_squashed { "tanh on the output: the mean action, scaled to ±1" } else { "a linear output" };
    let mut model = weights.model(&chosen, layers.build()?, Some(format!("{start}{ending}")));

    let mut bounds = bounds(&data["observation_space"]);
    if extractor.is_some() {
        model
            .notes
            .push(format!("an observation has the shape {shape:?}, with its channels first, as the policy takes it"));
    }
    if scales_pixels {
        model.notes.push("pixels are divided by 255, as the policy does".into());
    }
    // An off-policy algorithm fills this in whether or not it normalizes.
    if !data["_last_original_obs"].is_null() && data["buffer_size"].is_null() {
        model.notes.push("it was trained behind VecNormalize, so its points are normalized observations".into());
        bounds = None;
    }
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
    let is_known = settings.get("features_extractor_class").is_none_or(|extractor| {
        let own = class(extractor).and_then(|class| class.strip_prefix("stable_baselines3.common.torch_layers."));
        matches!(own, Some("FlattenExtractor" | "CombinedExtractor" | "NatureCNN"))
    });
    // A user's own class of policy may have any extractor.
    let is_natures = |name: &str| {
        family(data).is_some()
            && ["cnn", "linear"].iter().any(|own| name.contains(&format!("features_extractor.{own}.")))
    };
    let is_foreign =
        |weight: &&Weight| (is_extractors(weight) && !is_natures(&weight.name)) || weight.name.contains("lstm");
    if let Some(found) =
        weights.all.iter().find(is_foreign).map(|weight| &*weight.name).or((!is_known).then_some("its own extractor"))
    {
        return Err(invalid!("this is not a plain MlpPolicy or CnnPolicy: it has {found}; {}", chain::WAY_OUT));
    }
    for name in archive.keys().filter(|name| name.starts_with(folder) && name.ends_with(".optimizer.pth")) {
        for mut optimizer in read(name)?.optimizers {
            optimizer.name = name[folder.len()..].into();
            for moments in optimizer.slots.iter_mut().filter_map(|slot| slot.moments.as_mut()) {
                moments.is_epsilon_inside =
                    class(&settings["optimizer_class"]).is_some_and(|class| class.ends_with("RMSpropTFLike"));
            }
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
        if next == "features_extractor" {
            continue;
        }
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
            let extractors = match root {
                "action_net" | "value_net" => {
                    vec![
                        format!("{}_features_extractor", if root == "action_net" { "pi" } else { "vf" }),
                        "features_extractor".into(),
                    ]
                }
                _ => vec![format!("{root}.features_extractor")],
            };
            parts.push(Part { name, modules, extractors });
        }
    }
    parts
}

fn is_extractors(weight: &Weight) -> bool {
    weight.name.contains("features_extractor")
}

/// The module whose convolutions come before the part, if any do. One that is shared goes by its shared name.
fn extractor<'a>(weights: &Weights, part: &'a Part) -> Option<&'a str> {
    let under = |module: &'a str| weights.all.iter().filter(move |weight| is_under(&weight.name, module));
    let present = || part.extractors.iter().map(String::as_str).filter(|module| under(module).next().is_some());
    present().find(|module| under(module).all(|weight| weight.tied_to.is_none())).or_else(|| present().next())
}

/// A space's.
fn shape(space: &Json) -> Vec<usize> {
    let lengths = space.get("_shape").or(space.get("shape")).and_then(Json::as_array);
    lengths.into_iter().flatten().map(|length| length.as_u64().unwrap_or(0) as usize).collect()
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

/// The name in text such as `<class 'torch.nn.modules.activation.ReLU'>`.
fn class(text: &Json) -> Option<&str> {
    text.as_str()?.strip_prefix("<class '")?.strip_suffix("'>")
}

/// The package that defines the policy's class, such as `dqn`, unless that class is a user's own.
fn family(data: &Json) -> Option<&str> {
    let (library, rest) = data["policy_class"]["__module__"].as_str()?.split_once('.')?;
    rest.split('.').next().filter(|_| matches!(library, "stable_baselines3" | "sb3_contrib"))
}

/// The one that the policy was given, or else its class's default. A user's own class may be any.
fn activation(data: &Json) -> Option<Layer<'static>> {
    if let Some(given) = data["policy_kwargs"].get("activation_fn") {
        return Module { class: class(given)?.into(), ..Module::default() }.layer(&[]);
    }
    match family(data)? {
        "common" | "ppo" | "a2c" => Some(Layer::torch("tanh", [])),
        "dqn" | "sac" | "td3" | "qrdqn" | "tqc" | "ars" => Some(Layer::torch("relu", [])),
        _ => None,
    }
}

/// Whether the part's output goes through tanh on its way to being an action.
fn is_squashed(data: &Json, part: &str) -> bool {
    let asked = data["policy_kwargs"]["squash_output"].as_bool();
    match part {
        "action_net" if family(data) == Some("ars") => {
            // Only the class's constructor shows its name. The linear policy does not squash by default.
            let is_linear =
                data["policy_class"]["__init__"].as_str().is_some_and(|own| own.contains("ARSLinearPolicy"));
            data["action_space"].get("low").is_some() && asked.unwrap_or(!is_linear)
        }
        "action_net" => data["use_sde"] == true && asked == Some(true),
        _ => part.starts_with("actor"),
    }
}

/// Whether observations are images by Stable-Baselines3's test, and so are divided by 255.
fn scales_pixels(data: &Json) -> bool {
    let space = &data["observation_space"];
    let all_are = |name: &str, end: &str| {
        space[name].as_str().is_some_and(|text| words(text).all(|word| word == end || word == "..."))
    };
    let is_image =
        shape(space).len() == 3 && space["dtype"] == "uint8" && all_are("low", "0") && all_are("high", "255");
    is_image && data["policy_kwargs"]["normalize_images"] != false
}

/// The numbers in NumPy's printing of an array.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['[', ']', ' ', '\n']).filter(|word| !word.is_empty())
}

/// A `Box` space's bounds, from NumPy's printing of them.
fn bounds(space: &Json) -> Option<Vec<Range<f64>>> {
    let ends = |name| -> Option<Vec<f64>> {
        words(space.get(name)?.as_str()?)
            .map(|word| word.parse().ok().map(|end: f64| if end.abs() < UNBOUNDED { end } else { end * f64::INFINITY }))
            .collect()
    };
    Some(ends("low")?.into_iter().zip(ends("high")?).map(|(low, high)| low..high).collect())
}

//! Weights without a graph, and the choice of one network's among them.

use std::collections::BTreeSet;

use ndarray::ArrayD;

use super::safetensors::Tensors;
use super::step_sizes::Optimizer;
use super::{LoadOptions, Model, chain};
use crate::error::{Error, Result, ensure, invalid};
use crate::network::Network;

const SEPARATORS: [char; 2] = ['.', '/'];

#[derive(Debug, Default)]
pub(super) struct Weights {
    /// In the file's order.
    pub all: Vec<Weight>,
    pub optimizers: Vec<Optimizer>,
    pub training_step: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Weight {
    /// The keys that lead to its state dict in a checkpoint.
    pub path: String,
    /// Its name in that state dict.
    pub name: String,
    pub values: ArrayD<f64>,
    /// An earlier name of the very same tensor.
    pub tied_to: Option<String>,
}

impl Weight {
    pub fn full_name(&self) -> String {
        joined(&self.path, &self.name)
    }
}

impl From<Tensors> for Weights {
    fn from(tensors: Tensors) -> Self {
        let all = tensors.into_iter().map(|(name, values)| Weight { path: String::new(), name, values, tied_to: None });
        Self { all: all.collect(), ..Self::default() }
    }
}

impl Weights {
    /// The chain of dense layers that the chosen weights make.
    pub fn into_model(self, options: &LoadOptions) -> Result<Model> {
        let (part, parts) = (options.part.as_deref(), self.parts());
        let in_part = |weight: &&Weight| {
            part.is_none_or(|part| is_under(&weight.full_name(), part) || is_under(&weight.name, part))
        };
        let mut chosen: Vec<_> = self.all.iter().filter(in_part).collect();
        let choices =
            if parts.is_empty() { "the file has none".into() } else { format!("the parts are {}", parts.join(", ")) };
        ensure!(part.is_none() || !chosen.is_empty(), "there is no part '{}'; {choices}", part.unwrap_or_default());
        let path = match &state_dicts(&chosen)[..] {
            [] => return Err(invalid!("there are no weights")),
            [only] => *only,
            several => return Err(Error::SeveralParts(several.iter().map(|&path| path.into()).collect())),
        };
        chosen.retain(|weight| weight.path == path);

        let layers = chain::layers(&chosen).and_then(chain::order).map_err(|error| {
            let others = if parts.len() > 1 {
                format!("choose one network with --part ({choices}), or ")
            } else {
                String::new()
            };
            invalid!("{error}; weights alone do not give a graph, so {others}{}", chain::WAY_OUT)
        })?;
        let (builder, output, assumed) = chain::connect(&layers, options.activation)?;
        Ok(Model { parts, ..self.model(&chosen, builder.finish(output)?, format!("{assumed}a linear output")) })
    }

    /// The model of a network that was made of the chosen weights, of which there is at least one.
    pub fn model(&self, chosen: &[&Weight], network: Network, assumed: String) -> Model {
        let used: BTreeSet<_> = chosen.iter().map(|weight| weight.full_name()).collect();
        let others: Vec<_> = self.all.iter().map(Weight::full_name).filter(|name| !used.contains(name)).collect();
        let left_out = (!others.is_empty()).then(|| format!("these tensors are left out: {}", summary(&others)));
        Model {
            notes: left_out.into_iter().chain([assumed]).collect(),
            step_sizes: self.step_sizes(&chosen[0].path, &network),
            training_step: self.training_step,
            ..network.into()
        }
    }

    /// The state dicts if there are several, and otherwise the modules that have layers of their own.
    fn parts(&self) -> Vec<String> {
        let paths = state_dicts(&self.all.iter().collect::<Vec<_>>());
        if paths.len() > 1 {
            return paths.into_iter().map(String::from).collect();
        }
        let modules = self.all.iter().filter_map(|weight| weight.name.split_once(SEPARATORS));
        let modules = modules.filter(|(module, rest)| rest.contains(SEPARATORS) && module.parse::<usize>().is_err());
        Vec::from_iter(modules.map(|(module, _)| module.to_owned()).collect::<BTreeSet<_>>())
    }
}

/// The paths of the dictionaries that hold layers or, if none does by its names, any matrix.
fn state_dicts<'a>(weights: &[&'a Weight]) -> Vec<&'a str> {
    let has_layers = weights.iter().any(|weight| chain::is_named(weight));
    let counts = |weight: &&&Weight| if has_layers { chain::is_named(weight) } else { weight.values.ndim() > 1 };
    Vec::from_iter(weights.iter().filter(counts).map(|weight| &*weight.path).collect::<BTreeSet<_>>())
}

pub(super) fn is_under(name: &str, part: &str) -> bool {
    name.strip_prefix(part.trim_end_matches(SEPARATORS)).is_some_and(|rest| rest.starts_with(SEPARATORS))
}

pub(super) fn joined(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() { [outer, inner].concat() } else { format!("{outer}.{inner}") }
}

/// The names, each module's as one pattern.
fn summary(names: &[String]) -> String {
    let pattern = |name: &String| {
        let end = name.match_indices(SEPARATORS).take(2).last();
        end.filter(|_| names.len() > 4).map_or(name.clone(), |(at, _)| format!("{}*", &name[..=at]))
    };
    Vec::from_iter(names.iter().map(pattern).collect::<BTreeSet<_>>()).join(", ")
}

//! Weights without a graph, and the choice of one network's among them.

use std::collections::BTreeSet;

use super::chain;
use super::layers::{Layer, Layers};
use super::optimizer::Optimizer;
use super::torch::Module;
use super::weight::{SEPARATORS, Weight, is_under};
use crate::error::{Error, Result, ensure, invalid};
use crate::formats::arrays::safetensors::Tensors;
use crate::formats::{LoadOptions, Model};
use crate::network::{Activation, Network};
use crate::setting::Setting::{OutputActivation, Part};

#[derive(Debug, Default)]
pub(super) struct Weights {
    /// In the file's order.
    pub all: Vec<Weight>,
    /// The modules that were saved whole, each with the keys that lead to it.
    pub modules: Vec<(String, Module)>,
    pub optimizers: Vec<Optimizer>,
    pub training_step: Option<u64>,
}

impl From<Tensors> for Weights {
    fn from(tensors: Tensors) -> Self {
        let weight = |(name, values)| Weight { path: String::new(), name, values, tied_to: None, frozen: false };
        Self { all: tensors.into_iter().map(weight).collect(), ..Self::default() }
    }
}

impl Weights {
    /// The network of the chosen weights: by the layers that the file names, or else as one chain.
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
        ensure!(
            !self.is_a_policys_head(&chosen),
            "this is only the last layer of a Stable-Baselines3 policy; pass the .zip that the algorithm's save() writes"
        );

        let module = self.modules.iter().find(|(own, _)| own == path).map(|(_, module)| module.part(path, part));
        if let Some(layers) = module.map(|module| module.layers(&chosen, options)).transpose()?.flatten() {
            let network = layers.build().map_err(|error| invalid!("{error}; {}", chain::WAY_OUT))?;
            return Ok(Model { parts, ..self.model(&chosen, network, None) });
        }

        let chain = chain::layers(&chosen).and_then(chain::order).map_err(|error| {
            let others = if parts.len() > 1 {
                format!("choose one network with {Part} ({choices}), or ")
            } else {
                String::new()
            };
            invalid!("{error}; weights alone do not give a graph, so {others}{}", chain::WAY_OUT)
        })?;
        let (mut layers, ending) = (Layers::default(), options.output_activation.unwrap_or(Activation::Identity));
        let between = options.activation.map(Activation::Function);
        module.map_or(Ok(()), |module| module.check_chain(&chain, between, ending))?;
        let start = chain::connect(&mut layers, &chain, between.map(Layer::Given))?;
        layers.push(Layer::Given(ending));
        let assumed = match options.output_activation {
            Some(ending) => format!("{start}{ending} on the output"),
            None => format!("{start}a linear output; {OutputActivation} gives another"),
        };
        Ok(Model { parts, ..self.model(&chosen, layers.build()?, Some(assumed)) })
    }

    /// In a policy's archive these names stand for the layers before them too.
    fn is_a_policys_head(&self, chosen: &[&Weight]) -> bool {
        let is_head = |weight: &&Weight| ["action_net", "value_net"].iter().any(|head| is_under(&weight.name, head));
        chosen.iter().all(is_head) && self.all.iter().any(|weight| is_under(&weight.name, "mlp_extractor"))
    }

    /// The model of a network that was made of the chosen weights, of which there is at least one.
    pub fn model(&self, chosen: &[&Weight], network: Network, assumed: Option<String>) -> Model {
        let used: BTreeSet<_> = chosen.iter().map(|weight| weight.full_name()).collect();
        let others: Vec<_> = self.all.iter().map(Weight::full_name).filter(|name| !used.contains(name)).collect();
        let left_out = (!others.is_empty()).then(|| format!("these tensors are left out: {}", summary(&others)));
        let frozen: Vec<_> = chosen.iter().filter(|weight| weight.frozen).map(|weight| weight.name.clone()).collect();
        let frozen =
            (!frozen.is_empty()).then(|| format!("these tensors are fixed, not parameters: {}", summary(&frozen)));
        let (step_sizes, optimizers) = self.step_sizes(&chosen[0].path, &network);
        Model {
            notes: [left_out, frozen, assumed].into_iter().flatten().collect(),
            step_sizes,
            optimizers,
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

/// The names, each module's as one pattern.
fn summary(names: &[String]) -> String {
    let pattern = |name: &String| {
        let end = name.match_indices(SEPARATORS).take(2).last();
        end.filter(|_| names.len() > 4).map_or(name.clone(), |(at, _)| format!("{}*", &name[..=at]))
    };
    Vec::from_iter(names.iter().map(pattern).collect::<BTreeSet<_>>()).join(", ")
}

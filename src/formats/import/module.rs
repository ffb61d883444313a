//! A module that was saved whole. The file names its class, but does not hold that class's code.
//!
//! So only `torch.nn`'s own classes are known, and a network is known if it is a `Sequential` of those.

use std::collections::BTreeMap;

use super::chain::{Dense, WAY_OUT};
use super::layers::{Argument, Layer, Layers};
use super::weight::{Weight, joined};
use crate::error::{Result, ensure, invalid};
use crate::formats::LoadOptions;
use crate::network::Activation;
use crate::setting::Setting::{HiddenActivation, OutputActivation, Part};

/// Each class of `torch.nn`, the function that it calls, and the attributes that it passes after its input.
const CLASSES: [(&str, &str, &[&str]); 29] = [
    ("AlphaDropout", "dropout", &[]),
    ("BatchNorm1d", "batch_norm", &["weight", "bias", "running_mean", "running_var", "training", "momentum", "eps"]),
    ("CELU", "celu", &["alpha"]),
    ("Dropout", "dropout", &[]),
    ("ELU", "elu", &["alpha"]),
    ("Flatten", "flatten", &[]),
    ("GELU", "gelu", &["approximate"]),
    ("Hardsigmoid", "hardsigmoid", &[]),
    ("Hardswish", "hardswish", &[]),
    ("Hardtanh", "hardtanh", &["min_val", "max_val"]),
    ("Identity", "identity", &[]),
    ("LayerNorm", "layer_norm", &["normalized_shape", "weight", "bias", "eps"]),
    ("LeakyReLU", "leaky_relu", &["negative_slope"]),
    ("Linear", "linear", &["weight", "bias"]),
    ("LogSigmoid", "log_sigmoid", &[]),
    ("LogSoftmax", "log_softmax", &["dim"]),
    ("Mish", "mish", &[]),
    ("NonDynamicallyQuantizableLinear", "linear", &["weight", "bias"]),
    ("PReLU", "prelu", &["weight"]),
    ("RMSNorm", "rms_norm", &["normalized_shape", "weight", "eps"]),
    ("ReLU", "relu", &[]),
    ("ReLU6", "relu6", &[]),
    ("SELU", "selu", &[]),
    ("SiLU", "silu", &[]),
    ("Sigmoid", "sigmoid", &[]),
    ("Softmax", "softmax", &["dim"]),
    ("Softplus", "softplus", &["beta", "threshold"]),
    ("Softsign", "softsign", &[]),
    ("Tanh", "tanh", &[]),
];

#[derive(Debug, Default)]
pub(crate) struct Module {
    /// As in the state dict of the outermost module.
    pub name: String,
    /// With the Python module that defines it, as in `torch.nn.modules.linear.Linear`.
    pub class: String,
    pub settings: BTreeMap<String, Setting>,
    pub children: Vec<Module>,
    /// Whether it has hooks, or a `forward` of its own.
    pub is_altered: bool,
}

/// An attribute that is neither a tensor nor a module.
#[derive(Debug, PartialEq)]
pub(crate) enum Setting {
    Number(f64),
    Text(String),
    Numbers(Vec<f64>),
}

impl Setting {
    pub fn argument<'a>(&self) -> Argument<'a> {
        match self {
            Self::Number(number) => Argument::Number(*number),
            Self::Text(text) => Argument::Text(text.clone()),
            Self::Numbers(numbers) => Argument::List(numbers.iter().copied().map(Argument::Number).collect()),
        }
    }
}

impl Module {
    /// The name of its class, if that is one of `torch.nn`'s. A user's own class may share the name.
    fn torch_class(&self) -> Option<&str> {
        self.class.strip_prefix("torch.nn.modules.")?.rsplit('.').next()
    }

    /// The submodule that `LoadOptions::part` names, or else the whole. It lies at `path` in its file.
    pub fn part(&self, path: &str, part: Option<&str>) -> &Self {
        let is_meant =
            |module: &&Self| part.is_some_and(|part| [&*module.name, &joined(path, &module.name)].contains(&part));
        self.all().into_iter().find(is_meant).unwrap_or(self)
    }

    fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::all)).collect()
    }

    /// What it runs in turn: itself, unless it is a `Sequential`.
    fn steps(&self) -> Vec<&Self> {
        match self.torch_class() {
            Some("Sequential") => self.children.iter().flat_map(Self::steps).collect(),
            _ => vec![self],
        }
    }

    /// What it computes, if its class is known. Attributes that it lacks take their defaults.
    pub fn layer<'a>(&self, weights: &[&'a Weight]) -> Option<Layer<'a>> {
        let (_, function, attributes) = CLASSES.iter().find(|class| Some(class.0) == self.torch_class())?;
        let argument = |attribute: &&str| {
            let name = joined(&self.name, attribute);
            let weight = weights.iter().find(|weight| weight.name == name).map(|&weight| Argument::Weight(weight));
            weight.or_else(|| self.settings.get(*attribute).map(Setting::argument)).unwrap_or(Argument::Nothing)
        };
        Some(Layer::torch(function, attributes.iter().map(argument).collect::<Vec<_>>()))
    }

    /// Its layers, unless a class that is not known decides how they are joined. A user's class that
    /// holds nothing is taken for the activation that the options name.
    pub fn layers<'a>(&self, weights: &[&'a Weight], options: &LoadOptions) -> Result<Option<Layers<'a>>> {
        if let Some(module) = self.all().into_iter().find(|module| module.is_altered) {
            return Err(invalid!("{} has a hook, as pruning and weight_norm add; {WAY_OUT}", module.described()));
        }
        let steps = self.steps();
        let own: Vec<_> = steps.iter().filter(|step| step.layer(&[]).is_none()).collect();
        let holds_weights = |module: &Self| weights.iter().any(|weight| module.holds(weight));
        let is_own_layer =
            |step: &&&&Self| step.torch_class().is_none() && step.name != self.name && holds_weights(step);
        if let Some(step) = own.iter().find(is_own_layer) {
            let otherwise = "save the state dict if it computes what Linear does";
            return Err(invalid!("the file does not hold the code of {}; {otherwise}, or {WAY_OUT}", step.described()));
        }
        if own.iter().any(|step| step.torch_class().is_none() && (!step.children.is_empty() || holds_weights(step))) {
            return Ok(None);
        }
        if own.iter().any(|step| matches!(step.torch_class(), Some("Module" | "ModuleList" | "ModuleDict"))) {
            return Ok(None);
        }
        if let Some(step) = own.iter().find(|step| step.torch_class().is_some()) {
            return Err(invalid!("{} is not supported here; {WAY_OUT}", step.described()));
        }

        let last_dense = steps.iter().rposition(|step| step.layer(&[]).is_some_and(|layer| layer.is_linear()));
        let (mut layers, mut first_hidden) = (Layers::default(), None::<&Self>);
        for (place, step) in steps.into_iter().enumerate() {
            if let Some(layer) = step.layer(weights) {
                layers.push(layer);
                continue;
            }
            let (given, option) = if Some(place) > last_dense {
                (options.output_activation, OutputActivation)
            } else {
                let first = *first_hidden.get_or_insert(step);
                let is_alike = (&first.class, &first.settings) == (&step.class, &step.settings);
                ensure!(is_alike, "{} differs from {}; {WAY_OUT}", step.described(), first.described());
                (options.activation.map(Activation::Function), HiddenActivation)
            };
            let unknown = || {
                invalid!("the file does not hold the code of {}; name it with {option}, or {WAY_OUT}", step.described())
            };
            layers.push(Layer::Given(given.ok_or_else(unknown)?));
        }
        layers.check_against(options)?;
        Ok(Some(layers))
    }

    /// For a module whose `forward` is not known: refuses a chain that the layers in it contradict.
    pub fn check_chain(&self, chain: &[Dense], between: Option<Activation>, ending: Activation) -> Result<()> {
        let contradiction = |module: &Self, sequence: &Self| {
            let part = match sequence.torch_class() {
                Some("Sequential") if !sequence.name.is_empty() => {
                    format!("choose it with {Part} {}, or ", sequence.name)
                }
                _ => String::new(),
            };
            invalid!(
                "the file has {}, which is not what {HiddenActivation} and {OutputActivation} say; {part}{WAY_OUT}",
                module.described()
            )
        };
        let is_layer = |module: &&Self| module.children.is_empty() && module.torch_class().is_some();
        let does_something = |module: &&Self| module.layer(&[]).is_none_or(|layer| !layer.changes_nothing());
        for sequence in self.all() {
            // What follows a dense layer in a `Sequential` is known to do so.
            let steps: Vec<_> = sequence.steps().into_iter().filter(does_something).collect();
            for pair in steps.windows(2).filter(|pair| is_layer(&pair[0]) && is_layer(&pair[1])) {
                let Some(place) = chain.iter().position(|dense| pair[0].holds(dense.weight)) else { continue };
                let wanted = if place + 1 == chain.len() { Some(ending) } else { between };
                if wanted.is_none() || pair[1].layer(&[]).and_then(|layer| layer.activation()) != wanted {
                    return Err(contradiction(pair[1], sequence));
                }
            }
        }
        let named = |module: &Self| module.layer(&[]).and_then(|layer| layer.activation());
        let is_accounted_for = |module: &&Self| {
            chain.iter().any(|dense| module.holds(dense.weight))
                || !module.class.starts_with("torch.nn.modules.activation.")
                || named(module).is_some_and(|own| between.is_none_or(|between| between == own) || own == ending)
        };
        self.all()
            .into_iter()
            .find(|module| !is_accounted_for(module))
            .map_or(Ok(()), |own| Err(contradiction(own, self)))
    }

    /// Whether the tensor is its own, and not a child's.
    fn holds(&self, weight: &Weight) -> bool {
        weight.name.rsplit_once('.').map_or("", |(owner, _)| owner) == self.name
    }

    fn described(&self) -> String {
        let class = self.torch_class().unwrap_or(&self.class);
        if self.name.is_empty() { format!("the {class}") } else { format!("the {class} '{}'", self.name) }
    }
}

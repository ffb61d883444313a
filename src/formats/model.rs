//! Models in files: our own, which carry their architecture, and other programs' weights.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::safetensors::Tensors;
use super::step_sizes::{NO_OPTIMIZER, StepSizes};
use super::weights::Weights;
use super::{ClassifierFile, Schema, import, safetensors, write_file};
use crate::error::{Error, Result, ensure, invalid};
use crate::network::graph::Op;
use crate::network::{Activation, Builder, Function, Network, Value};
use crate::train::{Learner, State};

/// The entry of a safetensors file's metadata that makes it one of ours.
pub(super) const KEY: &str = "gradgram";
pub(super) const VERSION: u32 = 1;

/// An empty tensor beside those of a network that scales its inputs. PyTorch's `load_state_dict` then
/// objects, where it would otherwise fill a plain module that computes something else.
const SCALING_MARK: &str = "scaling_is_in_the_metadata";

const OTHER_FORMATS: [&str; 14] =
    ["onnx", "pt", "pth", "ckpt", "pkl", "pickle", "joblib", "zip", "npz", "npy", "h5", "keras", "json", "csv"];

/// That entry, as JSON. docs/model-format.md describes it.
#[derive(Serialize, Deserialize)]
struct Metadata {
    version: u32,
    #[serde(flatten)]
    architecture: Architecture,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    learner: Option<SavedLearner>,
}

#[derive(Serialize, Deserialize)]
struct Architecture {
    tensors: Vec<String>,
    nodes: Vec<Op>,
    output: Value,
    logits: Value,
}

#[derive(Serialize, Deserialize)]
struct SavedLearner {
    /// The network in the learner's own units. Its tensors are the model's.
    core: Architecture,
    state: State,
}

/// What a file leaves unsaid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    /// The function between the layers. It is never guessed.
    pub activation: Option<Function>,
    /// What follows the last layer of a file that holds only weights. The default is nothing.
    pub output_activation: Option<Activation>,
    /// Takes an ONNX file's constants for its parameters, even if it shows that the exporter folded
    /// the real ones away. Without this, such a network only predicts.
    pub as_exported: bool,
    /// Which network, in a file that holds several: one of [`Model::parts`], the start of its
    /// tensors' names, or any result in an ONNX graph.
    pub part: Option<String>,
}

impl LoadOptions {
    /// A note for a file that has a graph, if activations were given all the same.
    pub(super) fn unused_activations(&self) -> Option<String> {
        let is_given = self.activation.is_some() || self.output_activation.is_some();
        is_given.then(|| {
            "the file carries its own architecture, so --activation and --output-activation are not used".into()
        })
    }
}

/// A network, and what else a file holds about it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The network.
    pub network: Network,
    /// The headers of the columns that it was trained on, in the order of its inputs.
    pub input_names: Option<Vec<String>>,
    /// The same for the columns that it learned.
    pub output_names: Option<Vec<String>>,
    /// How a classifier reads its columns.
    pub schema: Option<Schema>,
    /// A classifier's names for its outputs.
    pub classes: Option<Vec<String>>,
    /// What was assumed or left out when it was read, for the user to check.
    pub notes: Vec<String>,
    /// The names of the file's networks, this one's included, if they have any.
    pub parts: Vec<String>,
    /// Each input's least and greatest value, if the file records them. An end may be infinite.
    pub bounds: Option<Vec<Range<f64>>>,
    /// The step sizes of the optimizer that was saved with it, or why there are none.
    pub step_sizes: Result<StepSizes, String>,
    /// The same for each saved optimizer, by its key, if it is taken to be this network's.
    pub optimizers: BTreeMap<String, Result<StepSizes, String>>,
    /// How far training had come, if the file records it.
    pub training_step: Option<u64>,
    pub(super) learner: Option<(Network, State)>,
}

impl From<Network> for Model {
    fn from(network: Network) -> Self {
        Self {
            network,
            input_names: None,
            output_names: None,
            schema: None,
            classes: None,
            notes: Vec::new(),
            parts: Vec::new(),
            bounds: None,
            step_sizes: Err(NO_OPTIMIZER.into()),
            optimizers: BTreeMap::new(),
            training_step: None,
            learner: None,
        }
    }
}

impl TryFrom<&Learner> for Model {
    type Error = Error;

    /// A model that any command takes, and that can go on learning as if it had never stopped.
    fn try_from(learner: &Learner) -> Result<Self> {
        Ok(Self { learner: Some((learner.network.clone(), learner.state.clone())), ..learner.network()?.into() })
    }
}

impl Model {
    /// Reads an ONNX, PyTorch, Stable-Baselines3, .npz or safetensors file, whatever its name.
    pub fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        import::read(path.as_ref(), options).map_err(|error| error.in_file(&path))
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_safetensors(bytes, &LoadOptions::default())
    }

    pub(super) fn from_safetensors(bytes: &[u8], options: &LoadOptions) -> Result<Self> {
        let (tensors, metadata) = safetensors::read(bytes)?;
        if let Some(ClassifierFile { classifier, schema }) = ClassifierFile::restore(&metadata, &tensors)? {
            let input_names = schema.as_ref().and_then(|schema| schema.names.clone());
            return Ok(Self {
                input_names,
                schema,
                classes: Some(classifier.classes().to_vec()),
                ..classifier.network()?.into()
            });
        }
        let Some(text) = metadata.get(KEY) else { return Weights::from(tensors).into_model(options) };
        let unused_part = options.part.as_ref().map(|_| "the file holds one network, so --part is not used".into());
        let notes = options.unused_activations().into_iter().chain(unused_part).collect();
        Ok(Self { notes, ..Self::restore(text, &tensors)? })
    }

    fn restore(text: &str, tensors: &Tensors) -> Result<Self> {
        let Metadata { architecture, input_names, output_names, learner, .. } =
            serde_json::from_value(parse_metadata(text)?).map_err(damaged)?;
        let learner =
            learner.map(|SavedLearner { core, state }| core.build(tensors).map(|core| (core, state))).transpose()?;
        Ok(Self { input_names, output_names, learner, ..architecture.build(tensors)?.into() })
    }

    /// The step sizes of the saved optimizer with this key or, for `saved`, of the one that trains the network.
    pub fn saved_step_sizes(&self, optimizer: &str) -> Result<StepSizes> {
        let found = if optimizer == "saved" { Some(&self.step_sizes) } else { self.optimizers.get(optimizer) };
        let choices =
            || Vec::from_iter(["saved"].into_iter().chain(self.optimizers.keys().map(String::as_str))).join(", ");
        let found = found.ok_or_else(|| invalid!("there is no optimizer '{optimizer}'; choose from {}", choices()))?;
        found.clone().map_err(Error::Invalid)
    }

    /// The learner that was saved in it, if one was and the weights have not been changed since.
    pub fn learner(&self) -> Option<Result<Learner>> {
        let (core, state) = self.current_learner()?.clone();
        Some(Learner::resume(core, state))
    }

    fn current_learner(&self) -> Option<&(Network, State)> {
        self.learner.as_ref().filter(|(core, _)| core.parameters() == self.network.parameters())
    }

    /// Writes a safetensors file with the architecture in its metadata, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_name(path.as_ref())?;
        write_file(path.as_ref(), |out| self.write(out))
    }

    /// Refuses a name under which other programs would take a saved model for something else.
    pub fn check_name(path: &Path) -> Result<()> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if OTHER_FORMATS.contains(&&*extension) {
            let error = invalid!("models are saved as safetensors, not as .{extension}; end the name in .safetensors");
            return Err(error.in_file(path));
        }
        Ok(())
    }

    /// Writes what [`save`](Self::save) puts in a file.
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        self.network.check()?;
        let learner = self.current_learner();
        let metadata = Metadata {
            version: VERSION,
            architecture: Architecture::of(&self.network),
            input_names: self.input_names.clone(),
            output_names: self.output_names.clone(),
            learner: learner.map(|(core, state)| SavedLearner { core: Architecture::of(core), state: state.clone() }),
        };
        let text = serde_json::to_string(&metadata).map_err(std::io::Error::from)?;
        let arrays = self.network.tensors().iter().map(|tensor| (tensor.name.as_str(), self.network.values(tensor)));
        let mark = self.network.scales_its_inputs().then(|| (SCALING_MARK, ndarray::aview1(&[]).into_dyn()));
        Ok(out.write_all(&safetensors::write(arrays.chain(mark).collect(), KEY, text)?)?)
    }
}

fn damaged(cause: serde_json::Error) -> Error {
    invalid!("the model's metadata is damaged: {cause}")
}

/// Our entry of the metadata, if it is of a version that can be read.
pub(super) fn parse_metadata(text: &str) -> Result<serde_json::Value> {
    let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    let version = &json["version"];
    ensure!(
        *version == VERSION,
        "the model is in format version {version}, and this gradgram reads {VERSION}; upgrade it"
    );
    Ok(json)
}

impl Architecture {
    fn of(network: &Network) -> Self {
        Self {
            tensors: network.tensors().iter().map(|tensor| tensor.name.clone()).collect(),
            nodes: network.graph.nodes.iter().map(|node| node.op.clone()).collect(),
            output: network.output,
            logits: network.logits,
        }
    }

    fn build(self, tensors: &Tensors) -> Result<Network> {
        let Some(&Op::Input { index: 0, width }) = self.nodes.first() else {
            return Err(invalid!("the model has no input"));
        };
        let (mut builder, _) = Builder::new(width)?;
        for name in &self.tensors {
            builder.tensor(name, tensors.get(name).ok_or_else(|| invalid!("tensor {name} is missing"))?.view())?;
        }
        if let Some(stray) = tensors.keys().find(|name| !self.tensors.contains(name) && *name != SCALING_MARK) {
            return Err(invalid!("the architecture does not use tensor {stray}"));
        }
        for op in self.nodes.into_iter().skip(1) {
            let derived =
                matches!(op, Op::Input { .. } | Op::Apply { order: 1.., .. } | Op::Dense { transposed: true, .. });
            ensure!(!derived, "the model's architecture is damaged: it has a node that no network has");
            builder.graph.push(op)?;
        }
        builder.finish_with_logits(self.output, self.logits)
    }
}

impl Network {
    /// Reads a file that carries its architecture. For bare weights, see [`Model::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Model::load(path, &LoadOptions::default()).map(|model| model.network)
    }

    /// Writes a safetensors file with the architecture in its metadata, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Model::from(self.clone()).save(path)
    }
}

//! A model, and gradgram's own file for one. docs/model-format.md describes the format.

mod architecture;
pub mod classifier;
pub mod metadata;
pub mod moments;
pub mod step_sizes;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::architecture::{Architecture, SCALING_MARK};
use self::classifier::ClassifierFile;
use self::metadata::{KEY, VERSION, check_name, damaged, parse_metadata};
use self::step_sizes::{NO_OPTIMIZER, StepSizes};
use super::arrays::safetensors;
use super::arrays::safetensors::Tensors;
use super::output::write_file;
use super::table::Schema;
use crate::error::{Error, Result, invalid};
use crate::network::Network;
use crate::train::{Learner, SavedState, State};

/// That entry, as JSON. docs/model-format.md describes it.
#[derive(Serialize, Deserialize)]
struct Metadata<S> {
    version: u32,
    #[serde(flatten)]
    architecture: Architecture,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    learner: Option<SavedLearner<S>>,
}

#[derive(Serialize, Deserialize)]
struct SavedLearner<S> {
    /// The network in the learner's own units. Its tensors are the model's.
    core: Architecture,
    state: S,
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
    /// The name and the shape of each array that a point holds, if the file records them.
    pub input_shapes: Vec<(String, Vec<usize>)>,
    /// How a classifier reads its columns.
    pub schema: Option<Schema>,
    /// A classifier's names for its outputs.
    pub classes: Option<Vec<String>>,
    /// Whether it is a classifier that straightens its images. Its network's first nodes do that, so it takes them as they come.
    pub straightens_images: bool,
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
    pub(crate) learner: Option<(Network, State)>,
}

impl From<Network> for Model {
    fn from(network: Network) -> Self {
        Self {
            network,
            input_names: None,
            output_names: None,
            input_shapes: Vec::new(),
            schema: None,
            classes: None,
            straightens_images: false,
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

impl TryFrom<&ClassifierFile> for Model {
    type Error = Error;

    /// A perceptron's network, with its names. Other classifiers are not networks.
    fn try_from(ClassifierFile { classifier, schema }: &ClassifierFile) -> Result<Self> {
        Ok(Self {
            input_names: schema.as_ref().and_then(|schema| schema.names.clone()),
            input_shapes: Vec::from_iter(classifier.image().map(|shape| ("image".into(), shape.to_vec()))),
            schema: schema.clone(),
            classes: Some(classifier.classes().to_vec()),
            straightens_images: classifier.image().is_some(),
            ..classifier.network()?.into()
        })
    }
}

impl Model {
    /// Reads what [`write`](Self::write) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (tensors, metadata) = safetensors::read(bytes)?;
        Self::if_ours(&tensors, &metadata)?.ok_or_else(|| invalid!("these bytes are not a model that gradgram wrote"))
    }

    /// The model in a safetensors file, unless another program wrote the file.
    pub(super) fn if_ours(tensors: &Tensors, metadata: &HashMap<String, String>) -> Result<Option<Self>> {
        if let Some(file) = ClassifierFile::restore(metadata, tensors)? {
            return Self::try_from(&file).map(Some);
        }
        metadata.get(KEY).map(|text| Self::restore(text, tensors)).transpose()
    }

    fn restore(text: &str, tensors: &Tensors) -> Result<Self> {
        let Metadata { architecture, input_names, output_names, learner, .. } =
            serde_json::from_value(parse_metadata(text)?).map_err(damaged)?;
        let restore = |SavedLearner::<SavedState> { core, state }| -> Result<_> {
            let core = core.build(tensors)?;
            state.into_state(&core).map(|state| (core, state))
        };
        let learner = learner.map(restore).transpose()?;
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
        check_name(path.as_ref())?;
        write_file(path.as_ref(), |out| self.write(out))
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
            learner: learner.map(|(core, state)| SavedLearner { core: Architecture::of(core), state }),
        };
        let text = serde_json::to_string(&metadata).map_err(std::io::Error::from)?;
        let arrays = self.network.tensors().iter().map(|tensor| (tensor.name.as_str(), self.network.values(tensor)));
        let mark = self.network.scales_its_inputs().then(|| (SCALING_MARK, ndarray::aview1(&[]).into_dyn()));
        Ok(out.write_all(&safetensors::write(arrays.chain(mark).collect(), KEY, text)?)?)
    }
}

impl Network {
    /// Writes a safetensors file with the architecture in its metadata, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Model::from(self.clone()).save(path)
    }
}

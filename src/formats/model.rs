//! Models in files: our own, which carry their architecture, and other programs' weights.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::safetensors::Tensors;
use super::{chain, safetensors, write_file};
use crate::error::{Error, Result, ensure, invalid};
use crate::network::graph::Op;
use crate::network::{Builder, Function, Network, Value};

/// The entry of a safetensors file's metadata that makes it one of ours.
const KEY: &str = "gradgram";
const VERSION: u32 = 1;

/// That entry, as JSON. docs/model-format.md describes it.
#[derive(Serialize, Deserialize)]
struct Architecture {
    version: u32,
    tensors: Vec<String>,
    nodes: Vec<Op>,
    output: Value,
    logits: Value,
}

/// What a file that holds only weights leaves unsaid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    /// The function between the layers. It is never guessed.
    pub activation: Option<Function>,
    /// The start of the names of one network's tensors, in a file that holds several.
    pub part: Option<String>,
}

/// A network as it was read from a file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The network.
    pub network: Network,
    /// What was assumed or left out, for the user to check.
    pub notes: Vec<String>,
}

impl Model {
    /// Reads a safetensors file: one that gradgram wrote, or the state dict of a chain of dense layers.
    pub fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let read = || Self::decode(&std::fs::read(&path)?, options);
        read().map_err(|error: Error| error.in_file(&path))
    }

    fn decode(bytes: &[u8], options: &LoadOptions) -> Result<Self> {
        let (mut tensors, metadata) = safetensors::read(bytes)?;
        let mut notes = Vec::new();
        if let Some(text) = metadata.get(KEY) {
            if *options != LoadOptions::default() {
                notes.push("the file carries its own architecture, so --activation and --part are not used".into());
            }
            return Ok(Self { network: restore(text, tensors)?, notes });
        }
        if let Some(part) = &options.part {
            let count = tensors.len();
            tensors = choose_part(tensors, part)?;
            notes.push(format!("{} tensors outside the part '{part}' are left out", count - tensors.len()));
        }
        let (network, assumed) = chain::build(tensors, options.activation)?;
        notes.push(assumed);
        Ok(Self { network, notes })
    }
}

fn choose_part(mut tensors: Tensors, part: &str) -> Result<Tensors> {
    let separators = ['.', '/'];
    let parts: BTreeSet<String> = tensors.keys().filter_map(|name| Some(name.split_once(separators)?.0.to_owned())).collect();
    tensors.retain(|name, _| name.strip_prefix(part.trim_end_matches(separators)).is_some_and(|rest| rest.starts_with(separators)));
    ensure!(!tensors.is_empty(), "there is no part '{part}'; the parts are {}", Vec::from_iter(parts).join(", "));
    Ok(tensors)
}

fn restore(text: &str, mut tensors: Tensors) -> Result<Network> {
    let damaged = |cause| invalid!("the model's architecture is damaged: {cause}");
    let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    let version = &json["version"];
    ensure!(*version == VERSION, "the model is in format version {version}, and this gradgram reads {VERSION}; upgrade it");
    let Architecture { tensors: names, nodes, output, logits, .. } = serde_json::from_value(json).map_err(damaged)?;

    let Some(&Op::Input { index: 0, width }) = nodes.first() else { return Err(invalid!("the model has no input")) };
    let (mut builder, _) = Builder::new(width)?;
    for name in names {
        builder.tensor(&name, tensors.remove(&name).ok_or_else(|| invalid!("tensor {name} is missing"))?.view())?;
    }
    ensure!(tensors.is_empty(), "the architecture does not use {}", Vec::from_iter(tensors.into_keys()).join(", "));
    for op in nodes.into_iter().skip(1) {
        let derived = matches!(op, Op::Input { .. } | Op::Apply { order: 1.., .. });
        ensure!(!derived, "the model's architecture is damaged: it has a node that no network has");
        builder.graph.push(op)?;
    }
    builder.finish_with_logits(output, logits)
}

impl Network {
    /// Reads a file that carries its architecture. For bare weights, see [`Model::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Model::load(path, &LoadOptions::default()).map(|model| model.network)
    }

    /// Writes a safetensors file with the architecture in its metadata, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), |out| self.write(out))
    }

    /// Writes what [`save`](Self::save) puts in a file.
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        self.check()?;
        let architecture = Architecture {
            version: VERSION,
            tensors: self.tensors().iter().map(|tensor| tensor.name.clone()).collect(),
            nodes: self.graph.nodes.iter().map(|node| node.op.clone()).collect(),
            output: self.output,
            logits: self.logits,
        };
        let text = serde_json::to_string(&architecture).map_err(std::io::Error::from)?;
        Ok(out.write_all(&safetensors::write(self, KEY, text)?)?)
    }
}

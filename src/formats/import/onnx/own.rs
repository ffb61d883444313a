//! What gradgram's exporter writes into an ONNX file's metadata. Each entry is JSON.

use std::collections::BTreeMap;
use std::iter::zip;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::proto::{Entry, lookup};
use crate::error::{Result, invalid};
use crate::formats::{Model, Schema};
use crate::operators::{Attribute, OperatorGraph, PADDING};

/// Lists with a name for each of the input's or the output's columns, for any program to read.
const INPUT_NAMES: &str = "input_names";
const OUTPUT_NAMES: &str = "output_names";
const CLASSES: &str = "classes";

/// The entry that holds an [`OwnRecord`].
const RECORD: &str = "gradgram";

/// What a map needs to know, and ONNX has no way to say.
#[derive(Serialize, Deserialize)]
pub(in crate::formats) struct OwnRecord {
    /// The stored arrays that are trained.
    pub parameters: Vec<String>,
    /// An embedding's row that is not trained, by the name of its `Gather` node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub padding: BTreeMap<String, usize>,
    /// How a classifier reads a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Schema>,
    /// Whether the network came from a file that had lost parameters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_predicts: bool,
}

/// The metadata of a model's file.
pub(in crate::formats) fn metadata(model: &Model, record: &OwnRecord) -> Result<Vec<Entry>> {
    let input_names = model.schema.as_ref().and_then(names_with_words).or_else(|| model.input_names.clone());
    let mut entries = vec![entry(RECORD, record)?];
    let (inputs, outputs) = (model.network.inputs(), model.network.outputs());
    let lists = [
        (INPUT_NAMES, &input_names, inputs),
        (OUTPUT_NAMES, &model.output_names, outputs),
        (CLASSES, &model.classes, outputs),
    ];
    for (key, names, count) in lists {
        if let Some(names) = names.as_ref().filter(|names| names.len() == count) {
            entries.push(entry(key, names)?);
        }
    }
    Ok(entries)
}

/// A name for each input, if some column holds words. Each word is then an input of its own, such as `colour=red`.
fn names_with_words(schema: &Schema) -> Option<Vec<String>> {
    let columns = schema.names.clone().unwrap_or_else(|| schema.positions.iter().map(usize::to_string).collect());
    let mut names = Vec::new();
    for (column, words) in zip(columns, &schema.words) {
        names.extend(words.iter().map(|word| format!("{column}={word}")));
        names.extend(words.is_empty().then_some(column));
    }
    schema.words.iter().any(|words| !words.is_empty()).then_some(names)
}

fn entry(key: &str, value: &impl Serialize) -> Result<Entry> {
    Ok(Entry { key: key.into(), value: serde_json::to_string(value).map_err(std::io::Error::from)? })
}

fn parse<T: DeserializeOwned>(metadata: &[Entry], key: &str) -> Result<Option<T>> {
    let value = lookup(metadata, key).map(serde_json::from_str).transpose();
    value.map_err(|cause| invalid!("the metadata's entry '{key}' is damaged: {cause}"))
}

impl OwnRecord {
    /// `None` for a file from another exporter.
    pub(super) fn of(metadata: &[Entry]) -> Result<Option<Self>> {
        parse(metadata, RECORD)
    }

    /// Marks what is trained in the graph. Returns why its gradients are not the trained network's, if they are not.
    pub(super) fn restore(&self, graph: &mut OperatorGraph) -> Option<String> {
        graph.trainable = Some(self.parameters.iter().cloned().collect());
        for node in &mut graph.nodes {
            let row = self.padding.get(&node.name).map(|&row| Attribute::Number(row as f64));
            node.attributes.extend(row.map(|row| (PADDING.into(), row)));
        }
        if self.only_predicts {
            return Some("it was exported from a file that had lost parameters".into());
        }
        let lost = self.parameters.iter().find(|name| !graph.constants.contains_key(*name))?;
        Some(format!("another program has folded the parameter {lost} away"))
    }

    /// Gives the model its names. `is_whole` says that it ends in the file's output, and not in an earlier result.
    ///
    /// Another program may have changed the graph and kept its metadata, so names that do not fit are left out.
    pub(super) fn name(self, model: &mut Model, metadata: &[Entry], is_whole: bool) -> Result<()> {
        let (inputs, outputs) = (model.network.inputs(), model.network.outputs());
        let names = |key: &str, count: usize| {
            parse::<Vec<String>>(metadata, key).map(|names| names.filter(|names| names.len() == count))
        };
        model.input_names = names(INPUT_NAMES, inputs)?;
        if is_whole {
            (model.output_names, model.classes) = (names(OUTPUT_NAMES, outputs)?, names(CLASSES, outputs)?);
        }
        if let Some(schema) = self.columns.filter(|schema| fits(schema, inputs)) {
            (model.input_names, model.schema) = (schema.names.clone(), Some(schema));
        }
        Ok(())
    }
}

fn fits(schema: &Schema, inputs: usize) -> bool {
    let columns = schema.words.len();
    schema.inputs() == inputs
        && schema.names.as_ref().is_none_or(|names| names.len() == columns)
        && schema.positions.len() == columns
        && schema.positions.iter().all(|&position| position < schema.width)
}

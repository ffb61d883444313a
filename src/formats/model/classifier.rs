//! A classifier in a safetensors file. docs/model-format.md describes it.

use std::collections::HashMap;
use std::path::Path;

use ndarray::{Array1, Array2, ArrayViewD, Dimension};
use serde::{Deserialize, Serialize};

use super::metadata::{KEY, VERSION, check_name, parse_metadata};
use crate::classify::{
    Classifier, Evaluation, FeatureKind, Features, Perceptron, Prototypes, Rule, Stage, Unit, Upright, Vote,
    check_image,
};
use crate::error::{Error, Result, ensure, invalid};
use crate::formats::arrays::safetensors;
use crate::formats::arrays::safetensors::Tensors;
use crate::formats::{Schema, output::write_file};
use crate::network::Init;

#[derive(Serialize, Deserialize)]
struct Description {
    classes: Vec<String>,
    priors: Option<Vec<f64>>,
    features: FeatureKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<Upright>,
    variance: f64,
    rule: SavedRule,
    held_out: Evaluation,
    columns: Option<Schema>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SavedRule {
    Perceptron { layers: usize, unit: Unit, output: Option<Unit>, stages: Vec<Stage> },
    Prototypes { counts: Vec<usize>, weights: Vec<f64>, vote: Vote },
}

/// A classifier, and the columns that it was trained on if it came from a table.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassifierFile {
    /// The classifier.
    pub classifier: Classifier,
    /// Its columns.
    pub schema: Option<Schema>,
}

impl From<Classifier> for ClassifierFile {
    fn from(classifier: Classifier) -> Self {
        Self { classifier, schema: None }
    }
}

impl ClassifierFile {
    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let read = || Self::from_bytes(&std::fs::read(&path)?);
        read().map_err(|error: Error| error.in_file(&path))
    }

    /// Writes it, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        check_name(path.as_ref())?;
        write_file(path.as_ref(), |out| Ok(out.write_all(&self.to_bytes()?)?))
    }

    /// What [`save`](Self::save) puts in a file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Classifier { classes, priors, features, rule, held_out } = &self.classifier;
        let mut arrays: Vec<(&str, ArrayViewD<f64>)> = vec![
            ("features.centre", features.centre.view().into_dyn()),
            ("features.scale", features.scale.view().into_dyn()),
            ("features.seen", features.seen.view().into_dyn()),
        ];
        for (name, array) in [("features.logarithm", &features.logarithm), ("features.basis", &features.basis)] {
            arrays.extend(array.as_ref().map(|array| (name, array.view().into_dyn())));
        }
        let rule = match rule {
            Rule::Perceptron(Perceptron { core, unit, output }, stages) => {
                arrays.extend(core.tensors().iter().map(|tensor| (tensor.name.as_str(), core.values(tensor))));
                SavedRule::Perceptron {
                    layers: core.tensors().len() / 2,
                    unit: *unit,
                    output: *output,
                    stages: stages.clone(),
                }
            }
            Rule::Prototypes(Prototypes { points, counts, weights, vote }) => {
                arrays.push(("prototypes", points.view().into_dyn()));
                SavedRule::Prototypes { counts: counts.clone(), weights: weights.clone(), vote: *vote }
            }
        };
        let description = Description {
            classes: classes.clone(),
            priors: priors.clone(),
            features: features.kind,
            image: features.upright,
            variance: features.variance,
            rule,
            held_out: held_out.clone(),
            columns: self.schema.clone(),
        };
        safetensors::write(
            arrays,
            KEY,
            serde_json::json!({ "version": VERSION, "classifier": description }).to_string(),
        )
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (tensors, metadata) = safetensors::read(bytes)?;
        Self::restore(&metadata, &tensors)?
            .ok_or_else(|| invalid!("this is not a classifier; `gradgram classifier train` makes one"))
    }

    /// `None` if the file holds something else.
    pub(crate) fn restore(metadata: &HashMap<String, String>, tensors: &Tensors) -> Result<Option<Self>> {
        let json = metadata.get(KEY).map(|text| parse_metadata(text)).transpose()?;
        let Some(json) = json.as_ref().and_then(|json| json.get("classifier")) else { return Ok(None) };
        let Description { classes, priors, features: kind, image, variance, rule, held_out, columns } =
            Description::deserialize(json).map_err(damaged)?;
        let features = features(tensors, kind, image, variance)?;
        let per_class = |values: &Vec<f64>| values.len() == classes.len() && values.iter().all(|&value| value > 0.0);
        let fits = |schema: &Schema| {
            let lengths = [schema.positions.len(), schema.names.as_ref().map_or(schema.words.len(), Vec::len)];
            schema.inputs() == features.scale.len()
                && lengths == [schema.words.len(); 2]
                && schema.positions.iter().all(|&at| at < schema.width)
        };
        let mut sound = classes.len() > 1 && priors.iter().all(per_class) && columns.iter().all(fits);
        let rule = match rule {
            SavedRule::Perceptron { layers, unit, output, stages } => {
                let perceptron = perceptron(tensors, features.width(), layers, unit, output)?;
                sound &= perceptron.core.outputs() == classes.len();
                Rule::Perceptron(perceptron, stages)
            }
            SavedRule::Prototypes { counts, weights, vote } => {
                let total = counts.iter().fold(0_usize, |total, &count| total.saturating_add(count));
                sound &= total > 0 && counts.len() == classes.len() && per_class(&weights) && vote.check().is_ok();
                let points = array(tensors, "prototypes", [Some(total), Some(features.width())])?;
                Rule::Prototypes(Prototypes { points, counts, weights, vote })
            }
        };
        ensure!(sound, "{}", damaged("its parts do not fit together"));
        Ok(Some(Self { classifier: Classifier { classes, priors, features, rule, held_out }, schema: columns }))
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid!("the classifier is damaged: {cause}")
}

/// A finite array, with these lengths where they are given.
fn array<D: Dimension, const N: usize>(
    tensors: &Tensors,
    name: &str,
    shape: [Option<usize>; N],
) -> Result<ndarray::Array<f64, D>> {
    let fits = |found: &&ndarray::ArrayD<f64>| {
        let shaped = found
            .shape()
            .iter()
            .zip(shape)
            .all(|(&length, wanted)| length > 0 && wanted.is_none_or(|wanted| wanted == length));
        shaped && found.iter().all(|value| value.is_finite())
    };
    let found = tensors.get(name).filter(fits).and_then(|found| found.clone().into_dimensionality().ok());
    found.ok_or_else(|| damaged(format_args!("tensor {name} is missing, of the wrong shape or not finite")))
}

fn features(tensors: &Tensors, kind: FeatureKind, upright: Option<Upright>, variance: f64) -> Result<Features> {
    let scale: Array1<f64> = array(tensors, "features.scale", [None])?;
    let matrix = |name, rows| array(tensors, name, [rows, Some(scale.len())]);
    ensure!(
        upright.is_some() == (kind == FeatureKind::Upright),
        "{}",
        damaged("its features and its image do not fit together")
    );
    upright.map(|image| check_image([image.height, image.width], scale.len())).transpose().map_err(damaged)?;
    Ok(Features {
        kind,
        upright,
        logarithm: (kind == FeatureKind::Log).then(|| matrix("features.logarithm", Some(2))).transpose()?,
        centre: array(tensors, "features.centre", [Some(scale.len())])?,
        basis: kind.has_basis().then(|| matrix("features.basis", None)).transpose()?,
        seen: matrix("features.seen", Some(3))?,
        variance,
        scale,
    })
}

fn perceptron(
    tensors: &Tensors,
    features: usize,
    layers: usize,
    unit: Unit,
    output: Option<Unit>,
) -> Result<Perceptron> {
    let (mut sizes, mut parameters) = (vec![features], Vec::new());
    for layer in 0..layers {
        let weight: Array2<f64> = array(tensors, &format!("{}.weight", 2 * layer), [None, Some(sizes[layer])])?;
        let bias: Array1<f64> = array(tensors, &format!("{}.bias", 2 * layer), [Some(weight.nrows())])?;
        sizes.push(weight.nrows());
        parameters.extend(weight.iter().chain(&bias));
    }
    let mut perceptron = Perceptron::new(&sizes, unit, output, Init::FanIn, 0)?;
    perceptron.core.parameters_mut().copy_from_slice(&parameters);
    Ok(perceptron)
}

//! The groups of options that several commands share.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::Args;
use gradgram::formats::{Column, Header, LoadOptions, Model, Schema, Table};
use gradgram::ndarray::Array2;
use gradgram::{Function, Result};

use crate::report::notes;

/// Returns an error with this message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err(gradgram::Error::Invalid(format!($($message)*))) };
}
pub(crate) use refuse;

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// An ONNX, PyTorch, Stable-Baselines3, .npz or safetensors file
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,
    #[command(flatten)]
    pub weights: WeightsArgs,
}

#[derive(Args)]
pub struct WeightsArgs {
    /// The function between the layers, for a file that holds only weights: relu, tanh, sigmoid,
    /// leaky-relu[:SLOPE], elu[:ALPHA], gelu, gelu-tanh, silu, softplus, sin[:OMEGA] or raised-sin
    #[arg(long, value_name = "NAME")]
    pub activation: Option<Function>,
    /// Which network of a file that holds several, or which result of an ONNX graph; `inspect`
    /// lists them
    #[arg(long, value_name = "NAME")]
    part: Option<String>,
}

impl WeightsArgs {
    pub fn load(&self, path: &Path) -> Result<Model> {
        self.load_part(path, self.part.clone())
    }

    pub fn load_part(&self, path: &Path, part: Option<String>) -> Result<Model> {
        let model = Model::load(path, &LoadOptions { activation: self.activation, part })?;
        notes(path, &model.notes);
        Ok(model)
    }
}

impl ModelArgs {
    pub fn load(&self) -> Result<Model> {
        self.weights.load(&self.model)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Tables")]
pub struct TableArgs {
    /// Whether the first row holds names, where that cannot be told
    #[arg(long)]
    pub header: Option<Header>,
    /// The columns to use, in order: names, numbers counted from 0, or `last`
    #[arg(long, value_name = "COLUMN", value_delimiter = ',', num_args = 1..)]
    pub inputs: Vec<Column>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMN", value_delimiter = ',', num_args = 1..)]
    pub ignore: Vec<Column>,
    /// Divides the points read from files, as in 255 for pixels
    #[arg(long, value_name = "F", value_parser = positive, default_value_t = 1.0, hide_default_value = true)]
    pub divide_by: f64,
}

impl TableArgs {
    /// A table's columns that are a model's inputs, given its other columns. A model that knows its
    /// inputs' names finds them in any order.
    pub fn columns(&self, table: &Table, known: Option<&[String]>, others: &[Column]) -> Result<Vec<usize>> {
        let named: Vec<_> = known.into_iter().flatten().map(|name| Column(name.clone())).collect();
        let by_name =
            self.inputs.is_empty() && table.names().is_some() && named.iter().any(|name| table.find(name).is_ok());
        table.choose(if by_name { &named } else { &self.inputs }, &[&self.ignore, others].concat())
    }

    /// The same for a classifier. A table of the shape that it was trained on has its columns in the same places.
    pub fn columns_like(&self, table: &Table, schema: Option<&Schema>, label: Option<&Column>) -> Result<Vec<usize>> {
        let names = schema.and_then(|schema| schema.names.as_deref());
        let columns = self.columns(table, names, label.cloned().as_slice())?;
        let in_place = |schema: &&Schema| {
            let spare = columns.len() > schema.positions.len() && self.inputs.is_empty();
            spare && table.width() == schema.width && schema.positions.iter().all(|column| columns.contains(column))
        };
        Ok(schema.filter(in_place).map_or_else(|| columns.clone(), |schema| schema.positions.clone()))
    }

    /// Reads points for the model that came from the file `source`.
    pub fn read(&self, path: &Path, source: &Path, model: &Model) -> Result<Array2<f64>> {
        let table = Table::open(path, self.header)?;
        if let Some(schema) = &model.schema {
            let columns = self.columns_like(&table, Some(schema), None)?;
            check_width(path, columns.len(), source, schema.words.len())?;
            let examples = table.examples(&columns, None, Some(schema))?;
            if let Some(row) = examples.inputs.rows().into_iter().position(|row| row.sum().is_nan()) {
                refuse!(
                    "{}: row {row} (counted from 0) has a blank cell or a new word, which only `classifier` takes",
                    path.display()
                );
            }
            notes(path, &examples.notes);
            return Ok(examples.inputs / self.divide_by);
        }
        let columns = self.columns(&table, model.input_names.as_deref(), &[])?;
        check_width(path, columns.len(), source, model.network.inputs())?;
        let numbers = table.numbers(&columns)?;
        notes(path, &numbers.notes);
        Ok(numbers.values / self.divide_by)
    }
}

pub fn check_width(path: &Path, columns: usize, model: &Path, inputs: usize) -> Result<()> {
    if columns != inputs {
        let hint = if columns > inputs { "; choose among them with --inputs or --ignore" } else { "" };
        refuse!("{} has {columns} columns, but {} takes {inputs} inputs{hint}", path.display(), model.display());
    }
    Ok(())
}

pub fn finite(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
        .ok_or_else(|| format!("'{text}' is not a finite number"))
}

pub fn positive(text: &str) -> Result<f64, String> {
    finite(text).and_then(|value| if value > 0.0 { Ok(value) } else { Err("it must be above 0".into()) })
}

pub fn range(text: &str) -> Result<Range<f64>, String> {
    let (low, high) = text.split_once(':').ok_or("write it as LO:HI, such as -1:1")?;
    Some(finite(low)?..finite(high)?)
        .filter(|range| (range.end - range.start).is_normal() && range.start < range.end)
        .ok_or("LO must be below HI, by a finite amount".into())
}

/// Reads `--range -1:1 0:5` as `--range -1:1 --range 0:5`. A list whose values may start with a
/// dash would otherwise swallow the options after it.
pub fn with_each_range_flagged(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut flagged = Vec::<OsString>::new();
    for word in words {
        if matches!(&flagged[..], [.., flag, _] if flag == "--range")
            && word.to_str().is_some_and(|word| range(word).is_ok())
        {
            flagged.push("--range".into());
        }
        flagged.push(word);
    }
    flagged
}

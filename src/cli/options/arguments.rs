//! The groups of options that several commands share.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::output::report::{notes, refuse};
use crate::formats::{Column, Encoding, Header, LoadOptions, Model, Schema, Table, TableOptions};
use crate::page::Image;
use crate::{Activation, Function, Result};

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
    /// What follows the last layer, for a file that holds only weights: any of those, or softmax,
    /// log-softmax, exp or identity [default: identity]
    #[arg(long, value_name = "NAME")]
    pub output_activation: Option<Activation>,
    /// Takes an ONNX file as it stands, though it shows that the exporter folded parameters away
    #[arg(long)]
    as_exported: bool,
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
        let Self { activation, output_activation, as_exported, .. } = *self;
        let model = Model::load(path, &LoadOptions { activation, output_activation, as_exported, part })?;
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
    /// The encoding of text that is not UTF-8, by its WHATWG label, such as windows-1252
    #[arg(long, value_name = "LABEL")]
    pub encoding: Option<Encoding>,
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
    pub fn open(&self, path: &Path) -> Result<Table> {
        Table::open(path, &TableOptions { header: self.header, encoding: self.encoding, ..TableOptions::default() })
    }

    /// A table's columns that are a model's inputs, given its other columns. Where the inputs' names
    /// are `known`, they are found in any order, and the table need not have the columns to ignore.
    pub fn columns(&self, table: &Table, known: Option<&[String]>, others: &[Column]) -> Result<Vec<usize>> {
        let is_there = |column: &&Column| known.is_none() || table.find(column).is_ok();
        let left_out: Vec<_> = self.ignore.iter().filter(is_there).chain(others).cloned().collect();
        let by_name = match known.filter(|_| self.inputs.is_empty()) {
            Some(known) => table.find_inputs(known)?.map(|_| Vec::from_iter(known.iter().cloned().map(Column))),
            None => None,
        };
        table.choose(by_name.as_ref().unwrap_or(&self.inputs), &left_out)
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

pub fn image(text: &str) -> Result<Image, String> {
    lengths(text)
        .and_then(|shape| Image::of_shape(&shape))
        .ok_or("write it as 28x28, or with its channels as 32x32x3 or 3x32x32".into())
}

pub fn grey_image(text: &str) -> Result<[usize; 2], String> {
    lengths(text)
        .and_then(|shape| two_axes(&shape))
        .ok_or("write it as 28x28: the height and the width, each at least 2, of an image with one channel".into())
}

fn lengths(text: &str) -> Option<Vec<usize>> {
    text.split(['x', 'X', '×']).map(|length| length.trim().parse().ok()).collect()
}

/// The height and the width of a shape that has two axes, not counting those of length 1.
pub fn two_axes(shape: &[usize]) -> Option<[usize; 2]> {
    Vec::from_iter(shape.iter().copied().filter(|&length| length != 1)).try_into().ok()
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

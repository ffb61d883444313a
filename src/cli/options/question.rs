//! The options that say which gradients are compared, and by what measure.

use std::path::{Path, PathBuf};

use crate::cli::output::report::{grouped, note, refuse};
use crate::formats::{Encoding, Model, StepSizes, Table, TableOptions};
use crate::{Engine, Error, Goals, Labels, Measure, Outputs, Result, Selection};

#[derive(clap::Args)]
#[command(next_help_heading = "Measure")]
pub struct MeasureArgs {
    /// What the pictures, the tables and the summary show [default: interference,
    /// or cosine with --targets]
    #[arg(long)]
    measure: Option<Measure>,
    /// One output, counted from 0; `max` for each point's largest; a file with one index a point; or
    /// `pairs` for every output against every other [default: the kernel is summed over all]
    #[arg(long, value_name = "K|max|FILE|pairs")]
    output: Option<PathBuf>,
    /// Takes the gradient of each point's loss: ½ squared error from these values, or cross-entropy if they are classes.
    /// Those of --against follow in the same file, or in a second
    #[arg(long, value_name = "FILE", num_args = 1..=2)]
    targets: Vec<PathBuf>,
    /// Counts only the tensors whose names start with this; may be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// A safetensors file with a step size for every parameter, named as in the model; 0 freezes
    #[arg(long, value_name = "FILE")]
    step_sizes: Option<PathBuf>,
    /// Takes the step sizes from the Adam or RMSprop state in the model's file: `saved` for the one
    /// that trains the network, or an optimizer's key where the file does not show which does
    #[arg(long, value_name = "saved|KEY", conflicts_with = "step_sizes")]
    optimizer: Option<String>,
    /// Compares random projections of the gradients, of K numbers each. It suits large networks on many points
    #[arg(long, value_name = "K")]
    sketch: Option<usize>,
}

impl MeasureArgs {
    pub fn measure(&self, selection: &Selection) -> Measure {
        self.measure.unwrap_or(Measure::usual(selection))
    }

    /// The engine, with the sketch if there is one.
    pub fn applied_to(&self, engine: Engine) -> Result<Engine> {
        self.sketch.map_or(Ok(engine.clone()), |size| engine.sketched(size))
    }

    /// What does not depend on the weights. `counts` has the number of points in each set.
    pub fn read(
        &self,
        model: &Model,
        counts: &[usize],
        against_output: Option<&Path>,
        encoding: Option<Encoding>,
    ) -> Result<Selection> {
        let (network, options) = (&model.network, TableOptions { encoding, ..TableOptions::default() });
        let outputs = match against_output {
            None => read_outputs("--output", self.output.as_deref(), &options, counts)?,
            Some(_) if self.output.is_none() && network.outputs() > 1 => {
                refuse!("--against-output needs --output, to choose the output at the points trained at too")
            }
            Some(_) => Outputs::sides(
                read_outputs("--output", self.output.as_deref(), &options, &counts[..1])?,
                read_outputs("--against-output", against_output, &options, &counts[1..])?,
            ),
        };
        if outputs == Outputs::Pairs && !self.targets.is_empty() {
            refuse!("a loss is one number, so --targets and --output pairs do not go together");
        }
        let read = |path: &Path, points| read_targets(path, &options, model, points, outputs == Outputs::All);
        let targets = match (&self.targets[..], counts) {
            ([], _) => None,
            ([path], _) => Some(read(path, counts.iter().sum())?),
            ([first, second], &[points, against]) => Some(read(first, points)?.followed_by(read(second, against)?)?),
            _ => refuse!("--targets takes one file, or one for the points and one for --against"),
        };
        let before = if network.ends_in_softmax() { ", before the final softmax" } else { "" };
        match &targets {
            None if outputs == Outputs::All && network.outputs() > 1 => {
                note(format_args!(
                    "the kernel is summed over the {} outputs{before}; --output picks one",
                    network.outputs()
                ));
            }
            Some(Goals::Classes(_)) => {
                note("the targets are taken as classes, and each point's loss is its cross-entropy")
            }
            _ => {}
        }
        Ok(Selection { outputs, targets, only: self.only.clone(), step_sizes: None })
    }

    /// The selection with the step sizes for the model in this file.
    pub fn stepped(&self, selection: &Selection, source: &Path, model: &Model) -> Result<Selection> {
        let (path, sizes) = match (&self.step_sizes, &self.optimizer) {
            (Some(path), _) => (path.as_path(), StepSizes::load(path, &model.network)?),
            (_, Some(optimizer)) => (source, model.saved_step_sizes(optimizer).map_err(|error| error.in_file(source))?),
            _ => return Ok(selection.clone()),
        };
        let [frozen, all] = [sizes.frozen, sizes.values.len()].map(|count| grouped(count as u64));
        note(format_args!("{}: {}; {frozen} of {all} parameters are frozen", path.display(), sizes.note));
        Ok(Selection { step_sizes: Some(sizes.values.into()), ..selection.clone() })
    }
}

/// The value of an `option`. A file must cover sets of these `counts`.
fn read_outputs(option: &str, given: Option<&Path>, options: &TableOptions, counts: &[usize]) -> Result<Outputs> {
    let Some(path) = given else { return Ok(Outputs::All) };
    match path.to_str().map(|text| (text, text.parse())) {
        Some(("max", _)) => return Ok(Outputs::Largest),
        Some(("pairs", _)) => return Ok(Outputs::Pairs),
        Some((_, Ok(output))) => return Ok(Outputs::One(output)),
        _ => {}
    }
    let (values, points) =
        (Table::read(path, options).map_err(|error| error.in_file(option))?.values, counts.iter().sum());
    if values.dim() != (points, 1) || values.iter().any(|&index| index < 0.0 || index.fract() != 0.0) {
        let hint =
            if counts.len() > 1 { ", for the points and then for --against; or give --against-output" } else { "" };
        let (rows, file) = (values.nrows(), path.display());
        refuse!("{option}: {file} has {rows} rows, and one column of {points} whole numbers from 0 up is needed{hint}");
    }
    Ok(Outputs::PerPoint(values.iter().map(|&index| index as usize).collect()))
}

/// One column for several outputs holds classes: a classifier's names, or else the outputs' numbers.
fn read_targets(path: &Path, options: &TableOptions, model: &Model, points: usize, all_outputs: bool) -> Result<Goals> {
    let read = |table: Table| {
        let by_name = table.find_inputs(model.output_names.as_deref().filter(|_| all_outputs).unwrap_or_default())?;
        let columns = by_name.map_or_else(|| table.choose(&[], &[]), Ok)?;
        table.numbers(&columns)
    };
    let (values, outputs) = (Table::open(path, options).and_then(read), model.network.outputs());
    if !all_outputs || outputs == 1 || values.as_ref().is_ok_and(|table| table.values.ncols() > 1) {
        let values = values?.values;
        if values.nrows() != points {
            refuse!("{} has {} rows for {points} points", path.display(), values.nrows());
        }
        return Ok(Goals::Values(values));
    }
    let classes = model.classes.clone().unwrap_or_else(|| (0..outputs).map(|output| output.to_string()).collect());
    let hint =
        |error| Error::Invalid(format!("{error}; for the squared error of one output, add --output")).in_file(path);
    Ok(Goals::Classes(Labels::read(path, points, options.encoding)?.among(&classes).map_err(hint)?.of_points))
}

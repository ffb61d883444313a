//! The options that give a command its points: a file, or a grid.

use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::{TableArgs, finite, range};
use super::sets::NamedPoints;
use crate::cli::output::report::refuse;
use crate::formats::Model;
use crate::{Grid, Result};

#[derive(Args)]
#[command(next_help_heading = "Points")]
pub struct PointsArgs {
    /// One point to a row: .npy, IDX or delimited text, each perhaps gzipped. For a network of several inputs, such as
    /// states and actions, there may be a file for each
    #[arg(long, value_name = "FILE", num_args = 1.., required_unless_present = "grid", conflicts_with_all = ["grid", "range", "vary", "at"])]
    points: Vec<PathBuf>,
    /// N evenly spaced points, both ends included, on each varied input
    #[arg(long, value_name = "N")]
    grid: Option<usize>,
    /// The grid's ends: once for all inputs, once for each varied input, or once for each input
    /// [default: the bounds that the model stores]
    #[arg(long, value_name = "LO:HI", value_parser = range, allow_hyphen_values = true, value_delimiter = ',')]
    range: Vec<Range<f64>>,
    /// The one or two inputs that the grid varies, counted from 0
    #[arg(long, value_name = "I[,J]", value_delimiter = ',')]
    vary: Vec<usize>,
    /// The point that holds the other inputs, and whose footprint is drawn [default: the ranges' centre,
    /// or 0 where one is unbounded]
    #[arg(long, value_name = "X,X,...", value_parser = finite, value_delimiter = ',', allow_hyphen_values = true)]
    at: Vec<f64>,
    #[command(flatten)]
    pub table: TableArgs,
}

impl PointsArgs {
    /// The points, and their grid if they lie on one.
    pub fn read(&self, source: &Path, model: &Model) -> Result<(NamedPoints, Option<Grid>)> {
        match &self.points[..] {
            [] => self.grid(model).and_then(|grid| Ok((grid.points()?.into(), Some(grid)))),
            paths => Ok((self.table.read(paths, source, model, None)?, None)),
        }
    }

    fn grid(&self, model: &Model) -> Result<Grid> {
        let inputs = model.network.inputs();
        let vary = if self.vary.is_empty() { (0..inputs).collect() } else { self.vary.clone() };
        if vary.len() > 2 || vary.iter().any(|&input| input >= inputs) || vary.get(1) == vary.first() {
            refuse!(
                "a grid varies one or two of the network's {inputs} inputs; choose them with --vary I[,J], counted from 0"
            );
        }
        let given = |input: usize| match self.range.len() {
            count if count == vary.len() => {
                vary.iter().position(|&varied| varied == input).map(|axis| self.range[axis].clone())
            }
            1 => vary.contains(&input).then(|| self.range[0].clone()),
            count => (count == inputs).then(|| self.range[input].clone()),
        };
        if ![0, 1, vary.len(), inputs].contains(&self.range.len()) {
            refuse!(
                "--range is given {} times; give it once, once for each varied input, or once for each input",
                self.range.len()
            );
        }
        let range_of = |input: usize| given(input).or_else(|| Some(model.bounds.as_ref()?[input].clone()));
        let is_finite = |range: &Range<f64>| (range.end - range.start).is_finite();
        let mut varied = Vec::new();
        for &input in &vary {
            let Some(range) = range_of(input).filter(|range| is_finite(range) && !range.is_empty()) else {
                refuse!("the model stores no finite bounds for input {input}; give the grid's ends with --range LO:HI");
            };
            varied.push((input, range));
        }
        let middle = |range: Range<f64>| {
            if is_finite(&range) { range.start.midpoint(range.end) } else { 0.0_f64.max(range.start).min(range.end) }
        };
        let centre: Option<Vec<_>> = (0..inputs).map(|input| range_of(input).map(middle)).collect();
        let at = if self.at.is_empty() { centre.unwrap_or_default() } else { self.at.clone() };
        if at.len() != inputs {
            refuse!(
                "--at must give all {inputs} inputs, to hold those that the grid does not vary; it has {}",
                at.len()
            );
        }
        Ok(Grid { count: self.grid.unwrap_or_default(), varied, at })
    }
}

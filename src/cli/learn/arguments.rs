//! The options of `learn`, and the columns that they choose.

use std::ops::Range;
use std::path::PathBuf;

use crate::Method;
use crate::cli::options::arguments::{TableArgs, WeightsArgs, finite, positive, range};
use crate::formats::Column;

/// Learns from a stream of rows, in order and once, without forgetting the earlier ones
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram learn --data log.csv --target torque --out learned
  sensor | gradgram learn --data - --target last --model learned/model.safetensors --predictions - --out learned")]
pub struct Learn {
    /// The rows: .npy, IDX or delimited text, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub(super) data: PathBuf,
    /// The columns to learn: names, numbers counted from 0, or `last`
    #[arg(long, value_name = "COLUMN", required = true, value_delimiter = ',', num_args = 1..)]
    pub(super) target: Vec<Column>,
    /// The folder for model.safetensors, summary.json and the pictures
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// A new network's hidden layers; its activation is tanh unless another is given [default: two, whose
    /// width grows with the inputs and targets]
    #[arg(long, value_name = "N,N", value_delimiter = ',', conflicts_with = "model")]
    pub(super) hidden: Vec<usize>,
    /// A network to go on from. One that `learn` saved goes on as if it had never stopped
    #[arg(long, value_name = "FILE")]
    pub(super) model: Option<PathBuf>,
    #[command(flatten)]
    pub(super) weights: WeightsArgs,
    /// Rows with the same columns, on which the error is measured
    #[arg(long, value_name = "FILE")]
    pub(super) test: Option<PathBuf>,
    /// Writes each row's prediction, made before the row is learned; - for standard output
    #[arg(long, value_name = "FILE|-")]
    pub(super) predictions: Option<PathBuf>,
    /// Adds each prediction's spread to those: the standard deviation of the target about it
    #[arg(long, requires = "predictions")]
    pub(super) spread: bool,
    /// Goes on past a row that cannot be read, and counts such rows
    #[arg(long)]
    pub(super) skip_bad_rows: bool,
    /// Also saves the model after every N rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) save_every: Option<u64>,
    #[command(flatten)]
    pub(super) rule: RuleArgs,
    #[command(flatten)]
    pub(super) table: TableArgs,
}

/// A table's columns.
pub(super) struct Columns {
    pub(super) inputs: Vec<usize>,
    pub(super) targets: Vec<usize>,
}

/// Their headers, where they are known.
#[derive(Clone, Default)]
pub struct Names {
    pub(super) inputs: Option<Vec<String>>,
    pub(super) targets: Option<Vec<String>>,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Rule")]
pub struct RuleArgs {
    /// [default: least-interference, or the saved learner's]
    #[arg(long)]
    pub(super) method: Option<Method>,
    /// The inputs' bounds, if they are known: once for all, or once for each
    #[arg(long, value_name = "LO:HI", value_parser = range, allow_hyphen_values = true, value_delimiter = ',')]
    pub(super) range: Vec<Range<f64>>,
    /// Points where locality matters: the localizing rule's pairs, or permanent anchors
    #[arg(long, value_name = "FILE")]
    pub(super) protect: Option<PathBuf>,
    /// The localizing rule's weight on the error; interference gets the rest [default: 0.97]
    #[arg(long, value_name = "V", value_parser = finite)]
    pub(super) nu: Option<f64>,
    /// The pairs that the localizing rule draws at each step [default: 1]
    #[arg(long, value_name = "N")]
    pub(super) pairs: Option<usize>,
    /// The rate of backprop and the localizing rule [default: ½ / the greatest |g|² so far]
    #[arg(long, value_name = "A", value_parser = positive)]
    pub(super) rate: Option<f64>,
    /// The most earlier rows that least interference keeps [default: 2048]
    #[arg(long, value_name = "N")]
    pub(super) anchors: Option<usize>,
    /// The most rows that one anchor stands for; fewer follow a changing function sooner [default: 200]
    #[arg(long, value_name = "N")]
    pub(super) memory: Option<u32>,
}

//! The command: argument parsing and printing.

mod classifier;
mod common;
mod devices;
mod experiments;
mod export;
mod inspect;
mod learn;
mod localization;
mod localize;
mod map;
mod options;
mod output;
mod predict;
mod reproduce;
mod story;
mod tune;
mod watching;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::common::Common;
use self::experiments::speed::Comparison;
use self::options::arguments;
use self::output::inputs::Inputs;
use self::output::report;
use crate::{Backend, Engine, Error, Limits, Result};

/// Shows where training a small neural network at one input changes it elsewhere.
///
/// With no command, it learns a sine wave from a slowly sweeping input, by several rules, and draws
/// the interference that each leaves behind.
#[derive(Parser)]
#[command(
    name = "gradgram",
    version,
    after_help = "\
Examples:
  gradgram --grid 1024
  gradgram map --model critic.onnx --points states.csv --out maps
  gradgram classifier train --data patients.csv --label diagnosis --out model.safetensors
  gradgram localization --model net.safetensors --activation tanh --grid 500 --range -1:1"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    story: story::Story,
    #[command(flatten)]
    everywhere: Everywhere,
}

/// The options that every command takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Everywhere")]
struct Everywhere {
    /// Where the work is done
    #[arg(long, global = true, default_value = "auto")]
    backend: Backend,
    /// Fixes what is drawn at random
    #[arg(long, global = true, value_name = "S")]
    seed: Option<u64>,
    /// About the most working memory, besides the inputs and the results
    #[arg(long, global = true, value_name = "GB", default_value_t = 1.0, value_parser = arguments::positive)]
    memory_limit: f64,
}

#[derive(Subcommand)]
enum Command {
    Map(map::Map),
    Localization(localization::Localization),
    Localize(localize::Localize),
    Learn(learn::Learn),
    #[command(subcommand)]
    Classifier(classifier::Classifier),
    Predict(predict::Predict),
    Inspect(inspect::Inspect),
    Export(export::Export),
    Reproduce(reproduce::Reproduce),
    /// Times the CPU and the GPU, and checks both against the reference
    #[command(after_help = "Examples:\n  gradgram benchmark\n  gradgram benchmark critic --points 16384 --backend gpu")]
    Benchmark(Comparison),
    /// Lists the devices that can do the work
    Devices,
    /// Times and checks each variant of the GPU's kernels, keeps the fastest for later runs, and prints JSON
    #[command(after_help = "Examples:\n  gradgram tune\n  gradgram tune --backend gpu    # a software adapter too")]
    Tune,
}

fn run(
    Cli { command, story, everywhere: Everywhere { backend, seed, memory_limit } }: Cli,
    inputs: Inputs,
) -> Result<()> {
    let engine = Engine::with_limits(
        backend,
        Limits { memory: (memory_limit * f64::from(1 << 30)) as usize, ..Limits::default() },
    )?;
    let common = Common { engine: engine.always_checked(), seed, inputs };
    let result = match command {
        Some(command) => story.check_unused().and_then(|()| dispatch(command, common, backend)),
        None => story.run(common),
    };
    engine.gpu_failure().into_iter().for_each(|cause| report::note(format_args!("the CPU took over, because {cause}")));
    result
}

fn dispatch(command: Command, common: Common, backend: Backend) -> Result<()> {
    match command {
        Command::Map(map) => map.run(common),
        Command::Localization(localization) => localization.run(common),
        Command::Localize(localize) => localize.run(common),
        Command::Learn(learn) => learn.run(common),
        Command::Classifier(classifier) => classifier.run(common),
        Command::Reproduce(reproduce) => reproduce.run(common),
        Command::Predict(predict) => predict.run(common),
        Command::Inspect(inspect) => inspect.run(),
        Command::Export(export) => export.run(common),
        Command::Benchmark(comparison) => comparison.run(backend, &mut std::io::stdout()),
        Command::Devices => devices::run(),
        Command::Tune => tune::run(common),
    }
}

/// Runs a command line, and returns its exit status. The Python package's `gradgram` starts here.
pub fn execute(words: impl Iterator<Item = OsString>) -> u8 {
    let matches = Cli::command().get_matches_from(arguments::with_each_range_flagged(words));
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match run(cli, Inputs::of(&matches)) {
        Ok(()) => 0,
        Err(Error::Io(error)) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "error: {}", report::with_flags(&error));
            if matches!(error, Error::Cancelled) { 130 } else { 1 }
        }
    }
}

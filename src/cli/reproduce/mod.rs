//! `gradgram reproduce`.

mod datasets;
mod dynamics;
mod recipes;
mod retraining;
pub mod sweep;

use std::ops::Range;
use std::path::PathBuf;

use self::datasets::{DIGITS, FINGERPRINTS, Problem};
use super::common::Common;
use super::output::folder::Folder;
use super::output::report::{list_files, say};
use crate::Result;
use crate::plot::Figure;

/// Repeats a paper's experiment, and puts the results beside the paper's
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gradgram reproduce example-2 --seeds 41 --out results")]
pub struct Reproduce {
    experiment: Experiment,
    /// The number of runs that medians are taken over, from --seed on [default: 101, 41, 3, 3 or 11]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    seeds: Option<u64>,
    /// The folder with your own copy of the digits or the fingerprints
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The folder for the figures and summary.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Experiment {
    /// Retraining a radial basis network at one point (Weaver, Baird and Polycarpou, Figs. 1–3)
    #[value(name = "example-1")]
    Example1,
    /// Learning a sine from a slowly sweeping input (the same, Fig. 4)
    #[value(name = "example-2")]
    Example2,
    /// Classifying handprinted digits (Wilson, Blue and Omidvar, Figs. 1–3)
    Digits,
    /// Classifying fingerprints (the same, Fig. 4)
    Fingerprints,
    /// Chaos in a recurrent network, and the Jacobians of sigmoid and sine networks (the same, §2 and §3.2)
    Dynamics,
}

/// What an experiment found.
struct Findings {
    figures: Vec<(&'static str, Figure)>,
    summary: serde_json::Value,
    lines: Vec<String>,
}

impl Reproduce {
    pub fn run(self, common: Common) -> Result<()> {
        let engine = common.engine;
        let seeds = |usual: u64| -> Range<u64> {
            let count = self.seeds.unwrap_or(usual);
            let first = common.seed.unwrap_or(0).min(u64::MAX - count);
            first..first + count
        };
        let classify =
            |problem: Problem| recipes::run(&engine, &problem, &problem.read(self.data.as_deref())?, seeds(3));
        let findings = match self.experiment {
            Experiment::Example1 => retraining::run(seeds(101))?,
            Experiment::Example2 => sweep::run(&engine, seeds(41))?,
            Experiment::Digits => classify(DIGITS)?,
            Experiment::Fingerprints => classify(FINGERPRINTS)?,
            Experiment::Dynamics => dynamics::run(&engine, seeds(11))?,
        };
        let mut folder = Folder::new(&self.out, [], &common.inputs)?;
        for (name, figure) in &findings.figures {
            folder.write(name, |out| figure.write(out))?;
        }
        let paths = folder.commit("reproduce", &[], findings.summary)?;
        say!("{}\n", findings.lines.join("\n"))?;
        list_files(&paths)
    }
}

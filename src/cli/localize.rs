//! `gradgram localize`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::common::Common;
use super::options::arguments::{ModelArgs, finite};
use super::options::points::PointsArgs;
use super::output::report::{progress, say};
use crate::formats::{Model, check_name};
use crate::plot::short;
use crate::{LocalizeOptions, Preserve, Result};

/// Makes a network more local over some points
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram localize --model trained.safetensors --activation tanh --points states.csv --out local.safetensors
  gradgram localize --model new.safetensors --activation tanh --grid 64 --range 0:1 --untrained --out local.safetensors")]
pub struct Localize {
    /// The safetensors file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The weight on keeping the outputs as they are, below 1; interference gets the rest
    #[arg(long, value_name = "V", value_parser = finite, default_value_t = Preserve::NU)]
    nu: f64,
    /// The network has yet to be trained: let its outputs go, and keep its weights small
    #[arg(long, conflicts_with = "nu")]
    untrained: bool,
    /// The most iterations of scaled conjugate gradient
    #[arg(long, value_name = "N", default_value_t = LocalizeOptions::default().iterations)]
    iterations: usize,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    points: PointsArgs,
}

impl Localize {
    pub fn run(self, common: Common) -> Result<()> {
        common.inputs.protect(&self.out)?;
        check_name(&self.out)?;
        let (engine, model) = (common.engine, self.model.load()?);
        let points = self.points.read(&self.model.model, &model)?.0.values;
        let preserve = if self.untrained { Preserve::Nothing } else { Preserve::Outputs { nu: self.nu } };
        let bar = progress(Some(self.iterations as u64));
        let local = engine.localize(
            &model.network,
            &points,
            LocalizeOptions { preserve, iterations: self.iterations },
            |progress| {
                bar.set_position(progress.iterations as u64);
                bar.set_message(format!("cost {}", short(progress.value)));
                ControlFlow::Continue(())
            },
        )?;
        drop(bar);
        let mut saved = Model::from(local.network);
        (saved.input_names, saved.output_names) = (model.input_names, model.output_names);
        saved.save(&self.out)?;

        say!("localization    {} → {}", short(local.before), short(local.after))?;
        if !self.untrained {
            say!(
                "outputs moved   {}% of their standard deviation (root mean square); --nu trades the two",
                short(100.0 * local.output_change)
            )?;
        }
        say!("iterations      {}; stopped because {}", local.iterations, local.stop)?;
        Ok(say!("wrote {}", self.out.display())?)
    }
}

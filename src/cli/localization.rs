//! `gradgram localization`.

use super::common::Common;
use super::options::checkpoints;
use super::options::checkpoints::{Checkpoint, CheckpointArgs};
use super::options::points::PointsArgs;
use super::options::question::MeasureArgs;
use super::output::clock::Clock;
use super::output::map_report::MapReport;
use super::output::report::write_json;
use crate::{MapOptions, Result};

/// Prints how local a network is, as JSON. It holds no N × N array
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram localization --model net.safetensors --activation tanh --grid 500 --range -1:1
  gradgram localization --model run/*.zip --part q_net --points states.csv --output max")]
pub struct Localization {
    /// Adds the kernel's K largest eigenvalues
    #[arg(long, value_name = "K")]
    spectrum: Option<usize>,
    #[command(flatten)]
    models: CheckpointArgs,
    #[command(flatten)]
    points: PointsArgs,
    #[command(flatten)]
    question: MeasureArgs,
}

impl Localization {
    pub fn run(self, common: Common) -> Result<()> {
        let mut clock = Clock::start();
        let checkpoints = self.models.load()?;
        let Checkpoint { path, model, .. } = &checkpoints[checkpoints.len() - 1];
        let points = self.points.read(path, model)?.0.values;
        let selection = self.question.read(model, &[points.nrows()], None, self.points.table.encoding)?;
        let ((engine, watching), mut reports) = (common.watched_engine()?, Vec::new());
        let engine = self.question.applied_to(engine)?;
        for Checkpoint { path, model, .. } in &checkpoints {
            let options = MapOptions { against: None, selection: self.question.stepped(&selection, path, model)? };
            let (report, eigenvalues) = clock.compute(&engine, || -> Result<_> {
                let map = engine.map(&model.network, &points, &options)?;
                let eigenvalues = self.spectrum.map(|count| map.spectrum(count)).transpose()?;
                Ok((map.report(self.question.measure(&selection))?, eigenvalues))
            })?;
            reports.push(MapReport { eigenvalues, ..MapReport::new(report, clock.seconds(&engine)) });
        }
        drop(watching);
        reports[reports.len() - 1].explain_spectrum(self.spectrum);
        reports.iter().for_each(MapReport::warn);
        write_json(&mut std::io::stdout(), &checkpoints::summary(&checkpoints, &reports))
    }
}

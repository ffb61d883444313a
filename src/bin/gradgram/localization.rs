//! `gradgram localization`.

use gradgram::{Engine, MapOptions, Measure, Result};

use crate::Common;
use crate::arguments::{ModelArgs, PointsArgs, SelectionArgs};
use crate::report::{Clock, MapReport, note, write_json};

/// Prints how local a network is, as JSON. It holds no N × N array
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gradgram localization --model net.safetensors --activation tanh --grid 500 --range -1:1"
)]
pub struct Localization {
    /// Taken so that `map`'s options can be reused; the summary is always of interference
    #[arg(long, hide = true, default_value = "interference")]
    measure: Measure,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    points: PointsArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

impl Localization {
    pub fn run(self, common: Common) -> Result<()> {
        let mut clock = Clock::start();
        let (engine, model) = (Engine::new(common.backend)?, self.model.load()?);
        let (points, _) = self.points.read(&self.model.model, &model)?;
        let network = model.network;
        let options = MapOptions { against: None, selection: self.selection.read(&network, points.nrows())? };
        if self.measure != Measure::Interference {
            note("localization is defined by interference, so --measure changes only `map`'s picture and matrix");
        }
        let (summary, ran) = clock.compute(&engine, || {
            let map = engine.map(&network, &points, &options)?;
            map.survey().map(|survey| (survey.summary, map.ran().clone()))
        })?;
        let parameters = options.selection.parameter_count(&network)?;
        let report = MapReport {
            points: points.nrows(),
            against: None,
            parameters,
            ran,
            summary,
            seconds: clock.seconds(&engine),
        };
        report.warn();
        write_json(&mut std::io::stdout(), &report)
    }
}

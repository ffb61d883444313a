//! `map --paired` and `map --forecast`, which take linear time.

use serde_json::{Value, json};

use super::layout::Subject;
use crate::cli::output::clock::Clock;
use crate::cli::output::folder::Folder;
use crate::cli::output::histogram::Histogram;
use crate::cli::output::report::write_rows;
use crate::plot::{Quantity, short};
use crate::{Forecast, ForecastReport, Measure, Paired, PairedReport, Result, Work};

/// What one of them found for one network.
pub(super) enum Answer {
    Paired(Paired, PairedReport),
    Forecast(Forecast),
}

/// A figure's name, and its value.
pub(super) type Named = (&'static str, f64);

impl Answer {
    pub fn paired(subject: &Subject, clock: &mut Clock) -> Result<Self> {
        clock.compute(subject.engine, || {
            let paired = subject.engine.paired(subject.network, subject.points, &subject.options())?;
            let report = paired.report();
            Ok(Self::Paired(paired, report))
        })
    }

    pub fn forecast(subject: &Subject, clock: &mut Clock) -> Result<Self> {
        let Subject { engine, network, points, .. } = *subject;
        clock.compute(engine, || engine.forecast(network, points, &subject.options())).map(Self::Forecast)
    }

    pub fn work(&self) -> &Work {
        match self {
            Self::Paired(_, PairedReport { work, .. }) => work,
            Self::Forecast(forecast) => &forecast.report.work,
        }
    }

    pub fn summary(&self) -> Value {
        match self {
            Self::Paired(_, report) => json!(report),
            Self::Forecast(forecast) => json!(forecast.report),
        }
    }

    /// The two figures that are followed over a run's checkpoints.
    pub fn headlines(&self) -> [Named; 2] {
        match self {
            Self::Paired(_, own) => [("median I", own.median_interference), ("mean cosine", own.mean_cosine)],
            Self::Forecast(Forecast { report, .. }) => {
                [("mean cosine", report.mean_cosine), ("mean change", report.mean_change)]
            }
        }
    }

    /// Each figure's name and text, as they are printed.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let percent = |share: f64| format!("{}%", short(100.0 * share));
        match self {
            Self::Paired(_, own) => vec![
                ("mean I", short(own.mean_interference)),
                ("median I", short(own.median_interference)),
                ("  below 0", percent(own.share_below_zero)),
                ("  above 1", percent(own.share_above_one)),
                ("mean cosine", short(own.mean_cosine)),
            ],
            Self::Forecast(Forecast {
                report: ForecastReport { mean_cosine, mean_loss, mean_change, share_harmed, .. },
                ..
            }) => vec![
                ("mean cosine between the sets", short(*mean_cosine)),
                ("mean loss where it is felt", short(*mean_loss)),
                ("  change per unit of rate", short(*mean_change)),
                ("  points whose loss rises", percent(*share_harmed)),
            ],
        }
    }

    /// Its table and its picture. `model` names what it is of.
    pub fn write(&self, measure: Measure, model: &str, folder: &mut Folder) -> Result<()> {
        let Work { points, against, .. } = *self.work();
        match self {
            Self::Paired(paired, _) => {
                let [interference, kernel, cosine] =
                    [Measure::Interference, Measure::Kernel, Measure::Cosine].map(|own| paired.values(own));
                folder.write("pairs.csv", |out| {
                    write_rows(out, "point,interference,kernel,cosine", points, |line, at| {
                        write!(line, "{at},{:?},{:?},{:?}", interference[at], kernel[at], cosine[at])
                    })
                })?;
                let histogram = Histogram {
                    title: format!("{} between paired rows in {model}", Quantity::Pairs(measure).title()),
                    subject: format!("{points} pairs"),
                    label: Quantity::Pairs(measure).colours([]).label,
                    guides: if measure == Measure::Interference { &[0.0, 1.0] } else { &[0.0] },
                };
                folder.write("interference.png", |out| histogram.of(paired.values(measure)).write(out))
            }
            Self::Forecast(Forecast { losses, changes, .. }) => {
                folder.write("forecast.csv", |out| {
                    write_rows(out, "point,loss,change", against, |line, at| {
                        write!(line, "{at},{:?},{:?}", losses[at], changes[at])
                    })
                })?;
                let histogram = Histogram {
                    title: format!("Forecast for {model}"),
                    subject: format!("{against} old points, after a step on {points} new ones"),
                    label: "change of loss per unit of learning rate; above 0 is forgetting".into(),
                    guides: &[0.0],
                };
                folder.write("forecast.png", |out| histogram.of(changes.clone()).write(out))
            }
        }
    }
}

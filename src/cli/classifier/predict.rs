//! `gradgram classifier predict`.

use std::io;
use std::path::PathBuf;

use super::data::DataArgs;
use super::report::percent;
use crate::Result;
use crate::cli::common::Common;
use crate::cli::options::arguments::finite;
use crate::cli::output::report::{as_text, list_files, refuse, say};
use crate::formats::{ClassifierFile, write_file};

/// Writes each row's class, and the confidence in it
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gradgram classifier predict --model model.safetensors --data new.csv --max-error 0.01 --out answers.csv"
)]
pub struct Predict {
    /// A file that `classifier train` wrote
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A CSV file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Adds a column `rejected`, by the threshold that gave this error on held-out rows; 0.01 is 1%
    #[arg(long, value_name = "E", value_parser = finite)]
    max_error: Option<f64>,
    /// Adds a column for each class's probability
    #[arg(long)]
    probabilities: bool,
    #[command(flatten)]
    data: DataArgs,
}

impl Predict {
    pub fn run(self, common: Common) -> Result<()> {
        common.inputs.protect(&self.out)?;
        let file = ClassifierFile::load(&self.model)?;
        let (classifier, held_out) = (&file.classifier, file.classifier.held_out());
        let operating = match self.max_error.map(|error| (error, held_out.curve.reaching(error))) {
            Some((error, _)) if !(0.0..1.0).contains(&error) => {
                refuse!("--max-error is {error}; give a share, such as 0.01 for 1%")
            }
            Some((error, None)) => {
                let least = held_out.curve.0.iter().fold(1.0, |least: f64, point| least.min(point.error));
                refuse!(
                    "no threshold brought the held-out error down to {}; the least was {}",
                    percent(error),
                    percent(least)
                )
            }
            found => found.and_then(|(_, operating)| operating),
        };
        let inputs = self.data.read(None, Some((&file, &self.model)))?.inputs;
        let predictions = classifier.predict(&common.watched_engine()?.0, inputs.view())?;
        self.data.point_out_unusual_rows(&predictions);
        let rejected = operating.map(|operating| predictions.rejected(operating.threshold));

        write_file(&self.out, |out| {
            let shown = if self.probabilities { classifier.classes() } else { &[] };
            let mut table = csv::Writer::from_writer(out);
            let names =
                ["class", "confidence"].into_iter().chain(rejected.as_ref().map(|_| "rejected")).map(String::from);
            table.write_record(names.chain(shown.iter().map(|class| format!("p_{class}")))).map_err(io::Error::from)?;
            for (row, probabilities) in predictions.probabilities.rows().into_iter().enumerate() {
                let answer = [
                    as_text(&classifier.classes()[predictions.classes[row]]),
                    format!("{:?}", predictions.confidences[row]),
                ];
                let cells = answer.into_iter().chain(rejected.as_ref().map(|rejected| rejected[row].to_string()));
                let probabilities =
                    probabilities.into_iter().take(shown.len()).map(|probability| format!("{probability:?}"));
                table.write_record(cells.chain(probabilities)).map_err(io::Error::from)?;
            }
            Ok(table.flush()?)
        })?;
        if let Some((operating, rejected)) = operating.zip(rejected) {
            say!(
                "{} of {} rows are rejected, at confidences below {:.6}\nof {} held-out rows that rejected {} and left an error of {}",
                rejected.iter().filter(|&&rejected| rejected).count(),
                rejected.len(),
                operating.threshold,
                held_out.rows,
                percent(operating.rejected),
                percent(operating.error)
            )?;
        }
        list_files(&[self.out])
    }
}

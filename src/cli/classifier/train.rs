//! `gradgram classifier train`.

use std::path::PathBuf;
use std::time::Instant;

use super::data::{DataArgs, LabelArgs};
use super::report::{describe, print};
use super::settings::Settings;
use crate::Result;
use crate::classify::Classifier;
use crate::cli::common::Common;
use crate::cli::options::arguments::two_axes;
use crate::cli::output::report::{list_files, say};
use crate::formats::{ClassifierFile, Staged, check_name};
use crate::plot::short;

/// Trains a classifier, and prints how it does on rows that were held out
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram classifier train --data patients.csv --label diagnosis --out model.safetensors
  gradgram classifier train --data images.npy --labels labels.txt --priors balanced --out model.safetensors")]
pub struct Train {
    /// The file for the classifier
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    settings: Settings,
}

impl Train {
    pub fn run(self, common: Common) -> Result<()> {
        common.inputs.protect(&self.out)?;
        check_name(&self.out)?;
        let mut options = self.settings.options(common.seed.unwrap_or(0))?;
        let (examples, labels) = self.data.read_labelled(&self.labels, None)?;
        options.image = options.image.or(two_axes(&examples.shape));
        Staged::probe(&self.out)?;
        let ((engine, watching), began) = (common.watched_engine()?, Instant::now());
        let classifier = Classifier::train(&engine, examples.inputs.view(), &labels, &options)?;
        drop(watching);

        let file = ClassifierFile { classifier, schema: Some(examples.schema) };
        file.save(&self.out)?;
        let (rows, seconds) = (labels.of_points.len(), short(began.elapsed().as_secs_f64()));
        say!("{}\ntrained on {rows} rows in {seconds} s\n", describe(&file.classifier))?;
        say!("On {} rows while they were held out:", file.classifier.held_out().rows)?;
        print(file.classifier.held_out())?;
        list_files(&[self.out])
    }
}

//! `gradgram classifier evaluate`.

use std::path::PathBuf;

use super::data::{DataArgs, LabelArgs};
use super::pictures;
use super::report::{describe, print, summary};
use crate::Result;
use crate::classify::Operating;
use crate::cli::common::Common;
use crate::cli::output::folder::Folder;
use crate::cli::output::report::{list_files, say};
use crate::formats::ClassifierFile;
use crate::plot::Figure;

const PICTURES: [&str; 3] = ["error-reject.png", "confusion.png", "regions.png"];
const CURVE: &str = "error-reject.csv";

/// Measures a classifier on rows whose classes are known
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gradgram classifier evaluate --model model.safetensors --data test.csv --label diagnosis --out report"
)]
pub struct Evaluate {
    /// A file that `classifier train` wrote
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The folder for summary.json, error-reject.csv and the pictures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    data: DataArgs,
}

impl Evaluate {
    pub fn run(self, common: Common) -> Result<()> {
        let mut folder = Folder::new(&self.out, PICTURES.into_iter().chain([CURVE]), &common.inputs)?;
        let file = ClassifierFile::load(&self.model)?;
        let (examples, labels) = self.data.read_labelled(&self.labels, Some((&file, &self.model)))?;
        let ((engine, watching), classifier) = (common.watched_engine()?, &file.classifier);
        let predictions = classifier.predict(&engine, examples.inputs.view())?;
        let evaluation = classifier.evaluate(&predictions, &labels)?;
        let regions = pictures::regions(&engine, "", classifier, examples.inputs.view(), &labels)?;
        drop(watching);
        self.data.point_out_unusual_rows(&predictions);

        let curves = [("these rows", &evaluation.curve), ("held out in training", &classifier.held_out().curve)];
        let panels = [
            ("Error against rejection", pictures::error_reject(&curves)),
            ("Confusion", pictures::confusion(&evaluation)),
            ("Decision regions", regions),
        ];
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().display().to_string();
        let subtitle = format!("{} on the {} rows of {}", name(&self.model), evaluation.rows, name(&self.data.data));
        for (file, (title, panel)) in PICTURES.into_iter().zip(panels) {
            let figure = Figure { title: title.into(), subtitle: subtitle.clone(), rows: vec![vec![panel]], size: 760 };
            folder.write(file, |out| figure.write(out))?;
        }
        folder.write(CURVE, |out| {
            writeln!(out, "rejected,error,threshold")?;
            let line = |Operating { threshold, rejected, error }: &Operating| {
                writeln!(out, "{rejected:?},{error:?},{threshold:?}")
            };
            Ok(evaluation.curve.0.iter().try_for_each(line)?)
        })?;
        let paths = folder.commit("classifier evaluate", &[], summary(classifier, &evaluation, &predictions))?;
        say!("{}\n\nOn {} rows:", describe(classifier), evaluation.rows)?;
        print(&evaluation)?;
        list_files(&paths)
    }
}

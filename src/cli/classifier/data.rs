//! The rows that the classifier's commands read.

use std::path::{Path, PathBuf};

use crate::classify::Predictions;
use crate::cli::options::arguments::{TableArgs, check_width};
use crate::cli::output::report::{note, notes};
use crate::formats::{ClassifierFile, Column, Examples, Schema};
use crate::{Labels, Result};

#[derive(clap::Args)]
pub struct DataArgs {
    /// One example to a row: .npy, IDX or delimited text, each perhaps gzipped
    #[arg(long, value_name = "FILE")]
    pub data: PathBuf,
    #[command(flatten)]
    table: TableArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct LabelArgs {
    /// A file with one class for each row
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The column that holds the classes: a name, a number counted from 0, or `last`
    #[arg(long, value_name = "COLUMN")]
    label: Option<Column>,
}

/// A classifier, and the file that it came from.
type Trained<'a> = (&'a ClassifierFile, &'a Path);

impl DataArgs {
    pub fn read(&self, label: Option<&Column>, trained: Option<Trained>) -> Result<Examples> {
        let schema: Option<&Schema> = trained.and_then(|(file, _)| file.schema.as_ref());
        let table = self.table.open(&self.data)?;
        let columns = self.table.columns_like(&table, schema, label)?;
        let label = label.map(|label| table.find(label)).transpose()?;
        let check = |found: usize, wanted: usize| {
            trained.map_or(Ok(()), |(_, source)| check_width(&self.data, found, source, wanted))
        };
        schema.map_or(Ok(()), |schema| check(columns.len(), schema.words.len()))?;
        let mut examples = table.examples(&columns, label, schema)?;
        trained.map_or(Ok(()), |(file, _)| check(examples.inputs.ncols(), file.classifier.inputs()))?;
        notes(&self.data, &examples.notes);
        examples.inputs /= self.table.divide_by;
        Ok(examples)
    }

    pub fn read_labelled(&self, source: &LabelArgs, trained: Option<Trained>) -> Result<(Examples, Labels)> {
        let examples = self.read(source.label.as_ref(), trained)?;
        let mut labels = match &source.labels {
            Some(path) => Labels::read(path, examples.inputs.nrows(), self.table.encoding)?,
            None => Labels::typed(&examples.labels),
        };
        if let Some((file, _)) = trained {
            let known = labels.among(file.classifier.classes());
            labels = known.map_err(|error| error.in_file(source.labels.as_ref().unwrap_or(&self.data)))?;
        }
        self.point_out_lone_rows(&labels, trained.is_none());
        if trained.is_none() {
            self.point_out_odd_classes(&labels.classes);
        }
        Ok((examples, labels))
    }

    fn point_out_odd_classes(&self, classes: &[String]) {
        let same = |a: &str, b: &str| a.eq_ignore_ascii_case(b) || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a));
        for (index, class) in classes.iter().enumerate().take(1000) {
            if let Some(twin) = classes[..index].iter().find(|other| same(other, class)) {
                note(format_args!("{}: '{twin}' and '{class}' are taken as two classes", self.data.display()));
            }
            if ["?", "na", "n/a", "#n/a", "nan", "null"].iter().any(|word| same(word, class)) {
                note(format_args!("{}: '{class}' is taken as a class, not as a missing label", self.data.display()));
            }
        }
    }

    fn point_out_lone_rows(&self, labels: &Labels, training: bool) {
        let counts = labels.counts();
        let lone =
            labels.of_points.iter().enumerate().filter(|&(row, &class)| counts[class] == 1 && (training || row == 0));
        for (row, &class) in lone.take(10) {
            let place = match row {
                0 => "the first row; if that is a header, pass --header yes".into(),
                _ => format!("row {row} (counted from 0)"),
            };
            note(format_args!("{}: class '{}' has one member, in {place}", self.data.display(), labels.classes[class]));
        }
    }

    pub fn point_out_unusual_rows(&self, Predictions { unusual, .. }: &Predictions) {
        if !unusual.is_empty() {
            let rows: Vec<_> =
                unusual.iter().take(10).map(usize::to_string).chain((unusual.len() > 10).then(|| "…".into())).collect();
            note(format_args!(
                "{}: {} of the rows lie far outside the training data, and get the confidence of a guess: {} (counted from 0)",
                self.data.display(),
                unusual.len(),
                rows.join(", ")
            ));
        }
    }
}

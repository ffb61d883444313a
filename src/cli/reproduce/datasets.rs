//! The user's own copy of the digits or of the fingerprints.

use std::path::{Path, PathBuf};

use ndarray::{Array2, Axis};

use crate::classify::Priors;
use crate::cli::output::report::{note, notes, refuse};
use crate::formats::{Table, TableOptions};
use crate::{Error, Labels, Result};

/// One of the paper's two problems.
pub(super) struct Problem {
    pub name: &'static str,
    /// The numbers of its figures in the paper: the error-reject curves', then the decision regions'.
    pub figures: (&'static str, Option<[&'static str; 2]>),
    pub priors: &'static str,
    /// The training rows in each class.
    pub per_class: usize,
    /// The paper's errors in percent for sigmoid, PNN and sine: with no rejection, and with 10% if it gives them.
    pub paper: [(f64, Option<f64>); 3],
}

pub(super) const DIGITS: Problem = Problem {
    name: "digits",
    figures: ("figure-3.png", Some(["figure-1.png", "figure-2.png"])),
    priors: "balanced",
    per_class: 748,
    paper: [(3.34, None), (2.54, None), (2.45, None)],
};

pub(super) const FINGERPRINTS: Problem = Problem {
    name: "fingerprints",
    figures: ("figure-4.png", None),
    priors: "A=0.037,L=0.338,R=0.317,T=0.029,W=0.279",
    per_class: 400,
    paper: [(9.2, Some(5.45)), (7.18, Some(4.96)), (7.8, Some(3.43))],
};

pub(super) struct Data {
    pub train: (Array2<f64>, Labels),
    pub test: (Array2<f64>, Labels),
    pub priors: Priors,
}

impl Problem {
    pub fn read(&self, folder: Option<&Path>) -> Result<Data> {
        let Some(folder) = folder else {
            refuse!("pass --data, with a folder that holds your copy of the {}: {NAMES}", self.name)
        };
        let (mut inputs, mut labels) = split(folder, &["train"])?;
        let (mut seen, mut rows) = (vec![0; labels.classes.len()], Vec::from_iter(0..inputs.nrows()));
        rows.retain(|&row| {
            seen[labels.of_points[row]] += 1;
            seen[labels.of_points[row]] <= self.per_class
        });
        if rows.len() < inputs.nrows() {
            note(format_args!("as in the paper, {} rows of each class are trained on: the first", self.per_class));
            (inputs, labels.of_points) =
                (inputs.select(Axis(0), &rows), rows.iter().map(|&row| labels.of_points[row]).collect());
        }
        let (test, truth) = split(folder, &["test", "t10k"])?;
        Ok(Data { test: (test, truth.among(&labels.classes)?), train: (inputs, labels), priors: self.priors.parse()? })
    }
}

const NAMES: &str =
    "files named train-images or train-features, train-labels, and the same with test or t10k, each with any ending";

fn split(folder: &Path, starts: &[&str]) -> Result<(Array2<f64>, Labels)> {
    let entries = std::fs::read_dir(folder).map_err(|error| Error::from(error).in_file(folder))?;
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    files.sort();
    let find = |words: &[&str]| {
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let fits = |name: String| {
            starts.iter().any(|start| name.starts_with(start)) && words.iter().any(|word| name.contains(word))
        };
        let missing =
            || Error::Invalid(format!("there is no {}-{}; it needs {NAMES}", starts[0], words[0])).in_file(folder);
        files.iter().find(|path| fits(name(path))).ok_or_else(missing)
    };
    let path = find(&["images", "features"])?;
    let numbers = Table::read(path, &TableOptions::default())?;
    notes(path, &numbers.notes);
    let labels = Labels::read(find(&["labels"])?, numbers.values.nrows(), None)?;
    Ok((numbers.values, labels))
}

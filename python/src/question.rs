//! Which gradients a map compares, as the package hands that over.

use gradgram::{Goals, Outputs, Selection};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

#[derive(FromPyObject)]
enum Output<'py> {
    One(usize),
    PerPoint(PyReadonlyArray1<'py, usize>),
    Word(String),
}

#[derive(FromPyObject)]
enum Targets<'py> {
    Classes(PyReadonlyArray1<'py, usize>),
    Values(PyReadonlyArray2<'py, f64>),
}

/// `_question.Question`.
#[derive(FromPyObject)]
pub struct Question<'py> {
    /// One for all the points, or one for each side.
    outputs: Vec<Option<Output<'py>>>,
    targets: Option<Targets<'py>>,
    only: Vec<String>,
    step_sizes: Option<PyReadonlyArray1<'py, f64>>,
    pub sketch: Option<usize>,
    /// In GB.
    pub memory_limit: Option<f64>,
}

impl From<Output<'_>> for Outputs {
    fn from(output: Output) -> Self {
        match output {
            Output::One(output) => Self::One(output),
            Output::PerPoint(outputs) => Self::PerPoint(outputs.as_array().to_vec()),
            Output::Word(word) if word == "pairs" => Self::Pairs,
            Output::Word(_) => Self::Largest,
        }
    }
}

impl From<Question<'_>> for Selection {
    fn from(Question { outputs, targets, only, step_sizes, .. }: Question) -> Self {
        let each = outputs.into_iter().map(|output| output.map_or(Outputs::All, Outputs::from));
        let outputs = each.reduce(Outputs::sides).unwrap_or_default();
        let targets = targets.map(|targets| match targets {
            Targets::Classes(classes) => Goals::Classes(classes.as_array().to_vec()),
            Targets::Values(values) => Goals::Values(values.as_array().to_owned()),
        });
        Self { outputs, targets, only, step_sizes: step_sizes.map(|sizes| sizes.as_array().iter().copied().collect()) }
    }
}

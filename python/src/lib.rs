//! `gradgram._core`: the library's types as Python sees them. The package around it, in
//! `python/gradgram`, converts its callers' arguments, and `_core.pyi` there has the signatures.

mod classifier;
mod convert;
mod history;
mod job;
mod learner;
mod miss;
mod network;
mod running;

#[pyo3::pymodule]
mod _core {
    use std::ffi::OsString;
    use std::io::Write;

    use gradgram::plot::Colours;
    use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::classifier::Classifier;
    use crate::convert::Raise;
    #[pymodule_export]
    use crate::history::history;
    #[pymodule_export]
    use crate::job::Job;
    #[pymodule_export]
    use crate::learner::Learner;
    #[pymodule_export]
    use crate::network::Network;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python, words: Vec<OsString>) -> u8 {
        let status = py.detach(|| gradgram_command::execute(words.into_iter()));
        // Python's exit knows nothing of Rust's buffer.
        _ = std::io::stdout().flush();
        status
    }

    #[pyfunction]
    fn grid(py: Python, count: usize, varied: Vec<(usize, f64, f64)>, at: Vec<f64>) -> PyResult<Bound<PyArray2<f64>>> {
        let varied = varied.into_iter().map(|(input, low, high)| (input, low..high)).collect();
        Ok(gradgram::Grid { count, varied, at }.points().or_raise()?.into_pyarray(py))
    }

    /// Where a model's inputs are among a table's columns, unless it has none of their names.
    #[pyfunction]
    fn find_inputs(columns: Vec<String>, inputs: Vec<String>) -> PyResult<Option<Vec<usize>>> {
        gradgram::formats::find_inputs(&columns, &inputs).or_raise()
    }

    /// The colours of the command's pictures, for these multiples of a scale's limit.
    #[pyfunction]
    fn colours(multiples: Vec<f64>) -> Vec<[f64; 3]> {
        let colours = Colours::unit("");
        multiples.into_iter().map(|value| colours.of(value).map(|channel| f64::from(channel) / 255.0)).collect()
    }

    #[pyfunction]
    fn fitting_limit(values: PyReadonlyArray2<f64>) -> f64 {
        Colours::fitting("", values.as_array().iter().copied()).limit
    }
}

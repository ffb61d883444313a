//! `gradgram._core`: the library's types as Python sees them. The package around it, in
//! `python/gradgram`, converts its callers' arguments, and `_core.pyi` there has the signatures.

mod classifier;
mod convert;
mod held;
mod history;
mod learner;
mod map;
mod miss;
mod network;
mod question;
mod running;

#[pyo3::pymodule]
mod _core {
    use std::collections::HashMap;
    use std::ffi::OsString;
    use std::io::Write;

    use gradgram::Grid;
    use gradgram::formats::Moments;
    use gradgram::plot::{Colours, Quantity};
    use numpy::{IntoPyArray, PyArray2, PyArrayDyn, PyReadonlyArray2, PyReadonlyArrayDyn};
    use pyo3::prelude::*;
    use pyo3::types::PyDict;

    #[pymodule_export]
    use crate::classifier::Classifier;
    use crate::convert::{PyGrid, Raise, choice};
    #[pymodule_export]
    use crate::history::history;
    #[pymodule_export]
    use crate::learner::Learner;
    #[pymodule_export]
    use crate::map::Map;
    #[pymodule_export]
    use crate::network::Network;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python, words: Vec<OsString>) -> u8 {
        let status = py.detach(|| gradgram::cli::execute(words.into_iter()));
        // Python's exit knows nothing of Rust's buffer.
        _ = std::io::stdout().flush();
        status
    }

    #[pyfunction]
    fn grid_points(py: Python, grid: PyGrid) -> PyResult<Bound<PyArray2<f64>>> {
        Ok(Grid::from(grid).points().or_raise()?.into_pyarray(py))
    }

    /// The points that each of a large plane's is compared with, in place of all of them.
    #[pyfunction]
    fn coarser_points(py: Python, grid: PyGrid) -> PyResult<Option<Bound<PyArray2<f64>>>> {
        Grid::from(grid).coarser().map(|coarser| Ok(coarser.points().or_raise()?.into_pyarray(py))).transpose()
    }

    /// Each tensor's step sizes, from the entries of its state and of its group in a torch optimizer.
    #[pyfunction]
    fn step_sizes<'py>(
        py: Python<'py>,
        entries: Vec<HashMap<String, PyReadonlyArrayDyn<'py, f64>>>,
    ) -> PyResult<Vec<Bound<'py, PyArrayDyn<f64>>>> {
        let mut all = Vec::new();
        for own in entries {
            all.extend(
                Moments::from_torch(|key| Ok(own.get(key).map(|array| array.as_array().to_owned()))).or_raise()?,
            );
        }
        let have_run_out = Moments::have_run_out(&all);
        Ok(all.iter().map(|moments| moments.step_sizes(have_run_out).into_pyarray(py)).collect())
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

    /// How the command draws these values of a measure, "caused" or "eigenvector": the fields of `_plot.Look`.
    #[pyfunction]
    fn look<'py>(py: Python<'py>, shown: &str, values: PyReadonlyArray2<f64>) -> PyResult<Bound<'py, PyDict>> {
        let quantity = match shown {
            "caused" => Quantity::Caused,
            "eigenvector" => Quantity::Eigenvector,
            measure => Quantity::Pairs(choice("measure", measure)?),
        };
        let Colours { label, limit, signed, bounded } = quantity.colours(values.as_array().iter().copied());
        let fields = PyDict::new(py);
        fields.set_item("title", quantity.title())?;
        fields.set_item("label", label)?;
        fields.set_item("limit", limit)?;
        fields.set_item("signed", signed)?;
        fields.set_item("bounded", bounded)?;
        Ok(fields)
    }
}

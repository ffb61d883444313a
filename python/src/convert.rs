//! Arrays, names and errors, on their way between the two languages.

use std::io;
use std::iter::zip;

use clap::ValueEnum;
use gradgram::ndarray::Array2;
use gradgram::{Error, Grid, Matrix, Points, Setting};
use numpy::{
    Element, IntoPyArray, PyArray2, PyArrayDyn, PyArrayMethods, PyReadonlyArray2, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOverflowError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// A NumPy array of points, borrowed as it lies in memory.
pub enum Rows<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

impl<'py> Rows<'py> {
    pub fn of(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        match array.cast::<PyArray2<f32>>() {
            Ok(single) => Ok(Self::F32(single.try_readonly()?)),
            Err(_) => Ok(Self::F64(array.cast::<PyArray2<f64>>()?.try_readonly()?)),
        }
    }

    pub fn to_f64(&self) -> Array2<f64> {
        match self {
            Self::F32(array) => array.as_array().mapv(f64::from),
            Self::F64(array) => array.as_array().to_owned(),
        }
    }

    pub fn points(&self) -> Points<'_> {
        match self {
            Self::F32(array) => array.as_array().into(),
            Self::F64(array) => array.as_array().into(),
        }
    }
}

/// Writes the values of float32 or float64 arrays end to end, each row by row.
pub fn fill(out: &mut [f64], arrays: &[Bound<PyAny>]) -> PyResult<()> {
    fn widen<T: Element + Copy + Into<f64>>(array: &Bound<PyArrayDyn<T>>, out: &mut [f64]) -> PyResult<()> {
        let array = array.try_readonly()?;
        match array.as_slice().ok().filter(|_| array.is_c_contiguous()) {
            Some(values) => zip(out, values).for_each(|(out, &value)| *out = value.into()),
            None => zip(out, array.as_array()).for_each(|(out, &value)| *out = value.into()),
        }
        Ok(())
    }
    let mut given = 0;
    for array in arrays {
        let start = given.min(out.len());
        match array.cast::<PyArrayDyn<f32>>() {
            Ok(single) => widen(single, &mut out[start..])?,
            Err(_) => widen(array.cast::<PyArrayDyn<f64>>()?, &mut out[start..])?,
        }
        given += array.cast::<PyUntypedArray>()?.len();
    }
    if given != out.len() {
        return Err(PyValueError::new_err(format!("there are {given} values for {} weights", out.len())));
    }
    Ok(())
}

/// `_grid.Grid`.
#[derive(FromPyObject)]
pub struct PyGrid {
    count: usize,
    vary: Vec<usize>,
    ranges: Vec<(f64, f64)>,
    at: Vec<f64>,
}

impl From<PyGrid> for Grid {
    fn from(PyGrid { count, vary, ranges, at }: PyGrid) -> Self {
        Self { count, varied: zip(vary, ranges).map(|(input, (low, high))| (input, low..high)).collect(), at }
    }
}

/// NumPy takes over the matrix's memory, so nothing is copied.
pub fn hand_over(py: Python, matrix: Matrix) -> Bound<PyAny> {
    match matrix {
        Matrix::F32(values) => values.into_pyarray(py).into_any(),
        Matrix::F64(values) => values.into_pyarray(py).into_any(),
    }
}

/// One of an enum's choices, by the name that the command knows it by.
pub fn choice<T: ValueEnum>(what: &str, name: &str) -> PyResult<T> {
    T::from_str(&name.replace('_', "-"), true).map_err(|_| {
        let choices = T::value_variants().iter().filter_map(|choice| choice.to_possible_value());
        let names: Vec<_> = choices.map(|choice| choice.get_name().to_owned()).collect();
        PyValueError::new_err(format!("there is no {what} '{name}'; choose from {}", names.join(", ")))
    })
}

pub trait Raise<T> {
    /// Turns the library's error into the built-in exception of the same meaning.
    fn or_raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for gradgram::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error, with_keywords(error.to_string())))
    }
}

fn exception(error: &Error, message: String) -> PyErr {
    match error {
        Error::File { source, .. } => exception(source, message),
        Error::Io(cause) => io::Error::new(cause.kind(), message).into(),
        Error::Range(_) | Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::Gpu(_) => PyRuntimeError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// A message of the library's, with each setting that it names spelled as a keyword.
pub fn with_keywords(message: String) -> String {
    Setting::respell(&message, |setting| match setting {
        Setting::OutputActivation => "output_activation=",
        Setting::HiddenActivation => "activation=",
        Setting::Part => "part=",
        Setting::AsExported => "as_exported=True (--as-exported in the command)",
        Setting::SavedOptimizer => "optimizer=",
        Setting::GivenStepSizes => "step_sizes=",
        Setting::HeaderRow => "header=",
        Setting::TextEncoding => "encoding=",
        Setting::IgnoredColumns => "ignore=",
        Setting::InputRanges => "ranges=",
        Setting::ProtectedPoints => "protect=",
        Setting::OneOutput => "output=",
        Setting::Sketch => "sketch=",
        Setting::MemoryLimit => "memory_limit=",
        Setting::ImageShape => "image=",
    })
}

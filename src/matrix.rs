//! A matrix of results, in either precision.

use std::ops::Range;

use ndarray::{Array2, s};

/// A map's values, in the precision of the backend that made them. Row = x′, column = x″.
#[derive(Clone, Debug, PartialEq)]
pub enum Matrix {
    /// From the CPU or the GPU.
    F32(Array2<f32>),
    /// From the reference.
    F64(Array2<f64>),
}

impl Matrix {
    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::F32(values) => values.dim(),
            Self::F64(values) => values.dim(),
        }
    }

    /// Some rows, as f64.
    pub(crate) fn widened(&self, rows: Range<usize>) -> Array2<f64> {
        match self {
            Self::F32(values) => values.slice(s![rows, ..]).mapv(f64::from),
            Self::F64(values) => values.slice(s![rows, ..]).to_owned(),
        }
    }

    /// The values as f32, with no copy if they are that already.
    pub fn into_f32(self) -> Array2<f32> {
        match self {
            Self::F32(values) => values,
            Self::F64(values) => values.mapv(|x| x as f32),
        }
    }

    /// The values as f64, with no copy if they are that already.
    pub fn into_f64(self) -> Array2<f64> {
        match self {
            Self::F32(values) => values.mapv(f64::from),
            Self::F64(values) => values,
        }
    }
}

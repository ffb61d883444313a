//! Borrowed points of either float type.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, CowArray, Ix2, s};
use rayon::prelude::*;

use crate::error::{Result, ensure, invalid};
use crate::memory::WORTH_SHARING;

/// Points, one to a row, with any strides. Made with `into` from an array or a view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Points<'a> {
    /// Single precision, which the CPU and the GPU take as it is.
    F32(ArrayView2<'a, f32>),
    /// Double precision, which the reference backend takes as it is.
    F64(ArrayView2<'a, f64>),
}

macro_rules! points_from {
    ($variant:ident, $float:ty) => {
        impl<'a> From<ArrayView2<'a, $float>> for Points<'a> {
            fn from(view: ArrayView2<'a, $float>) -> Self {
                Self::$variant(view)
            }
        }

        impl<'a> From<&'a Array2<$float>> for Points<'a> {
            fn from(array: &'a Array2<$float>) -> Self {
                Self::$variant(array.view())
            }
        }
    };
}
points_from!(F32, f32);
points_from!(F64, f64);

impl<'a> Points<'a> {
    /// The number of points, and of values in each.
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::F32(view) => view.dim(),
            Self::F64(view) => view.dim(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.dim().0
    }

    /// The same points for a shorter time, which array views do not become on their own.
    pub(crate) fn reborrow<'b>(self) -> Points<'b>
    where
        'a: 'b,
    {
        match self {
            Self::F32(view) => Points::F32(view.reborrow()),
            Self::F64(view) => Points::F64(view.reborrow()),
        }
    }

    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        match self {
            Self::F32(view) => Self::F32(view.slice_move(s![rows, ..])),
            Self::F64(view) => Self::F64(view.slice_move(s![rows, ..])),
        }
    }

    pub(crate) fn to_f32(self) -> CowArray<'a, f32, Ix2> {
        match self {
            Self::F32(view) => view.into(),
            Self::F64(view) => match view.as_slice().filter(|values| values.len() >= 4 * WORTH_SHARING) {
                Some(values) => {
                    let narrow = values.par_iter().with_min_len(WORTH_SHARING).map(|&x| x as f32).collect();
                    Array2::from_shape_vec(view.dim(), narrow).expect("the values are the view's").into()
                }
                None => view.mapv(|x| x as f32).into(),
            },
        }
    }

    pub(crate) fn to_f64(self) -> CowArray<'a, f64, Ix2> {
        match self {
            Self::F32(view) => view.mapv(f64::from).into(),
            Self::F64(view) => view.into(),
        }
    }

    pub(crate) fn point(&self, index: usize) -> Vec<f64> {
        match self {
            Self::F32(view) => view.row(index).iter().map(|&x| x.into()).collect(),
            Self::F64(view) => view.row(index).to_vec(),
        }
    }

    /// The greatest size of any value.
    pub(crate) fn greatest(&self) -> f64 {
        match self {
            Self::F32(view) => view.fold(0.0, |greatest: f32, x| greatest.max(x.abs())).into(),
            Self::F64(view) => view.fold(0.0, |greatest: f64, x| greatest.max(x.abs())),
        }
    }

    /// Checks that there are points, that each has `inputs` values, and that all are finite.
    pub fn check(&self, inputs: usize) -> Result<()> {
        let (count, width) = self.dim();
        ensure!(count > 0, "there are no points");
        ensure!(width == inputs, "the points have {width} columns, but the network takes {inputs} inputs");
        let finite = match self {
            Self::F32(view) => all(view.view(), f32::is_finite),
            Self::F64(view) => all(view.view(), f64::is_finite),
        };
        for row in if finite { 0..0 } else { 0..count } {
            if let Some((column, x)) = self.point(row).iter().enumerate().find(|(_, x)| !x.is_finite()) {
                return Err(invalid!("row {row}, column {column} (counted from 0) is {x}; every value must be finite"));
            }
        }
        Ok(())
    }
}

/// Whether every value passes the test. Many rows are shared among the threads.
fn all<T: Copy + Sync>(view: ArrayView2<T>, test: impl Fn(T) -> bool + Copy + Send + Sync) -> bool {
    if view.nrows() == 1 || view.len() < 4 * WORTH_SHARING {
        // A fold, unlike `all`, is vectorized.
        return view.fold(true, |passed, &x| passed & test(x));
    }
    let (first, second) = view.split_at(Axis(0), view.nrows() / 2);
    rayon::join(|| all(first, test), || all(second, test)) == (true, true)
}

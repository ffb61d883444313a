//! Decision regions over the first two Karhunen–Loève features, as in the paper's Figs. 1 and 2.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, s};

use super::Classifier;
use super::evaluation::Predictions;
use super::features::principal_axes;
use crate::engine::Engine;
use crate::error::Result;
use crate::interference::Grid;

/// A classifier's answers over a plane through some rows' centre.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Regions {
    /// The class at each place. The first feature runs along the rows, and the second down the columns.
    pub classes: Array2<usize>,
    /// What each feature spans.
    pub ranges: [Range<f64>; 2],
    /// Where each of the rows falls.
    pub rows: Array2<f64>,
}

impl Classifier {
    /// Its answers at `side` × `side` places on the plane in which the rows' features vary most.
    /// In every other direction the features are at their mean.
    pub fn regions(&self, engine: &Engine, inputs: ArrayView2<f64>, side: usize) -> Result<Regions> {
        let features = self.features.of(inputs);
        let centre = features.sum_axis(Axis(0)) / features.nrows() as f64;
        let (centred, mut plane) = (features - &centre, Array2::zeros((2, centre.len())));
        let axes = principal_axes(centred.view(), 2)?.0;
        plane.slice_mut(s![..axes.nrows(), ..]).assign(&axes);
        let rows = centred.dot(&plane.t());
        let ranges = [0, 1].map(|axis| {
            let mut along = rows.column(axis).to_vec();
            along.sort_by(f64::total_cmp);
            let (low, high) = (along[along.len() / 200], along[along.len() - 1 - along.len() / 200]);
            let margin = if high > low { 0.15 * (high - low) } else { 1.0 };
            low - margin..high + margin
        });
        let grid = Grid { count: side, varied: vec![(1, ranges[1].clone()), (0, ranges[0].clone())], at: vec![0.0; 2] };
        let answers = Predictions::new(self.scores(engine, (grid.points()?.dot(&plane) + centre).view())?).classes;
        Ok(Regions { classes: Array2::from_shape_fn((side, side), |(y, x)| answers[y * side + x]), ranges, rows })
    }
}

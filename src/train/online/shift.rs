//! Noticing that a whole plant has shifted, as when a sensor's zero moves.
//!
//! Any other change is learned only where the stream comes by. But if an output has nearly the same
//! large error over much of the known inputs, then it most likely has that error everywhere.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::anchors::{Anchors, Value};
use super::units::Unit;

/// The samples that are judged together.
const WINDOW: usize = 32;

/// A shift is a mean error above this many times the errors' scatter, and this many of the anchors' spreads.
const SCATTERS: f64 = 2.0;
const SPREADS: f64 = 3.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Window {
    samples: usize,
    /// Each input's least and greatest value.
    inputs: Vec<[f64; 2]>,
    /// Each output's sum of errors, and of their squares.
    errors: Vec<[f64; 2]>,
}

impl Window {
    pub fn new(inputs: usize, outputs: usize) -> Self {
        Self { samples: 0, inputs: vec![[f64::MAX, f64::MIN]; inputs], errors: vec![[0.0; 2]; outputs] }
    }

    pub fn fits(&self, sizes: [usize; 2]) -> bool {
        [self.inputs.len(), self.errors.len()] == sizes && self.samples < WINDOW
    }

    /// Takes a sample's targets less their predictions. If that completes a window that shows a
    /// shift, the anchors are moved by it. Points that the user protected rule that out.
    pub fn watch(&mut self, x: &[f64], errors: impl Iterator<Item = f64>, anchors: &mut Anchors) {
        zip(&mut self.inputs, x).for_each(|(ends, &x)| *ends = [ends[0].min(x), ends[1].max(x)]);
        for ([sum, squares], error) in zip(&mut self.errors, errors) {
            (*sum, *squares) = (*sum + error, (*squares + error * error).min(f64::MAX));
        }
        self.samples += 1;
        if self.samples < WINDOW {
            return;
        }
        if anchors.permanent == 0 && self.covers(&anchors.extents.inputs) {
            for (sums, (column, extent)) in zip(&self.errors, zip(&mut anchors.outputs, &anchors.extents.outputs)) {
                let [mean, square] = sums.map(|sum| sum / WINDOW as f64);
                let is_steady = mean.abs() > SCATTERS * (square - mean * mean).max(0.0).sqrt();
                if is_steady && mean.abs() > SPREADS * usual_spread(column) * extent.radius {
                    column.iter_mut().for_each(|value| shift(value, mean));
                }
            }
        }
        self.samples = 0;
        self.inputs.fill([f64::MAX, f64::MIN]);
        self.errors.fill([0.0; 2]);
    }

    /// Whether the window lay among the anchors, and its inputs ranged over a radius, on the geometric
    /// mean. So one that stood still, such as a switch between two tasks, rules a shift out.
    fn covers(&self, extents: &[Unit]) -> bool {
        let ranges = || zip(&self.inputs, extents);
        let varying = ranges().filter(|(_, extent)| extent.radius > 0.0);
        ranges().all(|([low, high], extent)| (low.midpoint(*high) - extent.centre).abs() <= extent.radius)
            && varying.map(|([low, high], extent)| ((high - low) / extent.radius).ln()).sum::<f64>() > 0.0
    }
}

/// The geometric mean, in which the first samples' large spreads count for little.
fn usual_spread(values: &[Value]) -> f64 {
    (values.iter().map(|value| value.spread.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// A target that already lies nearer to the shifted output came after the shift, and stays.
fn shift(value: &mut Value, by: f64) {
    let residual = value.target - value.held;
    value.held += by;
    if residual.abs() < (residual - by).abs() {
        value.target += by;
    }
}

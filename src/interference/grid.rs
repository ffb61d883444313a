//! Evenly spaced points along a line or over a plane of the input space.

use std::ops::Range;

use ndarray::Array2;

use crate::error::{Result, ensure};

/// The most numbers in a grid's points.
const MAX_VALUES: usize = 1 << 28;

/// A plane with more points than this on a side is compared with a grid that has only so many.
const WHOLE_PLANE: usize = 128;
const SAMPLE_SIDE: usize = 64;

/// Evenly spaced points, both ends included, on each of some inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// The number of points along each varied input.
    pub count: usize,
    /// Each varied input, and its ends.
    pub varied: Vec<(usize, Range<f64>)>,
    /// A point that gives the values of the other inputs.
    pub at: Vec<f64>,
}

impl Grid {
    /// A grid over the one input of a network.
    pub fn line(range: Range<f64>, count: usize) -> Self {
        Self { count, at: vec![range.start], varied: vec![(0, range)] }
    }

    /// The points. The last varied input changes fastest.
    pub fn points(&self) -> Result<Array2<f64>> {
        let (count, inputs) = (self.count, self.at.len());
        ensure!(count > 0, "a grid needs at least one point");
        let total = count.saturating_pow(self.varied.len() as u32);
        ensure!(
            total.saturating_mul(inputs) <= MAX_VALUES,
            "a grid of {total} points of {inputs} inputs is past the limit of {MAX_VALUES} numbers"
        );
        let mut points = Array2::from_shape_fn((total, inputs), |(_, input)| self.at[input]);
        for (axis, (input, range)) in self.varied.iter().rev().enumerate() {
            ensure!(*input < inputs, "there is no input {input}; the inputs are numbered 0 to {}", inputs - 1);
            for (point, x) in points.column_mut(*input).indexed_iter_mut() {
                let fraction = (point / count.pow(axis as u32) % count) as f64 / (count - 1).max(1) as f64;
                *x = range.start * (1.0 - fraction) + range.end * fraction;
            }
        }
        Ok(points)
    }

    /// For a plane with too many points to compare each with all, a coarser grid to compare each with.
    pub fn coarser(&self) -> Option<Self> {
        (self.varied.len() == 2 && self.count > WHOLE_PLANE).then(|| Self { count: SAMPLE_SIDE, ..self.clone() })
    }

    /// What a picture's axis spans if each point along the `axis`th varied input is a cell's centre.
    pub fn cells(&self, axis: usize) -> Range<f64> {
        let Range { start, end } = self.varied[axis].1;
        let half = 0.5 * (end - start) / (self.count - 1).max(1) as f64;
        start - half..end + half
    }
}

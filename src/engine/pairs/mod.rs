//! All pairs of one or two sets of points, on any backend.
//!
//! `prepare` turns a request into a [`Pairs`], which is `tiles` on a device or else the `reference`.
//! A pass over the pairs then gives either the matrix, strip by strip, or any number of `view`s of it.
//! Where the matrix is on the host anyway, `fold` takes the same views from its strips. A linear job needs no pass.

pub mod fold;
pub mod job;
mod means;
pub mod measure;
mod prepare;
mod reference;
pub mod scales;
pub mod tiles;
pub mod trial;
pub mod view;

use std::ops::Range;

use ndarray::Array2;

use self::job::sides;
use self::measure::Measure;
pub(crate) use self::prepare::Measured;
use self::view::{Found, View};
use super::backend::Limits;
use crate::compile::block::Block;
use crate::device::work::GpuWork;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::watch::Watch;

/// A multiply-add in f64 on the host takes about as long as this many in a CPU's tile.
pub(crate) const F64_COST: f64 = 5.0;

/// A job whose gradients a backend has measured, and whose pairs it can go through.
pub(crate) trait Pairs: Send + Sync {
    /// For each set, the length of each point's gradient.
    fn lengths(&self) -> &[Vec<f64>];

    fn limits(&self) -> Limits;

    fn watch(&self) -> &Watch;

    /// The time that one pair takes, in multiply-adds of the CPU.
    fn pair_cost(&self) -> f64;

    /// The bytes in one value of its matrices.
    fn value_bytes(&self) -> usize;

    /// The rows of the matrix that a quarter of the memory holds.
    fn strip(&self) -> usize {
        (self.limits().memory / 4 / (self.value_bytes() * sides(self.lengths())[1].len())).max(1)
    }

    /// What a GPU has done for the job so far, if one holds it.
    fn gpu_work(&self) -> Option<GpuWork> {
        None
    }

    /// These rows of the matrix.
    fn rows(&self, measure: Measure, rows: Range<usize>) -> Result<Matrix>;

    /// Turns rows of cosines, from the row `first` on, into the very values that [`rows`](Self::rows) gives.
    fn scale(&self, measure: Measure, first: usize, cosines: &mut Matrix) -> Result<()>;

    /// All of these views, from one pass over the pairs.
    fn reduce(&self, views: &[&View]) -> Result<Vec<Found>>;

    /// The cosines between some points of the first of these sets and some of the second, which may be the same.
    fn cosines(&self, sets: [usize; 2], rows: &[usize], columns: &[usize]) -> Result<Array2<f32>>;

    /// The answer to a [`Linear`](job::Linear) job, with a row for each point felt at. Such a job has no other views.
    fn linear(&self) -> Result<Array2<f64>>;

    /// How the columns of [`each_batch`](Self::each_batch) multiply out to a unit gradient, if they are plain enough.
    fn blocks(&self) -> Option<Vec<Block>>;

    /// Visits each run of the points trained at, with their factors.
    fn each_batch(&self, visit: &mut dyn FnMut(Range<usize>, Matrix) -> Result<()>) -> Result<()>;
}

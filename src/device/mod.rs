//! The devices: the few operations that each must offer, and the CPU's and the GPU's versions of them.
//!
//! A device runs compiled programs and multiplies their results. It knows nothing of networks. It may
//! work ahead of the host: a call returns once the work is on its way, unless it returns results.

pub mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod keep;
pub mod pair;
pub mod pending;
pub mod reduction;
mod streaming;
pub mod work;

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use self::keep::Gather;
use self::pair::{Blank, Pair, Pass, Scale, Side};
use self::pending::Pending;
use self::reduction::{Reduced, Reduction};
use self::work::GpuWork;
use crate::compile::outer_products::OuterProduct;
use crate::compile::program::Program;
use crate::error::Result;

/// For each batch of points, all of a program's inputs.
pub(crate) type Inputs<'a, B> = &'a mut dyn Iterator<Item = Result<Vec<Arc<B>>>>;

pub(crate) trait Device: Clone + Send + Sync + 'static {
    /// Rows of values for a run of points, kept on the device in its own layout.
    type Batch: Send + Sync;

    /// A program with its constants, kept on the device for all of a job's batches.
    type Prepared: Send + Sync;

    /// The most points that a batch of this program may have, if it may take about `bytes`.
    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize>;

    /// The bytes that running this program takes, however few points a batch has.
    fn overhead(&self, _: &Program) -> usize {
        0
    }

    /// The most points on a side of a pair whose factors have this many rows.
    fn tile_limit(&self, depth: usize) -> usize;

    /// About how many times faster than the CPU it makes a tile.
    fn speed(&self) -> f64 {
        1.0
    }

    /// What it has done so far, if it is a GPU.
    fn gpu_work(&self) -> Option<GpuWork> {
        None
    }

    fn zeros(&self, points: usize, rows: usize) -> Result<Self::Batch>;

    /// Takes points, one to a row of the view.
    fn load(&self, points: ArrayView2<f32>) -> Result<Self::Batch>;

    /// Sends some of a batch's rows back, with one point to a row of the array.
    fn read(&self, batch: &Self::Batch, rows: Range<usize>) -> Pending<Array2<f32>>;

    /// A new batch of these points of a set, in this order. `batches` hold the whole set, each with so many `rows`.
    fn pick(&self, batches: &[Side<Self::Batch>], rows: usize, points: &[usize]) -> Result<Self::Batch>;

    /// `outers` are the outer products of the program's results that [`accumulate`](Self::accumulate) is to sum.
    fn prepare(&self, program: &Arc<Program>, outers: &[OuterProduct], constants: Vec<f32>) -> Self::Prepared;

    /// Gives a program the constants of other weights.
    fn set_constants(&self, prepared: &mut Self::Prepared, constants: Vec<f32>);

    /// The program's results for each point.
    fn run(&self, prepared: &Self::Prepared, inputs: &[&Self::Batch]) -> Result<Self::Batch>;

    /// Runs the program on each batch, and adds its outer products at all the points to `sums`.
    fn accumulate(&self, prepared: &Self::Prepared, batches: Inputs<Self::Batch>, sums: &mut [f64]) -> Result<()>;

    /// Writes each pair's cosines and their mirror image to their places in `out`, each times its row's
    /// `trained` scale and its column's `felt` scale. Returns how many values it wrote.
    fn matrix(&self, pass: Pass<Self::Batch>, scales: [&[Scale]; 2], out: Blank) -> Result<usize>;

    /// Makes each pair's cosines once, with 0 for a point with itself, and applies every reduction to
    /// them and to their mirror image.
    fn reduce(&self, pass: Pass<Self::Batch>, reductions: &[Reduction]) -> Result<Vec<Reduced>>;

    /// The pair's cosines, left on the device to be another pair's [`earlier`](Pair::earlier). It may use up this pair's own.
    fn cosines(&self, pair: &mut Pair<Self::Batch>) -> Result<Self::Batch>;

    /// The backward pass through the Gram kernel, for batches whose last row has the gradients' lengths.
    /// It adds to `gradients`, which is laid out like the second side's batch, half the derivative by the
    /// factors of ΣI² over the pair and its mirror image. To the last row it adds each point's own ΣI²,
    /// as the point trained at. The lengths count as fixed, and a point with itself is left out.
    fn gram_backward(&self, pair: &Pair<Self::Batch>, gradients: &mut Self::Batch) -> Result<()>;

    /// Brings what is `kept` of each of the second side's points up to date with the first side's.
    fn gather(&self, pair: &Pair<Self::Batch>, gather: Gather, kept: &mut Self::Batch) -> Result<()>;
}

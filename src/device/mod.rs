//! The devices: the few operations that each must offer, and the CPU's and the GPU's versions of them.
//!
//! A device runs compiled programs and multiplies their results. It knows nothing of networks.

pub mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod keep;
pub mod pair;
pub mod reduction;

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use self::keep::Gather;
use self::pair::{Destination, Pair, Scale, Side};
use self::reduction::{Patch, TileReduction};
use crate::compile::outer_products::OuterProducts;
use crate::compile::program::Program;
use crate::error::Result;

pub(crate) trait Device: Clone + Send + Sync + 'static {
    /// Rows of values for a run of points, kept on the device in its own layout.
    type Batch: Send + Sync;

    /// The most points that a batch of this program may have, if it may take about `bytes`.
    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize>;

    /// The most points on a side of a pair whose factors have this many rows.
    fn tile_limit(&self, depth: usize) -> usize;

    /// About how many times faster than the CPU it makes a tile.
    fn speed(&self) -> f64 {
        1.0
    }

    fn zeros(&self, points: usize, rows: usize) -> Result<Self::Batch>;

    /// Takes points, one to a row of the view.
    fn load(&self, points: ArrayView2<f32>) -> Result<Self::Batch>;

    /// Gives some of a batch's rows back, with one point to a row of the array.
    fn read(&self, batch: &Self::Batch, rows: Range<usize>) -> Result<Array2<f32>>;

    /// A new batch of these points of a set, in this order. `batches` hold the whole set, each with so many `rows`.
    fn pick(&self, batches: &[Side<Self::Batch, ()>], rows: usize, points: &[usize]) -> Result<Self::Batch>;

    /// The program's results for each point.
    fn run(&self, program: &Program, constants: &[f32], inputs: &[&Self::Batch]) -> Result<Self::Batch>;

    /// Runs the program, and adds its outer products at all the points to `sums`.
    fn accumulate(
        &self,
        contributions: &OuterProducts,
        constants: &[f32],
        inputs: &[&Self::Batch],
        sums: &mut [f64],
    ) -> Result<()>;

    /// The pair's cosines, each times its row's `trained` scale and its column's `felt` scale.
    /// Returns how many values it wrote.
    fn matrix(&self, pair: &Pair<Self::Batch, &[Scale]>, out: Destination) -> Result<usize>;

    /// Makes the pair's cosines once, with 0 for a point with itself, and applies every reduction to
    /// them and to their mirror image. The patches come in a fixed order.
    ///
    /// A ranking updates `heaps`, which are those of the first side and, above the diagonal, of the second.
    fn reduce(
        &self,
        pair: &Pair<Self::Batch, ()>,
        reductions: &[TileReduction],
        heaps: &mut [&mut Self::Batch],
        take: &mut dyn FnMut(Patch),
    ) -> Result<()>;

    /// The backward pass through the Gram kernel. It adds to `gradients`, which is laid out like the
    /// second side's factors, half the derivative by those factors of ΣI² over the pair and its mirror
    /// image. The gradients' lengths count as fixed, and a point with itself is left out.
    fn gram_backward(&self, pair: &Pair<Self::Batch, &[Scale]>, gradients: &mut Self::Batch) -> Result<()>;

    /// Brings what is `kept` of each of the second side's points up to date with the first side's.
    fn gather(&self, pair: &Pair<Self::Batch, ()>, gather: Gather, kept: &mut Self::Batch) -> Result<()>;
}

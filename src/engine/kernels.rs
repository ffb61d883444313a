//! The few operations that a device must offer.

use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::pairs::{Pixels, Scale};
use super::program::Program;
use super::shares::Shares;
use super::stages::Block;
use crate::error::Result;

pub(super) trait Device: Sync {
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

    /// The program's results for each point.
    fn run(&self, program: &Program, table: &[f32], inputs: &[&Self::Batch]) -> Result<Self::Batch>;

    /// Runs the program, and adds its outer products at all the points to `sums`.
    fn accumulate(&self, shares: &Shares, table: &[f32], inputs: &[&Self::Batch], sums: &mut [f64]) -> Result<()>;

    /// The pair's cosines, each times its row's `trained` scale and its column's `felt` scale.
    /// With no destination they are computed, and left on the device.
    fn matrix(&self, pair: &Pair<Self::Batch, &[Scale]>, out: Option<Destination>) -> Result<()>;

    /// Reduces the pair's cosines and their mirror image, leaving out a point's own. The patches
    /// come in a fixed order.
    fn survey(&self, pair: &Pair<Self::Batch, Weights>, take: &mut dyn FnMut(Patch)) -> Result<()>;

    /// Adds to `pulls`, which is laid out like the second side's factors, half the derivative by
    /// those of ΣI² over the pair and its mirror image. The gradients' lengths count as fixed, and
    /// a point with itself is left out.
    fn pull(&self, pair: &Pair<Self::Batch, &[Scale]>, pulls: &mut Self::Batch) -> Result<()>;

    /// Brings what is `kept` of each of the second side's points up to date with the first side's.
    fn gather(&self, pair: &Pair<Self::Batch, ()>, gather: Gather, kept: &mut Self::Batch) -> Result<()>;

    /// Waits for work whose results are not read back.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// Two batches of factors, each with what the operation needs to know of its points.
pub(super) struct Pair<'a, B, T> {
    pub blocks: &'a [Block],
    /// The rows' batch, then the columns'.
    pub sides: [Side<'a, B, T>; 2],
    pub place: Place,
}

pub(super) struct Side<'a, B, T> {
    pub batch: &'a B,
    /// Which of their set's points the batch holds.
    pub points: Range<usize>,
    /// About the whole set.
    pub about: T,
}

impl<'a, B> Side<'a, B, ()> {
    pub fn with<T>(self, about: T) -> Side<'a, B, T> {
        Side { batch: self.batch, points: self.points, about }
    }
}

/// Where a pair lies in the whole matrix. The values are those of gram.wgsl.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    /// Between two different sets.
    Across = 0,
    /// Above the diagonal of a set against itself. Its mirror image lies below.
    Above = 1,
    /// On that diagonal: both sides are the same batch.
    Diagonal = 2,
}

/// A part of a matrix, every value of which must be written.
pub(super) type Blank<'a> = ArrayViewMut2<'a, MaybeUninit<f32>>;

/// Where a pair's values go, and their mirror image if it is [`Place::Above`].
pub(super) struct Destination<'a> {
    pub direct: Blank<'a>,
    pub mirror: Option<Blank<'a>>,
}

/// What is kept of a column's values.
#[derive(Clone, Copy, Debug)]
pub(super) enum Keep {
    /// So many of the largest, or of the largest in size, and then their points.
    Largest { count: usize, by_size: bool },
    /// The sum of their exponentials.
    Density,
}

/// How a pair that is [`Place::Across`] is gathered.
#[derive(Clone, Copy)]
pub(super) struct Gather<'a> {
    pub keep: Keep,
    /// What each of the pair's rows is multiplied by.
    pub scales: &'a [f32],
    /// Whether both sides are of one set, whose points are not paired with themselves.
    pub without_own: bool,
}

/// How a set's points count in a survey.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    pub interference: &'a [Scale],
    pub picture: Option<(&'a [Scale], Pixels)>,
}

/// What is left of a tile of cosines C, or of its mirror image.
pub(super) struct Patch {
    /// The side that the tile's columns belong to: 1, or 0 in a mirror image.
    pub side: usize,
    /// Its first row and first column, in their sets.
    pub corner: [usize; 2],
    /// For each column, down its rows: Σ(C felt)², Σ|C felt| and Σ(C trained)², by the rows'
    /// interference scales.
    pub sums: Vec<[f32; 3]>,
    /// The sums, over each pixel that the tile touches, of C by the picture's scales.
    pub pixels: Option<Array2<f32>>,
}

/// The scales and the pixels' edges, each for a tile's rows and then for its columns.
pub(super) type Frame<'a> = ([&'a [Scale]; 2], [Vec<usize>; 2]);

impl<'a, B> Pair<'_, B, Weights<'a>> {
    /// How a tile whose rows belong to the side `first` falls on the picture, if it does.
    pub fn picture(&self, first: usize, [rows, columns]: [&Range<usize>; 2]) -> Option<Frame<'a>> {
        let (down, along) = (self.sides[first].about.picture?, self.sides[1 - first].about.picture?);
        let frame =
            || ([&down.0[rows.clone()], &along.0[columns.clone()]], [down.1.edges(rows), along.1.edges(columns)]);
        (first == 0 || self.place != Place::Across).then(frame)
    }
}

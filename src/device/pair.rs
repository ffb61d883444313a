//! Two batches of points whose pairs make one tile of a matrix.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayViewMut2, s};

use crate::compile::block::Block;
use crate::error::Result;

/// The pairs of one job, each made when the device has room for it. They share their blocks and their accuracy.
pub(crate) type Pass<'a, 'b, B> = &'a mut dyn Iterator<Item = Result<Pair<'b, B>>>;

/// Two batches of factors.
pub(crate) struct Pair<'a, B> {
    pub blocks: &'a [Block],
    pub accuracy: Accuracy,
    /// The rows' batch, then the columns'.
    pub sides: [Side<B>; 2],
    pub place: Place,
    /// What other slices of the gradients add to the cosines, from [`Device::cosines`](super::Device::cosines).
    pub earlier: Option<B>,
}

pub(crate) struct Side<B> {
    pub batch: Arc<B>,
    /// Which of their set's points the batch holds.
    pub points: Range<usize>,
}

impl<B> Pair<'_, B> {
    pub fn batches(&self) -> [&B; 2] {
        self.sides.each_ref().map(|side| &*side.batch)
    }

    /// The multiply-adds for each two points. If the blocks are plain, they are also the rows that hold factors.
    pub fn depth(&self) -> usize {
        self.blocks.iter().map(Block::depth).sum()
    }

    /// The number of the set that a side's points belong to.
    pub fn set(&self, side: usize) -> usize {
        if self.place == Place::Across { side } else { 0 }
    }
}

impl<B> Side<B> {
    pub fn new(batch: impl Into<Arc<B>>, points: Range<usize>) -> Self {
        Self { batch: batch.into(), points }
    }
}

impl<B> Clone for Side<B> {
    fn clone(&self) -> Self {
        Self::new(self.batch.clone(), self.points.clone())
    }
}

/// What a pair's products must keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Accuracy {
    /// No factor is longer than 1, and an error of 10⁻⁵ is allowed even in a cosine that is far smaller.
    Absolute,
    /// The whole range of f32.
    Relative,
}

/// Where a pair lies in the whole matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    /// Between two different sets.
    Across,
    /// Above the diagonal of a set against itself. Its mirror image lies below.
    Above,
    /// On that diagonal: both sides are the same batch.
    Diagonal,
}

/// A part of a matrix, every value of which must be written.
pub(crate) type Blank<'a> = ArrayViewMut2<'a, MaybeUninit<f32>>;

/// Where a pair's values go, and their mirror image if it is [`Place::Above`].
pub(crate) struct Destination<'a> {
    pub direct: Blank<'a>,
    pub mirror: Option<Blank<'a>>,
}

impl<'a> Destination<'a> {
    /// These rows and columns of a matrix.
    pub fn within(matrix: &'a mut Blank, [rows, columns]: [Range<usize>; 2], place: Place) -> Self {
        let (direct, mirror) = (s![rows.clone(), columns.clone()], s![columns, rows]);
        if place == Place::Above {
            let (direct, mirror) = matrix.multi_slice_mut((direct, mirror));
            Self { direct, mirror: Some(mirror) }
        } else {
            Self { direct: matrix.slice_mut(direct), mirror: None }
        }
    }
}

/// What a cosine is multiplied by on account of one point: as the point trained at, and as the point felt at.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scale {
    pub trained: f32,
    pub felt: f32,
}

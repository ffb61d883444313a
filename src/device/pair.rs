//! Two batches of points whose pairs make one tile of a matrix.

use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::ArrayViewMut2;

use crate::compile::block::Block;

/// Two batches of factors, each with what the operation needs to know of its points.
pub(crate) struct Pair<'a, B, T> {
    pub blocks: &'a [Block],
    /// The rows' batch, then the columns'.
    pub sides: [Side<'a, B, T>; 2],
    pub place: Place,
}

pub(crate) struct Side<'a, B, T> {
    pub batch: &'a B,
    /// Which of their set's points the batch holds.
    pub points: Range<usize>,
    /// About the whole set.
    pub about: T,
}

impl<'a, B> Pair<'a, B, ()> {
    /// The same pair, with something about each side's set.
    pub fn with<T>(self, [rows, columns]: [T; 2]) -> Pair<'a, B, T> {
        let [left, right] = self.sides;
        Pair { blocks: self.blocks, sides: [left.with(rows), right.with(columns)], place: self.place }
    }
}

impl<'a, B> Side<'a, B, ()> {
    pub fn new(batch: &'a B, points: Range<usize>) -> Self {
        Self { batch, points, about: () }
    }

    pub fn with<T>(self, about: T) -> Side<'a, B, T> {
        Side { batch: self.batch, points: self.points, about }
    }
}

/// Where a pair lies in the whole matrix. The values are those of gram.wgsl.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    /// Between two different sets.
    Across = 0,
    /// Above the diagonal of a set against itself. Its mirror image lies below.
    Above = 1,
    /// On that diagonal: both sides are the same batch.
    Diagonal = 2,
}

/// A part of a matrix, every value of which must be written.
pub(crate) type Blank<'a> = ArrayViewMut2<'a, MaybeUninit<f32>>;

/// Where a pair's values go, and their mirror image if it is [`Place::Above`].
pub(crate) struct Destination<'a> {
    pub direct: Blank<'a>,
    pub mirror: Option<Blank<'a>>,
}

/// What a cosine is multiplied by on account of one point: as the point trained at, and as the point felt at.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scale {
    pub trained: f32,
    pub felt: f32,
}

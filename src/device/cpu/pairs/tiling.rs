//! Cuts a pair of batches into tiles that fit the cache.

use std::ops::Range;

use fearless_simd::Level;

use super::gram::{Gram, SPAN};
use crate::compile::step::MOVE;
use crate::device::cpu::batch::{Batch, LANES, task_length};
use crate::device::pair::{Pair, Place};
use crate::ranges::pieces;

/// A tile's rows and its columns.
pub(super) type Runs = [Range<usize>; 2];

pub(super) struct Tiling<'a> {
    pub gram: Gram<'a>,
    /// The points on a side of a tile.
    pub side: usize,
    /// Counted within the batches. On the diagonal, only the upper half is listed.
    pub tiles: Vec<Runs>,
    /// The fewest tiles that are worth handing to a thread.
    pub task: usize,
}

impl<'a> Tiling<'a> {
    pub fn new(level: Level, pair: &'a Pair<'a, Batch>) -> Self {
        let [height, width] = pair.sides.each_ref().map(|side| side.points.len());
        // Small jobs get small tiles, to keep all cores busy. The thread count has no say, so
        // that the order of sums does not depend on it.
        let side = ((height * width).isqrt() / (8 * LANES)).clamp(1, SPAN) * LANES;
        let mut tiles = Vec::new();
        for rows in pieces(0..height, side) {
            let first = if pair.place == Place::Diagonal { rows.start } else { 0 };
            tiles.extend(pieces(first..width, side).map(|columns| [rows.clone(), columns]));
        }
        let work = side * side * (pair.depth() + MOVE);
        let gram = Gram::new(level, pair);
        Self { gram, side, task: task_length(tiles.len(), work), tiles }
    }
}

/// The tile's runs of points, counted within their sets.
pub(super) fn in_sets(pair: &Pair<Batch>, tile: &Runs) -> Runs {
    [0, 1].map(|side| pair.sides[side].points.start + tile[side].start..pair.sides[side].points.start + tile[side].end)
}

//! Applies every reduction to each tile, while the tile is in the cache.

use std::iter::zip;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use super::average::average;
use super::gram::{Tile, Want};
use super::rank::rank;
use super::sums::sums;
use super::tiling::{Runs, Tiling, in_sets};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::{Pair, Place, Scale};
use crate::device::reduction::{Groups, Kind, Part, Patch, TileReduction, heap_of};
use crate::ranges::pieces;

/// The tiles for each thread whose patches may wait to be taken in order.
const WAITING: usize = 256;

/// The heaps of one panel's points. Tiles in the same rows or columns take turns at them.
type Heaps<'a> = Mutex<&'a mut [Row]>;

struct Reducer<'a> {
    level: Level,
    pair: &'a Pair<'a, Batch, ()>,
    tiling: Tiling<'a>,
    reductions: &'a [TileReduction],
    /// By reduction, side and run of points. Only a reduction by groups has any.
    groups: Vec<[Vec<Arc<Groups>>; 2]>,
    /// By batch and panel.
    heaps: Vec<Vec<Heaps<'a>>>,
}

pub(crate) fn reduce(
    level: Level,
    pair: &Pair<Batch, ()>,
    reductions: &[TileReduction],
    heaps: &mut [&mut Batch],
    take: &mut dyn FnMut(Patch),
) {
    let tiling = Tiling::new(level, pair);
    let groups_of = |reduction: &TileReduction, side: usize| {
        let runs = pieces(pair.sides[side].points.clone(), tiling.side);
        runs.filter_map(|run| reduction.groups(side, run)).collect()
    };
    let groups = reductions.iter().map(|reduction| [groups_of(reduction, 0), groups_of(reduction, 1)]).collect();
    let heaps = heaps.iter_mut().map(|batch| batch.each_panel_mut().map(Mutex::new).collect()).collect();
    let reducer = Reducer { level, pair, tiling, reductions, groups, heaps };
    for tiles in reducer.tiling.tiles.chunks(WAITING * rayon::current_num_threads()) {
        let shared = tiles.par_iter().with_min_len(reducer.tiling.task);
        let patches: Vec<_> = shared.map(|tile| reducer.tile(tile)).collect();
        patches.into_iter().flatten().for_each(&mut *take);
    }
}

impl Reducer<'_> {
    fn tile(&self, tile: &Runs) -> Vec<Patch> {
        let is_symmetric = self.pair.place == Place::Diagonal && tile[0] == tile[1];
        let (want, count) = if is_symmetric { (Want::Symmetric, 1) } else { (Want::Mirrored, 2) };
        self.tiling.gram.tile(tile, want, |images| {
            let mut patches = Vec::new();
            for (row_side, image) in images.into_iter().enumerate().take(count) {
                for reduction in 0..self.reductions.len() {
                    let part = self.apply(reduction, tile, row_side, image);
                    patches.extend(part.map(|part| Patch { reduction, part }));
                }
            }
            patches
        })
    }

    fn apply(&self, index: usize, tile: &Runs, row_side: usize, image: &Tile) -> Option<Part> {
        let (reduction, column_side, points) = (&self.reductions[index], 1 - row_side, in_sets(self.pair, tile));
        if !reduction.covers(self.pair.place, row_side) {
            return None;
        }
        let scales = [row_side, column_side].map(|side| &reduction.scales[side][points[side].clone()]);
        match reduction.kind {
            Kind::Columns => {
                let sums = dispatch!(self.level, simd => sums(simd, image, scales[0], scales[1].len()));
                Some(Part::Columns { side: column_side, first: points[column_side].start, sums })
            }
            Kind::Groups(_) => {
                let of_run = |side: usize| self.groups[index][side][tile[side].start / self.tiling.side].clone();
                let (rows, columns) = (of_run(row_side), of_run(column_side));
                let sums = dispatch!(self.level, simd => average(simd, image, scales, [&rows, &columns]));
                Some(Part::Groups { rows, columns, sums })
            }
            Kind::Ranking(_) => {
                let Range { start, end } = tile[column_side];
                let heaps = &self.heaps[heap_of(self.pair.place, row_side)][start / LANES..end.div_ceil(LANES)];
                dispatch!(self.level, simd => rank_tile(simd, image, scales[0], points[row_side].start, heaps));
                None
            }
        }
    }
}

/// The image's rows are the points from `first` on, and `heaps` are those of its columns.
#[inline(always)]
fn rank_tile<S: Simd>(simd: S, image: &Tile, scales: &[Scale], first: usize, heaps: &[Heaps]) {
    let mut values = [Row::ZERO; LANES];
    for (panel, heaps) in heaps.iter().enumerate() {
        let mut heaps = heaps.lock().unwrap_or_else(PoisonError::into_inner);
        for (square, scales) in scales.chunks(LANES).enumerate() {
            for (value, (cosines, scale)) in zip(&mut values, zip(&image[square][panel], scales)) {
                *value = (Vectors::of(simd, cosines) * scale.felt).row();
            }
            rank(simd, &values[..scales.len()], first + square * LANES, true, &mut heaps);
        }
    }
}

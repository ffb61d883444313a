//! Applies every reduction to each tile, while the tile is in the cache.
//!
//! The kernels go down a tile's columns. So that the rows' points are served too, each is also applied
//! to the tile's mirror image. An image is named by the side of the pair that its rows belong to.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::iter::zip;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use super::average::average;
use super::gram::{Tile, Want};
use super::rank::rank;
use super::sums::sums;
use super::tally::{self, Patch};
use super::tiling::{Runs, Tiling, in_sets};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::{Pair, Pass, Place, Scale};
use crate::device::reduction::{Groups, Kind, Reduced, Reduction};
use crate::error::Result;
use crate::lock::lock;
use crate::ranges::pieces;

/// The tiles for each thread whose patches may wait to be taken in order.
const WAITING: usize = 256;

/// The heaps of one panel's points. Tiles in the same rows or columns take turns at them.
type Heaps<'a> = Mutex<&'a mut [Row]>;

struct Reducer<'a> {
    level: Level,
    pair: &'a Pair<'a, Batch>,
    tiling: Tiling<'a>,
    reductions: &'a [Reduction],
    /// By reduction, side and run of points. Only totals have any.
    groups: Vec<[Vec<Arc<Groups>>; 2]>,
    /// By their reduction and their batch's first point, and then by panel.
    heaps: BTreeMap<(usize, usize), Vec<Heaps<'a>>>,
}

pub(crate) fn reduce(level: Level, pass: Pass<Batch>, reductions: &[Reduction]) -> Result<Vec<Reduced>> {
    let mut found = reductions.iter().map(tally::nothing).collect::<Result<Vec<_>>>()?;
    let mut heaps = BTreeMap::new();
    for pair in pass {
        let pair = pair?;
        let ranked = &pair.sides[..if pair.place == Place::Above { 2 } else { 1 }];
        for (index, reduction) in reductions.iter().enumerate() {
            for side in ranked {
                if let (Kind::Ranking(keep), Entry::Vacant(slot)) =
                    (&reduction.kind, heaps.entry((index, side.points.start)))
                {
                    slot.insert(Batch::load(level, keep.start(side.points.len()).view())?);
                }
            }
        }
        let own = heaps.iter_mut().filter(|((_, first), _)| ranked.iter().any(|side| side.points.start == *first));
        let own = own.map(|(&key, batch)| (key, batch.each_panel_mut().map(Mutex::new).collect())).collect();
        Reducer::new(level, &pair, reductions, own).add_to(&mut found);
    }
    for ((index, _), batch) in heaps {
        if let Reduced::Ranking(runs) = &mut found[index] {
            runs.push(batch.read(0..batch.rows)?);
        }
    }
    Ok(found)
}

impl<'a> Reducer<'a> {
    fn new(
        level: Level,
        pair: &'a Pair<'a, Batch>,
        reductions: &'a [Reduction],
        heaps: BTreeMap<(usize, usize), Vec<Heaps<'a>>>,
    ) -> Self {
        let tiling = Tiling::new(level, pair);
        let groups_of = |reduction: &Reduction, side: usize| {
            let runs = pieces(pair.sides[side].points.clone(), tiling.side);
            runs.filter_map(|run| reduction.groups(side, run).map(Arc::new)).collect()
        };
        let groups = reductions.iter().map(|reduction| [groups_of(reduction, 0), groups_of(reduction, 1)]).collect();
        Self { level, pair, tiling, reductions, groups, heaps }
    }

    /// The patches are added in a fixed order.
    fn add_to(&self, found: &mut [Reduced]) {
        for tiles in self.tiling.tiles.chunks(WAITING * rayon::current_num_threads()) {
            let patches: Vec<_> = tiles.par_iter().with_min_len(self.tiling.task).map(|tile| self.tile(tile)).collect();
            patches.into_iter().flatten().for_each(|(reduction, patch)| tally::add(patch, &mut found[reduction]));
        }
    }

    /// Each patch, with its reduction's place in the list.
    fn tile(&self, tile: &Runs) -> Vec<(usize, Patch)> {
        let is_symmetric = self.pair.place == Place::Diagonal && tile[0] == tile[1];
        let (want, count) = if is_symmetric { (Want::Symmetric, 1) } else { (Want::Mirrored, 2) };
        self.tiling.gram.tile(tile, want, |images| {
            let mut patches = Vec::new();
            for (row_side, image) in images.into_iter().enumerate().take(count) {
                for reduction in 0..self.reductions.len() {
                    patches.extend(self.apply(reduction, tile, row_side, image).map(|patch| (reduction, patch)));
                }
            }
            patches
        })
    }

    fn apply(&self, index: usize, tile: &Runs, row_side: usize, image: &Tile) -> Option<Patch> {
        let (reduction, column_side, points) = (&self.reductions[index], 1 - row_side, in_sets(self.pair, tile));
        if !reduction.serves(self.pair.place, column_side) {
            return None;
        }
        let scales = [row_side, column_side].map(|side| &reduction.scales[side][points[side].clone()]);
        match reduction.kind {
            Kind::Sums => {
                let sums = dispatch!(self.level, simd => sums(simd, image, scales[0], scales[1].len()));
                Some(Patch::Sums { set: self.pair.set(column_side), first: points[column_side].start, sums })
            }
            Kind::Totals { unit, .. } => {
                let of_run = |side: usize| self.groups[index][side][tile[side].start / self.tiling.side].clone();
                let (rows, columns) = (of_run(row_side), of_run(column_side));
                let sums = dispatch!(self.level, simd => average(simd, image, scales, [&rows, &columns]));
                Some(Patch::Totals { rows, columns, sums, unit })
            }
            Kind::Ranking(keep) => {
                let (Range { start, end }, first) = (tile[column_side].clone(), points[row_side].start);
                let of_batch = &self.heaps[&(index, self.pair.sides[column_side].points.start)];
                let heaps = &of_batch[start / LANES..end.div_ceil(LANES)];
                match keep.is_by_size() {
                    true => dispatch!(self.level, simd => rank_tile::<_, true>(simd, image, scales[0], first, heaps)),
                    false => dispatch!(self.level, simd => rank_tile::<_, false>(simd, image, scales[0], first, heaps)),
                }
                None
            }
        }
    }
}

/// The image's rows are the points from `first` on, and `heaps` are those of its columns.
#[inline(always)]
fn rank_tile<S: Simd, const BY_SIZE: bool>(simd: S, image: &Tile, scales: &[Scale], first: usize, heaps: &[Heaps]) {
    let mut values = [Row::ZERO; LANES];
    for (panel, heaps) in heaps.iter().enumerate() {
        let mut heaps = lock(heaps);
        for (square, scales) in scales.chunks(LANES).enumerate() {
            for (value, (cosines, scale)) in zip(&mut values, zip(&image[square][panel], scales)) {
                *value = (Vectors::of(simd, cosines) * scale.felt).row();
            }
            rank(simd, &values[..scales.len()], first + square * LANES, BY_SIZE, &mut heaps);
        }
    }
}

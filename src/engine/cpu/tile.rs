//! Cuts a pair of batches into tiles that fit the cache, and shares them among the threads.

use std::iter::zip;
use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use ndarray::Axis;
use rayon::prelude::*;

use super::gram::{Gram, SPAN, Tile, Want, row};
use super::line::Line;
use super::{Batch, LANES, Row, average, sums, task_length};
use crate::engine::kernels::{Blank, Destination, Pair, Patch, Place, Weights};
use crate::engine::pairs::Scale;
use crate::engine::program::MOVE;
use crate::engine::stages::{Block, pieces};

struct Grid<'a> {
    gram: Gram<'a>,
    /// The points on a side of a tile.
    side: usize,
    /// Each tile's rows and columns, within the batches.
    tiles: Vec<[Range<usize>; 2]>,
    /// The fewest tiles that are worth handing to a thread.
    task: usize,
}

impl<'a> Grid<'a> {
    fn new<T>(level: Level, pair: &Pair<'a, Batch, T>) -> Self {
        let [rows, columns] = pair.sides.each_ref().map(|side| side.points.len());
        // Small jobs get small tiles, to keep all cores busy. The thread count has no say, so
        // that the order of sums does not depend on it.
        let side = ((rows * columns).isqrt() / (8 * LANES)).clamp(1, SPAN) * LANES;
        let across = |rows: Range<usize>| {
            let first = if pair.place == Place::Diagonal { rows.start } else { 0 };
            pieces(first..columns, side).map(move |columns| [rows.clone(), columns])
        };
        let work = side * side * (pair.blocks.iter().map(Block::depth).sum::<usize>() + MOVE);
        let tiles: Vec<_> = pieces(0..rows, side).flat_map(across).collect();
        let gram = Gram::new(level, pair.blocks, pair.sides.each_ref().map(|side| side.batch));
        Self { gram, side, task: task_length(tiles.len(), work), tiles }
    }
}

/// The tile's runs of points, counted within their sets.
fn in_sets<T>(pair: &Pair<Batch, T>, tile: &[Range<usize>; 2]) -> [Range<usize>; 2] {
    [0, 1].map(|side| pair.sides[side].points.start + tile[side].start..pair.sides[side].points.start + tile[side].end)
}

/// A view cut into squares, each of which can be taken once.
struct Parcels<'a>(Vec<Vec<Option<Blank<'a>>>>);

impl<'a> Parcels<'a> {
    fn new(view: Option<Blank<'a>>, side: usize) -> Self {
        let cut = |band: Blank<'a>| band.into_axis_chunks_iter_mut(Axis(1), side).map(Some).collect();
        Self(view.into_iter().flat_map(|view| view.into_axis_chunks_iter_mut(Axis(0), side)).map(cut).collect())
    }

    fn take(&mut self, row: usize, column: usize) -> Option<Blank<'a>> {
        self.0.get_mut(row)?[column].take()
    }
}

pub(super) fn matrix(level: Level, pair: &Pair<Batch, &[Scale]>, out: Option<Destination>) {
    let grid = Grid::new(level, pair);
    let (direct, mirror) = out.map_or((None, None), |out| (Some(out.direct), out.mirror));
    let (mut direct, mut mirror) = (Parcels::new(direct, grid.side), Parcels::new(mirror, grid.side));
    let claim = |tile: &[Range<usize>; 2]| {
        let (i, j) = (tile[0].start / grid.side, tile[1].start / grid.side);
        [direct.take(i, j), if pair.place == Place::Diagonal { direct.take(j, i) } else { mirror.take(j, i) }]
    };
    let views: Vec<_> = grid.tiles.iter().map(claim).collect();
    grid.tiles.par_iter().zip(views).with_min_len(grid.task).for_each(|(tile, views)| {
        let want = match pair.place {
            Place::Across => Want::Direct,
            Place::Diagonal if tile[0] == tile[1] => Want::Symmetric,
            _ => Want::Mirrored,
        };
        let points = in_sets(pair, tile);
        let scales = [0, 1].map(|side| &pair.sides[side].about[points[side].clone()]);
        grid.gram.tile(tile, want, |tiles| {
            for (side, view) in views.into_iter().enumerate() {
                if let Some(view) = view {
                    dispatch!(level, simd => write(simd, tiles[side], scales[side], scales[1 - side], view));
                }
            }
        });
    });
}

#[inline(always)]
fn write<S: Simd>(simd: S, tile: &Tile, rows: &[Scale], columns: &[Scale], mut out: Blank) {
    let mut felt = [Row::ZERO; SPAN];
    zip(bytemuck::cast_slice_mut::<_, f32>(&mut felt), columns).for_each(|(felt, scale)| *felt = scale.felt);
    for (index, (out, scale)) in zip(out.rows_mut(), rows).enumerate() {
        let (whole, rest) = out.into_slice().expect("a matrix's rows are contiguous").as_chunks_mut::<LANES>();
        let mut last = [MaybeUninit::uninit(); LANES];
        for (out, (cosines, felt)) in zip(whole.iter_mut().chain([&mut last]), zip(row(tile, index), &felt)) {
            // The scales are multiplied first, which keeps a kernel exactly symmetric.
            let values = (Line::of(simd, cosines) * (Line::of(simd, felt) * scale.trained)).row().0;
            zip(out, &values).for_each(|(out, &value)| _ = out.write(value));
        }
        if !rest.is_empty() {
            rest.copy_from_slice(&last[..rest.len()]);
        }
    }
}

pub(super) fn survey(level: Level, pair: &Pair<Batch, Weights>) -> Vec<Patch> {
    let grid = Grid::new(level, pair);
    let patches = |tile: &[Range<usize>; 2]| {
        let symmetric = pair.place == Place::Diagonal && tile[0] == tile[1];
        let points = in_sets(pair, tile);
        grid.gram.tile(tile, if symmetric { Want::Symmetric } else { Want::Mirrored }, |tiles| {
            let patch = |first: usize| {
                let [rows, columns] = [&points[first], &points[1 - first]];
                let scales = &pair.sides[first].about.interference[rows.clone()];
                let sums = dispatch!(level, simd => sums::sums(simd, tiles[first], scales, columns.len()));
                let average =
                    |(scales, edges)| dispatch!(level, simd => average::average(simd, tiles[first], scales, edges));
                let pixels = pair.picture(first, [rows, columns]).map(average);
                Patch { side: 1 - first, corner: [rows.start, columns.start], sums, pixels }
            };
            [Some(patch(0)), (!symmetric).then(|| patch(1))]
        })
    };
    grid.tiles.par_iter().with_min_len(grid.task).flat_map_iter(|tile| patches(tile).into_iter().flatten()).collect()
}

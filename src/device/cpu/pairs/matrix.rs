//! Scales each tile and writes it, with its mirror image, into a matrix.

use std::iter::zip;
use std::mem::MaybeUninit;

use fearless_simd::{Level, Simd, dispatch};
use ndarray::Axis;
use rayon::prelude::*;

use super::gram::{SPAN, Tile, Want, row};
use super::tiling::{Runs, Tiling, in_sets};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::{Blank, Destination, Pair, Place, Scale};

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

/// Returns how many values it wrote.
pub(crate) fn matrix(level: Level, pair: &Pair<Batch>, scales: [&[Scale]; 2], out: Destination) -> usize {
    let tiling = Tiling::new(level, pair);
    let (mut direct, mut mirror) = (Parcels::new(Some(out.direct), tiling.side), Parcels::new(out.mirror, tiling.side));
    let claim = |[rows, columns]: &Runs| {
        let (i, j) = (rows.start / tiling.side, columns.start / tiling.side);
        [direct.take(i, j), if pair.place == Place::Diagonal { direct.take(j, i) } else { mirror.take(j, i) }]
    };
    let views: Vec<_> = tiling.tiles.iter().map(claim).collect();
    let write_tile = |(tile, views): (&Runs, [Option<Blank>; 2])| {
        let want = match pair.place {
            Place::Across => Want::Direct,
            Place::Diagonal if tile[0] == tile[1] => Want::Symmetric,
            _ => Want::Mirrored,
        };
        let points = in_sets(pair, tile);
        let scales = [0, 1].map(|side| &scales[side][points[side].clone()]);
        tiling.gram.tile(tile, want, |images| {
            let mut written = 0;
            for (side, view) in views.into_iter().enumerate() {
                let Some(view) = view else { continue };
                written += dispatch!(level, simd => write(simd, images[side], scales[side], scales[1 - side], view));
            }
            written
        })
    };
    tiling.tiles.par_iter().zip(views).with_min_len(tiling.task).map(write_tile).sum()
}

/// Returns how many values it wrote.
#[inline(always)]
fn write<S: Simd>(simd: S, tile: &Tile, rows: &[Scale], columns: &[Scale], mut out: Blank) -> usize {
    assert!(out.ncols() <= SPAN * LANES, "a tile's rows cover the view's");
    let (mut felt, mut written) = ([Row::ZERO; SPAN], 0);
    zip(bytemuck::cast_slice_mut::<_, f32>(&mut felt), columns).for_each(|(felt, scale)| *felt = scale.felt);
    for (index, (out, scale)) in zip(out.rows_mut(), rows).enumerate() {
        written += out.len();
        let (whole, rest) = out.into_slice().expect("a matrix's rows are contiguous").as_chunks_mut::<LANES>();
        let mut last = [MaybeUninit::uninit(); LANES];
        for (out, (cosines, felt)) in zip(whole.iter_mut().chain([&mut last]), zip(row(tile, index), &felt)) {
            // The scales are multiplied first, which keeps a kernel exactly symmetric.
            let values = (Vectors::of(simd, cosines) * (Vectors::of(simd, felt) * scale.trained)).row().0;
            zip(out, &values).for_each(|(out, &value)| _ = out.write(value));
        }
        if !rest.is_empty() {
            rest.copy_from_slice(&last[..rest.len()]);
        }
    }
    written
}

//! Takes one panel of a pair's columns through all of its rows.

use std::iter::zip;

use fearless_simd::{Level, Simd, dispatch};

use super::gram::{Gram, SPAN, Square, Want};
use super::{density, rank};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::vectors::Vectors;
use crate::device::keep::{Gather, Keep};
use crate::device::pair::Pair;
use crate::ranges::pieces;

pub(crate) fn gather(level: Level, pair: &Pair<Batch>, gather: Gather, panel: usize, kept: &mut [Row]) {
    let gram = Gram::new(level, pair);
    let [first_row, first_column] = [pair.sides[0].points.start, pair.sides[1].points.start + panel * LANES];
    let mut room = [Row::ZERO; LANES];
    for rows in pieces(0..gather.scales.len(), SPAN * LANES) {
        gram.tile(
            &[rows.clone(), panel * LANES..pair.sides[1].points.len().min((panel + 1) * LANES)],
            Want::Direct,
            |[tile, _]| {
                for (squares, rows) in zip(tile, pieces(rows.clone(), LANES)) {
                    let own = Gather { scales: &gather.scales[rows.clone()], ..gather };
                    let corner = [first_row + rows.start, first_column];
                    dispatch!(level, simd => square(simd, &squares[0], own, corner, &mut room, kept));
                }
            },
        );
    }
}

#[inline(always)]
fn square<S: Simd>(
    simd: S,
    cosines: &Square,
    Gather { keep, scales, without_own }: Gather,
    [first_row, first_column]: [usize; 2],
    room: &mut [Row],
    kept: &mut [Row],
) {
    let values = &mut room[..scales.len()];
    for (point, (value, (row, &scale))) in (first_row..).zip(zip(&mut *values, zip(cosines, scales))) {
        *value = (Vectors::of(simd, row) * scale).row();
        if let Some(own) = value.0.get_mut(point.wrapping_sub(first_column)).filter(|_| without_own) {
            *own = keep.nothing();
        }
    }
    match keep {
        Keep::Largest { by_size, .. } => rank::rank(simd, values, first_row, by_size, kept),
        Keep::Density => density::density(simd, values, kept),
    }
}

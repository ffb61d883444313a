//! A tile's sums of interference, down each column.

use std::iter::zip;

use super::gram::Tile;
use super::{LANES, Row};
use crate::engine::pairs::Scale;

/// [`Patch::sums`](crate::engine::kernels::Patch), for a tile with one row for each scale.
#[inline(always)]
pub(super) fn sums(tile: &Tile, scales: &[Scale], columns: usize) -> Vec<[f32; 3]> {
    let mut found = Vec::with_capacity(columns.next_multiple_of(LANES));
    for panel in 0..columns.div_ceil(LANES) {
        let [mut caused, mut absolute, mut received] = [Row::ZERO; 3];
        for (squares, scales) in zip(tile, scales.chunks(LANES)) {
            for (row, scale) in zip(&squares[panel], scales) {
                for lane in 0..LANES {
                    let (outward, inward) = (row.0[lane] * scale.felt, row.0[lane] * scale.trained);
                    caused.0[lane] += outward * outward;
                    absolute.0[lane] += outward.abs();
                    received.0[lane] += inward * inward;
                }
            }
        }
        found.extend((0..LANES).map(|lane| [caused.0[lane], absolute.0[lane], received.0[lane]]));
    }
    found.truncate(columns);
    found
}

//! A tile's sums of interference, down each column.

use std::iter::zip;

use fearless_simd::Simd;

use super::gram::Tile;
use crate::device::cpu::batch::LANES;
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::Scale;
use crate::device::reduction::Sums;

/// The tile has one row for each scale.
#[inline(always)]
pub(super) fn sums<S: Simd>(simd: S, tile: &Tile, scales: &[Scale], columns: usize) -> Vec<Sums<f32>> {
    let mut found = Vec::with_capacity(columns.next_multiple_of(LANES));
    for panel in 0..columns.div_ceil(LANES) {
        let [mut caused, mut absolute, mut received] = [Vectors::splat(simd, 0.0); 3];
        for (squares, scales) in zip(tile, scales.chunks(LANES)) {
            for (row, scale) in zip(&squares[panel], scales) {
                let (outward, inward) = (Vectors::of(simd, row) * scale.felt, Vectors::of(simd, row) * scale.trained);
                caused = outward.mul_add(outward, caused);
                absolute = absolute + outward.abs();
                received = inward.mul_add(inward, received);
            }
        }
        let (caused, absolute, received) = (caused.row(), absolute.row(), received.row());
        found.extend((0..LANES).map(|lane| Sums {
            caused: caused.0[lane],
            absolute: absolute.0[lane],
            received: received.0[lane],
        }));
    }
    found.truncate(columns);
    found
}

//! A tile's sums over groups of rows and of columns, such as a picture's pixels.

use std::iter::zip;

use fearless_simd::Simd;
use ndarray::Array2;

use super::gram::{SPAN, Tile, row};
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::Scale;
use crate::device::reduction::Groups;
use crate::memory;

/// The scales and the groups are those of the tile's rows, then of its columns.
#[inline(always)]
pub(super) fn average<S: Simd>(
    simd: S,
    tile: &Tile,
    [row_scales, column_scales]: [&[Scale]; 2],
    [rows, columns]: [&Groups; 2],
) -> Array2<f32> {
    let mut totals = Array2::zeros((rows.numbers.len(), columns.numbers.len()));
    for (row_group, totals) in memory::values_mut(&mut totals).chunks_mut(columns.numbers.len()).enumerate() {
        let mut sums = [Vectors::splat(simd, 0.0); SPAN];
        for member in rows.members_of(row_group) {
            let scale = Vectors::splat(simd, row_scales[member].trained);
            for (sum, row) in zip(&mut sums, row(tile, member)) {
                *sum = Vectors::of(simd, row).mul_add(scale, *sum);
            }
        }
        let sums = sums.map(Vectors::row);
        let sums: &[f32] = bytemuck::cast_slice(&sums);
        for (total, members) in zip(totals, columns.edges.windows(2)) {
            let members = &columns.members[members[0] as usize..members[1] as usize];
            *total = members.iter().map(|&member| sums[member as usize] * column_scales[member as usize].felt).sum();
        }
    }
    totals
}

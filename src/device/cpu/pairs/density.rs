//! Adds the exponentials of each column's values to a sum, which neither overflows nor vanishes.

use std::iter::zip;

use fearless_simd::Simd;

use crate::device::cpu::batch::Row;
use crate::device::cpu::steps::functions::falling;
use crate::device::cpu::vectors::Vectors;

/// `kept` is the greatest value so far, and the sum divided by that value's exponential.
#[inline(always)]
pub(super) fn density<S: Simd>(simd: S, values: &[Row], kept: &mut [Row]) {
    let before = Vectors::of(simd, &kept[0]);
    let greatest = values
        .iter()
        .fold(
            before,
            #[inline(always)]
            |greatest, row| greatest.max(Vectors::of(simd, row)),
        )
        .row();
    let mut sums = kept[1];
    for (sum, (before, greatest)) in zip(&mut sums.0, zip(kept[0].0, greatest.0)) {
        *sum *= falling::<S>(before - greatest);
    }
    for row in values {
        for (sum, (value, greatest)) in zip(&mut sums.0, zip(&row.0, &greatest.0)) {
            *sum += falling::<S>(value - greatest);
        }
    }
    (kept[0], kept[1]) = (greatest, sums);
}

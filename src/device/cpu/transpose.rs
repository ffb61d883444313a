//! Turns rows into columns, a square of vectors at a time.

use fearless_simd::prelude::*;

/// Transposes a square whose `SIDE` is a multiple of 16. Its rows start `stride` apart, and go `to_stride` apart.
#[inline(always)]
pub(crate) fn transpose<S: Simd, const SIDE: usize>(
    simd: S,
    from: &[f32],
    stride: usize,
    to: &mut [f32],
    to_stride: usize,
) {
    let width = S::f32s::LEN;
    for top in (0..SIDE).step_by(width) {
        for left in (0..SIDE).step_by(width) {
            let mut square = [S::f32s::splat(simd, 0.0); 16];
            for (i, vector) in square[..width].iter_mut().enumerate() {
                *vector = S::f32s::from_slice(simd, &from[(top + i) * stride + left..][..width]);
            }
            // Each perfect shuffle moves one bit of the row's number into the column's.
            for _ in 0..width.ilog2() {
                let before = square;
                for i in 0..width / 2 {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + width / 2]);
                }
            }
            for (i, vector) in square[..width].iter().enumerate() {
                vector.store_slice(&mut to[(left + i) * to_stride + top..][..width]);
            }
        }
    }
}

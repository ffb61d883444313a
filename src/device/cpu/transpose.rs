//! Turns rows into columns, a square of vectors at a time.

use std::iter::zip;

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::batch::{LANES, Row};

/// Writes the first [`LANES`] columns of `LANES` rows, which start `stride` apart, as rows.
#[inline(always)]
pub(super) fn transpose<S: Simd>(simd: S, from: &[f32], stride: usize, to: &mut [Row; LANES]) {
    let width = S::f32s::LEN;
    for top in (0..LANES).step_by(width) {
        for left in (0..LANES).step_by(width) {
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
                vector.store_slice(&mut to[left + i].0[top..][..width]);
            }
        }
    }
}

/// Puts up to [`LANES`] points, one to a row of the view, into a panel.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, points: ArrayView2<f32>, panel: &mut [Row]) {
    let mut done = 0;
    if let Some(values) = points.as_slice().filter(|_| points.nrows() == LANES) {
        for square in panel.as_chunks_mut().0 {
            transpose(simd, &values[done..], points.ncols(), square);
            done += LANES;
        }
    }
    for (index, row) in panel.iter_mut().enumerate().skip(done) {
        zip(&mut row.0, points.column(index)).for_each(|(out, &value)| *out = value);
    }
}

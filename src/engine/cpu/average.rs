//! A tile's sums over the pixels that it touches.

use std::iter::zip;

use fearless_simd::Simd;
use ndarray::Array2;

use super::gram::{SPAN, Tile, row};
use super::line::Line;
use crate::engine::pairs::Scale;

/// `scales` and `edges` are those of the tile's rows, then of its columns.
#[inline(always)]
pub(super) fn average<S: Simd>(
    simd: S,
    tile: &Tile,
    scales: [&[Scale]; 2],
    [down, along]: [Vec<usize>; 2],
) -> Array2<f32> {
    let mut pixels = Array2::zeros((down.len() - 1, along.len() - 1));
    for (pixels, rows) in zip(pixels.rows_mut(), down.windows(2)) {
        let mut sums = [Line::splat(simd, 0.0); SPAN];
        for (index, scale) in zip(rows[0]..rows[1], &scales[0][rows[0]..]) {
            for (sum, row) in zip(&mut sums, row(tile, index)) {
                *sum = Line::of(simd, row).mul_add(Line::splat(simd, scale.trained), *sum);
            }
        }
        let line = sums.map(Line::row);
        let line: &[f32] = bytemuck::cast_slice(&line);
        for (pixel, columns) in zip(pixels, along.windows(2)) {
            *pixel = (columns[0]..columns[1]).map(|column| line[column] * scales[1][column].felt).sum();
        }
    }
    pixels
}

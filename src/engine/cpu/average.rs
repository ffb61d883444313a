//! A tile's sums over the pixels that it touches.

use std::iter::zip;

use ndarray::Array2;

use super::gram::{SPAN, Tile, row};
use super::{LANES, Row};
use crate::engine::pairs::Scale;

/// `scales` and `edges` are those of the tile's rows, then of its columns.
#[inline(always)]
pub(super) fn average(tile: &Tile, scales: [&[Scale]; 2], [down, along]: [Vec<usize>; 2]) -> Array2<f32> {
    let mut pixels = Array2::zeros((down.len() - 1, along.len() - 1));
    for (pixels, rows) in zip(pixels.rows_mut(), down.windows(2)) {
        let mut line = [Row::ZERO; SPAN];
        for (index, scale) in zip(rows[0]..rows[1], &scales[0][rows[0]..]) {
            for (sum, row) in zip(&mut line, row(tile, index)) {
                for lane in 0..LANES {
                    sum.0[lane] += row.0[lane] * scale.trained;
                }
            }
        }
        let line: &[f32] = bytemuck::cast_slice(&line);
        for (pixel, columns) in zip(pixels, along.windows(2)) {
            *pixel = (columns[0]..columns[1]).map(|column| line[column] * scales[1][column].felt).sum();
        }
    }
    pixels
}

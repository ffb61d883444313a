//! Sums outer products over the points: a batch's gradient, from its sensitivities and inputs.

use std::iter::zip;

use fearless_simd::prelude::*;

use super::batch::{LANES, Row};
use super::products::{load, tall};
use crate::compile::outer_products::OuterProduct;
use crate::ranges::pieces;

/// Adds to `sums`, over all of the panels, each of which has `rows` rows.
#[inline(always)]
pub(super) fn outer<S: Simd>(simd: S, outer: &OuterProduct, panels: &[Row], rows: usize, sums: &mut [f32]) {
    match outer.right.len() {
        1 => blocks::<S, 8, 1>(simd, outer, panels, rows, sums),
        _ if tall::<S>() => blocks::<S, 4, 6>(simd, outer, panels, rows, sums),
        // With 16 registers, the compiler keeps one of a block of twelve sums in memory, and all wait for it.
        _ => blocks::<S, 2, 5>(simd, outer, panels, rows, sums),
    }
}

#[inline(always)]
fn blocks<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    outer: &OuterProduct,
    panels: &[Row],
    rows: usize,
    sums: &mut [f32],
) {
    let zero = S::f32s::splat(simd, 0.0);
    for left in pieces(outer.left.clone(), HEIGHT) {
        for right in pieces(outer.right.clone(), WIDTH) {
            let mut block = [[zero; WIDTH]; HEIGHT];
            for panel in panels.chunks_exact(rows) {
                // At an edge, the last row stands in for those beyond it.
                let (mut lefts, mut rights) = ([&panel[left.end - 1]; HEIGHT], [&panel[right.end - 1]; WIDTH]);
                for (i, row) in lefts.iter_mut().enumerate() {
                    *row = &panel[(left.start + i).min(left.end - 1)];
                }
                for (j, row) in rights.iter_mut().enumerate() {
                    *row = &panel[(right.start + j).min(right.end - 1)];
                }
                for vector in 0..LANES / S::f32s::LEN {
                    let mut loaded = [zero; HEIGHT];
                    for (loaded, row) in zip(&mut loaded, lefts) {
                        *loaded = load(simd, row, 0, vector);
                    }
                    for (j, row) in rights.iter().enumerate() {
                        let right = load(simd, row, 0, vector);
                        for (line, left) in zip(&mut block, loaded) {
                            line[j] = left.mul_add(right, line[j]);
                        }
                    }
                }
            }
            let mut totals = [[0.0; WIDTH]; HEIGHT];
            for (total, lanes) in zip(totals.as_flattened_mut(), block.as_flattened()) {
                *total = lanes.reduce_sum();
            }
            for (row, totals) in zip(left.clone(), totals) {
                let start =
                    outer.target + (row - outer.left.start) * outer.right.len() + right.start - outer.right.start;
                zip(&mut sums[start..][..right.len()], totals).for_each(|(sum, total)| *sum += total);
            }
        }
    }
}

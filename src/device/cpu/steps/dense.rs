//! A dense layer on one panel.

use std::iter::zip;

use fearless_simd::prelude::*;

use crate::compile::constants::GROUP;
use crate::device::cpu::batch::{LANES, Row};
use crate::device::cpu::products::{Products, lanes, tall};
use crate::ranges::pieces;

/// The input rows that stay in the first-level cache while all outputs use them.
const DEPTH: usize = 128;

#[inline(always)]
pub(super) fn dense<S: Simd>(simd: S, weights: &[f32], input: &[Row], used: usize, out: &mut [Row]) {
    for rows in pieces(0..input.len(), DEPTH) {
        for (out, group) in zip(out.chunks_mut(GROUP), weights.as_chunks::<GROUP>().0.chunks(1 + input.len())) {
            if rows.start == 0 {
                zip(&mut *out, group[0]).for_each(|(out, bias)| out.0 = [bias; LANES]);
            }
            let (weights, input) = (&group[1..][rows.clone()], &input[rows.clone()]);
            let mut done = 0;
            if tall::<S>() {
                done = add_products::<S, 8>(simd, weights, input, used, out, done);
            }
            done = add_products::<S, 4>(simd, weights, input, used, out, done);
            add_products::<S, 1>(simd, weights, input, used, out, done);
        }
    }
}

/// Adds to a group's outputs from `first` on, `HEIGHT` at a time. Returns the first that is left.
#[inline(always)]
fn add_products<S: Simd, const HEIGHT: usize>(
    simd: S,
    weights: &[[f32; GROUP]],
    input: &[Row],
    used: usize,
    out: &mut [Row],
    mut first: usize,
) -> usize {
    for out in out[first..].as_chunks_mut::<HEIGHT>().0 {
        for lane in lanes::<S>(3) {
            let mut products = Products::<S, HEIGHT>::of(simd, weights, first, input, lane, used);
            products.add(simd, out, lane);
            products.store(out, lane);
        }
        first += HEIGHT;
    }
    first
}

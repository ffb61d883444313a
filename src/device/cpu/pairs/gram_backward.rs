//! The reverse pass through the Gram kernel, for one panel of points. gram_backward.wgsl has the formula.

use std::iter::zip;
use std::ops::Range;

use bytemuck::cast_slice;
use fearless_simd::prelude::*;

use super::gram::{DEPTH, Square};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::products::{Products, lanes, tall};
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::{Pair, Place};
use crate::ranges::pieces;

/// Adds to `gradients`, for the panel `index` of the pair's right side, the terms of all left points.
#[inline(always)]
pub(crate) fn gram_backward<S: Simd>(simd: S, pair: &Pair<Batch>, index: usize, gradients: &mut [Row]) {
    if tall::<S>() {
        by_rows::<S, 8>(simd, pair, index, gradients)
    } else {
        by_rows::<S, 4>(simd, pair, index, gradients)
    }
}

#[inline(always)]
fn by_rows<S: Simd, const HEIGHT: usize>(simd: S, pair: &Pair<Batch>, index: usize, gradients: &mut [Row]) {
    let [left, right] = &pair.sides;
    let own = right.batch.panel(index);
    let (depth, inverse) = (pair.depth(), |length: f32| if length > 0.0 { length.recip() } else { 0.0 });
    let (felt, trained) = (own[depth], Row(own[depth].0.map(inverse)));

    // For each block, the dot products of its sensitivities and of its inputs. Rows are left points.
    let mut squares = vec![Row([1.0; LANES]); 2 * LANES * pair.blocks.len()];
    let squares: &mut [[Square; 2]] = squares.as_chunks_mut().0.as_chunks_mut().0;
    let mut rates = [Row::ZERO; LANES];
    for (other_index, points) in pieces(0..left.points.len(), LANES).enumerate() {
        let other = left.batch.panel(other_index);
        let (lengths, rates) = (&other[depth].0[..points.len()], &mut rates[..points.len()]);
        rates.fill(Row::ZERO);
        for (block, [sensitivities, inputs]) in zip(pair.blocks, &mut *squares) {
            dots::<S, HEIGHT>(simd, other, own, &block.sensitivities, sensitivities);
            if let Some(rows) = &block.inputs {
                dots::<S, HEIGHT>(simd, other, own, rows, inputs);
            }
            for (cosines, (a, b)) in zip(&mut *rates, zip(sensitivities, inputs)) {
                *cosines = Vectors::of(simd, a).mul_add(Vectors::of(simd, b), Vectors::of(simd, cosines)).row();
            }
        }
        if pair.place == Place::Diagonal && other_index == index {
            rates.iter_mut().enumerate().for_each(|(j, cosines)| cosines.0[j] = 0.0);
        }
        let mut caused = Vectors::splat(simd, 0.0);
        for (rate, &length) in zip(&mut *rates, lengths) {
            let (outward, inward) = (Vectors::of(simd, &trained) * length, Vectors::of(simd, &felt) * inverse(length));
            let (cosines, interference) = (Vectors::of(simd, rate), Vectors::of(simd, rate) * outward);
            caused = interference.mul_add(interference, caused);
            *rate = interference.mul_add(outward, cosines * inward * inward).row();
        }
        gradients[depth] = (Vectors::of(simd, &gradients[depth]) + caused).row();

        for (block, [sensitivities, inputs]) in zip(pair.blocks, &mut *squares) {
            let Some(rows) = &block.inputs else {
                add_pulls::<S, HEIGHT>(simd, other, rates, &block.sensitivities, gradients);
                continue;
            };
            for (rate, (a, b)) in zip(&*rates, zip(&mut *sensitivities, &mut *inputs)) {
                (*a, *b) = (
                    (Vectors::of(simd, a) * Vectors::of(simd, rate)).row(),
                    (Vectors::of(simd, b) * Vectors::of(simd, rate)).row(),
                );
            }
            add_pulls::<S, HEIGHT>(simd, other, &inputs[..points.len()], &block.sensitivities, gradients);
            add_pulls::<S, HEIGHT>(simd, other, &sensitivities[..points.len()], rows, gradients);
        }
    }
}

#[inline(always)]
fn dots<S: Simd, const HEIGHT: usize>(simd: S, left: &[Row], right: &[Row], rows: &Range<usize>, out: &mut Square) {
    // Summed in parts, since the terms of the gradient nearly cancel.
    for run in pieces(rows.clone(), DEPTH) {
        let (left, right) = (cast_slice::<_, [f32; LANES]>(&left[run.clone()]), &right[run.clone()]);
        for (strip, out) in out.as_chunks_mut::<HEIGHT>().0.iter_mut().enumerate() {
            for lane in lanes::<S>(3) {
                let mut products = Products::<S, HEIGHT>::of(simd, left, strip * HEIGHT, right, lane, LANES);
                if run.start > rows.start {
                    products.add(simd, out, lane);
                }
                products.store(out, lane);
            }
        }
    }
}

/// `gradients[k][i]` += Σⱼ `factors[k][j]` × `rates[j][i]`, for k in `rows`.
#[inline(always)]
fn add_pulls<S: Simd, const HEIGHT: usize>(
    simd: S,
    factors: &[Row],
    rates: &[Row],
    rows: &Range<usize>,
    gradients: &mut [Row],
) {
    let (whole, rest) = factors[rows.clone()].as_chunks::<HEIGHT>();
    let (whole_out, rest_out) = gradients[rows.clone()].as_chunks_mut::<HEIGHT>();
    for (factors, out) in zip(whole, whole_out) {
        add_strip(simd, factors, rates, out);
    }
    for (factors, out) in zip(rest, rest_out) {
        add_strip(simd, std::array::from_ref(factors), rates, std::array::from_mut(out));
    }
}

#[inline(always)]
fn add_strip<S: Simd, const HEIGHT: usize>(simd: S, factors: &[Row; HEIGHT], rates: &[Row], out: &mut [Row; HEIGHT]) {
    for lane in lanes::<S>(3) {
        let mut products =
            Products::<S, HEIGHT>::sum::<3>(simd, &rates[..rates.len().min(LANES)], lane, |k, i| factors[i].0[k]);
        products.add(simd, out, lane);
        products.store(out, lane);
    }
}

//! Adds the exponentials of each column's values to a sum, which neither overflows nor vanishes.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Simd;

use super::line::Line;
use super::{Row, functions};
use crate::network::Function;

/// `kept` is the greatest value so far, and the sum divided by that value's exponential. `values`
/// and `room` have one row to spare, at the end.
#[inline(always)]
pub(super) fn density<S: Simd>(simd: S, values: &mut [Row], room: &mut [Row], kept: &mut [Row]) {
    let last = values.len() - 1;
    values[last] = kept[0];
    let mut greatest = Line::of(simd, &kept[0]);
    for row in &*values {
        greatest = greatest.max(Line::of(simd, row));
    }
    for row in &mut *values {
        *row = (Line::of(simd, row) + greatest * -1.0).row();
    }
    functions::apply::<S, 0>(Function::Exp, cast_slice(values), cast_slice_mut(room));
    let mut sum = Line::of(simd, &kept[1]) * Line::of(simd, &room[last]);
    for row in &room[..last] {
        sum = sum + Line::of(simd, row);
    }
    (kept[0], kept[1]) = (greatest.row(), sum.row());
}

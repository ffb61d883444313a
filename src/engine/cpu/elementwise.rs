//! Sums, products and copies on one panel.

use super::steps::Operands;
use super::{LANES, Row};
use crate::engine::program::Source;

#[inline(always)]
pub(super) fn copy(operands: &Operands, source: Source, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = operands.row(source, index);
    }
}

#[inline(always)]
pub(super) fn combine(operands: &Operands, [a, b]: [Source; 2], out: &mut [Row], operation: impl Fn(f32, f32) -> f32) {
    for (index, out) in out.iter_mut().enumerate() {
        let (a, b) = (operands.row(a, index), operands.row(b, index));
        for lane in 0..LANES {
            out.0[lane] = operation(a.0[lane], b.0[lane]);
        }
    }
}

//! Sums, products and copies on one panel.

use fearless_simd::Simd;

use crate::device::cpu::batch::Row;
use crate::device::cpu::vectors::Vectors;

/// An operand, wherever it lies.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub rows: Option<&'a [Row]>,
    /// If there are no rows, one number stands for each.
    pub numbers: &'a [f32],
    /// 0 if the first serves for all, and otherwise 1.
    pub step: usize,
}

impl Values<'_> {
    #[inline(always)]
    fn line<S: Simd>(self, simd: S, index: usize) -> Vectors<S> {
        match self.rows {
            Some(rows) => Vectors::of(simd, &rows[index * self.step]),
            None => Vectors::splat(simd, self.numbers[index * self.step]),
        }
    }
}

#[inline(always)]
pub(super) fn copy<S: Simd>(simd: S, source: Values, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = source.line(simd, index).row();
    }
}

#[inline(always)]
pub(super) fn add<S: Simd>(simd: S, a: Values, b: Values, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = (a.line(simd, index) + b.line(simd, index)).row();
    }
}

#[inline(always)]
pub(super) fn multiply<S: Simd>(simd: S, a: Values, b: Values, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = (a.line(simd, index) * b.line(simd, index)).row();
    }
}

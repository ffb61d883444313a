//! Sums, products and copies on one panel.

use fearless_simd::Simd;

use super::Row;
use super::line::Line;

/// An operand, wherever it lies.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub rows: Option<&'a [Row]>,
    /// If there are no rows, one number stands for each.
    pub numbers: &'a [f32],
    /// 0 if the first serves for all, and otherwise 1.
    pub step: usize,
}

impl Operand<'_> {
    #[inline(always)]
    fn line<S: Simd>(self, simd: S, index: usize) -> Line<S> {
        match self.rows {
            Some(rows) => Line::of(simd, &rows[index * self.step]),
            None => Line::splat(simd, self.numbers[index * self.step]),
        }
    }
}

#[inline(always)]
pub(super) fn copy<S: Simd>(simd: S, source: Operand, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = source.line(simd, index).row();
    }
}

#[inline(always)]
pub(super) fn add<S: Simd>(simd: S, a: Operand, b: Operand, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = (a.line(simd, index) + b.line(simd, index)).row();
    }
}

#[inline(always)]
pub(super) fn multiply<S: Simd>(simd: S, a: Operand, b: Operand, out: &mut [Row]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = (a.line(simd, index) * b.line(simd, index)).row();
    }
}

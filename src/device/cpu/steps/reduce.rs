//! Sums, maxima and lengths down one panel's rows.

use fearless_simd::Simd;

use crate::compile::program::Reduction;
use crate::device::cpu::batch::Row;
use crate::device::cpu::vectors::Vectors;

#[inline(always)]
pub(super) fn reduce<S: Simd>(simd: S, reduction: Reduction, rows: &[Row]) -> Row {
    match reduction {
        Reduction::Sum => sum(simd, rows, None),
        Reduction::Max => largest(simd, rows, false),
        Reduction::Length => {
            let largest = largest(simd, rows, true);
            largest * sum(simd, rows, Some(largest.recip())).sqrt()
        }
    }
    .row()
}

#[inline(always)]
fn largest<S: Simd>(simd: S, rows: &[Row], by_size: bool) -> Vectors<S> {
    let mut largest = Vectors::splat(simd, if by_size { f32::MIN_POSITIVE } else { f32::MIN });
    for row in rows {
        let line = Vectors::of(simd, row);
        largest = largest.max(if by_size { line.abs() } else { line });
    }
    largest
}

/// Of the rows or, given a scale, of their scaled squares. One long f32 sum would lose digits, so
/// it is taken in two levels.
#[inline(always)]
fn sum<S: Simd>(simd: S, rows: &[Row], scale: Option<Vectors<S>>) -> Vectors<S> {
    let mut total = Vectors::splat(simd, 0.0);
    for rows in rows.chunks(128) {
        let mut part = Vectors::splat(simd, 0.0);
        for row in rows {
            let line = Vectors::of(simd, row);
            part = match scale {
                Some(scale) => (line * scale).mul_add(line * scale, part),
                None => part + line,
            };
        }
        total = total + part;
    }
    total
}

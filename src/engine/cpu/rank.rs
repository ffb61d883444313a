//! Keeps each column's largest values, with the rows that they came from, as a heap whose root is
//! the least of them.

use fearless_simd::Simd;

use super::line::Line;
use super::{LANES, Row};

/// `values` are those of the points from `first` on. The heaps' values come first in `kept`, then their points.
#[inline(always)]
pub(super) fn rank<S: Simd>(simd: S, values: &[Row], first: usize, by_size: bool, kept: &mut [Row]) {
    let score = |row: &Row| if by_size { Line::of(simd, row).abs() } else { Line::of(simd, row) };
    let mut least = score(&kept[0]);
    for (point, row) in (first as u32..).zip(values) {
        let mut better = score(row).above(least);
        if better == 0 {
            continue;
        }
        while better != 0 {
            let lane = better.trailing_zeros() as usize % LANES;
            admit(kept, lane, [row.0[lane], f32::from_bits(point)], by_size);
            better &= better - 1;
        }
        least = score(&kept[0]);
    }
}

/// Puts a value in the root's place, and lets it sink to its own.
#[inline(always)]
fn admit(kept: &mut [Row], lane: usize, [value, point]: [f32; 2], by_size: bool) {
    let (values, points) = kept.split_at_mut(kept.len() / 2);
    let score = |value: f32| if by_size { value.abs() } else { value };
    let (mut slot, last) = (0, values.len() - 1);
    while 2 * slot < last {
        let (left, right) = (2 * slot + 1, last.min(2 * slot + 2));
        let child = if score(values[right].0[lane]) < score(values[left].0[lane]) { right } else { left };
        if score(values[child].0[lane]) >= score(value) {
            break;
        }
        (values[slot].0[lane], points[slot].0[lane]) = (values[child].0[lane], points[child].0[lane]);
        slot = child;
    }
    (values[slot].0[lane], points[slot].0[lane]) = (value, point);
}

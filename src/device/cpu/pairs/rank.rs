//! Keeps each column's largest values, with the rows that they came from, as a heap whose root is
//! the least of them. Of equal values the earlier point ranks higher, in whatever order they arrive.

use fearless_simd::Simd;

use crate::device::cpu::batch::{LANES, Row};
use crate::device::cpu::vectors::Vectors;

/// `values` are those of the points from `first` on. The heaps' values come first in `kept`, then their points.
#[inline(always)]
pub(super) fn rank<S: Simd>(simd: S, values: &[Row], first: usize, by_size: bool, kept: &mut [Row]) {
    let score = |row: &Row| if by_size { Vectors::of(simd, row).abs() } else { Vectors::of(simd, row) };
    // Values may come in any order, so one that equals the root has to be looked at too.
    let just_below = |root: &Row| score(root) + score(root).abs() * -f32::EPSILON;
    let mut least = just_below(&kept[0]);
    for (point, row) in (first as u32..).zip(values) {
        let mut better = score(row).above(least);
        if better == 0 {
            continue;
        }
        while better != 0 {
            let lane = better.trailing_zeros() as usize % LANES;
            admit(kept, lane, Entry { value: row.0[lane], point }, by_size);
            better &= better - 1;
        }
        least = just_below(&kept[0]);
    }
}

#[derive(Clone, Copy)]
struct Entry {
    value: f32,
    point: u32,
}

impl Entry {
    #[inline(always)]
    fn beats(self, other: Self, by_size: bool) -> bool {
        let [own, others] = [self.value, other.value].map(|value| if by_size { value.abs() } else { value });
        own > others || (own == others && self.point < other.point)
    }
}

/// If the entry beats the root, puts it in the root's place and lets it sink to its own.
#[inline(always)]
fn admit(kept: &mut [Row], lane: usize, entry: Entry, by_size: bool) {
    let count = kept.len() / 2;
    let get =
        |kept: &[Row], slot: usize| Entry { value: kept[slot].0[lane], point: kept[count + slot].0[lane].to_bits() };
    let put = |kept: &mut [Row], slot: usize, entry: Entry| {
        (kept[slot].0[lane], kept[count + slot].0[lane]) = (entry.value, f32::from_bits(entry.point));
    };
    if !entry.beats(get(kept, 0), by_size) {
        return;
    }
    let mut slot = 0;
    while 2 * slot + 1 < count {
        let (left, right) = (2 * slot + 1, (count - 1).min(2 * slot + 2));
        let child = if get(kept, left).beats(get(kept, right), by_size) { right } else { left };
        let lesser = get(kept, child);
        if !entry.beats(lesser, by_size) {
            break;
        }
        put(kept, slot, lesser);
        slot = child;
    }
    put(kept, slot, entry);
}

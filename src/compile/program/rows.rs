//! Gives each value its rows. Values that are never held at the same time may share them.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

/// The values that are placed with care, which takes time in the square of their number.
const LARGEST: usize = 1024;

/// The rows that a value needs, and the levels through which it does.
pub(super) struct Need {
    pub rows: usize,
    pub levels: RangeInclusive<usize>,
}

/// Each value's first row, and the rows that all of them take.
///
/// The largest go first, each into the lowest gap that stays free for long enough. Otherwise small values that
/// last would cut up the room that large ones need later.
pub(super) fn place(needs: &[Need]) -> (Vec<usize>, usize) {
    let (mut order, mut starts) = (Vec::from_iter(0..needs.len()), vec![0; needs.len()]);
    order.sort_by_key(|&value| Reverse(needs[value].rows));
    let (largest, others) = order.split_at_mut(LARGEST.min(needs.len()));
    let (mut by_start, mut end) = (Vec::<usize>::new(), 0);
    for &value in &*largest {
        let Need { rows, levels } = &needs[value];
        let meets = |&&other: &&usize| {
            needs[other].levels.start() <= levels.end() && levels.start() <= needs[other].levels.end()
        };
        for &other in by_start.iter().filter(meets) {
            if starts[value] + rows <= starts[other] {
                break;
            }
            starts[value] = starts[value].max(starts[other] + needs[other].rows);
        }
        by_start.insert(by_start.partition_point(|&other| starts[other] < starts[value]), value);
        end = end.max(starts[value] + rows);
    }

    // The others come after those, level by level.
    let mut events =
        Vec::from_iter(others.iter().flat_map(|&value| {
            [(*needs[value].levels.start(), false, value), (*needs[value].levels.end(), true, value)]
        }));
    events.sort_unstable();
    let mut gaps = Gaps { free: Vec::new(), end };
    for (_, is_over, value) in events {
        match is_over {
            false => starts[value] = gaps.take(needs[value].rows),
            true => gaps.give_back(starts[value]..starts[value] + needs[value].rows),
        }
    }
    (starts, gaps.end)
}

/// The first gap that fits is taken.
struct Gaps {
    /// In order, and never adjacent.
    free: Vec<Range<usize>>,
    end: usize,
}

impl Gaps {
    fn take(&mut self, count: usize) -> usize {
        let end = self.end;
        let gap = self.free.iter_mut().find(|gap| gap.len() >= count || gap.end == end);
        let start = gap.map_or(end, |gap| {
            let start = gap.start;
            gap.start += count;
            start
        });
        self.free.retain(|gap| !gap.is_empty());
        self.end = end.max(start + count);
        start
    }

    fn give_back(&mut self, rows: Range<usize>) {
        self.free.insert(self.free.partition_point(|gap| gap.start < rows.start), rows);
        self.free.dedup_by(|later, earlier| {
            let adjacent = earlier.end == later.start;
            if adjacent {
                earlier.end = later.end;
            }
            adjacent
        });
    }
}

//! Hands out a program's rows, and takes them back to be used again.

use std::ops::Range;

/// The first gap that fits is taken.
pub(super) struct Rows {
    /// In order, and never adjacent.
    free: Vec<Range<usize>>,
    pub end: usize,
}

impl Rows {
    /// The rows before `first` are never handed out.
    pub fn after(first: usize) -> Self {
        Self { free: Vec::new(), end: first }
    }

    pub fn take(&mut self, count: usize) -> Range<usize> {
        let end = self.end;
        let gap = self.free.iter_mut().find(|gap| gap.len() >= count || gap.end == end);
        let start = gap.map_or(end, |gap| {
            let start = gap.start;
            gap.start += count;
            start
        });
        self.free.retain(|gap| !gap.is_empty());
        self.end = end.max(start + count);
        start..start + count
    }

    pub fn give_back(&mut self, rows: Range<usize>) {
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

//! Where a running program's rows lie, and how its larger steps are shared among threads.

use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use super::lines::Lines;
use crate::compile::plan::{GROUP, Part, Plan, Turn};
use crate::ranges::pieces;

/// The least multiply-adds for each point in a step that is shared.
const WORTH_SHARING: usize = 1 << 17;

pub(super) struct Machine<'a> {
    pub level: Level,
    pub constants: &'a [f32],
    /// The rows before `boundary`, and the others.
    pub first_rows: Lines<'a>,
    pub later_rows: Lines<'a>,
    pub boundary: usize,
    /// The lines in a row, and how many of those hold points.
    pub pitch: usize,
    pub used: usize,
    /// The threads that may work on one step.
    pub threads: usize,
}

/// Some of a [`Part`]'s results, with all of its terms.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    pub groups: &'a [Turn],
    pub rows: &'a [Turn],
    pub columns: &'a [Turn],
    pub terms: &'a [Turn],
}

impl<'a> From<&'a Part> for Share<'a> {
    fn from(Part { groups, rows, columns, terms }: &'a Part) -> Self {
        Self { groups, rows, columns, terms }
    }
}

impl<'a> Machine<'a> {
    /// The lines from this row on.
    #[inline(always)]
    pub fn rows(&self, first: usize) -> Lines<'a> {
        match first.checked_sub(self.boundary) {
            Some(later) => self.later_rows.from(later * self.pitch),
            None => self.first_rows.from(first * self.pitch),
        }
    }

    /// Runs a task over so many rows, which together cost a point this many multiply-adds.
    pub fn share_rows(&self, count: usize, cost: usize, task: impl Fn(Range<usize>) + Sync) {
        if self.threads == 1 || cost < WORTH_SHARING {
            return task(0..count);
        }
        Vec::from_iter(pieces(0..count, count.div_ceil(self.threads))).into_par_iter().for_each(&task);
    }

    /// The plan's results in shares for the threads, or `None` if one thread had better do them all.
    pub fn shares<'p>(&self, plan: &'p Plan, cost: usize) -> Option<Vec<Share<'p>>> {
        if self.threads == 1 || cost < WORTH_SHARING {
            return None;
        }
        let mut shares = Vec::new();
        for part in &plan.parts {
            let (whole, count) =
                (Share::from(part), (part.results() * part.terms.len() * self.threads).div_ceil(plan.terms).max(1));
            let cut = |list: &'p [Turn], unit: usize| list.chunks(list.len().div_ceil(count).next_multiple_of(unit));
            if whole.groups.len() >= count {
                shares.extend(cut(whole.groups, 1).map(|groups| Share { groups, ..whole }));
            } else if whole.columns.len() >= whole.rows.len() / GROUP {
                shares.extend(cut(whole.columns, 1).map(|columns| Share { columns, ..whole }));
            } else {
                shares.extend(cut(whole.rows, GROUP).map(|rows| Share { rows, ..whole }));
            }
        }
        Some(shares)
    }
}

/// The length of the fewest equal runs, of at most `most`, that make up so many.
#[inline(always)]
pub(super) fn even_run(count: usize, most: usize) -> usize {
    if count <= most { count.max(1) } else { count.div_ceil(count.div_ceil(most)) }
}

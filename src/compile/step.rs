//! One step of a program. A device holds values as rows: row r is one number for every point.

use std::ops::Range;
use std::sync::Arc;

use super::plan::Plan;
pub(crate) use crate::network::Function;
pub(crate) use crate::network::graph::Reduction;

/// Moving one number takes about as long as this many multiply-adds.
pub(crate) const MOVE: usize = 16;

/// Where a step finds an operand. What serves its row i lies `i / stretch % period` after the start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    /// The first row, or the first entry of the constants.
    pub start: usize,
    pub is_constant: bool,
    pub stretch: usize,
    pub period: usize,
    /// Whether the step that wrote it is [fleeting](Step::is_fleeting).
    pub is_fleeting: bool,
}

impl Operand {
    pub fn rows(rows: &Range<usize>) -> Self {
        Self { start: rows.start, is_constant: false, stretch: 1, period: rows.len(), is_fleeting: false }
    }

    pub fn constants(entries: &Range<usize>) -> Self {
        Self { is_constant: true, ..Self::rows(entries) }
    }
}

/// What a plan does with its terms.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Combine {
    /// Sums their products with the weights that are packed at this place in the constants.
    Weights(usize),
    /// Sums their products with the values that start at this row.
    Values(usize),
    Reduce(Reduction),
}

/// Rows of a table, and their numbers: one for each row, or one for each element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Indexed {
    pub values: Operand,
    pub numbers: Operand,
    pub columns: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// `input` is the first row of the plan's right array.
    Nest {
        input: usize,
        plan: Arc<Plan>,
        combine: Combine,
    },
    Apply {
        input: Operand,
        function: Function,
        order: u8,
    },
    Add([Operand; 2]),
    Multiply([Operand; 2]),
    Copy(Operand),
    Lookup(Indexed),
    /// It adds to what the rows hold.
    Scatter(Indexed),
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub out: Range<usize>,
    pub work: Work,
    /// Whether it goes on with the chain of the step before it. `schedule.rs` says what a chain is.
    pub follows: bool,
    /// Whether no step outside its chain reads its rows.
    pub is_fleeting: bool,
}

impl Step {
    pub fn is_elementwise(&self) -> bool {
        matches!(self.work, Work::Apply { .. } | Work::Add(_) | Work::Multiply(_) | Work::Copy(_))
    }

    /// The most terms that any one of its results has.
    pub fn longest_sum(&self) -> usize {
        let Work::Nest { plan, .. } = &self.work else { return 1 };
        plan.parts.iter().map(|part| part.terms.len()).max().unwrap_or(0)
    }

    /// One point's cost, in multiply-adds' time.
    pub fn cost(&self) -> usize {
        match &self.work {
            Work::Nest { plan, combine: Combine::Reduce(_), .. } => MOVE * plan.terms.max(self.out.len()),
            Work::Nest { plan, .. } => plan.terms.max(MOVE * self.out.len()),
            _ => MOVE * self.out.len(),
        }
    }
}

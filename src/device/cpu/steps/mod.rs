//! Runs a whole program on one panel, while the panel is in the cache.

mod dense;
mod elementwise;
pub mod functions;
mod reduce;

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, Simd, dispatch};

use self::elementwise::Values;
use super::batch::Row;
use crate::compile::program::{Operand, Program, Work};

thread_local! {
    /// The rows after the results. They are kept, so that their pages are faulted in once.
    static SCRATCH: RefCell<Vec<Row>> = const { RefCell::new(Vec::new()) };
}

/// Lanes beyond the first `used` get values of no meaning.
pub(super) fn run<'a>(
    level: Level,
    program: &Program,
    constants: &[f32],
    input: impl Fn(usize) -> &'a [Row],
    used: usize,
    results: &mut [Row],
) {
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.resize(scratch.len().max(program.rows - program.results), Row::ZERO);
        for (index, rows) in &program.inputs {
            split(results, scratch, constants, rows).0.copy_from_slice(input(*index));
        }
        for step in program.levels.iter().flatten() {
            let (out, operands) = split(results, scratch, constants, &step.out);
            dispatch!(level, simd => perform(simd, &step.work, &operands, used, out));
        }
    });
}

#[inline(always)]
fn perform<S: Simd>(simd: S, work: &Work, operands: &Operands, used: usize, out: &mut [Row]) {
    match *work {
        Work::Dense { ref input, weights } => {
            dense::dense(simd, &operands.constants[weights..], operands.rows(input), used, out)
        }
        Work::Apply { input, function, order } => {
            let (input, out) = (cast_slice(operands.from(input)), cast_slice_mut(out));
            match order {
                0 => functions::apply::<S, 0>(function, input, out),
                1 => functions::apply::<S, 1>(function, input, out),
                _ => functions::apply::<S, 2>(function, input, out),
            }
        }
        Work::Add([a, b]) => elementwise::add(simd, operands.find(a), operands.find(b), out),
        Work::Multiply([a, b]) => elementwise::multiply(simd, operands.find(a), operands.find(b), out),
        Work::Copy(source) => elementwise::copy(simd, operands.find(source), out),
        Work::Reduce { ref input, reduction } => out[0] = reduce::reduce(simd, reduction, operands.rows(input)),
    }
}

/// All that a step may read.
struct Operands<'a> {
    /// The rows that it does not write, as runs, each with the number of its first row.
    runs: [(usize, &'a [Row]); 3],
    constants: &'a [f32],
}

/// The rows `out`, and all the others.
fn split<'a>(
    results: &'a mut [Row],
    scratch: &'a mut [Row],
    constants: &'a [f32],
    out: &Range<usize>,
) -> (&'a mut [Row], Operands<'a>) {
    let boundary = results.len();
    let ((start, written), other) = if out.start < boundary {
        ((0, results), (boundary, &*scratch))
    } else {
        ((boundary, scratch), (0, &*results))
    };
    let (before, rest) = written.split_at_mut(out.start - start);
    let (own, after) = rest.split_at_mut(out.len());
    (own, Operands { runs: [(start, before), (out.end, after), other], constants })
}

impl Operands<'_> {
    /// The rows from `first` to the end of its run.
    #[inline(always)]
    fn from(&self, first: usize) -> &[Row] {
        let run = self.runs.iter().find(|(start, rows)| first.wrapping_sub(*start) < rows.len());
        run.map_or(&[], |(start, rows)| &rows[first - start..])
    }

    #[inline(always)]
    fn rows(&self, rows: &Range<usize>) -> &[Row] {
        &self.from(rows.start)[..rows.len()]
    }

    #[inline(always)]
    fn find(&self, Operand { start, is_constant, repeated }: Operand) -> Values<'_> {
        let (rows, numbers) =
            if is_constant { (None, &self.constants[start..]) } else { (Some(self.from(start)), &[][..]) };
        Values { rows, numbers, step: usize::from(!repeated) }
    }
}

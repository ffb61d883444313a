//! Runs a whole program on a few points, while they are in the cache.
//!
//! A small program takes a panel at a time. A large one takes a third of that, one line, so that less is held at once,
//! and its steps can be shared among threads.

mod contract;
mod dense;
mod elementwise;
pub mod functions;
pub mod lines;
mod lookup;
mod machine;
mod reduce;

use std::cell::RefCell;
use std::iter::zip;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use self::elementwise::Block;
use self::lines::{LINE, Line, Lines, PITCH};
use self::machine::{Machine, Share};
use super::batch::Row;
use crate::compile::plan::Plan;
use crate::compile::program::{Load, Program};
use crate::compile::step::{Combine, MOVE, Reduction, Step, Work};
use crate::device::streaming::Stream;
use crate::ranges::pieces;

/// The lines of each value that go through a chain together.
const BLOCK: usize = 192;

thread_local! {
    /// The rows after a small program's results. They are kept, so that their pages are faulted in once.
    static SCRATCH: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

/// A program with its constants.
#[derive(Clone, Copy)]
pub(super) struct Runner<'a> {
    pub level: Level,
    pub program: &'a Program,
    pub constants: &'a [f32],
}

/// Where a line's results go: to one line of each row of a panel.
#[derive(Clone, Copy)]
struct Export<'a> {
    rows: usize,
    to: Lines<'a>,
}

impl Runner<'_> {
    /// Runs it on a panel, on this thread. Lanes beyond the first `used` get values of no meaning.
    pub fn panel<'a>(self, input: impl Fn(usize) -> &'a [Row], used: usize, results: &mut [Row]) {
        let Self { level, program, constants } = self;
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.resize(scratch.len().max((program.rows - program.results) * PITCH), Line::zeroed());
            let machine = Machine {
                level,
                constants,
                first_rows: Lines::new(cast_slice_mut(results)),
                later_rows: Lines::new(scratch),
                boundary: program.results,
                pitch: PITCH,
                used: used.div_ceil(LINE).min(PITCH),
                threads: 1,
            };
            for Load { input: index, rows, to } in &program.loads {
                let lines: &[Line] = cast_slice(&input(*index)[rows.clone()]);
                zip(machine.rows(*to).cells(0..lines.len()), lines).for_each(|(to, &line)| to.set(line));
            }
            run(&machine, program, None);
        });
    }

    /// Runs it on one `line` of a panel, on so many threads. `scratch` has a line for each of the program's rows.
    pub fn line<'a>(
        self,
        input: impl Fn(usize) -> &'a [Row],
        line: usize,
        scratch: &mut [Line],
        results: Lines,
        threads: usize,
    ) {
        let (Self { level, program, constants }, rows) = (self, Lines::new(scratch));
        let machine =
            Machine { level, constants, first_rows: rows, later_rows: rows, boundary: 0, pitch: 1, used: 1, threads };
        let export = Export { rows: program.results, to: results.from(line) };
        for Load { input: index, rows: own, to } in &program.loads {
            let lines = cast_slice::<_, [Line; PITCH]>(&input(*index)[own.clone()]);
            zip(rows.cells(*to..to + own.len()), lines).for_each(|(to, row)| to.set(row[line]));
            export.copy(&mut Stream::default(), rows.from(*to), *to..to + own.len());
        }
        run(&machine, program, Some(export));
    }
}

impl<'a> Export<'a> {
    /// Copies these rows, if they are results. A large program's would only push its other values out of the cache.
    #[inline(always)]
    fn copy(self, stream: &mut Stream<'a>, lines: Lines, rows: Range<usize>) {
        if rows.start < self.rows {
            for (row, line) in zip(rows.clone(), lines.cells(0..rows.len())) {
                self.to.stream(stream, row * PITCH, line.get());
            }
        }
    }
}

fn run(machine: &Machine, program: &Program, export: Option<Export>) {
    let is_one_run = |earlier: &Step, later: &Step| later.follows && earlier.is_elementwise() && later.is_elementwise();
    for steps in program.levels.iter().flat_map(|level| level.chunk_by(is_one_run)) {
        let Step { out, work, .. } = &steps[0];
        match *work {
            Work::Nest { input, ref plan, combine } => match machine.shares(plan, steps[0].cost()) {
                Some(shares) => shares
                    .into_par_iter()
                    .for_each(|share| nest(machine, plan, [share].into_iter(), combine, [input, out.start])),
                None => nest(machine, plan, plan.parts.iter().map(Share::from), combine, [input, out.start]),
            },
            Work::Lookup(indexed) => dispatch!(machine.level, _ => lookup::lookup(machine, indexed, out)),
            Work::Scatter(indexed) => dispatch!(machine.level, _ => lookup::scatter(machine, indexed, out)),
            _ => {
                machine
                    .share_rows(out.len(), steps.len() * out.len() * MOVE, |rows| chain(machine, steps, rows, export));
                continue;
            }
        }
        export.inspect(|export| export.copy(&mut Stream::default(), machine.rows(out.start), out.clone()));
    }
}

fn nest<'p>(
    machine: &Machine,
    plan: &Plan,
    shares: impl Iterator<Item = Share<'p>> + Clone,
    combine: Combine,
    [input, out]: [usize; 2],
) {
    let level = machine.level;
    match combine {
        Combine::Values(left) => {
            dispatch!(level, simd => contract::contract(simd, machine, shares, [left, input, out]))
        }
        Combine::Weights(weights) => shares.for_each(|share| dense(machine, plan, share, [weights, input, out])),
        Combine::Reduce(reduction) => shares.for_each(|share| reduce(machine, reduction, share, [input, out])),
    }
}

fn dense(machine: &Machine, plan: &Plan, share: Share, starts: [usize; 3]) {
    dispatch!(machine.level, simd => dense::dense(simd, machine, plan, share, starts));
}

fn reduce(machine: &Machine, reduction: Reduction, share: Share, starts: [usize; 2]) {
    dispatch!(machine.level, simd => reduce::reduce(simd, machine, reduction, share, starts));
}

/// Takes these rows through all of the steps, block by block.
fn chain(machine: &Machine, steps: &[Step], rows: Range<usize>, export: Option<Export>) {
    let mut export = export.map(|export| (export, Stream::default()));
    dispatch!(machine.level, simd => {
        for own in pieces(rows.clone(), BLOCK / machine.pitch) {
            let block = Block { machine, rows: own.clone(), spare: rows.start };
            for step in steps {
                block.perform(simd, step);
                if let Some((export, stream)) = &mut export {
                    let start = step.out.start;
                    export.copy(stream, block.place(start, step.is_fleeting), start + own.start..start + own.end);
                }
            }
        }
    });
}

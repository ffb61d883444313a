//! A program as dispatches: all of a level's work that needs one shader goes in one.

use std::collections::BTreeMap;
use std::ops::Range;

use super::encode::{Tables, encode};
use super::jobs::{StepJob, StepPiece};
use crate::compile::plan::{Part, Plan};
use crate::compile::step::{Combine, Reduction, Step, Work};
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::{MAX_GROUPS, MAX_LOOP};
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::Variant;
use crate::ranges::pieces;

/// The shaders that run steps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kernel {
    Dense,
    Contract,
    Elementwise,
    Reduce,
    Lookup,
}

/// The rows and the columns that one thread takes, in elementwise.wgsl and in contract.wgsl.
const SIDE: usize = 4;

/// The threads of reduce.wgsl that share the same points.
const LANES: usize = 32;

/// The rows that one thread of lookup.wgsl reads.
const LOOKUPS: usize = 16;

/// A program's steps on the GPU.
pub(in crate::device::gpu) struct Steps {
    variant: &'static Variant,
    steps: Buffer,
    pieces: Buffer,
    tables: Buffer,
    dispatches: Vec<(Kernel, Range<usize>)>,
}

/// One level's pieces, by round and by shader. Each round needs the one before.
struct Rounds<'a> {
    variant: &'static Variant,
    tables: &'a mut Tables,
    pieces: BTreeMap<(usize, Kernel), Vec<StepPiece>>,
}

impl Steps {
    pub fn new(queue: &Queue, variant: &'static Variant, levels: &[Vec<Step>]) -> Self {
        let (mut steps, mut list, mut dispatches, mut tables) = (Vec::new(), Vec::new(), Vec::new(), Tables::default());
        for level in levels {
            let mut rounds = Rounds { variant, tables: &mut tables, pieces: BTreeMap::new() };
            for chain in level.chunk_by(|_, later| later.follows) {
                let mut round = 0;
                for run in chain.chunk_by(|earlier, later| {
                    later.is_elementwise() && (earlier.is_elementwise() || is_plain(earlier))
                }) {
                    let (first_step, end_step) = (steps.len() as u32, (steps.len() + run.len()) as u32);
                    round += rounds.add(&run[0], StepPiece { first_step, end_step, ..StepPiece::default() }, round);
                    steps.extend(run.iter().map(encode));
                }
            }
            for ((_, kernel), own) in rounds.pieces {
                dispatches.extend(pieces(list.len()..list.len() + own.len(), MAX_GROUPS).map(|range| (kernel, range)));
                list.extend(own);
            }
        }
        Self {
            variant,
            steps: queue.upload(&steps),
            pieces: queue.upload(&list),
            tables: queue.upload(&tables.entries),
            dispatches,
        }
    }

    /// A program of one step, which adds up a batch's first rows into its first.
    pub fn row_sum(queue: &Queue, variant: &'static Variant, rows: usize) -> Self {
        let work = Work::Nest { input: 0, plan: Plan::sum_of(rows).into(), combine: Combine::Reduce(Reduction::Sum) };
        Self::new(queue, variant, &[vec![Step { out: 0..1, work, follows: false, is_fleeting: false }]])
    }

    pub fn run(&self, queue: &Queue, constants: &Buffer, values: &Batch) {
        let stride = values.stride;
        for (kernel, own) in &self.dispatches {
            let by_fours = [stride / 128, own.len().div_ceil(4)];
            let (shader, groups) = match kernel {
                Kernel::Dense => (Shader::Dense(self.variant), [stride / self.variant.tile[1], own.len()]),
                Kernel::Contract => (Shader::Contract, by_fours),
                Kernel::Elementwise => (Shader::Elementwise, by_fours),
                Kernel::Lookup => (Shader::Lookup, by_fours),
                Kernel::Reduce => (Shader::Reduce, [stride / 32, own.len()]),
            };
            let job = StepJob { first_piece: own.start as u32, pieces: own.len() as u32, stride: stride as u32 / 4 };
            queue.dispatch(shader, job, &[&self.steps, &self.pieces, &self.tables, constants, &values.buffer], groups);
        }
    }
}

/// Whether it is one matrix times one vector, with its results in order. Whoever makes some can then go on with the chain.
fn is_plain(step: &Step) -> bool {
    let Work::Nest { plan, combine: Combine::Weights(_), .. } = &step.work else { return false };
    let [part] = &plan.parts[..] else { return false };
    part.rows.iter().map(|row| row[2] as usize).eq(0..step.out.len())
}

impl Rounds<'_> {
    /// Cuts a run of steps into the pieces that one workgroup or thread takes. Returns how many rounds they need.
    fn add(&mut self, step: &Step, whole: StepPiece, round: usize) -> usize {
        match step.work {
            Work::Nest { ref plan, combine, .. } => {
                plan.parts.iter().map(|part| self.add_part(part, combine, whole, round)).max().unwrap_or(1)
            }
            Work::Lookup(indexed) => {
                let runs = pieces(0..step.out.len() / indexed.columns, LOOKUPS);
                runs.for_each(|rows| {
                    self.extend(round, Kernel::Lookup, 0..indexed.columns, 0..1, with_terms(whole, rows))
                });
                1
            }
            Work::Scatter(indexed) => {
                let runs = pieces(0..indexed.values.period / indexed.columns, MAX_LOOP).enumerate();
                runs.map(|(later, rows)| {
                    self.extend(round + later, Kernel::Lookup, 0..indexed.columns, 0..1, with_terms(whole, rows))
                })
                .count()
            }
            _ => {
                self.extend(round, Kernel::Elementwise, (0..step.out.len()).step_by(SIDE), 0..1, whole);
                1
            }
        }
    }

    fn add_part(&mut self, part: &Part, combine: Combine, whole: StepPiece, round: usize) -> usize {
        let (whole, terms) = (StepPiece { part: self.tables.start(part), ..whole }, part.terms.len());
        let places = part.groups.len() * part.columns.len();
        let (kernel, height, places) = match combine {
            Combine::Reduce(_) => {
                self.extend(
                    round,
                    Kernel::Reduce,
                    0..1,
                    (0..places).step_by(if terms > LANES { 1 } else { LANES }),
                    whole,
                );
                return 1;
            }
            Combine::Weights(_) if terms > 0 && (places == 1 || part.rows.len() >= SIDE) => {
                (Kernel::Dense, self.variant.tile[0], places)
            }
            _ => (Kernel::Contract, SIDE, part.groups.len() * part.columns.len().div_ceil(SIDE)),
        };
        // A long sum is taken in rounds. The last goes on with the chain.
        let runs = pieces(0..terms, MAX_LOOP).chain((terms == 0).then_some(0..0));
        let add_run = |(later, own): (usize, Range<usize>)| {
            let end_step = if own.end == terms { whole.end_step } else { whole.first_step + 1 };
            let firsts = (0..part.rows.len()).step_by(height);
            self.extend(round + later, kernel, firsts, 0..places, StepPiece { end_step, ..with_terms(whole, own) });
        };
        runs.enumerate().map(add_run).count()
    }

    /// Adds a piece like this one for each first row at each place.
    fn extend(
        &mut self,
        round: usize,
        kernel: Kernel,
        firsts: impl Iterator<Item = usize> + Clone,
        places: impl Iterator<Item = usize>,
        like: StepPiece,
    ) {
        let at = |place: usize| {
            firsts.clone().map(move |first| StepPiece { first: first as u32, place: place as u32, ..like })
        };
        self.pieces.entry((round, kernel)).or_default().extend(places.flat_map(at));
    }
}

fn with_terms(piece: StepPiece, terms: Range<usize>) -> StepPiece {
    StepPiece { first_term: terms.start as u32, end_term: terms.end as u32, ..piece }
}

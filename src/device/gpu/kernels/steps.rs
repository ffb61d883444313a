//! A program as dispatches: all of a level's chains that start with one shader go in one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::jobs::StepJob;
use crate::compile::program::{Function, Operand, Program, Reduction, Step, Work};
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::{MAX_GROUPS, MAX_LOOP};
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::Variant;
use crate::ranges::pieces;

/// `Step` of step.wgsl.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Encoded {
    kind: u32,
    out: u32,
    rows: u32,
    a: u32,
    b: u32,
    depth: u32,
    order: u32,
    constant: f32,
}

/// `Piece` of step.wgsl.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Piece {
    first_step: u32,
    end_step: u32,
    first_row: u32,
    first_term: u32,
    end_term: u32,
}

/// The shader that starts a chain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Start {
    Dense,
    Elementwise,
    Reduce,
}

/// The rows that one thread of elementwise.wgsl takes.
const ELEMENTWISE_ROWS: usize = 4;

/// A program on the GPU.
pub(in crate::device::gpu) struct Steps {
    pub program: Arc<Program>,
    variant: &'static Variant,
    steps: Buffer,
    pieces: Buffer,
    dispatches: Vec<(Start, Range<usize>)>,
}

impl Steps {
    pub fn new(queue: &Queue, variant: &'static Variant, program: &Arc<Program>) -> Self {
        let (mut steps, mut list, mut dispatches) = (Vec::new(), Vec::new(), Vec::new());
        for level in &program.levels {
            let mut rounds = BTreeMap::<_, Vec<_>>::new();
            for chain in level.chunk_by(|_, later| later.follows) {
                let whole = Piece {
                    first_step: steps.len() as u32,
                    end_step: (steps.len() + chain.len()) as u32,
                    ..Piece::default()
                };
                cut(&chain[0], whole, variant, |round, start, piece| {
                    rounds.entry((round, start)).or_default().push(piece)
                });
                steps.extend(chain.iter().map(encode));
            }
            for ((_, start), own) in rounds {
                dispatches.extend(pieces(list.len()..list.len() + own.len(), MAX_GROUPS).map(|range| (start, range)));
                list.extend(own);
            }
        }
        Self { program: program.clone(), variant, steps: queue.upload(&steps), pieces: queue.upload(&list), dispatches }
    }

    /// All of the program's rows, of which the first are its results.
    pub fn run(&self, queue: &Queue, constants: &Buffer, inputs: &[&Batch]) -> Batch {
        let values = Batch::new(queue, inputs[0].points, self.program.rows);
        let stride = values.stride;
        for (index, rows) in &self.program.inputs {
            queue.copy(&inputs[*index].buffer, 0..rows.len() * stride, &values.buffer, rows.start * stride);
        }
        for (start, own) in &self.dispatches {
            let (shader, groups) = match start {
                Start::Dense => (Shader::Dense(self.variant), [stride / self.variant.tile[1], own.len()]),
                Start::Elementwise => (Shader::Elementwise, [stride / 128, own.len().div_ceil(4)]),
                Start::Reduce => (Shader::Reduce, [stride / 32, own.len()]),
            };
            let job = StepJob { first_piece: own.start as u32, pieces: own.len() as u32, stride: stride as u32 / 4 };
            queue.dispatch(shader, job, &[&self.steps, &self.pieces, constants, &values.buffer], groups);
        }
        values
    }
}

/// A program of one step, which adds up a batch's first rows into its first.
pub(super) struct RowSum {
    step: Buffer,
    piece: Buffer,
}

impl RowSum {
    pub fn new(queue: &Queue, rows: usize) -> Self {
        let step = Step { out: 0..1, work: Work::Reduce { input: 0..rows, reduction: Reduction::Sum }, follows: false };
        Self { step: queue.upload(&[encode(&step)]), piece: queue.upload(&[Piece::default()]) }
    }

    pub fn run(&self, queue: &Queue, batch: &Batch) {
        let job = StepJob { first_piece: 0, pieces: 1, stride: batch.stride as u32 / 4 };
        let unread_constants = &self.step;
        queue.dispatch(
            Shader::Reduce,
            job,
            &[&self.step, &self.piece, unread_constants, &batch.buffer],
            [batch.stride / 32, 1],
        );
    }
}

/// Cuts a chain into the pieces that one workgroup or thread takes, and gives each with its round and its shader.
fn cut(Step { out, work, .. }: &Step, whole: Piece, variant: &Variant, mut emit: impl FnMut(usize, Start, Piece)) {
    let by_rows = |height| (0..out.len() as u32).step_by(height).map(move |first_row| Piece { first_row, ..whole });
    match work {
        Work::Reduce { .. } => emit(0, Start::Reduce, whole),
        // A long layer is summed in rounds, each of which needs the one before. The last goes on with the chain.
        Work::Dense { input, .. } => {
            for (round, terms) in pieces(0..1 + input.len(), MAX_LOOP).enumerate() {
                let end_step = if terms.end > input.len() { whole.end_step } else { whole.first_step + 1 };
                let (first_term, end_term) = (terms.start as u32, terms.end as u32);
                for piece in by_rows(variant.tile[0]) {
                    emit(round, Start::Dense, Piece { end_step, first_term, end_term, ..piece });
                }
            }
        }
        _ => by_rows(ELEMENTWISE_ROWS).for_each(|piece| emit(0, Start::Elementwise, piece)),
    }
}

fn encode(Step { out, work, .. }: &Step) -> Encoded {
    let step = Encoded { out: out.start as u32, rows: out.len() as u32, ..Encoded::default() };
    let elementwise =
        |kind: usize, [a, b]: [Operand; 2]| Encoded { kind: kind as u32, a: operand(a), b: operand(b), ..step };
    match *work {
        Work::Copy(source) => elementwise(0, [source; 2]),
        Work::Add(pair) => elementwise(1, pair),
        Work::Multiply(pair) => elementwise(2, pair),
        Work::Apply { input, function, order } => {
            let source = Operand { start: input, is_constant: false, repeated: false };
            let constant = function.constant().unwrap_or(0.0) as f32;
            Encoded { order: order.into(), constant, ..elementwise(3 + number(function), [source; 2]) }
        }
        Work::Reduce { ref input, reduction } => {
            Encoded { kind: reduction as u32, a: input.start as u32, depth: input.len() as u32, ..step }
        }
        Work::Dense { ref input, weights } => {
            Encoded { a: input.start as u32, b: weights as u32, depth: input.len() as u32, ..step }
        }
    }
}

/// With the flags of chain.wgsl.
fn operand(source: Operand) -> u32 {
    source.start as u32 | u32::from(source.is_constant) << 31 | u32::from(source.repeated) << 30
}

/// The function's case in functions.wgsl.
fn number(function: Function) -> usize {
    match function {
        Function::Sigmoid => 0,
        Function::Tanh => 1,
        Function::Relu | Function::LeakyRelu(_) => 2,
        Function::Elu(_) => 3,
        Function::Gelu => 4,
        Function::GeluTanh => 5,
        Function::Silu => 6,
        Function::Softplus => 7,
        Function::Sin => 8,
        Function::RaisedSin => 9,
        Function::Exp => 10,
        Function::Reciprocal => 11,
        Function::Log => 12,
        Function::Sqrt => 13,
        Function::ScaledSin(_) => 14,
        Function::Erf => 15,
        Function::Step => 16,
    }
}

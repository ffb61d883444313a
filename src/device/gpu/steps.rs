//! A program as dispatches: all of a level's steps that use one shader go in one.

use bytemuck::{Pod, Zeroable};

use super::batch::Batch;
use super::jobs::StepJob;
use super::limits::{MAX_GROUPS, MAX_LOOP};
use super::queue::Queue;
use super::shaders::Shader;
use crate::compile::constants::GROUP;
use crate::compile::program::Function;
use crate::compile::program::{Operand, Program, Step, Work};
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

/// The rows that one thread of elementwise.wgsl takes.
const ELEMENTWISE_ROWS: usize = 4;

/// All of the program's rows, of which the first are its results.
pub(super) fn run(queue: &Queue, program: &Program, constants: &[f32], inputs: &[&Batch]) -> Batch {
    let (mut encoded, mut dispatches) = (Vec::new(), Vec::new());
    for level in &program.levels {
        // A long dense layer is summed in rounds, each of which needs the one before.
        let mut rounds = std::collections::BTreeMap::<_, Vec<_>>::new();
        for step in level {
            encode(step, |round, shader, piece| rounds.entry((round, shader)).or_default().push(piece));
        }
        for ((_, shader), steps) in rounds {
            dispatches
                .extend(pieces(encoded.len()..encoded.len() + steps.len(), MAX_GROUPS).map(|steps| (shader, steps)));
            encoded.extend(steps);
        }
    }

    let (steps, constants) = (queue.upload(&encoded), queue.upload(constants));
    let values = Batch::new(queue, inputs[0].points, program.rows);
    let stride = values.stride;
    for (index, rows) in &program.inputs {
        queue.copy(&inputs[*index].buffer, 0..rows.len() * stride, &values.buffer, rows.start * stride);
    }
    for (shader, range) in dispatches {
        let groups =
            if shader == Shader::Reduce { [stride / 32, range.len()] } else { [stride / 128, range.len().div_ceil(4)] };
        let job = StepJob { first_step: range.start as u32, steps: range.len() as u32, stride: stride as u32 / 4 };
        queue.dispatch(shader, job, &[&steps, &constants, &values.buffer], groups);
    }
    values
}

/// Cuts a step into the pieces that one thread takes, and gives each with its round and shader.
fn encode(Step { out, work }: &Step, mut emit: impl FnMut(usize, Shader, Encoded)) {
    let piece = |kind: usize, rows: &std::ops::Range<usize>, a: usize, b: usize, depth: usize| {
        let [kind, out, rows, a, b, depth] =
            [kind, out.start + rows.start, rows.len(), a, b, depth].map(|field| field as u32);
        Encoded { kind, out, rows, a, b, depth, ..Encoded::default() }
    };
    let mut elementwise = |kind, [a, b]: [Operand; 2], order: u8, constant: f64| {
        for rows in pieces(0..out.len(), ELEMENTWISE_ROWS) {
            let piece = piece(kind, &rows, operand(a, rows.start), operand(b, rows.start), 0);
            emit(0, Shader::Elementwise, Encoded { order: order.into(), constant: constant as f32, ..piece });
        }
    };
    match *work {
        Work::Copy(source) => elementwise(0, [source; 2], 0, 0.0),
        Work::Add(pair) => elementwise(1, pair, 0, 0.0),
        Work::Multiply(pair) => elementwise(2, pair, 0, 0.0),
        Work::Apply { input, function, order } => {
            let source = Operand { start: input, is_constant: false, repeated: false };
            elementwise(3 + number(function), [source; 2], order, function.constant().unwrap_or(0.0));
        }
        Work::Reduce { ref input, reduction } => {
            emit(0, Shader::Reduce, piece(reduction as usize, &(0..1), input.start, 0, input.len()))
        }
        Work::Dense { ref input, weights } => {
            for (round, part) in pieces(0..input.len(), MAX_LOOP).enumerate() {
                for rows in pieces(0..out.len(), GROUP) {
                    let weights = weights + rows.start * (1 + input.len()) + GROUP * (1 + part.start);
                    emit(
                        round,
                        Shader::Dense,
                        piece(round.min(1), &rows, input.start + part.start, weights, part.len()),
                    );
                }
            }
        }
    }
}

/// A source from its row `first` on, with the flags of elementwise.wgsl.
fn operand(source: Operand, first: usize) -> usize {
    let start = source.start + if source.repeated { 0 } else { first };
    start | usize::from(source.is_constant) << 31 | usize::from(source.repeated) << 30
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

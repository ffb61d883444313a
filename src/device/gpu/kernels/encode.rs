//! Steps and plans, as step.wgsl reads them.

use std::collections::HashMap;

use super::jobs::EncodedStep;
use crate::compile::plan::Part;
use crate::compile::step::{Combine, Function, Indexed, Operand, Step, Work};

/// The parts of a program's plans.
#[derive(Default)]
pub(super) struct Tables {
    pub entries: Vec<[u32; 4]>,
    /// Where each part starts, by its address. Steps share their plans.
    starts: HashMap<*const Part, u32>,
}

impl Tables {
    pub fn start(&mut self, part: &Part) -> u32 {
        *self.starts.entry(part).or_insert_with(|| {
            let (start, lists) = (self.entries.len(), [&part.groups, &part.rows, &part.columns, &part.terms]);
            self.entries.extend([[0; 4], lists.map(|list| list.len() as u32)]);
            for (index, list) in lists.into_iter().enumerate() {
                self.entries[start][index] = self.entries.len() as u32;
                self.entries.extend(list.iter().map(|&[left, right, result]| [left, right, result, 0]));
            }
            start as u32
        })
    }
}

pub(super) fn encode(Step { out, work, .. }: &Step) -> EncodedStep {
    let step = |kind: usize, [a, b]: [Operand; 2], order: usize| {
        let start = |operand: Operand| operand.start as u32 | u32::from(operand.is_constant) << 31;
        EncodedStep {
            kind: kind as u32,
            out: out.start as u32,
            rows: out.len() as u32,
            a: start(a),
            a_stretch: a.stretch as u32,
            a_period: a.period as u32,
            b: start(b),
            b_stretch: b.stretch as u32,
            b_period: b.period as u32,
            order: order as u32,
            constant: 0,
        }
    };
    let rows = |start: usize| Operand::rows(&(start..start));
    match *work {
        Work::Copy(source) => step(0, [source; 2], 0),
        Work::Add(pair) => step(1, pair, 0),
        Work::Multiply(pair) => step(2, pair, 0),
        Work::Apply { input, function, order } => {
            let constant = (function.constant().unwrap_or(0.0) as f32).to_bits();
            EncodedStep { constant, ..step(3 + number(function), [input; 2], order.into()) }
        }
        Work::Nest { input, combine, .. } => match combine {
            Combine::Weights(start) => step(0, [Operand::constants(&(start..start)), rows(input)], 0),
            Combine::Values(start) => step(0, [rows(start), rows(input)], 0),
            Combine::Reduce(reduction) => step(reduction as usize, [rows(input); 2], 0),
        },
        Work::Lookup(Indexed { values, numbers, columns }) => step(0, [values, numbers], columns),
        Work::Scatter(Indexed { values, numbers, columns }) => step(1, [values, numbers], columns),
    }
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
        Function::Trunc => 16,
        Function::Step => 17,
    }
}

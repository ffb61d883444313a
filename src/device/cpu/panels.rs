//! A few panels that one thread keeps, to run a program on again and again.

use std::iter::zip;

use super::Cpu;
use super::batch::{LANES, Row};
use super::steps::Runner;
use crate::compile::program::Program;

#[derive(Clone)]
pub(crate) struct Panels {
    cpu: Cpu,
    /// For each panel, each input's rows.
    inputs: Vec<Vec<Vec<Row>>>,
    results: Vec<Vec<Row>>,
}

impl Panels {
    pub fn new(cpu: Cpu, program: &Program, input_widths: &[usize], points: usize) -> Self {
        let count = points.div_ceil(LANES);
        let inputs = input_widths.iter().map(|&width| vec![Row::ZERO; width]).collect();
        Self { cpu, inputs: vec![inputs; count], results: vec![vec![Row::ZERO; program.results]; count] }
    }

    pub fn set(&mut self, input: usize, point: usize, values: impl Iterator<Item = f64>) {
        zip(&mut self.inputs[point / LANES][input], values)
            .for_each(|(row, value)| row.0[point % LANES] = value as f32);
    }

    pub fn run(&mut self, program: &Program, constants: &[f32], points: usize) {
        for (first, (inputs, results)) in zip((0..points).step_by(LANES), zip(&self.inputs, &mut self.results)) {
            Runner { level: self.cpu.level, program, constants }.panel(|input| &inputs[input], points - first, results);
        }
    }

    /// Fills `out` from the start of one row of the results.
    #[inline(always)]
    pub fn widen(&self, row: usize, out: &mut [f64]) {
        for (out, panel) in zip(out.chunks_mut(LANES), &self.results) {
            zip(out, &panel[row].0).for_each(|(out, &value)| *out = value.into());
        }
    }

    /// One row of the results, at one point.
    pub fn get(&self, row: usize, point: usize) -> f32 {
        self.results[point / LANES][row].0[point % LANES]
    }
}

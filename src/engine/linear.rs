//! A network's outputs and gradients at a few points that change from call to call, for online
//! learning: on the calling thread, with no allocation after the first call.

use std::iter::zip;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::cpu::{Cpu, Panels};
use super::factors::{Seeds, terms};
use super::passes::Derivation;
use super::program::Program;
use super::shares::Shares;
use super::table::Contents;
use crate::error::Result;
use crate::network::Network;

/// J is the Jacobian by θ, with row `p O + o` for output o at point p. It is held as factors.
#[derive(Clone)]
pub(crate) struct Linearization {
    outputs: usize,
    forward: (Program, Contents, Panels),
    shares: (Shares, Contents, Panels),
    /// The rows of each term of J Jᵀ: its sensitivities, and its inputs if it has any.
    terms: Vec<(Range<usize>, Option<Range<usize>>)>,
    /// One column for each of the program's results, and as many rows in use as J has.
    factors: Mat<f64>,
    rows: usize,
    squares: [Mat<f64>; 2],
    scaled: Mat<f64>,
}

impl Linearization {
    /// Makes room for up to `points` points.
    pub fn new(network: &Network, points: usize) -> Result<Self> {
        let (outputs, rows) = (network.outputs(), points * network.outputs());
        let mut derivation = Derivation::new(&network.graph);
        let sweeps = Seeds::Given.sweep(&mut derivation, network.output)?;
        let terms = terms(&mut derivation.graph, &sweeps, &vec![true; network.tensors().len()])?;
        let extras: Vec<_> = terms.iter().flat_map(|term| [Some(term.sensitivities), term.inputs]).flatten().collect();
        let shares = Shares::new(derivation.graph, &sweeps[0], None, &extras)?;
        let mut extras = shares.extras.iter().cloned();
        let terms = terms.iter().map(|term| (extras.next().unwrap_or_default(), term.inputs.and_then(|_| extras.next()))).collect();

        let forward = Program::new(network.graph.clone(), &[network.output])?;
        let widest = shares.outers.iter().map(|outer| outer.left.len()).max().unwrap_or(0);
        let mut panels = Panels::new(Cpu::new(), &shares.program, &[network.inputs(), outputs], rows);
        (0..rows).for_each(|row| panels.set(1, row, (0..outputs).map(|output| f64::from(output == row % outputs))));
        Ok(Self {
            outputs,
            terms,
            factors: Mat::zeros(rows, shares.program.results),
            rows: 0,
            squares: [(); 2].map(|()| Mat::zeros(rows, rows)),
            scaled: Mat::zeros(rows, widest),
            forward: (forward.clone(), forward.contents(), Panels::new(Cpu::new(), &forward, &[network.inputs()], points)),
            shares: (shares.clone(), shares.program.contents(), panels),
        })
    }

    pub fn set_point(&mut self, index: usize, x: impl Iterator<Item = f64> + Clone) {
        self.forward.2.set(0, index, x.clone());
        (0..self.outputs).for_each(|output| self.shares.2.set(0, index * self.outputs + output, x.clone()));
    }

    /// Fills `values` with the outputs at the first points, in the order of J's rows.
    pub fn evaluate(&mut self, parameters: &[f64], values: &mut [f64]) {
        let (program, table, panels) = &mut self.forward;
        panels.run(program, program.refill(table, parameters), values.len() / self.outputs);
        for output in 0..self.outputs {
            zip(values[output..].iter_mut().step_by(self.outputs), panels.row(output).flatten()).for_each(|(out, &value)| *out = value.into());
        }
    }

    /// Finds J at the first `points` points, and writes J Jᵀ.
    pub fn differentiate(&mut self, parameters: &[f64], points: usize, mut gram: MatMut<f64>) {
        let ((shares, table, panels), rows) = (&mut self.shares, points * self.outputs);
        panels.run(&shares.program, shares.program.refill(table, parameters), rows);
        self.rows = rows;
        for result in 0..shares.program.results {
            let mut column = &mut self.factors.col_as_slice_mut(result)[..rows];
            for part in panels.row(result) {
                let out = column.split_off_mut(..part.len().min(column.len())).unwrap_or_default();
                zip(out, part).for_each(|(out, &value)| *out = value.into());
            }
        }

        // In f32 these products would leave the step that is solved from them several percent off.
        gram.fill(0.0);
        let factor = |columns: &Range<usize>| self.factors.submatrix(0, columns.start, rows, columns.len());
        let square = |out: MatMut<f64>, accumulate, factor: MatRef<f64>| matmul(out, accumulate, factor, factor.transpose(), 1.0, Par::Seq);
        for (sensitivities, inputs) in &self.terms {
            let Some(inputs) = inputs else {
                square(gram.as_mut(), Accum::Add, factor(sensitivities));
                continue;
            };
            let [mut first, mut second] = self.squares.each_mut().map(|square| square.submatrix_mut(0, 0, rows, rows));
            square(first.as_mut(), Accum::Replace, factor(sensitivities));
            square(second.as_mut(), Accum::Replace, factor(inputs));
            faer::zip!(gram.as_mut(), first.as_ref(), second.as_ref()).for_each(|faer::unzip!(sum, a, b)| *sum += a * b);
        }
    }

    /// Writes Jᵀ `weights`.
    pub fn combine(&mut self, weights: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        for outer in &self.shares.0.outers {
            let (height, width) = (outer.left.len(), outer.right.len());
            for (index, column) in outer.left.clone().enumerate() {
                let terms = zip(self.factors.col_as_slice(column), weights);
                zip(self.scaled.col_as_slice_mut(index), terms).for_each(|(out, (factor, weight))| *out = factor * weight);
            }
            let tensor = MatMut::from_column_major_slice_mut(&mut out[outer.target..][..height * width], width, height);
            let right = self.factors.submatrix(0, outer.right.start, self.rows, width);
            matmul(tensor, Accum::Add, right.transpose(), self.scaled.submatrix(0, 0, self.rows, height), 1.0, Par::Seq);
        }
    }
}

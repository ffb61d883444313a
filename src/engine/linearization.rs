//! A network made linear in its weights at a few points that change from call to call, for online
//! learning: on the calling thread, with no allocation after the first call.

use std::iter::zip;
use std::ops::Range;

use fearless_simd::{Level, dispatch};

use crate::compile::backward::Derivation;
use crate::compile::constants::Contents;
use crate::compile::cotangent::Cotangent;
use crate::compile::factors::terms;
use crate::compile::outer_products::OuterProducts;
use crate::compile::program::Program;
use crate::device::cpu::Cpu;
use crate::device::cpu::cholesky::{Columns, Term, padded};
use crate::device::cpu::panels::Panels;
use crate::error::Result;
use crate::network::{Network, Rate};

/// J is the Jacobian by θ, with row `p O + o` for output o at point p. It is held as factors.
pub(crate) struct Linearization {
    level: Level,
    outputs: usize,
    forward: (Program, Contents, Panels),
    backward: (OuterProducts, Contents, Panels),
    /// The factors of each term of J Jᵀ: its sensitivities, and its inputs if it has any.
    terms: Vec<Term>,
    /// Where the outputs lie among the factors.
    values: Range<usize>,
    /// One column for each of the backward program's results.
    factors: Columns,
    /// Where in a column the rows of J lie.
    rows: Range<usize>,
    /// J Jᵀ. In f32 it would leave a step several percent off.
    gram: Columns,
    cholesky: Columns,
    /// The factor's pivots, the ridge, the solution, and room for one more column.
    vectors: [Vec<f64>; 4],
}

impl Linearization {
    /// Makes room for up to `points` points.
    pub fn new(network: &Network, points: usize) -> Result<Self> {
        Self::on(Cpu::new(), network, points)
    }

    pub(super) fn on(cpu: Cpu, network: &Network, points: usize) -> Result<Self> {
        let (outputs, rows) = (network.outputs(), points * network.outputs());
        let mut derivation = Derivation::new(&network.graph);
        let sweeps = Cotangent::Given.sweep(&mut derivation, network.output)?;
        let terms = terms(&mut derivation.graph, &sweeps, &Rate::all(network))?;
        let factors = terms.iter().flat_map(|term| [Some(term.sensitivities), term.inputs]).flatten();
        let contributions = OuterProducts::new(
            derivation.graph,
            &sweeps[0],
            None,
            &[network.output].into_iter().chain(factors).collect::<Vec<_>>(),
        )?;
        let mut extras = contributions.extras.iter().cloned();
        let mut next = || extras.next().unwrap_or_default();

        let forward = Program::new(network.graph.clone(), &[network.output])?;
        let mut panels = Panels::new(cpu, &contributions.program, &[network.inputs(), outputs], rows);
        (0..rows).for_each(|row| panels.set(1, row, (0..outputs).map(|output| f64::from(output == row % outputs))));
        Ok(Self {
            level: cpu.level,
            outputs,
            values: next(),
            terms: terms.iter().map(|term| (next(), term.inputs.map(|_| next()))).collect(),
            factors: Columns::zeros(rows, contributions.program.results),
            rows: 0..0,
            gram: Columns::zeros(rows, rows),
            cholesky: Columns::zeros(rows, rows),
            vectors: [(); 4].map(|()| vec![0.0; padded(rows).end]),
            forward: (forward.clone(), forward.contents(), Panels::new(cpu, &forward, &[network.inputs()], points)),
            backward: (contributions.clone(), contributions.program.contents(), panels),
        })
    }

    pub fn set_point(&mut self, index: usize, x: impl Iterator<Item = f64> + Clone) {
        let ((forward, _, forward_panels), (backward, _, backward_panels)) = (&mut self.forward, &mut self.backward);
        forward_panels.set(0, index, forward.centred(x.clone()));
        for output in 0..self.outputs {
            backward_panels.set(0, index * self.outputs + output, backward.program.centred(x.clone()));
        }
    }

    /// Fills `values` with the outputs at the first points, in the order of J's rows.
    pub fn evaluate(&mut self, parameters: &[f64], values: &mut [f64]) {
        let (program, constants, panels) = &mut self.forward;
        panels.run(program, program.refill(constants, parameters), values.len() / self.outputs);
        for output in 0..self.outputs {
            zip(values[output..].iter_mut().step_by(self.outputs), panels.row(output).flatten())
                .for_each(|(out, &value)| *out = value.into());
        }
    }

    /// The same, and finds J there. Returns the mean of |g|² over its rows.
    pub fn differentiate(&mut self, parameters: &[f64], values: &mut [f64]) -> f64 {
        let ((contributions, constants, panels), rows) = (&mut self.backward, padded(values.len()));
        panels.run(&contributions.program, contributions.program.refill(constants, parameters), rows.len());
        if rows != self.rows {
            (0..contributions.program.results).for_each(|result| self.factors.column_mut(result).fill(0.0));
            self.rows = rows.clone();
        }
        dispatch!(self.level, simd => {
            for result in 0..contributions.program.results {
                panels.widen(result, &mut self.factors.column_mut(result)[rows.clone()]);
            }
            self.factors.gram(simd, &self.terms, &rows, &mut self.gram);
        });
        for (row, (value, column)) in zip(rows.clone(), zip(values, self.values.clone().cycle())) {
            *value = self.factors.column(column)[row];
        }
        rows.clone().map(|row| self.gram.column(row)[row]).sum::<f64>() / rows.len() as f64
    }

    /// Replaces `residuals` by the c for which (J Jᵀ + diag(`ridge`)) c is them, and writes Jᵀ c to
    /// `step`. False if rounding left the system without a solution.
    pub fn solve(&mut self, ridge: &[f64], residuals: &mut [f64], step: &mut [f64]) -> bool {
        let ([pivots, diagonal, solution, scaled], rows) = (&mut self.vectors, &self.rows);
        for (padded, padding, values) in [(&mut *diagonal, 1.0, ridge), (&mut *solution, 0.0, &*residuals)] {
            padded[..rows.start].fill(padding);
            padded[rows.clone()].copy_from_slice(values);
        }
        if !dispatch!(self.level, simd => self.cholesky.factor(simd, &self.gram, diagonal, rows, pivots)) {
            return false;
        }
        step.fill(0.0);
        dispatch!(self.level, simd => {
            self.cholesky.solve(simd, pivots, &mut solution[..rows.end]);
            for outer in &self.backward.0.outers {
                self.factors.add_outer(simd, [&outer.left, &outer.right], &solution[..rows.end], scaled, &mut step[outer.target..]);
            }
        });
        residuals.copy_from_slice(&solution[rows.clone()]);
        true
    }
}

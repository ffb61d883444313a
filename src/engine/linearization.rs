//! A network made linear in its weights at a few points that change from call to call, for online
//! learning: on the calling thread, with no allocation after the first call.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use crate::compile::backward::Derivation;
use crate::compile::block::Block;
use crate::compile::constants::Contents;
use crate::compile::cotangent::Cotangent;
use crate::compile::factors::{Term, plain_terms};
use crate::compile::outer_products::{OuterProduct, OuterProducts};
use crate::compile::program::Program;
use crate::device::cpu::Cpu;
use crate::device::cpu::cholesky::{Columns, padded};
use crate::device::cpu::panels::Panels;
use crate::error::Result;
use crate::network::{Network, Rate};

/// J is the Jacobian by θ, with a row for one output at one point. It is held as factors.
pub(crate) struct Linearization {
    level: Level,
    outputs: usize,
    /// Each row's output.
    picked: Vec<usize>,
    forward: Runner,
    backward: Runner,
    /// How the backward program's results multiply out to a row of J.
    outers: Vec<OuterProduct>,
    /// Where the factors of each term of J Jᵀ lie among those results.
    terms: Vec<Block>,
    /// Where the outputs lie among the factors.
    values: Range<usize>,
    /// One column for each of the backward program's results.
    factors: Columns,
    /// Where in a column the rows of J lie.
    rows: Range<usize>,
    /// J Jᵀ. In f32 it would leave a step several percent off.
    gram: Columns,
    cholesky: Columns,
    pivots: Vec<f64>,
    /// The ridge and the solution, padded like the columns.
    ridge: Vec<f64>,
    solution: Vec<f64>,
    /// Room for one more column.
    scratch: Vec<f64>,
}

/// A program, with all the room that running it takes.
struct Runner {
    program: Arc<Program>,
    constants: Contents,
    panels: Panels,
}

impl Runner {
    fn new(cpu: Cpu, program: Arc<Program>, input_widths: &[usize], points: usize) -> Self {
        Self { constants: program.contents(), panels: Panels::new(cpu, &program, input_widths, points), program }
    }

    fn set_point(&mut self, index: usize, x: impl Iterator<Item = f64>) {
        self.panels.set(0, index, self.program.centred(x));
    }

    fn run(&mut self, parameters: &[f64], points: usize) {
        self.panels.run(&self.program, self.program.refill(&mut self.constants, parameters), points);
    }
}

impl Linearization {
    /// Makes room for up to so many rows.
    pub fn new(network: &Network, rows: usize) -> Result<Self> {
        Self::on(Cpu::new(), network, rows)
    }

    pub(super) fn on(cpu: Cpu, network: &Network, rows: usize) -> Result<Self> {
        let outputs = network.outputs();
        let mut derivation = Derivation::new(&network.graph);
        let sweeps = [Cotangent::Given.sweep(&mut derivation, network.output, 0)?];
        let terms = plain_terms(&mut derivation.graph, &sweeps, &Rate::all(network))?;
        let wanted: Vec<_> = [network.output].into_iter().chain(Term::values(&terms)).collect();
        let OuterProducts { program, outers, mut extras } =
            OuterProducts::new(derivation.graph, &sweeps[0], None, &wanted)?;

        // Each row of J is a point of the backward program, whose second input picks the row's output.
        let backward = Runner::new(cpu, program, &[network.inputs(), outputs], rows);
        let forward = Program::new(network.graph.clone(), &[network.output])?;
        let column = || vec![0.0; padded(rows).end];
        Ok(Self {
            level: cpu.level,
            outputs,
            picked: vec![0; rows],
            outers,
            values: extras.remove(0),
            terms: Term::blocks(&terms, extras),
            factors: Columns::zeros(rows, backward.program.results),
            rows: 0..0,
            gram: Columns::zeros(rows, rows),
            cholesky: Columns::zeros(rows, rows),
            pivots: column(),
            ridge: column(),
            solution: column(),
            scratch: column(),
            forward: Runner::new(cpu, forward.into(), &[network.inputs()], rows),
            backward,
        })
    }

    pub fn set_row(&mut self, row: usize, x: impl Iterator<Item = f64> + Clone, output: usize) {
        self.forward.set_point(row, x.clone());
        self.backward.set_point(row, x);
        self.backward.panels.set(1, row, (0..self.outputs).map(|other| f64::from(other == output)));
        self.picked[row] = output;
    }

    /// Fills `values` with the first rows' outputs.
    pub fn evaluate(&mut self, parameters: &[f64], values: &mut [f64]) {
        self.forward.run(parameters, values.len());
        for (row, (value, &output)) in zip(values, &self.picked).enumerate() {
            *value = self.forward.panels.get(output, row).into();
        }
    }

    /// The same, and finds J there. Returns the median of |g|² over its rows.
    pub fn differentiate(&mut self, parameters: &[f64], values: &mut [f64]) -> f64 {
        let (rows, results) = (padded(values.len()), self.backward.program.results);
        self.backward.run(parameters, rows.len());
        if rows != self.rows {
            (0..results).for_each(|result| self.factors.column_mut(result).fill(0.0));
            self.rows = rows.clone();
        }
        dispatch!(self.level, simd => {
            for result in 0..results {
                self.backward.panels.widen(result, &mut self.factors.column_mut(result)[rows.clone()]);
            }
            self.factors.gram(simd, &self.terms, &rows, &mut self.gram);
        });
        for (row, (value, output)) in zip(rows.clone(), zip(values, &self.picked)) {
            *value = self.factors.column(self.values.start + output)[row];
            self.scratch[row] = self.gram.column(row)[row];
        }
        *self.scratch[rows.clone()].select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1
    }

    /// Replaces `residuals` by the c for which (J Jᵀ + diag(`ridge`)) c is them, and writes Jᵀ c to
    /// `step`. False if rounding left the system without a solution.
    pub fn solve(&mut self, ridge: &[f64], residuals: &mut [f64], step: &mut [f64]) -> bool {
        let Self { pivots, ridge: diagonal, solution, scratch, rows, .. } = self;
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
            for outer in &self.outers {
                self.factors.add_outer(simd, [&outer.left, &outer.right], &solution[..rows.end], scratch, &mut step[outer.target..]);
            }
        });
        residuals.copy_from_slice(&solution[rows.clone()]);
        true
    }
}

//! Outputs and gradients, point by point, brought back to the host.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::backend::{Backend, Ran};
use super::engine::{Chosen, Engine, on_device};
use super::precision::{full_sample, gradients_agree, outputs_agree, spread};
use crate::compile::backward::Derivation;
use crate::compile::cotangent::{Cotangent, one_hot};
use crate::compile::narrow::narrowed;
use crate::compile::outer_products::{OuterProduct, OuterProducts};
use crate::compile::program::Program;
use crate::device::Device;
use crate::device::pending::one_ahead;
use crate::error::{Error, Result, ensure};
use crate::matrix::Matrix;
use crate::memory;
use crate::network::{Network, Value};
use crate::points::Points;
use crate::pointwise::Pointwise;
use crate::ranges::pieces;

/// The fewest multiply-adds of the reference that are worth handing to another thread.
const WORTH_SHARING: usize = 1 << 16;

/// A row for each point, and the device that made them.
type Found = (Array2<f32>, Ran);

/// Writes one point's row.
type Fill<'a> = dyn Fn(&mut Pointwise, &[f64], &mut [f64]) + Sync + 'a;

/// How the reference makes the same rows.
#[derive(Clone, Copy)]
struct Exact<'a> {
    /// What the device ran.
    program: &'a Program,
    width: usize,
    fill: &'a Fill<'a>,
    /// Whether a device's rows are close enough to these.
    agree: fn(&Program, ArrayView2<f64>, &Array2<f64>) -> bool,
}

impl Engine {
    /// The network's outputs, one row for each point, and what computed them.
    pub fn predict<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<(Matrix, Ran)> {
        let points = points.into();
        network.check_finite()?;
        network.check_points(points)?;
        self.evaluate(network, network.output, points)
    }

    /// The outputs, or the logits.
    pub(super) fn evaluate(&self, network: &Network, value: Value, points: Points) -> Result<(Matrix, Ran)> {
        let compile = || {
            let mut graph = network.graph.clone();
            narrowed(&mut graph, value).and_then(|value| Program::new(graph, &[value]))
        };
        let program = self.forward_programs.get(&network.graph, value, compile)?;
        let exactly = |pointwise: &mut Pointwise, x: &[f64], row: &mut [f64]| {
            pointwise.forward(network, x);
            row.copy_from_slice(pointwise.value(network, value));
        };
        let found = self.results(&program, network, points)?;
        self.settle(
            found,
            network,
            points,
            Exact { program: &program, width: network.outputs(), fill: &exactly, agree: outputs_agree },
        )
    }

    /// One output's gradient at each point: an N × P array, with the parameters in the order of
    /// [`Network::parameters`]. Maps never build it.
    pub fn gradients<'p>(&self, network: &Network, points: impl Into<Points<'p>>, output: usize) -> Result<Matrix> {
        let points = checked(network, points.into())?;
        check_output(network, output)?;
        let mut derivation = Derivation::new(&network.graph);
        let logits = narrowed(&mut derivation.graph, network.logits)?;
        let contributions = Cotangent::Output(output).sweep(&mut derivation, logits, 0)?;
        let OuterProducts { program, outers, .. } = OuterProducts::new(derivation.graph, &contributions, None, &[])?;

        // Only the factors cross from the device. Their outer products cost no more than writing them down.
        let (width, cotangent) = (network.parameters().len(), one_hot(output, network.outputs()));
        let found = match self.results(&program, network, points)? {
            Some((factors, ran)) => Some((multiply_out(&factors, &outers, width)?, ran)),
            None => None,
        };
        let exactly =
            |pointwise: &mut Pointwise, x: &[f64], row: &mut [f64]| pointwise.gradient(network, x, &cotangent, row);
        Ok(self
            .settle(found, network, points, Exact { program: &program, width, fill: &exactly, agree: gradients_agree })?
            .0)
    }

    /// What a device found, unless a check shows that f32 is not enough. The reference then does it all.
    fn settle(&self, found: Option<Found>, network: &Network, points: Points, exact: Exact) -> Result<(Matrix, Ran)> {
        if let Some((values, ran)) = found {
            let sample: Vec<_> =
                spread(points.len(), if self.checks() { full_sample(exact.program) } else { 0 }).collect();
            let expected = self.each_point(network, points, &sample, exact)?;
            if sample.is_empty()
                || (exact.agree)(exact.program, values.select(Axis(0), &sample).mapv(f64::from).view(), &expected)
            {
                return Ok((Matrix::F32(values), ran));
            }
        }
        let all = self.each_point(network, points, &Vec::from_iter(0..points.len()), exact)?;
        Ok((Matrix::F64(all), self.ran(&Chosen::Reference)))
    }

    /// A row for each of these points, from the reference.
    fn each_point(&self, network: &Network, points: Points, rows: &[usize], exact: Exact) -> Result<Array2<f64>> {
        let mut out = memory::matrix(rows.len(), exact.width)?;
        let shared = memory::values_mut(&mut out).par_chunks_mut(exact.width).zip(rows);
        let fill = |pointwise: &mut Pointwise, (row, &point): (&mut [f64], &usize)| {
            (exact.fill)(pointwise, &points.point(point), row);
            ensure!(row.iter().all(|x| x.is_finite()), "the network overflows float64 at row {point} (counted from 0)");
            self.watch().check()
        };
        let least = WORTH_SHARING.div_ceil(network.parameters().len());
        shared.with_min_len(least).try_for_each_init(|| Pointwise::new(network), fill)?;
        Ok(out)
    }

    /// The program's results on the device that suits it, or `None` if the reference is to be used.
    fn results(&self, program: &Arc<Program>, network: &Network, points: Points) -> Result<Option<Found>> {
        self.retrying(|_| {
            let chosen = self.choose(program, program.work as f64 * points.len() as f64);
            let results =
                on_device!(&chosen, device => self.results_on(device, program, network, points), reference => return Ok(None));
            match results {
                Err(Error::Range(_)) if self.backend == Backend::Auto => Ok(None),
                results => Ok(Some((results?, self.ran(&chosen)))),
            }
        })
    }

    fn results_on(
        &self,
        device: &impl Device,
        program: &Arc<Program>,
        network: &Network,
        points: Points,
    ) -> Result<Array2<f32>> {
        let prepared = device.prepare(program, &[], program.constants(network.parameters()));
        let start = |rows: std::ops::Range<usize>| {
            self.watch().check()?;
            let batch = device.run(&prepared, &[&device.load(program.narrowed(points.rows(rows.clone())).view())?])?;
            Ok::<_, Error>((rows, device.read(&batch, 0..program.results)))
        };
        let mut results = memory::matrix(points.len(), program.results)?;
        for started in one_ahead(pieces(0..points.len(), self.limits.batch(device, program)?).map(start)) {
            let (rows, found) = started?;
            results.slice_mut(s![rows, ..]).assign(&found.wait()?);
        }
        match first_not_finite(results.view()) {
            Some(row) => Err(Error::Range(format!("the network overflows float32 at row {row} (counted from 0)"))),
            None => Ok(results),
        }
    }
}

pub(super) fn checked<'p>(network: &Network, points: Points<'p>) -> Result<Points<'p>> {
    network.check()?;
    network.check_points(points).map(|()| points)
}

pub(super) fn check_output(network: &Network, output: usize) -> Result<()> {
    let last = network.outputs() - 1;
    ensure!(output <= last, "there is no output {output}; the network's outputs are numbered 0 to {last}");
    Ok(())
}

/// Whole gradients of `width` numbers, from their factors.
fn multiply_out(factors: &Array2<f32>, outers: &[OuterProduct], width: usize) -> Result<Array2<f32>> {
    let mut gradients = memory::matrix::<f32>(factors.nrows(), width)?;
    let rows = memory::values(factors).par_chunks(factors.ncols());
    memory::values_mut(&mut gradients).par_chunks_mut(width).zip(rows).for_each(|(gradient, factors)| {
        for OuterProduct { left, right, target } in outers {
            let (sensitivities, inputs) = (&factors[left.clone()], &factors[right.clone()]);
            for (row, sensitivity) in zip(gradient[*target..].chunks_mut(inputs.len()), sensitivities) {
                zip(row, inputs).for_each(|(sum, input)| *sum += sensitivity * input);
            }
        }
    });
    Ok(gradients)
}

fn first_not_finite(rows: ArrayView2<f32>) -> Option<usize> {
    rows.iter().position(|x| !x.is_finite()).map(|index| index / rows.ncols())
}

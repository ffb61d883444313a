//! Outputs and gradients, point by point, brought back to the host.

use std::iter::zip;

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use super::choice::{Chosen, Engine, Ran};
use super::factors::{Seeds, one_hot};
use super::kernels::Device;
use super::memory;
use super::pairs::Matrix;
use super::passes::Derivation;
use super::program::Program;
use super::shares::{Outer, Shares};
use super::stages::pieces;
use crate::error::{Error, Result, ensure};
use crate::network::{Network, Value};
use crate::points::Points;
use crate::pointwise::Pointwise;

impl Engine {
    /// The network's outputs, one row for each point, and what computed them.
    pub fn predict<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<(Matrix, Ran)> {
        self.evaluate(network, network.output, checked(network, points.into())?)
    }

    /// The outputs, or the logits.
    pub(super) fn evaluate(&self, network: &Network, value: Value, points: Points) -> Result<(Matrix, Ran)> {
        let program = Program::new(network.graph.clone(), &[value])?;
        let (outputs, ran) = self.results(&program, network, points)?;
        let exactly = |pointwise: &mut Pointwise, x: &[f64], row: &mut [f64]| {
            pointwise.forward(network, x);
            row.copy_from_slice(pointwise.value(network, value));
        };
        match outputs {
            Some(outputs) => Ok((Matrix::F32(outputs), ran)),
            None => Ok((Matrix::F64(each_point(network, points, network.outputs(), exactly)?), ran)),
        }
    }

    /// One output's gradient at each point: an N × P array, with the parameters in the order of
    /// [`Network::parameters`]. Maps never build it.
    pub fn gradients<'p>(&self, network: &Network, points: impl Into<Points<'p>>, output: usize) -> Result<Matrix> {
        let points = checked(network, points.into())?;
        check_output(network, output)?;
        let mut derivation = Derivation::new(&network.graph);
        let shares = Seeds::Output(output).sweep(&mut derivation, network.logits)?.remove(0);
        let Shares { program, outers, .. } = Shares::new(derivation.graph, &shares, None, &[])?;

        let count = network.parameters().len();
        let Some(factors) = self.results(&program, network, points)?.0 else {
            let seed = one_hot(output, network.outputs());
            return each_point(network, points, count, |pointwise, x, row| pointwise.gradient(network, x, &seed, row))
                .map(Matrix::F64);
        };
        // Only the factors cross from the device. Their outer products cost no more than writing them down.
        let mut gradients = memory::matrix::<f32>(points.len(), count)?;
        let factors = memory::values(&factors).par_chunks(program.results);
        memory::values_mut(&mut gradients).par_chunks_mut(count).zip(factors).for_each(|(gradient, factors)| {
            for Outer { left, right, target } in &outers {
                let (sensitivities, inputs) = (&factors[left.clone()], &factors[right.clone()]);
                for (row, sensitivity) in zip(gradient[*target..].chunks_mut(inputs.len()), sensitivities) {
                    zip(row, inputs).for_each(|(sum, input)| *sum += sensitivity * input);
                }
            }
        });
        Ok(Matrix::F32(gradients))
    }

    /// The program's results on the device that suits it, or `None` if the reference is to be used.
    fn results(&self, program: &Program, network: &Network, points: Points) -> Result<(Option<Array2<f32>>, Ran)> {
        self.retrying(|| {
            let chosen = self.choose(program, program.work() as f64 * points.len() as f64);
            let results = match chosen {
                Chosen::Cpu(cpu) => Some(self.results_on(cpu, program, network, points)?),
                Chosen::Gpu(gpu) => Some(self.results_on(gpu, program, network, points)?),
                Chosen::Reference => None,
            };
            Ok((results, chosen.ran()))
        })
    }

    fn results_on(
        &self,
        device: &impl Device,
        program: &Program,
        network: &Network,
        points: Points,
    ) -> Result<Array2<f32>> {
        let table = program.table(network.parameters());
        let mut results = memory::matrix(points.len(), program.results)?;
        for rows in pieces(0..points.len(), self.limits.batch(device, program)?) {
            self.watch().check()?;
            let batch = device.run(program, &table, &[&device.load(points.to_f32(rows.clone()).view())?])?;
            results.slice_mut(s![rows, ..]).assign(&device.read(&batch, 0..program.results)?);
        }
        match first_not_finite(results.view()) {
            Some(row) => Err(Error::Range(format!("the network overflows float32 at row {row} (counted from 0)"))),
            None => Ok(results),
        }
    }
}

pub(super) fn checked<'p>(network: &Network, points: Points<'p>) -> Result<Points<'p>> {
    network.check()?;
    points.check(network.inputs()).map(|()| points)
}

pub(super) fn check_output(network: &Network, output: usize) -> Result<()> {
    let last = network.outputs() - 1;
    ensure!(output <= last, "there is no output {output}; the network's outputs are numbered 0 to {last}");
    Ok(())
}

/// A row of `width` values for each point, from the reference.
fn each_point(
    network: &Network,
    points: Points,
    width: usize,
    fill: impl Fn(&mut Pointwise, &[f64], &mut [f64]) + Sync,
) -> Result<Array2<f64>> {
    let mut out = memory::matrix(points.len(), width)?;
    let rows = memory::values_mut(&mut out).par_chunks_mut(width).enumerate();
    rows.for_each_init(
        || Pointwise::new(network),
        |pointwise, (index, row)| fill(pointwise, &points.point(index), row),
    );
    let overflow = first_not_finite(out.view());
    ensure!(overflow.is_none(), "the network overflows float64 at row {} (counted from 0)", overflow.unwrap_or(0));
    Ok(out)
}

fn first_not_finite<T: Copy + Into<f64>>(rows: ArrayView2<T>) -> Option<usize> {
    rows.iter().position(|&x| !x.into().is_finite()).map(|index| index / rows.ncols())
}

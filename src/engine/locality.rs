//! Ī over a set of points as a function of the weights, with its exact gradient.
//!
//! The device pulls the gradient back through the Gram kernel to each point's factors. From there it
//! is one more backward pass, through the graph that made the factors.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::choice::{Chosen, Engine, Limits};
use super::evaluate::checked;
use super::factors::{Factors, Seeds, one_hot};
use super::fallback::Replaceable;
use super::fit::EVALUATIONS;
use super::kernels::Device;
use super::memory;
use super::objective::Objective;
use super::pairs::{Job, Measure, Pairs, Set};
use super::shares::Shares;
use super::tiles::Tiles;
use super::watch::Watch;
use crate::error::{Error, Result};
use crate::network::{Network, Rate};
use crate::points::Points;
use crate::pointwise::Pointwise;

impl Engine {
    /// Ī, the mean of I² over all pairs of the points, as a function of the network's weights.
    pub fn mean_squared_interference<'a, 'p>(
        &'a self,
        network: &Network,
        points: impl Into<Points<'p>>,
    ) -> Result<Box<dyn Objective + Send + 'a>> {
        let points = checked(network, points.into())?.to_f64().into_owned();
        let (factors, reverse) = Factors::with_reverse(network)?;
        let count = points.nrows() as f64;
        let work = count * (2.5 * count * factors.depth() as f64 + 2.0 * reverse.program.work() as f64);
        let (network, factors, limits) = (network.clone(), Arc::new(factors), self.limits);
        let make = move || -> Result<Box<dyn Objective + Send>> {
            let (network, points, factors, reverse) =
                (network.clone(), points.clone(), factors.clone(), reverse.clone());
            Ok(match self.choose_for_many(&reverse.program, work, EVALUATIONS) {
                Chosen::Cpu(device) => {
                    Box::new(OnDevice { device, limits, watch: self.watch(), network, points, factors, reverse })
                }
                Chosen::Gpu(device) => {
                    Box::new(OnDevice { device, limits, watch: self.watch(), network, points, factors, reverse })
                }
                Chosen::Reference => Box::new(Exact { network, points }),
            })
        };
        Ok(Box::new(Replaceable::new(self, make)?))
    }
}

struct OnDevice<'a, D> {
    device: &'a D,
    limits: Limits,
    watch: &'a Watch,
    network: Network,
    points: Array2<f64>,
    factors: Arc<Factors>,
    reverse: Shares,
}

impl<D: Device> OnDevice<'_, D> {
    fn try_evaluate(&self, gradient: &mut [f64]) -> Result<f64> {
        let (network, points) = (&self.network, Points::from(&self.points));
        let (rates, sets, watch) = (Rate::all(network), vec![Set { points, seeds: None }], self.watch.clone());
        let job = Job { network, seeds: Seeds::EachOutput, rates, sets, watch };
        let limits = Limits { tile: self.limits.batch(self.device, &self.reverse.program)?, ..self.limits };
        let tiles = Tiles::new(self.device, Arc::new(job), self.factors.clone(), limits)?;
        let caused: Vec<_> =
            tiles.survey(Measure::Interference, None)?.sums[0].iter().map(|sums| sums.caused).collect();

        gradient.fill(0.0);
        let table = self.reverse.program.table(network.parameters());
        tiles.each_pull(|rows, pulls| {
            let own = Array2::from_shape_fn((rows.len(), 1), |(row, _)| caused[rows.start + row] as f32);
            let (points, own) = (
                self.device.load(self.reverse.program.narrowed(points.rows(rows)).view())?,
                self.device.load(own.view())?,
            );
            self.device.accumulate(&self.reverse, &table, &[&points, pulls, &own], gradient)
        })?;
        let pairs = (points.len() as f64).powi(2);
        gradient.iter_mut().for_each(|sum| *sum *= 2.0 / pairs);
        let diagonal = tiles.lengths()[0].iter().filter(|&&length| length > 0.0).count();
        Ok((caused.iter().sum::<f64>() + diagonal as f64) / pairs)
    }
}

impl<D: Device> Objective for OnDevice<'_, D> {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.network.parameters_mut().copy_from_slice(weights);
        match self.try_evaluate(gradient) {
            Err(Error::Range(_) | Error::Overflow(_)) => Ok(f64::INFINITY),
            other => other,
        }
    }
}

/// By the definition, with whole gradients and a Hessian-vector product for each point and output.
struct Exact {
    network: Network,
    points: Array2<f64>,
}

impl Objective for Exact {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.network.parameters_mut().copy_from_slice(weights);
        let (network, count, outputs) = (&self.network, self.points.nrows(), self.network.outputs());
        let mut pointwise = Pointwise::new(network);
        let passes = || {
            self.points
                .rows()
                .into_iter()
                .flat_map(|x| (0..outputs).map(move |output| (x.to_vec(), one_hot(output, outputs))))
        };
        let mut gradients = memory::matrix(count, outputs * weights.len())?;
        for ((x, seed), own) in zip(passes(), memory::values_mut(&mut gradients).chunks_mut(weights.len())) {
            pointwise.gradient(network, &x, &seed, own);
        }

        let kernel = gradients.dot(&gradients.t());
        let inverse = kernel.diag().mapv(|own| if own == 0.0 { 0.0 } else { own.recip() }).insert_axis(Axis(1));
        let interference = &kernel * &inverse;
        // ∂Ī/∂K, where the diagonal also divides its row.
        let mut rates = &interference * &inverse;
        zip(rates.diag_mut(), zip(interference.rows(), &inverse))
            .for_each(|(rate, (row, inverse))| *rate -= row.dot(&row) * inverse);
        let pairs = (count * count) as f64;
        let directions = ((&rates + &rates.t()) * (2.0 / pairs)).dot(&gradients);

        gradient.fill(0.0);
        let mut product = vec![0.0; weights.len()];
        for ((x, seed), direction) in zip(passes(), memory::values(&directions).chunks(weights.len())) {
            pointwise.hessian_product(network, &x, &seed, direction, &mut product);
            zip(&mut *gradient, &product).for_each(|(sum, term)| *sum += term);
        }
        Ok(interference.pow2().sum() / pairs)
    }
}

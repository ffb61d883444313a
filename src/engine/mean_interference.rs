//! Ī over a set of points as a function of the weights, with its exact gradient.
//!
//! The device takes the gradient back through the Gram kernel to each point's factors. From there it
//! is one more backward pass, through the graph that made the factors.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::backend::Limits;
use super::batch_error::EVALUATIONS;
use super::engine::{Engine, on_device};
use super::objective::Objective;
use super::pairs::Pairs;
use super::pairs::job::Job;
use super::pairs::tiles::{Loaded, Tiles};
use super::predict::checked;
use crate::compile::cotangent::{Cotangent, one_hot};
use crate::compile::factors::Factors;
use crate::compile::outer_products::OuterProducts;
use crate::compile::program::Program;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory;
use crate::network::{Network, Rate};
use crate::points::Points;
use crate::pointwise::Pointwise;
use crate::ranges::pieces;
use crate::watch::Watch;

impl Engine {
    /// Ī, the mean of I² over all pairs of the points, as a function of the network's weights.
    pub fn mean_squared_interference<'p>(
        &self,
        network: &Network,
        points: impl Into<Points<'p>>,
    ) -> Result<Box<dyn Objective + Send>> {
        let points = Arc::new(checked(network, points.into())?.to_f64().into_owned());
        let (factors, reverse) = Factors::with_reverse(network, self.limits.most_rows())?;
        let count = points.nrows() as f64;
        let work = count * (2.0 * count * factors.depth() as f64 + 2.0 * reverse.program.work as f64);
        let (network, factors) = (network.clone(), Arc::new(factors));
        self.replaceable(move |engine| {
            let (network, points) = (network.clone(), points.clone());
            Ok(on_device!(
                &engine.choose_for_many(&reverse.program, work, EVALUATIONS),
                device => Box::new(OnDevice::new(engine, device, network, points, factors.clone(), &reverse)?),
                reference => Box::new(Exact { network, points }),
            ))
        })
    }
}

struct OnDevice<D: Device> {
    device: D,
    limits: Limits,
    watch: Watch,
    network: Arc<Network>,
    points: Arc<Array2<f64>>,
    factors: Arc<Factors>,
    forward: Loaded<D>,
    reverse_program: Arc<Program>,
    reverse: Loaded<D>,
}

impl<D: Device> OnDevice<D> {
    /// The device keeps both programs and the points.
    fn new(
        engine: &Engine,
        device: &D,
        network: Network,
        points: Arc<Array2<f64>>,
        factors: Arc<Factors>,
        reverse: &OuterProducts,
    ) -> Result<Self> {
        let limits = Limits { tile: engine.limits.batch(device, &reverse.program)?, ..engine.limits };
        let runs = pieces(0..points.nrows(), Tiles::batch_size(device, &factors, limits)?);
        let load = |program: &Arc<Program>, outers| -> Result<_> {
            let batch = |rows| device.load(program.narrowed(Points::from(&*points).rows(rows)).view()).map(Arc::new);
            let points = runs.clone().map(batch).collect::<Result<_>>()?;
            Ok(Loaded {
                program: device.prepare(program, outers, Vec::new()).into(),
                expansions: Arc::default(),
                points,
            })
        };
        Ok(Self {
            forward: load(&factors.program, &[])?,
            reverse: load(&reverse.program, &reverse.outers)?,
            reverse_program: reverse.program.clone(),
            device: device.clone(),
            limits,
            watch: engine.watch().clone(),
            network: network.into(),
            points,
            factors,
        })
    }

    fn try_evaluate(&self, gradient: &mut [f64]) -> Result<f64> {
        let job = Job {
            linear: None,
            inputs: Arc::new((self.network.clone(), self.points.clone())),
            sets: 1,
            cotangent: Cotangent::EachOutput,
            cotangents: None,
            rates: Rate::all(&self.network),
            watch: self.watch.clone(),
        };
        let mut tiles =
            Tiles::new(&self.device, Arc::new(job), self.factors.clone(), self.forward.clone(), self.limits)?;
        tiles.measure_all()?;
        let by_factors = tiles.factor_gradients()?;
        let mut batches =
            zip(&self.reverse.points, by_factors).map(|(points, own)| Ok(vec![points.clone(), own?.into()]));
        // Half the gradient of ΣI² over the pairs of different points, and then that sum.
        let mut sums = vec![0.0; gradient.len() + 1];
        self.device.accumulate(&self.reverse.program, &mut batches, &mut sums)?;

        let pairs = (self.points.nrows() as f64).powi(2);
        zip(&mut *gradient, &sums).for_each(|(slope, sum)| *slope = 2.0 * sum / pairs);
        let diagonal = tiles.lengths()[0].iter().filter(|&&length| length > 0.0).count();
        Ok((sums[gradient.len()] + diagonal as f64) / pairs)
    }
}

impl<D: Device> Objective for OnDevice<D> {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Arc::make_mut(&mut self.network).parameters_mut().copy_from_slice(weights);
        for (loaded, program) in
            [(&mut self.forward, &self.factors.program), (&mut self.reverse, &self.reverse_program)]
        {
            let prepared = Arc::get_mut(&mut loaded.program).expect("no tiles outlive an evaluation");
            self.device.set_constants(prepared, program.constants(weights));
        }
        match self.try_evaluate(gradient) {
            Err(Error::Range(_) | Error::Overflow(_)) => Ok(f64::INFINITY),
            other => other,
        }
    }
}

/// By the definition, with whole gradients and a Hessian-vector product for each point and output.
struct Exact {
    network: Network,
    points: Arc<Array2<f64>>,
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
        for ((x, cotangent), own) in zip(passes(), memory::values_mut(&mut gradients).chunks_mut(weights.len())) {
            pointwise.gradient(network, &x, &cotangent, own);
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
        for ((x, cotangent), direction) in zip(passes(), memory::values(&directions).chunks(weights.len())) {
            pointwise.hessian_product(network, &x, &cotangent, direction, &mut product);
            zip(&mut *gradient, &product).for_each(|(sum, term)| *sum += term);
        }
        Ok(interference.pow2().sum() / pairs)
    }
}

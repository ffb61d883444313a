//! A network's error over a batch of examples, and its gradient. The examples stay on the device.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, s};

use super::engine::{Engine, on_device};
use super::objective::Objective;
use super::predict::checked;
use crate::compile::backward::Derivation;
use crate::compile::narrow::narrowed;
use crate::compile::outer_products::OuterProducts;
use crate::compile::program::Program;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{Network, Value};
use crate::points::Points;
use crate::pointwise::Tape;
use crate::ranges::pieces;

/// The evaluations that an objective is expected to serve, when a device is chosen for it.
pub(super) const EVALUATIONS: f64 = 400.0;

/// What one point's outputs cost, given its targets t.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    /// ½ |outputs − t|².
    #[default]
    Squared,
    /// −Σ t ln p, where p is the softmax of the outputs, or the outputs if the network ends in one.
    CrossEntropy,
}

/// What a network should give at some points.
#[derive(Clone, Copy, Debug)]
pub struct Targets<'a> {
    /// One row for each point.
    pub values: ArrayView2<'a, f64>,
    /// How a miss is charged.
    pub loss: Loss,
    /// How much each point counts. A weight of 3 is the same as listing the point three times.
    pub weights: Option<&'a [f64]>,
}

impl<'a> From<&'a Array2<f64>> for Targets<'a> {
    /// Squared error, with equal weights.
    fn from(values: &'a Array2<f64>) -> Self {
        Self { values: values.view(), loss: Loss::Squared, weights: None }
    }
}

impl Targets<'_> {
    /// Each point's targets, and then its weight as a share of the mean weight.
    fn rows(self, count: usize, outputs: usize) -> Result<Array2<f64>> {
        let shape = self.values.dim();
        ensure!(shape == (count, outputs), "the targets' shape is {shape:?}, and must be ({count}, {outputs})");
        ensure!(self.values.iter().all(|target| target.is_finite()), "every target must be finite");
        let mut rows = Array2::ones((count, outputs + 1));
        rows.slice_mut(s![.., ..outputs]).assign(&self.values);
        if let Some(weights) = self.weights {
            let mean = weights.iter().sum::<f64>() / count as f64;
            ensure!(weights.len() == count, "there are {} weights for {count} points", weights.len());
            ensure!(
                mean.is_normal() && weights.iter().all(|&weight| weight >= 0.0),
                "weights must be finite, not negative, and not all 0"
            );
            zip(rows.column_mut(outputs), weights).for_each(|(share, weight)| *share = weight / mean);
        }
        Ok(rows)
    }
}

impl Loss {
    /// Adds a point's weighted cost to the network's graph, with the rows of [`Targets`] as a second input.
    fn cost(self, graph: &mut Graph, network: &Network) -> Result<Value> {
        let outputs = network.outputs();
        let given = graph.push(Op::Input { index: 1, range: 0..outputs + 1 })?;
        let (targets, weight) = (graph.slice(given, 0..outputs)?, graph.slice(given, outputs..outputs + 1)?);
        let (terms, factor) = match self {
            Self::Squared => {
                let errors = graph.subtract(network.output, targets)?;
                (graph.multiply(errors, errors)?, 0.5)
            }
            Self::CrossEntropy => {
                let logarithms = graph.log_softmax(network.logits, &graph.whole(network.logits))?;
                (graph.multiply(logarithms, targets)?, -1.0)
            }
        };
        let (total, weight) = (graph.reduce(Reduction::Sum, terms)?, graph.scale(weight, factor)?);
        graph.multiply(total, weight)
    }
}

impl Engine {
    /// The weighted mean of the loss over the points, as a function of the network's weights.
    pub fn batch_error<'p, 't>(
        &self,
        network: &Network,
        points: impl Into<Points<'p>>,
        targets: impl Into<Targets<'t>>,
    ) -> Result<Box<dyn Objective + Send>> {
        let (points, targets) = (checked(network, points.into())?, targets.into());
        let (count, mut graph) = (points.len(), network.graph.clone());
        let (cost, targets) = (targets.loss.cost(&mut graph, network)?, targets.rows(count, network.outputs())?);
        let mut derivation = Derivation::new(&graph);
        let cost_alone = narrowed(&mut derivation.graph, cost)?;
        let one = derivation.graph.constant(vec![1.0])?;
        let contributions = derivation.backward(&[(cost_alone, one)])?;
        let products = OuterProducts::new(derivation.graph, &contributions, Some(cost_alone), &[])?;

        let work = 1.5 * products.program.work as f64 * count as f64;
        let points = points.to_f64().into_owned();
        self.replaceable(move |engine| {
            Ok(on_device!(
                &engine.choose_for_many(&products.program, work, EVALUATIONS),
                device => Box::new(engine.resident(device, &products, (&points).into(), targets.view())?),
                reference => Box::new(Exact { graph: graph.clone(), cost, points: points.clone(), targets: targets.clone() }),
            ))
        })
    }

    fn resident<D: Device>(
        &self,
        device: &D,
        OuterProducts { program, outers, .. }: &OuterProducts,
        points: Points,
        targets: ArrayView2<f64>,
    ) -> Result<Resident<D>> {
        let mut batches = Vec::new();
        for rows in pieces(0..points.len(), self.limits.batch(device, program)?) {
            let targets = targets.slice(s![rows.clone(), ..]).mapv(|target| target as f32);
            let points = program.narrowed(points.rows(rows));
            batches.push(vec![device.load(points.view())?.into(), device.load(targets.view())?.into()]);
        }
        let prepared = device.prepare(program, outers, Vec::new());
        Ok(Resident { device: device.clone(), program: program.clone(), prepared, batches, count: points.len() as f64 })
    }
}

struct Resident<D: Device> {
    device: D,
    program: Arc<Program>,
    prepared: D::Prepared,
    /// Points, and their targets.
    batches: Vec<Vec<Arc<D::Batch>>>,
    count: f64,
}

impl<D: Device> Objective for Resident<D> {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let mut sums = vec![0.0; weights.len() + 1];
        self.device.set_constants(&mut self.prepared, self.program.constants(weights));
        self.device.accumulate(&self.prepared, &mut self.batches.iter().cloned().map(Ok), &mut sums)?;
        zip(gradient, &sums).for_each(|(mean, sum)| *mean = sum / self.count);
        Ok(sums[weights.len()] / self.count)
    }
}

/// The same in f64, by the reference's own backward pass.
struct Exact {
    graph: Graph,
    cost: Value,
    points: Array2<f64>,
    targets: Array2<f64>,
}

impl Objective for Exact {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (graph, share) = (&self.graph, (self.points.nrows() as f64).recip());
        let (mut tape, mut mean) = (Tape::new(graph), 0.0);
        gradient.fill(0.0);
        for (point, target) in zip(self.points.rows(), self.targets.rows()) {
            tape.forward(graph, weights, &[&point.to_vec(), &target.to_vec()]);
            tape.backward(graph, weights, self.cost, std::iter::once(share), gradient);
            mean += share * tape.value(graph, self.cost)[0];
        }
        Ok(mean)
    }
}

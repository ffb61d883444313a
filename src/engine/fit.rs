//! A network's error over a batch of examples, and its gradient. The examples stay on the device.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use super::choice::{Chosen, Engine};
use super::evaluate::checked;
use super::kernels::Device;
use super::objective::Objective;
use super::passes::Derivation;
use super::shares::Shares;
use super::stages::pieces;
use crate::error::{Result, ensure};
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{Network, Value};
use crate::points::Points;
use crate::pointwise::Tape;

/// The evaluations that an objective is expected to serve, when a device is chosen for it.
pub(super) const EVALUATIONS: f64 = 400.0;

impl Engine {
    /// The mean over the points of ½ |outputs − `targets`|², as a function of the network's weights.
    pub fn squared_error<'a, 'p>(
        &'a self,
        network: &Network,
        points: impl Into<Points<'p>>,
        targets: ArrayView2<f64>,
    ) -> Result<Box<dyn Objective + 'a>> {
        let points = checked(network, points.into())?;
        let (count, outputs) = (points.len(), network.outputs());
        ensure!(
            targets.dim() == (count, outputs),
            "the targets' shape is {:?}, and must be ({count}, {outputs})",
            targets.dim()
        );
        ensure!(targets.iter().all(|target| target.is_finite()), "every target must be finite");

        let mut derivation = Derivation::new(&network.graph);
        let graph = &mut derivation.graph;
        let wanted = graph.push(Op::Input { index: 1, width: outputs })?;
        let errors = graph.subtract(network.output, wanted)?;
        let squares = graph.multiply(errors, errors)?;
        let total = graph.reduce(Reduction::Sum, squares)?;
        let cost = graph.scale(total, 0.5)?;
        let exact =
            Exact { graph: graph.clone(), cost, points: points.to_f64().into_owned(), targets: targets.to_owned() };
        let shares = derivation.backward(&[(network.output, errors)])?;
        let shares = Shares::new(derivation.graph, &shares, Some(cost), &[])?;

        let work = 1.5 * shares.program.work() as f64 * count as f64;
        Ok(match self.choose_for_many(&shares.program, work, EVALUATIONS) {
            Chosen::Cpu(cpu) => Box::new(self.resident(cpu, shares, points, targets)?),
            Chosen::Gpu(gpu) => Box::new(self.resident(gpu, shares, points, targets)?),
            Chosen::Reference => Box::new(exact),
        })
    }

    fn resident<'a, D: Device>(
        &self,
        device: &'a D,
        shares: Shares,
        points: Points,
        targets: ArrayView2<f64>,
    ) -> Result<Resident<'a, D>> {
        let load = |rows: Range<usize>| {
            let targets = targets.slice(s![rows.clone(), ..]).mapv(|target| target as f32);
            Ok([device.load(points.to_f32(rows).view())?, device.load(targets.view())?])
        };
        let batches =
            pieces(0..points.len(), self.limits.batch(device, &shares.program)?).map(load).collect::<Result<_>>()?;
        Ok(Resident { device, shares, batches, count: points.len() as f64 })
    }
}

struct Resident<'a, D: Device> {
    device: &'a D,
    shares: Shares,
    /// Points, and their targets.
    batches: Vec<[D::Batch; 2]>,
    count: f64,
}

impl<D: Device> Objective for Resident<'_, D> {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (table, mut sums) = (self.shares.program.table(weights), vec![0.0; weights.len() + 1]);
        for batch in &self.batches {
            self.device.accumulate(&self.shares, &table, &batch.each_ref(), &mut sums)?;
        }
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

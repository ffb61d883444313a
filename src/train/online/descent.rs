//! Backprop (Eq. 8) and the localizing rule (Eq. 11) of Weaver, Baird and Polycarpou.

use std::iter::zip;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::network::Network;
use crate::pointwise::Pointwise;
use crate::train::vector::{add_scaled, dot, norm, step_from};

/// Where the pairs x′, x″ are drawn from, in the network's units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Domain {
    Box(Vec<Range<f64>>),
    Points(Vec<Vec<f64>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Localizing {
    pub nu: f64,
    pub pairs: usize,
    pub domain: Domain,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Descent {
    /// α, if the user fixed it.
    pub rate: Option<f64>,
    /// The greatest |g|² so far. Otherwise α is half its reciprocal, at which no step overshoots.
    pub steepest: f64,
    pub localizing: Option<Localizing>,
}

/// With an automatic rate, the longest step that the localizing term may take. ∇I has no bound.
const LONGEST_LOCALIZING_STEP: f64 = 0.1;

/// The room for a step.
pub(super) struct Work {
    pub errors: Vec<f64>,
    pub step: Vec<f64>,
    /// The mean of I ∇I over this step's pairs.
    pull: Vec<f64>,
    pair: [Vec<f64>; 2],
    /// g′ and g″, each for one output after another.
    gradients: [Vec<f64>; 2],
    seed: Vec<f64>,
    direction: Vec<f64>,
    product: Vec<f64>,
}

impl Work {
    pub fn new(network: &Network) -> Self {
        let [inputs, outputs, count] = [network.inputs(), network.outputs(), network.parameters().len()].map(|length| vec![0.0; length]);
        Self {
            gradients: [(); 2].map(|()| count.repeat(outputs.len())),
            errors: outputs.clone(),
            step: count.clone(),
            pull: count.clone(),
            pair: [inputs.clone(), inputs],
            seed: outputs,
            direction: count.clone(),
            product: count,
        }
    }

    /// Adds `share` × I ∇I for the pair to the pull, where ∇I = [H′(g″ − 2 I g′) + H″ g′] / |g′|².
    fn add_pair(&mut self, network: &Network, pointwise: &mut Pointwise, share: f64) {
        let count = self.step.len();
        for (x, gradients) in zip(&self.pair, &mut self.gradients) {
            pointwise.forward(network, x);
            for (output, gradient) in gradients.chunks_mut(count).enumerate() {
                pointwise.backward(network, pick(&mut self.seed, output), gradient);
            }
        }
        let ([trained_at, felt_at], [trained, felt]) = (&self.pair, &self.gradients);
        let own = dot(trained, trained);
        if own == 0.0 {
            return;
        }
        let interference = dot(trained, felt) / own;
        for (output, (trained, felt)) in zip(trained.chunks(count), felt.chunks(count)).enumerate() {
            step_from(felt, -2.0 * interference, trained, &mut self.direction);
            for (x, direction) in [(trained_at, &self.direction[..]), (felt_at, trained)] {
                pointwise.hessian_product(network, x, pick(&mut self.seed, output), direction, &mut self.product);
                add_scaled(&mut self.pull, share * interference / own, &self.product);
            }
        }
    }
}

/// Makes `seed` pick one output.
pub(super) fn pick(seed: &mut [f64], output: usize) -> &[f64] {
    seed.iter_mut().enumerate().for_each(|(index, entry)| *entry = f64::from(index == output));
    seed
}

impl Descent {
    /// `x` is in the network's units. The pairs follow from the seed and `steps` alone.
    pub fn update(&mut self, network: &mut Network, pointwise: &mut Pointwise, work: &mut Work, x: &[f64], y: &[f64], steps: u64) -> Result<()> {
        zip(&mut work.errors, zip(pointwise.forward(network, x), y)).for_each(|(error, (output, target))| *error = output - target);
        pointwise.backward(network, &work.errors, &mut work.step);
        let mut steepest = self.steepest;
        let rate = self.rate.unwrap_or_else(|| {
            steepest = steepest.max(dot(&work.step, &work.step) / dot(&work.errors, &work.errors));
            if steepest > 0.0 { 0.5 / steepest } else { 0.0 }
        });

        let nu = self.localizing.as_ref().map_or(1.0, |localizing| localizing.nu);
        work.step.iter_mut().for_each(|entry| *entry *= -rate * nu);
        if let Some(Localizing { pairs, domain, seed, .. }) = &self.localizing {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed.rotate_left(32) ^ steps);
            work.pull.fill(0.0);
            for _ in 0..*pairs {
                work.pair.iter_mut().for_each(|point| domain.draw(&mut rng, point));
                work.add_pair(network, pointwise, (*pairs as f64).recip());
            }
            let limit = if self.rate.is_some() { f64::INFINITY } else { LONGEST_LOCALIZING_STEP / norm(&work.pull) };
            add_scaled(&mut work.step, -(rate * (1.0 - nu)).min(limit), &work.pull);
        }
        ensure!(norm(&work.step) < 1e100, "learning has diverged; use a lower rate, or least interference");
        add_scaled(network.parameters_mut(), 1.0, &work.step);
        self.steepest = steepest;
        Ok(())
    }
}

impl Domain {
    pub fn draw(&self, rng: &mut Xoshiro256PlusPlus, point: &mut [f64]) {
        match self {
            Self::Box(ranges) => zip(point, ranges).for_each(|(x, range)| *x = range.start + (range.end - range.start) * rng.random::<f64>()),
            Self::Points(points) => point.copy_from_slice(&points[rng.random_range(0..points.len())]),
        }
    }
}

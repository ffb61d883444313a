//! Backprop (Eq. 8) and the localizing rule (Eq. 11) of Weaver, Baird and Polycarpou.

use std::iter::zip;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::network::Network;
use crate::pointwise::Pointwise;
use crate::train::vector::{add_scaled, dot, norm};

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
    errors: Vec<f64>,
    gradient: Vec<f64>,
    /// The mean of I ∇I over this step's pairs, and one pair's ∇I.
    pull: Vec<f64>,
    slopes: Vec<f64>,
    pair: [Vec<f64>; 2],
}

impl Work {
    pub fn new(network: &Network) -> Self {
        let [gradient, pull, slopes] = [(); 3].map(|()| vec![0.0; network.parameters().len()]);
        Self {
            errors: vec![0.0; network.outputs()],
            gradient,
            pull,
            slopes,
            pair: [(); 2].map(|()| vec![0.0; network.inputs()]),
        }
    }
}

impl Descent {
    /// `pointwise` has just found the `outputs`. The pairs follow from the seed and `steps` alone.
    pub fn update(
        &mut self,
        network: &mut Network,
        pointwise: &mut Pointwise,
        work: &mut Work,
        [outputs, y]: [&[f64]; 2],
        steps: u64,
    ) -> Result<()> {
        zip(&mut work.errors, zip(outputs, y)).for_each(|(error, (output, target))| *error = output - target);
        pointwise.backward(network, &work.errors, &mut work.gradient);
        let (mut steepest, square) = (self.steepest, dot(&work.gradient, &work.gradient));
        let rate = self.rate.unwrap_or_else(|| {
            steepest = steepest.max(square / dot(&work.errors, &work.errors));
            if steepest > 0.0 { 0.5 / steepest } else { 0.0 }
        });

        let (mut nu, mut localizing_rate, mut size) = (1.0, 0.0, square * rate * rate);
        if let Some(rule @ Localizing { pairs, domain, .. }) = &self.localizing {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(rule.seed.rotate_left(32) ^ steps);
            work.pull.fill(0.0);
            for _ in 0..*pairs {
                work.pair.iter_mut().for_each(|point| domain.draw(&mut rng, point));
                let interference = pointwise.interference(network, &work.pair[0], &work.pair[1], &mut work.slopes);
                add_scaled(&mut work.pull, interference / *pairs as f64, &work.slopes);
            }
            let (length, longest) =
                (norm(&work.pull), if self.rate.is_some() { f64::INFINITY } else { LONGEST_LOCALIZING_STEP });
            (nu, localizing_rate) = (rule.nu, (rate * (1.0 - rule.nu)).min(longest / length));
            size += (localizing_rate * length).powi(2);
        }
        ensure!(size < 1e200, "learning has diverged; use a lower rate, or least interference");
        for (weight, (slope, pull)) in zip(network.parameters_mut(), zip(&work.gradient, &work.pull)) {
            *weight -= rate * nu * slope + localizing_rate * pull;
        }
        self.steepest = steepest;
        Ok(())
    }
}

impl Domain {
    pub fn draw(&self, rng: &mut Xoshiro256PlusPlus, point: &mut [f64]) {
        match self {
            Self::Box(ranges) => zip(point, ranges)
                .for_each(|(x, range)| *x = range.start + (range.end - range.start) * rng.random::<f64>()),
            Self::Points(points) => point.copy_from_slice(&points[rng.random_range(0..points.len())]),
        }
    }
}

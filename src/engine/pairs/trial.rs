//! How far a sketch's cosines are from the exact ones, at a random sample of a job's points.

use std::sync::Arc;

use ndarray::Array2;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::job::{Job, MapInputs, Member};
use crate::network::Network;
use crate::points::Points;

/// The sample is this share of each set, within these bounds.
const ONE_IN: usize = 16;
const POINTS: [usize; 2] = [48, 192];

/// The same pairs' cosines from a sketch and from the whole gradients.
pub(crate) struct Trial {
    /// The sample of each set.
    pub points: Vec<Vec<usize>>,
    pub sketched: Array2<f64>,
    pub exact: Array2<f64>,
}

struct Sampled<'a> {
    whole: Arc<dyn MapInputs + 'a>,
    sets: Vec<Array2<f64>>,
}

impl MapInputs for Sampled<'_> {
    fn network(&self) -> &Network {
        self.whole.network()
    }

    fn points(&self) -> Points<'_> {
        (&self.sets[0]).into()
    }

    fn against(&self) -> Option<Points<'_>> {
        self.sets.get(1).map(Into::into)
    }
}

/// The same job on a sample of each set, and those samples.
pub(super) fn sampled<'a>(job: &Job<'a>) -> (Job<'a>, Vec<Vec<usize>>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut draw = |count: usize| {
        let mut all = Vec::from_iter(0..count);
        all.partial_shuffle(&mut rng, (count / ONE_IN).clamp(POINTS[0], POINTS[1])).0.to_vec()
    };
    let points = Vec::from_iter(job.each_set().map(|set| draw(set.points.len())));
    let members = |set: usize| points[set].iter().map(move |&point| Member { set, point });
    let sets = (0..job.sets).map(|set| job.sample(&Vec::from_iter(members(set))).points).collect();
    let cotangents = job.sample(&Vec::from_iter((0..job.sets).flat_map(members))).cotangents;
    let inputs = Arc::new(Sampled { whole: job.inputs.clone(), sets });
    (Job { inputs, linear: None, cotangents, rates: job.rates.clone(), watch: job.watch.clone(), ..*job }, points)
}

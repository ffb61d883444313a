//! Least interference: of all changes that correct the newest sample, the one that least disturbs
//! the outputs where the stream has been.
//!
//! With J the gradients at a batch of anchors, each times the root of its count, the direction is
//! h = (λ I + Jᵀ J)⁻¹ g and the step is −ε h / (1 + g·h). That is one Gauss–Newton step on the batch
//! and the sample together, which is how it is computed. The same step moves each of those anchors a
//! little toward its own target, so that the network goes on learning from earlier samples.

use std::iter::zip;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use super::anchors::{Anchors, Value};
use super::shift::Window;
use super::solver::{Goal, ROWS, Solver};
use super::spread::Spread;
use super::units::Units;
use crate::error::Result;
use crate::network::Network;

/// λ is this many typical |g|² for each radius of spread, and no less than the second. So the noisier
/// the targets, the less each one moves the network.
const DAMPING: f64 = 0.45;
const LEAST_DAMPING: f64 = 1e-3;

/// Over so many first steps the errors show ignorance more than noise, so λ only rises toward that.
const FIRST_STEPS: f64 = 100.0;

/// Weights that started at random shrink by this share of the squared spread at each sample. The step restores
/// what the anchors need of them, and the rest had only fitted noise.
const DECAY: f64 = 0.0075;

/// The bounds on the factor by which the safeguard raises λ, and the steps that it tries on one batch.
const CAUTION: Range<f64> = 1.0..1e6;
const ATTEMPTS: usize = 2;

/// An anchor is aimed at this share of the way to its target: `PULL_STEPS` / the steps so far, within
/// these bounds. As it falls, the noise of many targets is averaged.
const PULL: Range<f64> = 0.05..0.3;
const PULL_STEPS: f64 = 300.0;

/// In one step a unit moves by at most `PACE_STEPS` / the steps so far of its radius, or the second.
/// The step then makes up for that, so that no change of units needs a refit.
const PACE_STEPS: f64 = 8.0;
const LEAST_PACE: f64 = 0.002;

/// The farthest that an input is taken to be, in the network's units, so that f32 does not overflow.
const FARTHEST: f64 = 1e15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LeastInterference {
    pub anchors: Anchors,
    spread: Spread,
    window: Window,
    /// The factor by which the safeguard has raised λ.
    caution: f64,
    /// For a network that started from nothing, and whose units follow the stream: any bounds that the user gave.
    follows: Option<Vec<Range<f64>>>,
}

/// The room for a step.
pub(super) struct Work {
    pub solver: Solver,
    /// The anchor and the output of each of the solver's rows, after the sample's.
    batch: Vec<(usize, usize)>,
    /// A number for each anchor.
    scratch: Vec<f64>,
}

impl Work {
    pub fn new(network: &Network, anchors: &Anchors) -> Result<Self> {
        let (batch, scratch) = (Vec::with_capacity(ROWS), Vec::with_capacity(anchors.capacity + 1));
        Ok(Self { solver: Solver::new(network)?, batch, scratch })
    }
}

impl LeastInterference {
    /// `scale` is a first guess at the spread.
    pub fn new(mut anchors: Anchors, follows: Option<Vec<Range<f64>>>, scale: f64) -> Self {
        if anchors.len() > 0 {
            anchors.measure(|_| true, &mut Vec::new());
        }
        let [inputs, outputs] = anchors.extents.sizes();
        Self {
            anchors,
            spread: Spread::new(outputs, scale),
            window: Window::new(inputs, outputs),
            caution: 1.0,
            follows,
        }
    }

    pub fn fits(&self, sizes: [usize; 2]) -> bool {
        self.anchors.fits(sizes) && self.window.fits(sizes) && self.spread.fits(sizes[1])
    }

    /// Each output's spread at `x`, in the user's units.
    pub fn spreads(&self, x: &[f64], work: &mut Work) -> impl Iterator<Item = f64> {
        let (_, gap) = self.anchors.nearest(x.iter().copied(), &mut work.scratch);
        // One sample says nothing of how far the next may be.
        let is_known = self.anchors.counts.iter().take(2).sum::<f64>() >= 2.0;
        zip(self.spread.at(gap), &self.anchors.extents.outputs)
            .map(move |(spread, extent)| if is_known { spread * extent.radius } else { f64::INFINITY })
    }

    /// Learns that the outputs at `x`, which were `predicted`, should be `y`.
    pub fn update(
        &mut self,
        parameters: &mut [f64],
        units: &mut Units,
        work: &mut Work,
        [x, y, predicted]: [&[f64]; 3],
        steps: u64,
    ) {
        let errors = || zip(y, predicted).map(|(target, output)| target - output);
        let (_, gap) = self.anchors.nearest(x.iter().copied(), &mut work.scratch);
        let gap_seen = if self.anchors.len() == 0 { 0.0 } else { gap };
        let values = zip(zip(y, predicted), self.spread.at(gap_seen));
        self.anchors.push(x, values.map(|((&target, &held), spread)| Value { target, held, spread }), 1.0, gap);
        self.window.watch(x, errors(), &mut self.anchors);

        // The columns take turns. The more anchors there are, the more slowly their extents change.
        let period = (self.anchors.len() / 64).max(1) as u64;
        self.anchors.measure(|column| steps.wrapping_add(column as u64).is_multiple_of(period), &mut work.scratch);
        if let Some(bounds) = &self.follows {
            self.follow(units, bounds, steps);
            let kept = 1.0 - DECAY * self.spread.typical().powi(2);
            parameters.iter_mut().for_each(|weight| *weight *= kept);
        }

        // A lone sample far from all others has a large error, and to correct it at once would disturb the rest.
        let (newest, share) = (self.anchors.len() - 1, self.spread.familiarity(gap_seen));
        for output in 0..y.len() {
            let value = self.anchors.outputs[output][newest];
            let target = value.aim(share, self.anchors.extents.outputs[output]);
            self.load(units, work, newest, (x, output, target), steps);
            self.step(parameters, &mut work.solver, steps);
            let rows = [(newest, output)].into_iter().chain(work.batch.iter().copied());
            for ((anchor, output), &meant) in zip(rows, &work.solver.predicted).filter(|(_, meant)| meant.is_finite()) {
                self.anchors.outputs[output][anchor].held = units.outputs[output].outward(meant);
            }
        }

        let relative = zip(errors(), &self.anchors.extents.outputs);
        let relative = relative.map(|(error, extent)| (extent.radius > 0.0).then(|| error / extent.radius));
        self.spread.calibrate(gap, relative, steps);
        self.anchors.thin(steps, &mut work.scratch);
    }

    fn follow(&self, units: &mut Units, bounds: &[Range<f64>], steps: u64) {
        let (extents, pace) = (&self.anchors.extents, (PACE_STEPS / (steps as f64 + 1.0)).max(LEAST_PACE));
        for (input, (unit, &extent)) in zip(&mut units.inputs, &extents.inputs).enumerate() {
            unit.approach(bounds.get(input).map_or(extent, |bounds| extent.widened(bounds)), pace);
        }
        for (unit, &extent) in zip(&mut units.outputs, &extents.outputs) {
            unit.approach(extent, if unit.dwarfs(extent) { 1.0 } else { pace });
        }
    }

    /// Gives the solver one output of a sample, and a batch from the first `earlier` anchors. Their
    /// outputs are cut into equal runs, and one is drawn from each.
    ///
    /// An anchor's aim starts from what the last step meant its output to be, not from what that is. So
    /// whatever has disturbed it since, this step takes back.
    pub fn load(&self, units: &Units, work: &mut Work, earlier: usize, sample: (&[f64], usize, f64), steps: u64) {
        let (anchors, (x, output, target)) = (&self.anchors, sample);
        let goal =
            |output: usize, target, weight| Goal { output, target: units.outputs[output].inward(target), weight };
        let near = |x: f64| x.clamp(-FARTHEST, FARTHEST);
        work.solver.clear();
        work.solver.push(units.point(x).map(near), goal(output, target, 1.0));

        let mut rng = Xoshiro256PlusPlus::seed_from_u64(steps ^ (output as u64).rotate_right(16));
        let (all, pull) = (earlier * anchors.outputs.len(), (PULL_STEPS / steps as f64).clamp(PULL.start, PULL.end));
        let runs = all.min(ROWS - 1);
        work.batch.clear();
        for run in 0..runs {
            let drawn = rng.random_range(run * all / runs..(run + 1) * all / runs);
            let (anchor, output) = (drawn % earlier, drawn / earlier);
            let value = anchors.outputs[output][anchor];
            let aim = match anchor < anchors.permanent {
                true => value.target,
                false => value.aim(pull, anchors.extents.outputs[output]),
            };
            let point = zip(&units.inputs, anchors.point(anchor)).map(|(unit, x)| near(unit.inward(x)));
            work.solver.push(point, goal(output, aim, anchors.counts[anchor]));
            work.batch.push((anchor, output));
        }
    }

    /// λ, as a share of the typical |g|².
    pub fn damping(&self, steps: u64) -> f64 {
        let noise = self.spread.typical() * (steps as f64 / FIRST_STEPS).min(1.0).powi(2);
        self.caution * (DAMPING * noise).max(LEAST_DAMPING)
    }

    /// The safeguard: a step is tried before it is taken. If the outputs do not move as predicted,
    /// λ rises, and a step that makes things worse is never taken.
    fn step(&mut self, parameters: &mut [f64], solver: &mut Solver, steps: u64) {
        let typical = solver.linearize(parameters);
        for _ in 0..ATTEMPTS {
            let trust = if solver.solve(self.damping(steps) * typical) { solver.try_step(parameters) } else { 0.0 };
            let factor = match trust {
                ..0.25 => 4.0,
                0.75.. => 0.7,
                _ => 1.0,
            };
            self.caution = (self.caution * factor).clamp(CAUTION.start, CAUTION.end);
            if trust > 0.0 {
                return;
            }
        }
    }
}

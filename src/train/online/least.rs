//! Least interference: of all changes that correct the newest sample, the one that least disturbs
//! the outputs where the stream has been.
//!
//! With J the anchors' gradients, each times the root of its count, the direction is
//! h = (λ I + Jᵀ J)⁻¹ g and the step is −ε h / (1 + g·h). That is one Gauss–Newton step on the anchors
//! and the sample together, which is how it is computed.

use std::iter::zip;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::anchors::Anchors;
use super::solver::Solver;
use super::units::{Unit, Units};
use crate::train::vector::norm;

/// The bounds on λ, as a share of the mean of |g|². Below the lower one, noise is fitted between the anchors.
const DAMPING: Range<f64> = 2e-3..1e4;

/// The longest step, as a share of the length of θ.
const LONGEST_STEP: f64 = 0.1;

/// A refit ends at this mean squared error, in the network's units, or after so many steps.
const REFIT_TOLERANCE: f64 = 1e-7;
const REFIT_STEPS: usize = 50;

/// The times that λ is raised for one step before the step is given up.
const ATTEMPTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LeastInterference {
    pub anchors: Anchors,
    /// λ, as a share of the mean of |g|².
    pub damping: f64,
    /// The first weights, if the units follow the stream.
    pub origin: Option<Vec<f64>>,
    /// The inputs' bounds, where the user gave them.
    pub bounds: Vec<Range<f64>>,
}

impl LeastInterference {
    pub fn update(
        &mut self,
        parameters: &mut [f64],
        units: &mut Units,
        solver: &mut Solver,
        x: &[f64],
        y: &[f64],
        scratch: &mut [f64],
    ) {
        if self.origin.is_some() && self.follow(units, x, y) {
            self.refit(parameters, units, solver);
        }
        self.load(units, solver, Some((x, y)));
        self.step(parameters, solver);

        let anchors = &mut self.anchors;
        let predicted = zip(&solver.predicted, units.outputs.iter().cycle()).map(|(&value, unit)| unit.outward(value));
        let used = anchors.len * anchors.outputs;
        zip(anchors.values[..used].iter_mut().chain(&mut *scratch), predicted).for_each(|(slot, value)| *slot = value);
        if anchors.absorb(x, scratch, &units.inputs) {
            self.place(units, solver);
        }
    }

    /// Gives the solver the anchors' targets, and a sample after them.
    ///
    /// An anchor's target is what the last step meant its output to be, not what it is. So whatever
    /// the network's curvature added to one step, the next takes back.
    pub fn load(&self, units: &Units, solver: &mut Solver, sample: Option<(&[f64], &[f64])>) {
        let anchors = &self.anchors;
        let values = zip(anchors.values.chunks(anchors.outputs), anchors.counts[..anchors.len].iter().copied());
        let inward = |(y, weight)| (zip(&units.outputs, y).map(|(unit, y): (_, &f64)| unit.inward(*y)), weight);
        solver.set_targets(values.chain(sample.map(|(_, y)| (y, 1.0))).map(inward));
        if let Some((x, _)) = sample {
            solver.set_point(anchors.len, units.point(x));
        }
    }

    /// Tells the solver where the anchors are. It remembers them from step to step.
    pub fn place(&self, units: &Units, solver: &mut Solver) {
        (0..self.anchors.len).for_each(|anchor| solver.set_point(anchor, units.point(self.anchors.point(anchor))));
    }

    /// The safeguard: a step is tried before it is taken. If the outputs do not move as predicted,
    /// λ rises, and a step that makes things worse is never taken.
    fn step(&mut self, parameters: &mut [f64], solver: &mut Solver) {
        let typical = solver.linearize(parameters);
        let longest = LONGEST_STEP * norm(parameters).max(1.0);
        for _ in 0..ATTEMPTS {
            let trust = if solver.solve(self.damping * typical) { solver.try_step(parameters, longest) } else { 0.0 };
            let factor = match trust {
                ..0.25 => 4.0,
                0.75.. => 0.7,
                _ => 1.0,
            };
            self.damping = (self.damping * factor).clamp(DAMPING.start, DAMPING.end);
            if trust > 0.0 {
                return;
            }
        }
    }

    /// Changes each unit that no longer suits the anchors and this sample. Returns whether any did change.
    fn follow(&self, units: &mut Units, x: &[f64], y: &[f64]) -> bool {
        let anchors = &self.anchors;
        let mut changed = false;
        let sides =
            [(&mut units.inputs, x, &anchors.points, &self.bounds[..]), (&mut units.outputs, y, &anchors.values, &[])];
        for (units, new, earlier, bounds) in sides {
            for (index, unit) in units.iter_mut().enumerate() {
                let seen = zip(earlier[index..].iter().step_by(new.len()).copied(), anchors.counts.iter().copied());
                let range = unit.range_of(seen.chain([(new[index], 1.0)]), bounds.get(index));
                if let Some(range) = range.filter(|range| !unit.suits(range)) {
                    (*unit, changed) = (Unit::spanning(&range), true);
                }
            }
        }
        changed
    }

    /// Finds weights that give the anchors their old outputs in the new units. Starting over from the
    /// first weights keeps the noise of a stream's narrow beginning from leaving them large.
    fn refit(&mut self, parameters: &mut [f64], units: &Units, solver: &mut Solver) {
        self.anchors.forget_distances();
        if self.anchors.len == 0 {
            return;
        }
        self.origin.iter().for_each(|origin| parameters.copy_from_slice(origin));
        self.place(units, solver);
        self.load(units, solver, None);
        for _ in 0..REFIT_STEPS {
            self.step(parameters, solver);
            if solver.mean_cost() < REFIT_TOLERANCE {
                break;
            }
        }
    }
}

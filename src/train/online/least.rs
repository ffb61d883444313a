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

pub(super) fn knob(name: &str, default: f64) -> f64 { static K: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| std::env::vars().filter(|v| v.0.starts_with("K_")).map(|(k, v)| (k[2..].to_owned(), v.parse().unwrap())).collect()); K.iter().find(|k| k.0 == name).map_or(default, |k| k.1) } //TUNE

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
    pub fn update(&mut self, parameters: &mut [f64], units: &mut Units, solver: &mut Solver, x: &[f64], y: &[f64], scratch: &mut [f64]) {
        if self.origin.is_some() && self.follow(units, x, y) {
            self.refit(parameters, units, solver);
        }
        self.load(units, solver, Some((x, y)));
        self.step(parameters, solver);

        let anchors = &mut self.anchors;
        let predicted = zip(&solver.predicted, units.outputs.iter().cycle()).map(|(&value, unit)| unit.outward(value));
        let used = anchors.len * anchors.outputs;
        zip(anchors.values[..used].iter_mut().chain(&mut *scratch), predicted).for_each(|(slot, value)| *slot = value);
        anchors.absorb(x, scratch, &units.inputs);
    }

    /// Gives the solver the anchors, and a sample after them.
    ///
    /// An anchor's target is what the last step meant its output to be, not what it is. So whatever
    /// the network's curvature added to one step, the next takes back.
    pub fn load(&self, units: &Units, solver: &mut Solver, sample: Option<(&[f64], &[f64])>) {
        let anchors = &self.anchors;
        let own = |anchor| (anchors.point(anchor), &anchors.values[anchor * anchors.outputs..], anchors.counts[anchor]);
        for (index, (x, y, weight)) in (0..anchors.len).map(own).chain(sample.map(|(x, y)| (x, y, 1.0))).enumerate() {
            solver.set_last(index, units.point(x), zip(&units.outputs, y).map(|(unit, &y)| unit.inward(y)), weight);
        }
    }

    /// The safeguard: a step is tried before it is taken. If the outputs do not move as predicted,
    /// λ rises, and a step that makes things worse is never taken.
    fn step(&mut self, parameters: &mut [f64], solver: &mut Solver) {
        let typical = solver.linearize(parameters);
        let longest = knob("CAP", 0.1) * norm(parameters).max(1.0);
        for _ in 0..ATTEMPTS {
            let trust = if solver.solve(self.damping * typical) { solver.try_step(parameters, longest) } else { 0.0 };
            let factor = if trust > knob("HI", 0.75) { knob("DOWN", 0.7) } else if trust > knob("LO", 0.25) { 1.0 } else { knob("UP", 4.0) };
            self.damping = (self.damping * factor).clamp(knob("MIN", 1e-2), 1e4);
            if trust > 0.0 {
                return;
            }
        }
    }

    /// Changes each unit that no longer suits the anchors and this sample. Returns whether any did change.
    fn follow(&mut self, units: &mut Units, x: &[f64], y: &[f64]) -> bool {
        let anchors = &self.anchors;
        let mut changed = false;
        let sides = [(&mut units.inputs, x, &anchors.points, &self.bounds[..]), (&mut units.outputs, y, &anchors.values, &[])];
        for (units, new, earlier, bounds) in sides {
            for (index, unit) in units.iter_mut().enumerate() {
                let seen = zip(earlier[index..].iter().step_by(new.len()), &anchors.counts).filter(|(_, count)| **count > 0.0).map(|(&value, _)| value);
                let given = bounds.get(index).into_iter().flat_map(|range| [range.start, range.end]);
                let range = seen.chain(given).fold(new[index]..new[index], |range, value| range.start.min(value)..range.end.max(value));
                if !unit.suits(&range) {
                    (*unit, changed) = (Unit::spanning(&range), true);
                }
            }
        }
        changed
    }

    /// Finds weights that give the anchors their old outputs in the new units.
    fn refit(&mut self, parameters: &mut [f64], units: &Units, solver: &mut Solver) {
        self.anchors.forget_distances();
        if self.anchors.len == 0 {
            return;
        }
        if let Some(origin) = &self.origin {
            let keep = knob("KEEP", 0.0);
            zip(&mut *parameters, origin).for_each(|(weight, first)| *weight = keep * *weight + (1.0 - keep) * first);
        }
        self.load(units, solver, None);
        for _ in 0..knob("REFIT", 50.0) as usize {
            self.step(parameters, solver);
            if solver.mean_cost() < knob("TOL", 1e-7) {
                break;
            }
        }
    }
}

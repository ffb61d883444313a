//! A fixed number of inputs that stand for everywhere a stream has been.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::units::Unit;

/// What an input adds to its anchor's count. Being below 1, it lets later samples outweigh the
/// early ones, which met a network that could not yet fit them.
const GROWTH: f64 = 0.7;

/// Everything here is in the user's units. All vectors have their full size from the start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Anchors {
    pub inputs: usize,
    pub outputs: usize,
    /// The anchors in use.
    pub len: usize,
    /// This many first anchors were given by the user. They never move or merge.
    pub permanent: usize,
    pub points: Vec<f64>,
    /// What the learner meant its outputs to be at each, after its last step.
    pub values: Vec<f64>,
    /// The inputs that each stands for, up to `max_count`.
    pub counts: Vec<f64>,
    pub max_count: f64,
    /// The two that are closest and their squared distance, if that is known.
    #[serde(skip)]
    closest: Option<(usize, usize, f64)>,
}

impl Anchors {
    pub fn new(inputs: usize, outputs: usize, capacity: usize, max_count: f64) -> Self {
        let (points, values, counts) =
            (vec![0.0; capacity * inputs], vec![0.0; capacity * outputs], vec![0.0; capacity]);
        Self { inputs, outputs, len: 0, permanent: 0, points, values, counts, max_count, closest: None }
    }

    pub fn capacity(&self) -> usize {
        self.counts.len()
    }

    pub fn point(&self, anchor: usize) -> &[f64] {
        &self.points[anchor * self.inputs..][..self.inputs]
    }

    pub fn put(&mut self, anchor: usize, x: &[f64], value: &[f64], count: f64) {
        self.points[anchor * self.inputs..][..self.inputs].copy_from_slice(x);
        self.values[anchor * self.outputs..][..self.outputs].copy_from_slice(value);
        self.counts[anchor] = count;
        self.len = self.len.max(anchor + 1);
        self.closest = None;
    }

    /// To be called when distances are measured in other units.
    pub fn forget_distances(&mut self) {
        self.closest = None;
    }

    /// Takes in an input. It becomes an anchor if there is room, or if it is farther from all than
    /// the closest two are from each other, which then merge. Otherwise the nearest counts it.
    /// Returns whether any anchor has a new place.
    pub fn absorb(&mut self, x: &[f64], value: &[f64], units: &[Unit]) -> bool {
        let gaps = (0..self.len).map(|anchor| (anchor, distance(x, self.point(anchor), units)));
        let (nearest, gap) =
            gaps.fold((0, f64::INFINITY), |nearest, other| if other.1 < nearest.1 { other } else { nearest });
        if gap > 0.0 && self.len < self.capacity() {
            self.put(self.len, x, value, 1.0);
            return true;
        }
        let (kept, freed, closest) = self.closest.unwrap_or_else(|| self.closest_pair(units));
        self.closest = Some((kept, freed, closest));
        if gap > closest {
            self.merge(kept, freed);
            self.put(freed, x, value, 1.0);
        } else {
            self.counts[nearest] = (self.counts[nearest] + GROWTH).min(self.max_count);
        }
        gap > closest
    }

    fn closest_pair(&self, units: &[Unit]) -> (usize, usize, f64) {
        let mut closest = (0, 0, f64::INFINITY);
        for later in self.permanent..self.len {
            for earlier in 0..later {
                let gap = distance(self.point(earlier), self.point(later), units);
                closest = if gap < closest.2 { (earlier, later, gap) } else { closest };
            }
        }
        closest
    }

    /// The one that stands for more stays where it is, so every anchor is a place that was visited.
    fn merge(&mut self, kept: usize, freed: usize) {
        if kept >= self.permanent && self.counts[freed] > self.counts[kept] {
            self.points.copy_within(freed * self.inputs..(freed + 1) * self.inputs, kept * self.inputs);
            self.values.copy_within(freed * self.outputs..(freed + 1) * self.outputs, kept * self.outputs);
        }
        self.counts[kept] = (self.counts[kept] + self.counts[freed]).min(self.max_count);
    }
}

/// The squared distance, in the network's units.
pub(super) fn distance(a: &[f64], b: &[f64], units: &[Unit]) -> f64 {
    zip(zip(a, b), units).map(|((a, b), unit)| ((a - b) * unit.scale()).powi(2)).sum()
}

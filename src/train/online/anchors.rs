//! A bounded number of samples that stand for everywhere a stream has been.
//!
//! Inputs and targets are in the user's units. A gap is a squared distance, in which each input
//! counts by its radius among the anchors.

use std::iter::zip;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::units::{Unit, Units};

/// Anchors with less of a gap between them are merged, even while there is room.
pub(super) const CLOSE: f64 = 0.04 * 0.04;

/// So few are never merged while there is room. Among them a glitch can be told from the rest.
const FEW: usize = 16;

/// The gap of an anchor that has no neighbour. Infinity could not be saved.
const ALONE: f64 = 1e30;

/// A target is doubted when the output is this many of its spreads away, and this share of a radius more.
const DOUBT_SPREADS: f64 = 4.0;
const DOUBT_RADII: f64 = 0.05;

/// A glitch is believed only among the first samples, so more far targets than this are real.
const BELIEVED_GLITCHES: usize = 2;

/// What an anchor knows of one output.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Value {
    pub target: f64,
    /// What the last step that took this anchor meant the output to be.
    pub held: f64,
    /// The spread that the learner gave its prediction of the target, in radii.
    pub spread: f64,
}

impl Value {
    /// From 1 down to next to nothing, if the target is too far from the output to be believed. It is
    /// then a glitch, or later samples have contradicted it.
    pub fn belief(self, extent: Unit) -> f64 {
        let distance = (self.target - self.held) * extent.scale() / (DOUBT_SPREADS * self.spread + DOUBT_RADII);
        (1.0 + distance.powi(8)).recip().max(1e-100)
    }

    pub fn is_believed(self, extent: Unit) -> bool {
        self.belief(extent) > 0.5
    }

    /// This share of the way from the output to the target, as far as that is believed.
    pub fn aim(self, share: f64, extent: Unit) -> f64 {
        self.held + share * self.belief(extent) * (self.target - self.held)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Anchors {
    pub capacity: usize,
    /// This many first anchors were given by the user. They never move, and are never doubted.
    pub permanent: usize,
    /// A column for each input, with an entry for each anchor.
    pub inputs: Vec<Vec<f64>>,
    /// The same for each output.
    pub outputs: Vec<Vec<Value>>,
    /// The samples that each stands for, up to `max_count`.
    pub counts: Vec<f64>,
    pub max_count: f64,
    /// From each to its nearest neighbour, when that was last measured.
    gaps: Vec<f64>,
    /// Where the inputs and the targets lie.
    pub extents: Units,
}

impl Anchors {
    pub fn new(inputs: usize, outputs: usize, capacity: usize, max_count: f64) -> Self {
        Self {
            capacity,
            permanent: 0,
            inputs: vec![Vec::new(); inputs],
            outputs: vec![Vec::new(); outputs],
            counts: Vec::new(),
            max_count,
            gaps: Vec::new(),
            extents: Units::all(Unit::UNKNOWN, inputs, outputs),
        }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// Whether every size agrees, which in a damaged file it may not.
    pub fn fits(&self, sizes: [usize; 2]) -> bool {
        let lengths = self.inputs.iter().map(Vec::len).chain(self.outputs.iter().map(Vec::len));
        [[self.inputs.len(), self.outputs.len()], self.extents.sizes()] == [sizes; 2]
            && lengths.chain([self.gaps.len()]).all(|length| length == self.len())
            && (self.permanent..=self.capacity).contains(&self.len())
            && self.permanent < self.capacity
    }

    /// Allocates all that it will need. A sample is held beyond the capacity while it is learned.
    pub fn reserve(&mut self) {
        let more = self.capacity + 1 - self.len();
        self.inputs.iter_mut().chain([&mut self.counts, &mut self.gaps]).for_each(|column| column.reserve_exact(more));
        self.outputs.iter_mut().for_each(|column| column.reserve_exact(more));
    }

    pub fn point(&self, anchor: usize) -> impl Iterator<Item = f64> + Clone {
        self.inputs.iter().map(move |column| column[anchor])
    }

    pub fn push(&mut self, x: &[f64], values: impl Iterator<Item = Value>, count: f64, gap: f64) {
        zip(&mut self.inputs, x).for_each(|(column, &x)| column.push(x));
        zip(&mut self.outputs, values).for_each(|(column, value)| column.push(value));
        self.counts.push(count);
        self.gaps.push(gap.min(ALONE));
    }

    /// The anchor nearest to `x`, and the gap. `gaps` is filled with those to all of them.
    pub fn nearest(&self, x: impl Iterator<Item = f64>, gaps: &mut Vec<f64>) -> (usize, f64) {
        gaps.clear();
        gaps.resize(self.len(), 0.0);
        dispatch!(Level::new(), _ => {
            for (x, (column, extent)) in zip(x, zip(&self.inputs, &self.extents.inputs)) {
                let scale = extent.scale();
                if scale > 0.0 {
                    zip(&mut *gaps, column).for_each(|(gap, own)| *gap += ((own - x) * scale).powi(2));
                } else {
                    // An input that has not yet been seen to vary is a whole radius away when it does.
                    zip(&mut *gaps, column).for_each(|(gap, &own)| *gap += f64::from(own != x));
                }
            }
        });
        least(gaps)
    }

    /// Measures the extents again, of the columns that are `due`. The inputs come first.
    pub fn measure(&mut self, due: impl Fn(usize) -> bool, values: &mut Vec<f64>) {
        for (_, (extent, column)) in zip(&mut self.extents.inputs, &self.inputs).enumerate().filter(|(at, _)| due(*at))
        {
            values.clone_from(column);
            *extent = Unit::of(values, usize::MAX);
        }
        let outputs = zip(self.inputs.len().., zip(&mut self.extents.outputs, &mut self.outputs));
        for (_, (extent, column)) in outputs.filter(|(at, _)| due(*at)) {
            values.clear();
            values.extend(column.iter().filter(|value| value.is_believed(*extent)).map(|value| value.target));
            let measured = if values.is_empty() { *extent } else { Unit::of(values, BELIEVED_GLITCHES) };
            if extent.dwarfs(measured) {
                // A glitch has been found out, and the outputs that were fitted to it are not worth holding.
                column.iter_mut().for_each(|value| value.held = measured.centre);
            }
            *extent = measured;
        }
    }

    /// Merges two anchors if they are close, or if there are too many. `turn` picks the one to look
    /// at when neither the newest nor a lack of room calls for another.
    pub fn thin(&mut self, turn: u64, gaps: &mut Vec<f64>) {
        let (newest, is_full) = (self.len() - 1, self.len() > self.capacity);
        if !is_full && self.len() <= FEW {
            return;
        }
        let anchor = match self.gaps[newest] {
            ..CLOSE => newest,
            _ if is_full => self.permanent + least(&self.gaps[self.permanent..]).0,
            _ => self.permanent + (turn % (self.len() - self.permanent) as u64) as usize,
        };
        self.nearest(self.point(anchor), gaps);
        gaps[anchor] = f64::INFINITY;
        let (neighbour, gap) = least(gaps);
        self.gaps[anchor] = gap;
        if gap < CLOSE || is_full {
            let neighbour = if neighbour == anchor { usize::from(anchor == 0) } else { neighbour };
            let stays = neighbour >= self.permanent && self.counts[anchor] > self.counts[neighbour];
            let (kept, freed) = if stays { (anchor, neighbour) } else { (neighbour, anchor) };
            gaps[neighbour] = f64::INFINITY;
            self.gaps[kept] = least(gaps).1;
            self.merge(kept, freed);
        }
    }

    /// The two lie at different places, so it is their residuals that are averaged, not their targets.
    fn merge(&mut self, kept: usize, freed: usize) {
        let (is_permanent, is_newest) = (kept < self.permanent, freed == self.len() - 1);
        let mut count = 1.0_f64;
        for (column, &extent) in zip(&mut self.outputs, &self.extents.outputs) {
            let (own, other) = (column[kept], column[freed]);
            // Where the errors have since grown or shrunk more than twofold, an anchor's samples count for less.
            let change = if is_newest { (own.spread / other.spread).max(other.spread / own.spread) } else { 1.0 };
            let most = self.max_count * (2.0 / change).powi(2);
            let weight = if is_permanent { self.max_count } else { self.counts[kept].min(most) * own.belief(extent) };
            let added = self.counts[freed] * other.belief(extent);
            let share = added / (weight + added);
            column[kept].target = own.target + share * (other.target - own.target + (own.held - other.held));
            column[kept].spread += share * (other.spread - own.spread);
            column.swap_remove(freed);
            count = count.max(weight + added);
        }
        self.counts[kept] = count.min(self.max_count);
        for column in self.inputs.iter_mut().chain([&mut self.counts, &mut self.gaps]) {
            column.swap_remove(freed);
        }
    }
}

/// The place and the size of the least gap.
fn least(gaps: &[f64]) -> (usize, f64) {
    let mut least = (0, ALONE);
    for (index, &gap) in gaps.iter().enumerate() {
        if gap < least.1 {
            std::hint::cold_path();
            least = (index, gap);
        }
    }
    least
}

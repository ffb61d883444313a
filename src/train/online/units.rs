//! The scaling between a user's units and those in which a network learns well.

use std::iter::zip;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A stray value lies beyond the others by this many times their width. The long tails of real inputs are nearer.
const STRAY: f64 = 20.0;

/// A unit stays as it is while it is within this share of its radius from the best one.
const SLACK: f64 = 0.25;

/// A value is `centre` + `radius` × the network's. With a radius of 0 nothing but the centre has
/// been seen, and the network's value plays no part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Unit {
    pub centre: f64,
    pub radius: f64,
}

impl Unit {
    pub const SAME: Self = Self { centre: 0.0, radius: 1.0 };
    pub const UNKNOWN: Self = Self { centre: 0.0, radius: 0.0 };

    /// A radius that is all rounding error counts as 0.
    fn new(centre: f64, radius: f64) -> Self {
        Self { centre, radius: if radius > 1e-13 * centre.abs() && radius.is_normal() { radius } else { 0.0 } }
    }

    /// The unit in which the range runs from −1 to 1.
    pub fn spanning(range: &Range<f64>) -> Self {
        Self::new(range.start.midpoint(range.end), 0.5 * range.end - 0.5 * range.start)
    }

    /// The values' mean, and twice their standard deviation. Strays are left out, so that a glitch
    /// does not squeeze all else to a point. At each end they may be one value in twenty, and `most_strays`
    /// at most. There must be a value, and they are put in another order.
    pub fn of(values: &mut [f64], most_strays: usize) -> Self {
        let tail = ((values.len() + 12) / 20).min(most_strays);
        let [low, high] =
            [tail, values.len() - 1 - tail].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
        let reach = if high > low { STRAY * (high - low) } else { f64::INFINITY };
        let kept = || values.iter().filter(|value| (low - reach..=high + reach).contains(*value));
        let count = kept().count() as f64;
        let mean = low + kept().map(|value| value - low).sum::<f64>() / count;
        Self::new(mean, 2.0 * (kept().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
    }

    /// Whether the other is so much smaller that nothing learned in this one is of use there.
    pub fn dwarfs(self, other: Self) -> bool {
        self.radius > 16.0 * other.radius
    }

    /// The unit that spans both this one and the bounds.
    pub fn widened(self, bounds: &Range<f64>) -> Self {
        Self::spanning(&(bounds.start.min(self.outward(-1.0))..bounds.end.max(self.outward(1.0))))
    }

    /// Moves toward the `best` unit, by at most `pace` times its own radius.
    pub fn approach(&mut self, best: Self, pace: f64) {
        let way = (best.centre - self.centre).abs() + (best.radius - self.radius).abs();
        if self.radius == 0.0 || best.radius == 0.0 || pace >= 1.0 {
            *self = best;
        } else if way > SLACK * self.radius {
            let share = (way - SLACK * self.radius).min(pace * self.radius) / way;
            self.centre += share * (best.centre - self.centre);
            self.radius += share * (best.radius - self.radius);
        }
    }

    pub fn scale(self) -> f64 {
        if self.radius > 0.0 { self.radius.recip() } else { 0.0 }
    }

    pub fn inward(self, value: f64) -> f64 {
        (value - self.centre) * self.scale()
    }

    pub fn outward(self, value: f64) -> f64 {
        self.centre + self.radius * value
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Units {
    pub inputs: Vec<Unit>,
    pub outputs: Vec<Unit>,
}

impl Units {
    pub fn all(unit: Unit, inputs: usize, outputs: usize) -> Self {
        Self { inputs: vec![unit; inputs], outputs: vec![unit; outputs] }
    }

    pub fn sizes(&self) -> [usize; 2] {
        [self.inputs.len(), self.outputs.len()]
    }

    pub fn point<'a>(&'a self, x: &'a [f64]) -> impl Iterator<Item = f64> + Clone + 'a {
        zip(&self.inputs, x).map(|(unit, &x)| unit.inward(x))
    }

    pub fn are_same(&self) -> bool {
        self.inputs.iter().chain(&self.outputs).all(|&unit| unit == Unit::SAME)
    }
}

//! The scaling between a user's units and those in which a network learns well.

use std::iter::zip;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A value is far if it lies this many radii from the centre, and rare below this share of all.
const FAR: f64 = 8.0;
const RARE: f64 = 0.01;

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

    /// The unit in which the range runs from −1 to 1. A range that is all rounding error counts as a point.
    pub fn spanning(range: &Range<f64>) -> Self {
        let (centre, radius) = (range.start.midpoint(range.end), 0.5 * range.end - 0.5 * range.start);
        Self { centre, radius: if radius > 1e-13 * centre.abs() && radius.is_normal() { radius } else { 0.0 } }
    }

    /// The range of some values, each with its count, and of any bounds. Values far outside this
    /// unit are left out while they are rare, so that one glitch does not squeeze all else to a point.
    pub fn range_of(self, values: impl Iterator<Item = (f64, f64)>, bounds: Option<&Range<f64>>) -> Option<Range<f64>> {
        let mut near = bounds.cloned().unwrap_or(f64::MAX..f64::MIN);
        let (mut all, mut total, mut far) = (near.clone(), 0.0, 0.0);
        for (value, count) in values.filter(|&(_, count)| count > 0.0) {
            all = all.start.min(value)..all.end.max(value);
            total += count;
            if self.radius > 0.0 && (value - self.centre).abs() > FAR * self.radius {
                far += count;
            } else {
                near = near.start.min(value)..near.end.max(value);
            }
        }
        Some(if far < RARE * total { near } else { all }).filter(|range| range.start <= range.end)
    }

    /// Whether the range is neither far outside this unit's nor a small part of it.
    pub fn suits(self, range: &Range<f64>) -> bool {
        let wanted = Self::spanning(range);
        let reach = (wanted.centre - self.centre).abs() + wanted.radius;
        reach <= (1.5 * self.radius).max(1e-13 * self.centre.abs()) && wanted.radius >= 0.25 * self.radius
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
    pub fn point<'a>(&'a self, x: &'a [f64]) -> impl Iterator<Item = f64> + Clone + 'a {
        zip(&self.inputs, x).map(|(unit, &x)| unit.inward(x))
    }

    pub fn are_same(&self) -> bool {
        self.inputs.iter().chain(&self.outputs).all(|&unit| unit == Unit::SAME)
    }
}

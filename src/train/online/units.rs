//! The scaling between a user's units and those in which a network learns well.

use std::iter::zip;
use std::ops::Range;

use serde::{Deserialize, Serialize};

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

//! The numbers that the passes run on: plain ones, and duals that carry a directional derivative.

use std::ops::{Add, AddAssign, Mul};

pub(crate) trait Number: Copy + From<f64> + Add<Output = Self> + Mul<Output = Self> + AddAssign {
    fn real(self) -> f64;

    /// A function of this number, given the function's value and slope at the real part.
    fn chain(self, value: f64, slope: f64) -> Self;
}

impl Number for f64 {
    fn real(self) -> f64 {
        self
    }

    fn chain(self, value: f64, _: f64) -> Self {
        value
    }
}

/// `real` + ε `tangent`, where ε² = 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dual {
    pub real: f64,
    pub tangent: f64,
}

impl Number for Dual {
    fn real(self) -> f64 {
        self.real
    }

    fn chain(self, value: f64, slope: f64) -> Self {
        Self { real: value, tangent: slope * self.tangent }
    }
}

impl From<f64> for Dual {
    fn from(real: f64) -> Self {
        Self { real, tangent: 0.0 }
    }
}

impl Add for Dual {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { real: self.real + other.real, tangent: self.tangent + other.tangent }
    }
}

impl AddAssign for Dual {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul for Dual {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { real: self.real * other.real, tangent: self.real * other.tangent + self.tangent * other.real }
    }
}

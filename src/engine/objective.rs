//! What an optimizer minimizes.

use crate::error::Result;

/// A function of some weights, with its gradient.
pub trait Objective {
    /// Returns the value at `weights`, and writes the gradient there. Where there is none, the value
    /// may be infinite or NaN; an error is for a failure that no other weights would avoid.
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64>;
}

impl<F: FnMut(&[f64], &mut [f64]) -> Result<f64>> Objective for F {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self(weights, gradient)
    }
}

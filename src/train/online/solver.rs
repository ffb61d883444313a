//! Damped Gauss–Newton steps on a few weighted outputs, solved in their own space.
//!
//! With residuals r and weights w, the step that minimizes Σ w (J Δθ − r)² + λ |Δθ|² is Δθ = Jᵀ c,
//! where (J Jᵀ + diag(λ / w)) c = r.

use std::iter::zip;

use crate::engine::Linearization;
use crate::error::Result;
use crate::network::Network;
use crate::train::vector::{norm, step_from};

/// The rows of a system: one for the sample, and the rest for anchors. More gain little, and cost their cube.
pub(super) const ROWS: usize = 64;

/// The longest step, as a share of the length of θ.
const LONGEST_STEP: f64 = 0.1;

/// The error of outputs in f32, as a share of the largest, with room to spare.
const ROUNDING: f64 = 4e-6;

/// What one output at a point should be, in the network's units.
pub(super) struct Goal {
    pub output: usize,
    pub target: f64,
    pub weight: f64,
}

pub(super) struct Solver {
    linear: Linearization,
    /// The rows in use.
    rows: usize,
    weights: Vec<f64>,
    targets: Vec<f64>,
    /// The outputs at the present θ.
    values: Vec<f64>,
    /// The outputs after the last step, had the network been linear in θ.
    pub predicted: Vec<f64>,
    reached: Vec<f64>,
    ridge: Vec<f64>,
    coefficients: Vec<f64>,
    pub step: Vec<f64>,
    trial: Vec<f64>,
}

impl Solver {
    pub fn new(network: &Network) -> Result<Self> {
        let [weights, targets, values, predicted, reached, ridge, coefficients] = [(); 7].map(|()| vec![0.0; ROWS]);
        let [step, trial] = [(); 2].map(|()| network.parameters().to_vec());
        let linear = Linearization::new(network, ROWS)?;
        Ok(Self { linear, rows: 0, weights, targets, values, predicted, reached, ridge, coefficients, step, trial })
    }

    pub fn clear(&mut self) {
        self.rows = 0;
    }

    /// Adds a row.
    pub fn push(&mut self, x: impl Iterator<Item = f64> + Clone, Goal { output, target, weight }: Goal) {
        self.linear.set_row(self.rows, x, output);
        (self.targets[self.rows], self.weights[self.rows]) = (target, weight);
        self.rows += 1;
    }

    /// Finds the outputs and the Jacobian at θ. Returns the median of |g|² over the rows.
    pub fn linearize(&mut self, parameters: &[f64]) -> f64 {
        let typical = self.linear.differentiate(parameters, &mut self.values[..self.rows]);
        self.predicted.copy_from_slice(&self.values);
        typical
    }

    /// Makes the present outputs the targets, but for the first row's, which is 1 less.
    pub fn aim_at_unit_error(&mut self) {
        self.targets.copy_from_slice(&self.values);
        self.targets[0] -= 1.0;
    }

    /// The weighted sum of squared errors of some outputs.
    fn cost_of(&self, values: &[f64]) -> f64 {
        zip(zip(&self.targets[..self.rows], values), &self.weights)
            .map(|((target, value), weight)| weight * (target - value).powi(2))
            .sum()
    }

    /// Finds the step for this λ. False if rounding left the system without a solution.
    pub fn solve(&mut self, damping: f64) -> bool {
        let (ridge, residuals) = (&mut self.ridge[..self.rows], &mut self.coefficients[..self.rows]);
        zip(&mut *ridge, &self.weights).for_each(|(ridge, weight)| *ridge = damping / weight);
        step_from(&self.targets, -1.0, &self.values, residuals);
        self.linear.solve(ridge, residuals, &mut self.step)
    }

    /// Tries the step that was solved for, and takes it if it lowers the cost. Returns the fall in
    /// the cost as a share of what was predicted.
    pub fn try_step(&mut self, parameters: &mut [f64]) -> f64 {
        let share = (LONGEST_STEP * norm(parameters).max(1.0) / norm(&self.step)).min(1.0);
        step_from(parameters, share, &self.step, &mut self.trial);
        self.linear.evaluate(&self.trial, &mut self.reached[..self.rows]);
        // By the system that was solved, J Δθ = r − (λ / w) c.
        let solved = zip(zip(&self.targets[..self.rows], &self.values), zip(&self.ridge, &self.coefficients));
        for (predicted, ((target, value), (ridge, coefficient))) in zip(&mut self.predicted, solved) {
            *predicted = value + share * (target - value - ridge * coefficient);
        }
        // A cost that rounding could explain is no evidence against a step.
        let noise = ROUNDING * self.values[..self.rows].iter().fold(0.0, |size: f64, value| size.max(value.abs()));
        let rows = zip(zip(&self.targets[..self.rows], &self.values), &self.weights);
        let slopes: f64 = rows.map(|((target, value), weight)| (weight * (target - value)).powi(2)).sum();
        let rounding = noise * (slopes.sqrt() + noise * self.weights[..self.rows].iter().sum::<f64>());
        let before = self.cost_of(&self.values) + rounding;
        let (fall, promised) = (before - self.cost_of(&self.reached), before - self.cost_of(&self.predicted));
        if fall > 0.0 && promised > 0.0 {
            parameters.copy_from_slice(&self.trial);
            return fall / promised;
        }
        self.predicted.copy_from_slice(&self.values);
        0.0
    }
}

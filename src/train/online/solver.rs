//! Damped Gauss–Newton steps on a few weighted points, solved in the points' space.
//!
//! With residuals r and weights w, the step that minimizes Σ w (J Δθ − r)² + λ |Δθ|² is Δθ = Jᵀ c,
//! where (J Jᵀ + diag(λ / w)) c = r.

use std::iter::zip;

use crate::engine::Linearization;
use crate::error::Result;
use crate::network::Network;
use crate::train::vector::{norm, step_from};

/// Stands in for a weight of 0, whose reciprocal is needed.
const NO_WEIGHT: f64 = 1e-12;

/// The error of outputs in f32, as a share of the largest, with room to spare.
const ROUNDING: f64 = 4e-6;

pub(super) struct Solver {
    linear: Linearization,
    /// The rows in use: one for each output at each point.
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
    pub fn new(network: &Network, points: usize) -> Result<Self> {
        let [weights, targets, values, predicted, reached, ridge, coefficients] =
            [(); 7].map(|()| vec![0.0; points * network.outputs()]);
        let [step, trial] = [(); 2].map(|()| network.parameters().to_vec());
        let linear = Linearization::new(network, points)?;
        Ok(Self { linear, rows: 0, weights, targets, values, predicted, reached, ridge, coefficients, step, trial })
    }

    pub fn set_point(&mut self, index: usize, x: impl Iterator<Item = f64> + Clone) {
        self.linear.set_point(index, x);
    }

    /// Sets each point's targets and weight, and so how many points are in use.
    pub fn set_targets<T: Iterator<Item = f64>>(&mut self, points: impl Iterator<Item = (T, f64)>) {
        self.rows = 0;
        for (targets, weight) in points {
            for target in targets {
                (self.targets[self.rows], self.weights[self.rows]) = (target, weight.max(NO_WEIGHT));
                self.rows += 1;
            }
        }
    }

    /// Finds the outputs and the Jacobian at θ. Returns the mean of |g|² over the rows.
    pub fn linearize(&mut self, parameters: &[f64]) -> f64 {
        let typical = self.linear.differentiate(parameters, &mut self.values[..self.rows]);
        self.predicted.copy_from_slice(&self.values);
        typical
    }

    /// Makes the present outputs the targets, but for one row's, which is 1 less.
    pub fn aim_at_unit_error(&mut self, row: usize) {
        self.targets.copy_from_slice(&self.values);
        self.targets[row] -= 1.0;
    }

    /// The weighted sum of squared errors of some outputs.
    fn cost_of(&self, values: &[f64]) -> f64 {
        zip(zip(&self.targets[..self.rows], values), &self.weights)
            .map(|((target, value), weight)| weight * (target - value).powi(2))
            .sum()
    }

    /// The weighted mean squared error that the last step was predicted to leave.
    pub fn mean_cost(&self) -> f64 {
        self.cost_of(&self.predicted) / self.weights[..self.rows].iter().sum::<f64>()
    }

    /// Finds the step for this λ. False if rounding left the system without a solution.
    pub fn solve(&mut self, damping: f64) -> bool {
        let (ridge, residuals) = (&mut self.ridge[..self.rows], &mut self.coefficients[..self.rows]);
        zip(&mut *ridge, &self.weights).for_each(|(ridge, weight)| *ridge = damping / weight);
        step_from(&self.targets, -1.0, &self.values, residuals);
        self.linear.solve(ridge, residuals, &mut self.step)
    }

    /// Tries the step that was solved for, no longer than `longest`, and takes it if it lowers the
    /// cost. Returns the fall in the cost as a share of what was predicted.
    pub fn try_step(&mut self, parameters: &mut [f64], longest: f64) -> f64 {
        let share = (longest / norm(&self.step)).min(1.0);
        step_from(parameters, share, &self.step, &mut self.trial);
        self.linear.evaluate(&self.trial, &mut self.reached[..self.rows]);
        // By the system that was solved, J Δθ = r − (λ / w) c.
        let solved = zip(zip(&self.targets[..self.rows], &self.values), zip(&self.ridge, &self.coefficients));
        for (predicted, ((target, value), (ridge, coefficient))) in zip(&mut self.predicted, solved) {
            *predicted = value + share * (target - value - ridge * coefficient);
        }
        // A cost that rounding could explain is no evidence against a step.
        let noise = ROUNDING * self.values[..self.rows].iter().fold(0.0, |size: f64, value| size.max(value.abs()));
        let before = self.cost_of(&self.values) + noise * noise * self.weights[..self.rows].iter().sum::<f64>();
        let (fall, promised) = (before - self.cost_of(&self.reached), before - self.cost_of(&self.predicted));
        if fall > 0.0 && promised > 0.0 {
            parameters.copy_from_slice(&self.trial);
            return fall / promised;
        }
        self.predicted.copy_from_slice(&self.values);
        0.0
    }
}

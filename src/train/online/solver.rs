//! Damped Gauss–Newton steps on a few weighted points, solved in the points' space.
//!
//! With A the weighted Jacobian and r the weighted residuals, the step that minimizes
//! |A Δθ − r|² + λ |Δθ|² is Δθ = Aᵀ c, where (A Aᵀ + λ I) c = r.

use std::iter::zip;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::cholesky::llt::solve::solve_in_place;
use faer::{Mat, MatMut, Par};

use crate::engine::Linearization;
use crate::error::Result;
use crate::network::Network;
use crate::train::vector::{add_scaled, norm, step_from};

pub(super) struct Solver {
    linear: Linearization,
    outputs: usize,
    /// The rows in use: one for each output at each point.
    rows: usize,
    /// For each row, the square root of its weight.
    weights: Vec<f64>,
    targets: Vec<f64>,
    /// The outputs at the present θ.
    values: Vec<f64>,
    /// The outputs after the last step, had the network been linear in θ.
    pub predicted: Vec<f64>,
    reached: Vec<f64>,
    coefficients: Vec<f64>,
    /// J Jᵀ.
    gram: Mat<f64>,
    cholesky: Mat<f64>,
    stack: MemBuffer,
    pub step: Vec<f64>,
    trial: Vec<f64>,
}

impl Solver {
    pub fn new(network: &Network, points: usize) -> Result<Self> {
        let rows = points * network.outputs();
        let [weights, targets, values, predicted, reached, coefficients] = [(); 6].map(|()| vec![0.0; rows]);
        Ok(Self {
            linear: Linearization::new(network, points)?,
            outputs: network.outputs(),
            rows: 0,
            weights,
            targets,
            values,
            predicted,
            reached,
            coefficients,
            gram: Mat::zeros(rows, rows),
            cholesky: Mat::zeros(rows, rows),
            stack: MemBuffer::new(cholesky_in_place_scratch::<f64>(rows, Par::Seq, Default::default())),
            step: network.parameters().to_vec(),
            trial: network.parameters().to_vec(),
        })
    }

    /// Sets a point, and makes it the last.
    pub fn set_last(&mut self, index: usize, x: impl Iterator<Item = f64> + Clone, targets: impl Iterator<Item = f64>, weight: f64) {
        self.linear.set_point(index, x);
        self.rows = (index + 1) * self.outputs;
        zip(&mut self.targets[index * self.outputs..], targets).for_each(|(slot, target)| *slot = target);
        self.weights[index * self.outputs..self.rows].fill(weight.sqrt());
    }

    /// Finds the outputs and the Jacobian at θ. Returns the mean of |g|² over the rows.
    pub fn linearize(&mut self, parameters: &[f64]) -> f64 {
        let rows = self.rows;
        self.linear.evaluate(parameters, &mut self.values[..rows]);
        self.predicted.copy_from_slice(&self.values);
        self.linear.differentiate(parameters, rows / self.outputs, self.gram.submatrix_mut(0, 0, rows, rows));
        (0..rows).map(|row| self.gram[(row, row)]).sum::<f64>() / rows as f64
    }

    /// Makes the present outputs the targets, but for one row's, which is 1 less.
    pub fn aim_at_unit_error(&mut self, row: usize) {
        self.targets.copy_from_slice(&self.values);
        self.targets[row] -= 1.0;
    }

    /// The weighted sum of squared errors of some outputs.
    fn cost_of(&self, values: &[f64]) -> f64 {
        zip(zip(&self.targets[..self.rows], values), &self.weights).map(|((target, value), weight)| (weight * (target - value)).powi(2)).sum()
    }

    /// The weighted mean squared error that the last step was predicted to leave.
    pub fn mean_cost(&self) -> f64 {
        self.cost_of(&self.predicted) / self.weights[..self.rows].iter().map(|weight| weight * weight).sum::<f64>()
    }

    /// Finds the step for this λ. False if rounding left the system without a solution.
    pub fn solve(&mut self, damping: f64) -> bool {
        let (rows, weights) = (self.rows, &self.weights[..self.rows]);
        for (column, weight) in weights.iter().enumerate() {
            let lower = &mut self.cholesky.col_as_slice_mut(column)[column..rows];
            let terms = zip(&self.gram.col_as_slice(column)[column..], &weights[column..]);
            zip(&mut *lower, terms).for_each(|(out, (product, other))| *out = product * (weight * other));
            lower[0] += damping;
            self.coefficients[column] = weight * (self.targets[column] - self.values[column]);
        }
        let (mut system, stack) = (self.cholesky.submatrix_mut(0, 0, rows, rows), MemStack::new(&mut self.stack));
        if cholesky_in_place(system.as_mut(), Default::default(), Par::Seq, stack, Default::default()).is_err() {
            return false;
        }
        let coefficients = &mut self.coefficients[..rows];
        solve_in_place(system.as_ref(), MatMut::from_column_major_slice_mut(coefficients, rows, 1), Par::Seq, stack);
        zip(&mut *coefficients, weights).for_each(|(coefficient, weight)| *coefficient *= weight);
        self.linear.combine(coefficients, &mut self.step);
        true
    }

    /// Tries the step that was solved for, no longer than `longest`, and takes it if it lowers the
    /// cost. Returns the fall in the cost as a share of what was predicted.
    pub fn try_step(&mut self, parameters: &mut [f64], longest: f64) -> f64 {
        let (rows, share) = (self.rows, (longest / norm(&self.step)).min(1.0));
        step_from(parameters, share, &self.step, &mut self.trial);
        self.linear.evaluate(&self.trial, &mut self.reached[..rows]);
        self.predicted.copy_from_slice(&self.values);
        for (column, coefficient) in self.coefficients[..rows].iter().enumerate() {
            add_scaled(&mut self.predicted[..rows], share * coefficient, self.gram.col_as_slice(column));
        }
        let before = self.cost_of(&self.values);
        let (fall, promised) = (before - self.cost_of(&self.reached), before - self.cost_of(&self.predicted));
        if fall > 0.0 && promised > 0.0 {
            parameters.copy_from_slice(&self.trial);
            return fall / promised;
        }
        self.predicted.copy_from_slice(&self.values);
        0.0
    }
}

//! Møller's scaled conjugate gradient. One estimate of the curvature and a test of trust take the
//! place of a line search, so an iteration costs two gradients.

use std::fmt;
use std::iter::zip;
use std::ops::ControlFlow;

use super::vector::{dot, norm, step_from};
use crate::engine::Objective;
use crate::error::Result;

/// The length of the finite difference that gives the curvature, as a share of the weights' own.
/// A shorter one would be noise in f32.
const PROBE: f64 = 1e-3;

/// Below this share of the weights' length, a step changes nothing that can be measured.
const SHORTEST_STEP: f64 = 1e-13;

/// The failures in a row after which the direction is given up for the steepest.
const RESTART_FAILURES: usize = 3;

/// Why the optimizer stopped.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The gradient is 0: the weights are at a minimum, or on a plateau.
    Stationary,
    /// No step that can be told from rounding lowers the value.
    NoProgress,
    /// The value or the gradient at the start is infinite or NaN.
    NotFinite,
    /// The iterations were used up.
    Iterations,
    /// The caller asked for it.
    Cancelled,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stationary => "the gradient is 0",
            Self::NoProgress => "no step lowers the cost any further",
            Self::NotFinite => "the cost is not finite at the start",
            Self::Iterations => "the iterations were used up",
            Self::Cancelled => "it was cancelled",
        })
    }
}

/// How λ follows the trust that each step earns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Damping {
    /// Møller's rule, from a start that suits the objective's scale
    #[default]
    Moller,
    /// From 0.01, halved after a good step and quadrupled after a poor one, as in NBIS
    Nbis,
}

/// How far the optimizer has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The iterations so far, those whose step was rejected included.
    pub iterations: usize,
    /// The objective at the present weights. No step raises it.
    pub value: f64,
    /// The length of its gradient there.
    pub gradient_norm: f64,
}

/// The optimizer's state. It does the same for an objective and weights of any scale.
#[derive(Clone, Debug)]
pub struct Scg {
    weights: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    direction: Vec<f64>,
    /// The second derivative along the direction, by unit length, once it has been measured.
    curvature: Option<f64>,
    /// Møller's λ, which is added to the curvature. It grows when a step is not to be trusted.
    damping: f64,
    rule: Damping,
    iterations: usize,
    since_restart: usize,
    failures: usize,
    trial: Vec<f64>,
    trial_gradient: Vec<f64>,
}

impl Scg {
    /// Starts from these weights, with one evaluation.
    pub fn new(objective: &mut dyn Objective, weights: Vec<f64>) -> Result<Self> {
        let zeros = vec![0.0; weights.len()];
        let mut gradient = zeros.clone();
        let value = objective.evaluate(&weights, &mut gradient)?;
        let mut scg = Self {
            direction: gradient.iter().map(|slope| -slope).collect(),
            weights,
            value,
            gradient,
            curvature: None,
            damping: 0.0,
            rule: Damping::Moller,
            iterations: 0,
            since_restart: 0,
            failures: 0,
            trial: zeros.clone(),
            trial_gradient: zeros,
        };
        scg.damping = 0.01 * norm(&scg.gradient) / scg.length_scale();
        Ok(scg)
    }

    /// The same start under another rule for λ.
    pub fn with_damping(self, rule: Damping) -> Self {
        Self { rule, damping: if rule == Damping::Nbis { 0.01 } else { self.damping }, ..self }
    }

    /// Changes the weights from outside, as pruning does, with one evaluation. The direction is kept.
    pub fn disturb(&mut self, objective: &mut dyn Objective, change: impl FnOnce(&mut [f64])) -> Result<()> {
        change(&mut self.weights);
        (self.value, self.curvature) = (objective.evaluate(&self.weights, &mut self.gradient)?, None);
        Ok(())
    }

    /// The best weights so far.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        Progress { iterations: self.iterations, value: self.value, gradient_norm: norm(&self.gradient) }
    }

    /// Iterates up to `iterations` times more. `report` hears of each, and may cancel.
    pub fn run(
        &mut self,
        objective: &mut dyn Objective,
        iterations: usize,
        mut report: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Stop> {
        for _ in 0..iterations {
            if let Some(stop) = self.step(objective)? {
                return Ok(stop);
            }
            if report(self.progress()).is_break() {
                return Ok(Stop::Cancelled);
            }
        }
        Ok(Stop::Iterations)
    }

    /// One iteration, or the reason why there can be none.
    pub fn step(&mut self, objective: &mut dyn Objective) -> Result<Option<Stop>> {
        match norm(&self.gradient) {
            steepness if !(steepness.is_finite() && self.value.is_finite()) => return Ok(Some(Stop::NotFinite)),
            0.0 => return Ok(Some(Stop::Stationary)),
            _ => {}
        }
        if dot(&self.direction, &self.gradient) >= 0.0 {
            self.restart();
        }
        let length = norm(&self.direction);
        let descent = -dot(&self.direction, &self.gradient) / length;
        let curvature = match self.curvature {
            Some(known) => known,
            None => self.measure_curvature(objective, length, descent)?,
        };
        self.curvature = Some(curvature);
        if curvature + self.damping <= 0.0 {
            self.damping = -2.0 * curvature;
        }

        let stiffness = curvature + self.damping;
        let distance = descent / stiffness;
        if distance < SHORTEST_STEP * self.length_scale() {
            let steepest = self.since_restart == 0;
            self.restart();
            return Ok(steepest.then_some(Stop::NoProgress));
        }
        step_from(&self.weights, distance / length, &self.direction, &mut self.trial);
        let value = objective.evaluate(&self.trial, &mut self.trial_gradient)?;
        self.iterations += 1;

        // The fall in the value, as a share of what the parabola promised.
        let usable = value.is_finite() && norm(&self.trial_gradient).is_finite();
        let trust = if usable { (self.value - value) / (0.5 * descent * distance) } else { f64::NEG_INFINITY };
        self.damping = match (self.rule, trust) {
            (Damping::Moller, 0.75..) => self.damping / 4.0,
            (Damping::Moller, ..0.25) => self.damping + stiffness * (1.0 - trust).min(9.0),
            (Damping::Nbis, 0.75..) => self.damping / 2.0,
            (Damping::Nbis, ..0.25) => self.damping * 4.0,
            _ => self.damping,
        }
        .max(f64::EPSILON * stiffness);
        if trust > 0.0 {
            self.accept(value);
        } else {
            self.failures += 1;
            if self.failures >= RESTART_FAILURES && self.since_restart > 0 {
                self.restart();
            }
        }
        Ok(None)
    }

    fn measure_curvature(&mut self, objective: &mut dyn Objective, length: f64, descent: f64) -> Result<f64> {
        let probe = PROBE * self.length_scale();
        step_from(&self.weights, probe / length, &self.direction, &mut self.trial);
        let value = objective.evaluate(&self.trial, &mut self.trial_gradient)?;
        let curvature = (dot(&self.direction, &self.trial_gradient) / length + descent) / probe;
        Ok(if (value + curvature).is_finite() { curvature } else { 0.0 })
    }

    fn accept(&mut self, value: f64) {
        let (new, old) = (&self.trial_gradient, &self.gradient);
        let conjugacy = (dot(new, new) - dot(new, old)) / -dot(&self.direction, old);
        zip(&mut self.direction, new).for_each(|(direction, slope)| *direction = conjugacy * *direction - slope);
        std::mem::swap(&mut self.weights, &mut self.trial);
        std::mem::swap(&mut self.gradient, &mut self.trial_gradient);
        (self.value, self.curvature, self.failures) = (value, None, 0);
        self.since_restart += 1;
        if self.since_restart >= self.weights.len() {
            self.restart();
        }
    }

    fn restart(&mut self) {
        zip(&mut self.direction, &self.gradient).for_each(|(direction, slope)| *direction = -slope);
        (self.curvature, self.since_restart, self.failures) = (None, 0, 0);
    }

    /// The weights' length. At the origin, the distance at which the slope would bring the value to 0.
    fn length_scale(&self) -> f64 {
        [norm(&self.weights), self.value.abs() / norm(&self.gradient)]
            .into_iter()
            .find(|length| length.is_normal())
            .unwrap_or(1.0)
    }
}

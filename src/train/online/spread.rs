//! How far a target is likely to be from its prediction: a standard deviation, in radii of the targets.
//!
//! It has two parts. One is a scale that is nudged after each sample, so that nine targets in ten
//! fall within 1.645 spreads. The other grows with the distance from the nearest anchor.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::anchors::CLOSE;

/// The interval that is kept calibrated, in spreads, and the share of targets that should miss it.
const INTERVAL: f64 = 1.645;
const MISSES: f64 = 0.1;

/// The rise in the logarithm of a scale after a miss, plus its fall after a hit.
const NUDGE: f64 = 0.1;

/// After this many gross misses in a row, each further one doubles the scale: the plant has changed.
const STREAK: u32 = 8;
const GROSS: f64 = 4.0;

/// A scale starts at the targets' standard deviation, and does not fall below the rounding of f32.
pub(super) const FIRST_SCALE: f64 = 0.5;
const LEAST_SCALE: f64 = 1e-6;
const GREATEST_SCALE: f64 = 1e30;

/// The samples over which the usual gap is averaged.
const GAPS: u64 = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spread {
    /// For each output, the spread at an anchor.
    scales: Vec<f64>,
    /// For each output, the gross misses in a row.
    streaks: Vec<u32>,
    /// From a new sample to the nearest anchor.
    usual_gap: f64,
}

impl Spread {
    pub fn new(outputs: usize, scale: f64) -> Self {
        Self { scales: vec![scale; outputs], streaks: vec![0; outputs], usual_gap: CLOSE }
    }

    pub fn fits(&self, outputs: usize) -> bool {
        [self.scales.len(), self.streaks.len()] == [outputs; 2]
    }

    /// Each output's spread, at this gap from the nearest anchor. Beyond twice the usual distance,
    /// a target is taken to move by about a radius for each radius that the inputs do.
    pub fn at(&self, gap: f64) -> impl Iterator<Item = f64> {
        let (growth, beyond) = self.shape(gap);
        self.scales.iter().map(move |scale| (scale * scale * growth + beyond).sqrt())
    }

    /// 1 at a usual gap, and next to nothing many radii from every anchor.
    pub fn familiarity(&self, gap: f64) -> f64 {
        (1.0 + 0.25 * self.shape(gap).1).recip()
    }

    fn shape(&self, gap: f64) -> (f64, f64) {
        let usual = self.usual_gap.max(CLOSE);
        (1.0 + 0.5 * gap / usual, (gap.sqrt() - 2.0 * usual.sqrt()).max(0.0).powi(2))
    }

    /// Learns from a sample's errors, in radii. An output whose targets have not varied has none.
    pub fn calibrate(&mut self, gap: f64, errors: impl Iterator<Item = Option<f64>>, steps: u64) {
        let (growth, beyond) = self.shape(gap);
        for ((scale, streak), error) in zip(zip(&mut self.scales, &mut self.streaks), errors) {
            let Some(error) = error else { continue };
            let spreads = error.abs() / (*scale * *scale * growth + beyond).sqrt();
            *streak = if spreads > GROSS { streak.saturating_add(1) } else { 0 };
            let factor = if *streak > STREAK { 2.0 } else { (NUDGE * (f64::from(spreads > INTERVAL) - MISSES)).exp() };
            *scale = (*scale * factor).clamp(LEAST_SCALE, GREATEST_SCALE);
        }
        let gap = gap.min(10.0 * self.usual_gap + CLOSE);
        self.usual_gap += (gap - self.usual_gap) / (steps.min(GAPS) + 1) as f64;
    }

    /// The root mean square of the scales, each up to that of guessing the targets' mean.
    pub fn typical(&self) -> f64 {
        (self.scales.iter().map(|scale| scale.min(FIRST_SCALE).powi(2)).sum::<f64>() / self.scales.len() as f64).sqrt()
    }
}

//! When a device's f32 results are compared with f64 at a few points, and how close they must be.
//!
//! Rounding can ruin a well-defined answer, as where large numbers cancel, and a GPU's driver can be
//! at fault. Neither shows in the results themselves.

use ndarray::{Array2, ArrayView2};

use super::backend::Backend;
use super::engine::Engine;
use crate::compile::program::Program;
use crate::network::Network;
use crate::points::Points;

/// The points of each set that a check takes, and the fewest that are worth taking.
const SAMPLE: usize = 8;
const LEAST_SAMPLE: usize = 3;

/// How far a cosine, or a gradient's length as a share of itself, may be off. Ordinary networks stay
/// ten times closer.
const TOLERANCE: f64 = 3e-5;

/// The same for a large network. Among its many ReLUs, rounding puts one on the other side of its kink at most points.
const LARGE_TOLERANCE: f64 = 2e-3;

/// A network is large if its program takes this many multiply-adds for a point, and is then checked at only two.
const LARGE_WORK: usize = 1 << 25;

/// A point in f64 takes about as long as this many on the CPU's vectors.
const SLOWNESS: f64 = 80.0;

/// A check costs little if it adds this share to a job's multiply-adds, or this many.
const CHEAP_SHARE: f64 = 0.05;
const CHEAP_WORK: f64 = 4e6;

/// Numbers beyond this size can cancel to less than f32 resolves.
const LARGE: f64 = 100.0;

impl Engine {
    /// An engine that checks every job's f32 results, on any backend and whatever that costs.
    /// [`Backend::Auto`] does so by itself where it costs little, and where the job has large numbers.
    pub fn always_checked(&self) -> Self {
        Self { always_checks: true, ..self.clone() }
    }

    pub(super) fn checks(&self) -> bool {
        self.always_checks || self.backend == Backend::Auto
    }

    /// The points of each set at which to check a job of about `work` multiply-adds. `constants` has its weights.
    pub(super) fn sample_size(
        &self,
        network: &Network,
        program: &Program,
        constants: &[f32],
        sets: &[Points],
        work: f64,
    ) -> usize {
        let cheap = (CHEAP_SHARE * work).max(CHEAP_WORK) / (SLOWNESS * program.work as f64 * sets.len() as f64);
        let has_large_numbers = || {
            constants.iter().fold(false, |found, weight| found | (weight.abs() > LARGE as f32))
                || sets.iter().any(|points| points.greatest() > LARGE) && network.tokens().is_empty()
        };
        match cheap as usize {
            _ if !self.checks() => 0,
            cheap @ LEAST_SAMPLE.. if !self.always_checks => cheap.min(SAMPLE),
            _ if self.always_checks || has_large_numbers() => full_sample(program),
            _ => 0,
        }
    }
}

/// The points at which to check a program, whatever that costs.
pub(super) fn full_sample(program: &Program) -> usize {
    if program.work < LARGE_WORK { SAMPLE } else { 2 }
}

/// How far a program's cosines and lengths may be off.
pub(super) fn tolerance(program: &Program) -> f64 {
    if program.work < LARGE_WORK { TOLERANCE } else { LARGE_TOLERANCE }
}

/// So many of the points, evenly spread from the first to the last.
pub(super) fn spread(points: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(points);
    (0..count).map(move |place| place * (points - 1) / (count - 1).max(1))
}

/// Whether each output is close to its exact values: against its size, and against how much it varies.
pub(super) fn outputs_agree(program: &Program, found: ArrayView2<f64>, exact: &Array2<f64>) -> bool {
    // Two points do not show an output's own size or range.
    if program.work >= LARGE_WORK {
        return gradients_agree(program, found, exact);
    }
    found.columns().into_iter().zip(exact.columns()).all(|(found, exact)| {
        let (least, greatest) =
            exact.fold((f64::MAX, f64::MIN), |(least, greatest), &x| (least.min(x), greatest.max(x)));
        let of_size = (1e-4 * greatest.max(-least)).max(1e-30);
        let of_range = (1e-3 * (greatest - least)).max(1e-4);
        found.iter().zip(exact).all(|(found, exact)| (found - exact).abs() <= of_size.min(of_range))
    })
}

/// Whether each point's gradient is close to its exact one, against its length.
pub(super) fn gradients_agree(program: &Program, found: ArrayView2<f64>, exact: &Array2<f64>) -> bool {
    let squares = |rows: &Array2<f64>| rows.pow2().sum_axis(ndarray::Axis(1));
    squares(&(&found - exact))
        .iter()
        .zip(squares(exact))
        .all(|(miss, square)| *miss <= tolerance(program).powi(2) * square)
}

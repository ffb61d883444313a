//! Arithmetic on vectors of weights.

use std::iter::zip;

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    ndarray::aview1(a).dot(&ndarray::aview1(b))
}

pub(super) fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

/// `sum` += `factor` × `term`.
pub(super) fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    zip(sum, term).for_each(|(sum, term)| *sum += factor * term);
}

/// `out` = `start` + `factor` × `direction`.
pub(super) fn step_from(start: &[f64], factor: f64, direction: &[f64], out: &mut [f64]) {
    zip(out, zip(start, direction)).for_each(|(out, (start, along))| *out = start + factor * along);
}

//! From a classifier's logits to its probabilities and its answer.

use ndarray::{Array2, ArrayView1};
use rayon::prelude::*;

/// The first of a row's largest values.
pub(crate) fn largest(row: ArrayView1<f64>) -> usize {
    (0..row.len()).fold(0, |best, index| if row[index] > row[best] { index } else { best })
}

/// Turns each row of logarithms of odds into probabilities.
pub(crate) fn softmax(mut logits: Array2<f64>) -> Array2<f64> {
    Vec::from_iter(logits.rows_mut()).into_par_iter().with_min_len(1024).for_each(|mut row| {
        let greatest = row.fold(f64::MIN, |greatest, &logit| greatest.max(logit));
        row.mapv_inplace(|logit| (logit - greatest).exp());
        row /= row.sum().max(1.0);
    });
    logits
}

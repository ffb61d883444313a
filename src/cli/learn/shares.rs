//! Mean squared errors as shares of the targets' variance, which compare across streams and units.

use std::iter::zip;

/// One output's sums.
#[derive(Clone, Copy, Default)]
struct Sums {
    mean: f64,
    /// Of the targets' squared deviations from that.
    deviations: f64,
    /// Of the squared errors.
    errors: f64,
}

#[derive(Default)]
pub struct Share {
    rows: f64,
    outputs: Vec<Sums>,
}

impl Share {
    pub fn add(&mut self, predicted: &[f64], targets: &[f64]) {
        self.rows += 1.0;
        self.outputs.resize(targets.len(), Sums::default());
        for (sums, (output, target)) in zip(&mut self.outputs, zip(predicted, targets)) {
            let deviation = target - sums.mean;
            sums.mean += deviation / self.rows;
            sums.deviations += deviation * (target - sums.mean);
            sums.errors += (output - target).powi(2);
        }
    }

    /// The mean over the outputs whose targets have varied, if any have.
    pub fn value(&self) -> Option<f64> {
        let varied = || self.outputs.iter().filter(|sums| sums.deviations > 0.0);
        let count = varied().count();
        (count > 0).then(|| varied().map(|sums| sums.errors / sums.deviations).sum::<f64>() / count as f64)
    }
}

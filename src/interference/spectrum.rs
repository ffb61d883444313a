//! The kernel's largest eigenvalues, as far as they can be told from rounding.

use std::ops::Range;

use ndarray::{Array1, Array2, aview1, s};

use super::Map;
use super::products::MAX_VECTORS;
use crate::engine::pairs::Extremes;
use crate::engine::{Backend, Measure, eigen, moments};
use crate::error::{Result, ensure};

/// About as many products as the leading eigenvalues take.
const PRODUCTS: f64 = 8.0;

/// Each residual's bound, as a share of its own eigenvalue.
const TOLERANCE: f64 = 1e-3;

/// What rounding adds to a residual, as a share of the largest eigenvalue: in products of f32 and of f64.
const NOISE: [f64; 2] = [1e-6, 1e-12];

/// An eigenvalue is resolved if it is this many times the noise.
const CLEARANCE: f64 = 100.0;

/// The most multiply-adds in f64 that are spent on eigenvalues too small for f32: a few seconds'.
const SECOND_TRY: f64 = 5e10;

impl Map<'_> {
    /// The kernel's largest eigenvalues, in falling order. It holds no more of the matrix than the memory
    /// limit allows.
    ///
    /// Those that cannot be told from rounding are left out, so there may be fewer than `count`. They are
    /// below 10⁻¹⁰ of the largest, or below 10⁻⁴ of it in a job too large to be done again in f64.
    pub fn spectrum(&self, count: usize) -> Result<Vec<f64>> {
        ensure!(
            (1..=MAX_VECTORS).contains(&count),
            "{count} eigenvalues were asked for; the limits are 1 and {MAX_VECTORS}"
        );
        let unit = Extremes::of(self.gradient_norms()).greatest;
        let (lengths, vectors) = (&aview1(self.gradient_norms()) / unit, 2 * (count + 8));
        let values = if self.is_quicker_by_parameters(vectors, PRODUCTS)? {
            self.by_parameters(&lengths, count)?
        } else {
            let (values, size) = (self.by_pairs(&lengths, count)?, moments::gradient_size(self.pairs()) as f64);
            // The eigenvectors' basis is what takes the memory.
            let fits = 100.0 * size * vectors as f64 <= self.pairs().limits().memory.max(1 << 24) as f64;
            let is_quick = PRODUCTS * size * vectors as f64 * (lengths.len() + 8 * vectors) as f64 <= SECOND_TRY;
            let is_short = values.len() < count.min(lengths.len()) && self.ran().backend != Backend::Reference;
            if is_short && fits && is_quick { self.by_parameters(&lengths, count)? } else { values }
        };
        Ok(values.into_iter().map(|value| value * unit * unit).take(lengths.len()).collect())
    }

    /// From the gradients' second moment, which has the kernel's eigenvalues. Its products are in f64.
    fn by_parameters(&self, lengths: &Array1<f64>, count: usize) -> Result<Vec<f64>> {
        let found = eigen::leading(moments::gradient_size(self.pairs()), count, [TOLERANCE, NOISE[1]], |vectors| {
            let weigh = |points: Range<usize>, gradients: &Array2<f64>| {
                vectors.dot(&gradients.t()) * lengths.slice(s![points]).pow2()
            };
            self.run(|pairs| moments::combine(pairs, vectors.nrows(), weigh))
        })?;
        resolved(found, NOISE[1])
    }

    fn by_pairs(&self, lengths: &Array1<f64>, count: usize) -> Result<Vec<f64>> {
        let noise = NOISE[usize::from(self.ran().backend == Backend::Reference)];
        let kept = (self.pairs().strip() >= lengths.len()).then(|| self.matrix(Measure::Cosine)).transpose()?;
        let found = eigen::leading(lengths.len(), count, [TOLERANCE, noise], |vectors| {
            Ok(self.cosines_times((&vectors * lengths).view(), kept.as_ref())? * lengths)
        })?;
        resolved(found, noise)
    }
}

fn resolved(found: eigen::Leading, noise: f64) -> Result<Vec<f64>> {
    let values = found.pairs.values;
    ensure!(
        found.settled == values.len(),
        "only the {} largest eigenvalues settled, since the next lie too close together; ask for fewer or for more",
        found.settled
    );
    Ok(values.iter().copied().take_while(|&value| value > CLEARANCE * noise * values[0]).collect())
}

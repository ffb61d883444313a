//! The kernel's largest eigenvalues, as far as they can be told from rounding, and their eigenvectors.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};
use rayon::prelude::*;

use super::kept::Key;
use super::map::Map;
use super::moments;
use super::sketch::Sketch;
use crate::eigen;
use crate::engine::pairs::scales::Extremes;
use crate::engine::{Backend, Measure};
use crate::error::{Result, ensure};
use crate::matrix::Matrix;

const MAX_VECTORS: usize = 500;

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

/// The kernel's largest eigenvalues, and the patterns over the points that belong to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Eigenvectors {
    /// In falling order.
    pub values: Vec<f64>,
    /// A column of length 1 for each, with a row for each point. Its entry of the largest size is positive.
    pub vectors: Array2<f64>,
}

/// Eigenvalues, and a row for each: the kernel's eigenvector, or that of the gradients' second moment.
struct Spectrum {
    values: Vec<f64>,
    vectors: Array2<f64>,
    is_by_parameters: bool,
}

impl Map<'_> {
    /// The kernel's largest eigenvalues, in falling order. It holds no more of the matrix than the memory
    /// limit allows.
    ///
    /// Those that cannot be told from rounding are left out, so there may be fewer than `count`. They are
    /// below 10⁻¹⁰ of the largest, or below 10⁻⁴ of it in a job too large to be done again in f64. So are those that
    /// a sketch's noise would raise by over a tenth.
    pub fn spectrum(&self, count: usize) -> Result<Vec<f64>> {
        Ok(self.leading(count)?.values.clone())
    }

    /// The same eigenvalues, with their eigenvectors. Gradient descent learns the first of these patterns fastest.
    pub fn eigenvectors(&self, count: usize) -> Result<Eigenvectors> {
        let found = self.leading(count)?;
        let leading = found.vectors.slice(s![..found.values.len(), ..]);
        let mut vectors = match found.is_by_parameters {
            // If v is an eigenvector of GᵀG, then G v is one of G Gᵀ.
            true => self.run(|pairs| moments::project(pairs, leading))? * self.relative_lengths().insert_axis(Axis(1)),
            false => leading.t().as_standard_layout().into_owned(),
        };
        for mut vector in vectors.columns_mut() {
            let largest = vector.fold(0.0, |largest: f64, &x| if x.abs() > largest.abs() { x } else { largest });
            vector /= vector.dot(&vector).sqrt().copysign(largest);
        }
        Ok(Eigenvectors { values: found.values.clone(), vectors })
    }

    /// As shares of the greatest, whose squares cannot overflow.
    fn relative_lengths(&self) -> Array1<f64> {
        &aview1(self.gradient_norms()) / Extremes::of(self.gradient_norms()).greatest
    }

    fn leading(&self, count: usize) -> Result<Arc<Spectrum>> {
        ensure!(
            (1..=MAX_VECTORS).contains(&count),
            "{count} eigenvalues were asked for; the limits are 1 and {MAX_VECTORS}"
        );
        ensure!(self.is_one_set(), "a spectrum needs the same points on both sides");
        if let Some(known) = self.kept.get(&Key::Spectrum(count)) {
            return Ok(known);
        }
        let found = self.eigenpairs(count)?;
        let bytes = found.vectors.len() * size_of::<f64>();
        Ok(self.kept.insert(Key::Spectrum(count), found, bytes))
    }

    fn eigenpairs(&self, count: usize) -> Result<Spectrum> {
        let unit = Extremes::of(self.gradient_norms()).greatest;
        let (lengths, vectors) = (self.relative_lengths(), 2 * (count + 8));
        let found = if self.is_quicker_by_parameters(vectors, PRODUCTS) {
            self.by_parameters(&lengths, count)?
        } else {
            let (found, size) = (self.by_pairs(&lengths, count)?, moments::gradient_size(self.pairs()) as f64);
            // The eigenvectors' basis is what takes the memory.
            let fits = 100.0 * size * vectors as f64 <= self.pairs().limits().memory.max(1 << 24) as f64;
            let is_quick = PRODUCTS * size * vectors as f64 * (lengths.len() + 8 * vectors) as f64 <= SECOND_TRY;
            let is_short = found.values.len() < count.min(lengths.len()) && self.ran().backend != Backend::Reference;
            if is_short && fits && is_quick && self.sketch().is_none() {
                self.by_parameters(&lengths, count)?
            } else {
                found
            }
        };
        let least = self.sketch().map_or(0.0, Sketch::least_eigenvalue);
        let values = found.values.iter().map(|value| value * unit * unit).take(lengths.len());
        Ok(Spectrum { values: values.filter(|&value| value >= least).collect(), ..found })
    }

    /// From the gradients' second moment, which has the kernel's eigenvalues. Its products are in f64.
    fn by_parameters(&self, lengths: &Array1<f64>, count: usize) -> Result<Spectrum> {
        let found = eigen::leading(moments::gradient_size(self.pairs()), count, [TOLERANCE, NOISE[1]], |vectors| {
            let weigh = |points: Range<usize>, gradients: &Array2<f64>| {
                vectors.dot(&gradients.t()) * lengths.slice(s![points]).pow2()
            };
            self.run(|pairs| moments::combine(pairs, vectors.nrows(), weigh))
        })?;
        Ok(Spectrum { is_by_parameters: true, ..resolved(found, NOISE[1])? })
    }

    fn by_pairs(&self, lengths: &Array1<f64>, count: usize) -> Result<Spectrum> {
        let noise = NOISE[usize::from(self.ran().backend == Backend::Reference)];
        let kept = (self.pairs().strip() >= lengths.len()).then(|| self.matrix(Measure::Cosine)).transpose()?;
        let found = eigen::leading(lengths.len(), count, [TOLERANCE, noise], |vectors| {
            Ok(self.cosines_times((&vectors * lengths).view(), kept.as_ref())? * lengths)
        })?;
        resolved(found, noise)
    }

    /// Each row of `vectors` times the cosines, which are made strip by strip unless they were `kept`.
    fn cosines_times(&self, vectors: ArrayView2<f64>, kept: Option<&Matrix>) -> Result<Array2<f64>> {
        const SHARE: usize = 128;
        let (mut images, mut done, narrow) = (Array2::zeros(vectors.dim()), 0, vectors.mapv(|x| x as f32));
        let mut take = |strip: &Matrix| {
            let shares = images.slice_mut(s![.., done..done + strip.dim().0]).into_axis_chunks_iter_mut(Axis(1), SHARE);
            Vec::from_iter(shares).into_par_iter().enumerate().for_each(|(index, mut share)| {
                let rows = s![SHARE * index..SHARE * index + share.ncols(), ..];
                match strip {
                    Matrix::F32(strip) => share.assign(&strip.slice(rows).dot(&narrow.t()).t().mapv(f64::from)),
                    Matrix::F64(strip) => share.assign(&vectors.dot(&strip.slice(rows).t())),
                }
            });
            done += strip.dim().0;
            self.pairs().watch().check()
        };
        match kept {
            Some(whole) => take(whole)?,
            None => self.strips(Measure::Cosine, take)?,
        }
        Ok(images)
    }
}

fn resolved(found: eigen::Leading, noise: f64) -> Result<Spectrum> {
    let eigen::Eigenpairs { values, vectors } = found.pairs;
    ensure!(
        found.settled == values.len(),
        "only the {} largest eigenvalues settled, since the next lie too close together; ask for fewer or for more",
        found.settled
    );
    let values = values.iter().copied().take_while(|&value| value > CLEARANCE * noise * values[0]).collect();
    Ok(Spectrum { values, vectors, is_by_parameters: false })
}

//! The matrix's products with a few vectors, and the averages by class that follow from them.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::Map;
use crate::engine::pairs::Extremes;
use crate::engine::{Matrix, Measure, moments};
use crate::error::{Result, ensure};
use crate::labels::Labels;

/// The most eigenvalues, and the most classes.
pub(super) const MAX_VECTORS: usize = 500;

impl Map<'_> {
    /// The measure's mean over each two classes' pairs, without a point's own. Row = the class trained at.
    pub fn class_averages(&self, measure: Measure, labels: &Labels) -> Result<Array2<f64>> {
        let (lengths, classes, of_points) = (self.gradient_norms(), labels.classes.len(), &labels.of_points);
        ensure!(of_points.len() == lengths.len(), "there are {} labels for {} points", of_points.len(), lengths.len());
        ensure!(classes <= MAX_VECTORS, "there are {classes} classes, and averages are taken of {MAX_VECTORS} at most");
        // For each class, its members' scales as trained at or as felt at.
        let members = |side: usize, points: Range<usize>| {
            let scale =
                |class, point: usize| if of_points[point] == class { measure.scale(lengths[point])[side] } else { 0.0 };
            Array2::from_shape_fn((classes, points.len()), |(class, index)| scale(class, points.start + index))
        };
        let mut sums = if self.is_quicker_by_parameters(2 * classes, 1.0)? {
            let [trained, felt] = [0, 1]
                .map(|side| self.run(|pairs| moments::combine(pairs, classes, |points, _| members(side, points))));
            trained?.dot(&felt?.t())
        } else {
            let [trained, felt] = [0, 1].map(|side| members(side, 0..lengths.len()));
            let units = felt.map_axis(Axis(1), |row| Extremes::of(row).greatest).insert_axis(Axis(1));
            trained.dot(&(self.cosines_times((felt / &units).view(), None)? * units).t())
        };
        zip(of_points, lengths)
            .for_each(|(&class, &length)| sums[[class, class]] -= measure.value(1.0, length, length));
        let counts = Array1::from_iter(labels.counts().into_iter().map(|count| count as f64));
        let pairs = &counts.view().insert_axis(Axis(1)) * &counts - Array2::from_diag(&counts);
        Ok((sums / pairs).mapv_into(|mean| if mean.is_finite() { mean } else { f64::NAN }))
    }

    /// Whether so many passes, each with so many vectors, take less time through the parameters than through the pairs.
    pub(super) fn is_quicker_by_parameters(&self, vectors: usize, passes: f64) -> Result<bool> {
        let (pairs, points) = (self.pairs(), self.gradient_norms().len());
        ensure!(pairs.lengths().len() == 1, "a spectrum and averages by class need the same points on both sides");
        let made = if pairs.strip() >= points { 0.5 } else { passes };
        let by_pairs = points as f64 * (made * pairs.pair_cost() + passes * vectors as f64);
        Ok(passes * moments::SLOWNESS * ((moments::gradient_size(pairs) * (vectors + 8)) as f64) < by_pairs)
    }

    /// Each row of `vectors` times the cosines, which are made strip by strip unless they were `kept`.
    pub(super) fn cosines_times(&self, vectors: ArrayView2<f64>, kept: Option<&Matrix>) -> Result<Array2<f64>> {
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

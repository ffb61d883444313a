//! What follows from the matrix's products with a few vectors: its spectrum, and its averages by class.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};
use rayon::prelude::*;

use super::Map;
use crate::engine::pairs::Extremes;
use crate::engine::{Matrix, Measure, eigen, moments};
use crate::error::{Result, ensure};
use crate::labels::Labels;

/// The most eigenvalues, and the most classes.
const MAX_VECTORS: usize = 500;

/// About as many products as the leading eigenvalues take.
const PRODUCTS: f64 = 8.0;

/// The cosines as something to multiply by.
enum Cosines {
    /// Through the parameters' space.
    Factored,
    /// Small enough to keep.
    Kept(Matrix),
    /// Made again for each product, strip by strip.
    Streamed,
}

impl Map<'_> {
    /// The kernel's largest eigenvalues, in falling order. It holds no more of the matrix than the memory limit allows.
    pub fn spectrum(&self, count: usize) -> Result<Vec<f64>> {
        ensure!(
            (1..=MAX_VECTORS).contains(&count),
            "{count} eigenvalues were asked for; the limits are 1 and {MAX_VECTORS}"
        );
        let unit = Extremes::of(self.gradient_norms()).greatest;
        let (lengths, cosines) = (&aview1(self.gradient_norms()) / unit, self.cosines(count + 8, PRODUCTS)?);
        let times = |vectors: ArrayView2<f64>| Ok(self.times(&cosines, (&vectors * &lengths).view())? * &lengths);
        let found = eigen::leading(lengths.len(), count, [1e-3, 1e-6], times)?;
        Ok(found.values.iter().map(|value| value * unit * unit).collect())
    }

    /// The measure's mean over each two classes' pairs, without a point's own. Row = the class trained at.
    pub fn class_averages(&self, measure: Measure, labels: &Labels) -> Result<Array2<f64>> {
        let (lengths, classes) = (self.gradient_norms(), labels.classes.len());
        ensure!(
            labels.of_points.len() == lengths.len(),
            "there are {} labels for {} points",
            labels.of_points.len(),
            lengths.len()
        );
        ensure!(classes <= MAX_VECTORS, "there are {classes} classes, and averages are taken of {MAX_VECTORS} at most");
        let [trained, felt] = [0, 1].map(|side| {
            let scale = |(class, point): (usize, usize)| {
                if labels.of_points[point] == class { measure.scale(lengths[point])[side] } else { 0.0 }
            };
            Array2::from_shape_fn((classes, lengths.len()), scale)
        });
        let units = felt.map_axis(Axis(1), |row| Extremes::of(row).greatest).insert_axis(Axis(1));
        let own_and_others = self.times(&self.cosines(classes, 1.0)?, (&felt / &units).view())? * units;
        let counts = Array1::from_iter(labels.counts().into_iter().map(|count| count as f64));
        let pairs = &counts.view().insert_axis(Axis(1)) * &counts - Array2::from_diag(&counts);
        let means = trained.dot(&(own_and_others - felt).t()) / &pairs;
        Ok(means.mapv_into(|mean| if mean.is_finite() { mean } else { f64::NAN }))
    }

    /// The quickest way to take so many products with so many vectors.
    fn cosines(&self, vectors: usize, products: f64) -> Result<Cosines> {
        ensure!(
            self.pairs().lengths().len() == 1,
            "a spectrum and averages by class need the same points on both sides"
        );
        let (pairs, points) = (self.pairs(), self.gradient_norms().len());
        let fits = pairs.strip() >= points;
        let made = if fits { 0.5 } else { products };
        let by_pairs = points as f64 * (made * pairs.pair_cost() + 2.0 * products * vectors as f64);
        let by_factors = products * 2.0 * moments::SLOWNESS * (moments::gradient_size(pairs) * (vectors + 8)) as f64;
        Ok(match () {
            () if by_factors < by_pairs => Cosines::Factored,
            () if fits => Cosines::Kept(self.matrix(Measure::Cosine)?),
            () => Cosines::Streamed,
        })
    }

    fn times(&self, cosines: &Cosines, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (mut images, mut done) = (Array2::zeros(vectors.dim()), 0);
        let narrow = vectors.mapv(|x| x as f32);
        let mut take = |strip: &Matrix| {
            let shares = Vec::from_iter(
                images.slice_mut(s![.., done..done + strip.dim().0]).into_axis_chunks_iter_mut(Axis(1), 128),
            );
            shares.into_par_iter().enumerate().for_each(|(index, mut share)| {
                let rows = s![128 * index..128 * index + share.ncols(), ..];
                match strip {
                    Matrix::F32(strip) => share.assign(&strip.slice(rows).dot(&narrow.t()).t().mapv(f64::from)),
                    Matrix::F64(strip) => share.assign(&vectors.dot(&strip.slice(rows).t())),
                }
            });
            done += strip.dim().0;
            self.pairs().watch().check()
        };
        match cosines {
            Cosines::Factored => return self.run(|pairs| moments::times(pairs, vectors)),
            Cosines::Kept(whole) => take(whole)?,
            Cosines::Streamed => self.strips(Measure::Cosine, take)?,
        }
        Ok(images)
    }
}

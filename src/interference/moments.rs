//! Sums over all pairs of a set, taken in the parameters' space, and so in time linear in the points.
//!
//! With the unit gradients as the rows of G, the cosines are C = G Gᵀ. A row's Σ w C² is then
//! gᵀ (Gᵀ diag(w) G) g, and that moment has the kernel's eigenvalues. The devices make the factors; these sums cancel, and are done in f64.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, aview1, s};
use rayon::prelude::*;

use super::kept::Key;
use super::map::Map;
use crate::compile::block::Block;
use crate::engine::Measure;
use crate::engine::pairs::scales::Extremes;
use crate::engine::pairs::view::{Sums, View};
use crate::engine::pairs::{F64_COST, Pairs};
use crate::error::Result;
use crate::ranges::pieces;

/// The points that one thread multiplies at a time.
const CHUNK: usize = 256;

/// The most partial sums. Their number depends on the job alone, and so does the result.
const PARTS: usize = 16;

impl Map<'_> {
    /// Whether a measure's sums of squares had better be taken here: no pass has found them, and
    /// here they take less time and fit the memory.
    pub(super) fn is_quicker_by_moments(&self, measure: Measure) -> bool {
        let (pairs, lengths) = (self.pairs(), self.gradient_norms());
        let size = gradient_size(pairs) as f64;
        let is_quicker = 2.0 * F64_COST * size * size < 0.5 * lengths.len() as f64 * pairs.pair_cost();
        let fits = 32.0 * size * size < pairs.limits().memory as f64;
        let is_possible = || self.is_one_set() && Extremes::of(lengths).check().is_ok();
        let has = |key| self.kept.has(&key);
        is_quicker && fits && is_possible() && (has(Key::Moments(measure)) || !has(Key::View(View::Sums(measure))))
    }

    /// Whether so many passes, each with so many vectors, take less time here than through the pairs.
    pub(super) fn is_quicker_by_parameters(&self, vectors: usize, passes: f64) -> bool {
        let (pairs, points) = (self.pairs(), self.dim().0);
        let made = if pairs.strip() >= points { 0.5 } else { passes };
        let by_pairs = points as f64 * (made * pairs.pair_cost() + passes * vectors as f64);
        let size = gradient_size(pairs) as f64;
        // The eigenvectors' basis is what takes the memory.
        let fits = 100.0 * size * vectors as f64 <= pairs.limits().memory.max(1 << 24) as f64;
        fits && passes * F64_COST * size * ((vectors + 8) as f64) < by_pairs
    }

    /// Each point's sums of the measure. Only [`Sums::caused`] can be had this way.
    pub(super) fn sums_by_moments(&self, measure: Measure) -> Result<Arc<Vec<Sums>>> {
        let lengths = self.gradient_norms();
        self.kept.get_or(Key::Moments(measure), lengths.len() * size_of::<Sums>(), || {
            // In units of the greatest length, no square overflows.
            let unit = Extremes::of(lengths).greatest;
            let scale = |length: &f64, side: usize| measure.scale(length / unit)[side];
            let weights: Vec<_> = lengths.iter().map(|length| scale(length, 1).powi(2)).collect();
            let sums = self.run(|pairs| weighted_squares(pairs, &weights))?;
            let restore = measure.value(1.0, unit, unit);
            let caused = zip(sums, lengths).map(|(sum, length)| sum * (scale(length, 0) * restore).powi(2));
            Ok(caused.map(|caused| Sums { caused, ..Sums::default() }).collect())
        })
    }
}

/// The numbers in a point's gradient when its factors are multiplied out. If they cannot be, it is more than any job takes.
pub(super) fn gradient_size(pairs: &dyn Pairs) -> usize {
    let size = |block: &Block| block.sensitivities.len() * block.inputs.as_ref().map_or(1, Range::len);
    pairs.blocks().map_or(1 << 50, |blocks| blocks.iter().map(size).sum())
}

/// For each point of the first set, Σ `weights` × cosine² over the others.
fn weighted_squares(pairs: &dyn Pairs, weights: &[f64]) -> Result<Vec<f64>> {
    let moment = combine(pairs, gradient_size(pairs), |points, gradients| &gradients.t() * &aview1(&weights[points]))?;
    let mut sums = Vec::with_capacity(weights.len());
    each_batch(pairs, |chunks, gradients_of| {
        let of_chunk = |points: &Range<usize>| {
            let gradients = gradients_of(points)?;
            let images = gradients.dot(&moment);
            let others = |(row, weight): (usize, &f64)| {
                let (own, image) = (gradients.row(row), images.row(row));
                (own.dot(&image) - weight * own.dot(&own).powi(2)).max(0.0)
            };
            Ok(Vec::from_iter(weights[points.clone()].iter().enumerate().map(others)))
        };
        sums.extend(chunks.par_iter().map(of_chunk).collect::<Result<Vec<_>>>()?.into_iter().flatten());
        Ok(())
    })?;
    Ok(sums)
}

/// So many weighted sums of the unit gradients, one to a row. `weigh` gives each sum's weights for
/// a run of points, from those and their gradients.
pub(super) fn combine(
    pairs: &dyn Pairs,
    sums: usize,
    weigh: impl Fn(Range<usize>, &Array2<f64>) -> Array2<f64> + Sync,
) -> Result<Array2<f64>> {
    let shape = (sums, gradient_size(pairs));
    let count = (pairs.limits().memory / 4 / (shape.0 * shape.1 * size_of::<f64>())).clamp(1, PARTS);
    let mut parts = vec![Array2::zeros(shape); count];
    each_batch(pairs, |chunks, gradients_of| {
        parts.par_iter_mut().enumerate().try_for_each(|(index, part)| {
            for points in chunks.iter().skip(index).step_by(count) {
                let gradients = gradients_of(points)?;
                general_mat_mul(1.0, &weigh(points.clone(), &gradients), &gradients, 1.0, part);
            }
            Ok(())
        })
    })?;
    Ok(parts.into_iter().reduce(|sum, part| sum + part).expect("there is a part"))
}

/// Each point's unit gradient times each of the `directions`, with a row for each point.
pub(super) fn project(pairs: &dyn Pairs, directions: ArrayView2<f64>) -> Result<Array2<f64>> {
    let mut products = Array2::zeros((pairs.lengths()[0].len(), directions.nrows()));
    each_batch(pairs, |chunks, gradients_of| {
        let of_chunks = chunks.par_iter().map(|points| Ok(gradients_of(points)?.dot(&directions.t())));
        for (points, own) in zip(chunks, of_chunks.collect::<Result<Vec<_>>>()?) {
            products.slice_mut(s![points.clone(), ..]).assign(&own);
        }
        Ok(())
    })?;
    Ok(products)
}

/// Gives a run of points' unit gradients, one to a row.
type Gradients<'a> = &'a (dyn Fn(&Range<usize>) -> Result<Array2<f64>> + Sync);

/// Visits each batch as runs of points whose gradients take 8 MB at most.
fn each_batch(pairs: &dyn Pairs, mut visit: impl FnMut(&[Range<usize>], Gradients) -> Result<()>) -> Result<()> {
    let (size, blocks) = (gradient_size(pairs), pairs.blocks().expect("the factors can be multiplied out"));
    pairs.watch().begin("summing", pairs.lengths()[0].len());
    pairs.each_batch(&mut |batch, factors| {
        let gradients_of = |points: &Range<usize>| {
            pairs.watch().advance(points.len())?;
            Ok(multiply_out(
                factors.widened(points.start - batch.start..points.end - batch.start).view(),
                &blocks,
                size,
            ))
        };
        visit(&Vec::from_iter(pieces(batch.clone(), ((1 << 20) / size).clamp(1, CHUNK))), &gradients_of)
    })
}

fn multiply_out(factors: ArrayView2<f64>, blocks: &[Block], size: usize) -> Array2<f64> {
    let mut values = Vec::with_capacity(factors.nrows() * size);
    for row in factors.rows() {
        let row = row.as_slice().expect("the factors are in the standard layout");
        for Block { sensitivities, inputs, .. } in blocks {
            match inputs {
                Some(inputs) => row[sensitivities.clone()]
                    .iter()
                    .for_each(|d| values.extend(row[inputs.clone()].iter().map(|a| d * a))),
                None => values.extend(&row[sensitivities.clone()]),
            }
        }
    }
    Array2::from_shape_vec((factors.nrows(), size), values).expect("the size is that of the blocks")
}

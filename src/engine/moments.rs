//! Sums over all pairs of a set, taken in the parameters' space, and so in time linear in the points.
//!
//! With the unit gradients as the rows of G, the cosines are C = G Gᵀ. A row's Σ w C² is then
//! gᵀ (Gᵀ diag(w) G) g, and that moment has the kernel's eigenvalues. The devices make the factors; these sums cancel, and are done in f64.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, aview1};
use rayon::prelude::*;

use super::pairs::Pairs;
use super::stages::{Block, pieces};
use crate::error::Result;

/// The points that one thread multiplies at a time.
const CHUNK: usize = 256;

/// The most partial sums. Their number depends on the job alone, and so does the result.
const PARTS: usize = 16;

/// A multiply-add here takes about as long as this many in a CPU's tile.
pub(crate) const SLOWNESS: f64 = 5.0;

/// The numbers in a point's gradient when its factors are multiplied out.
pub(crate) fn gradient_size(pairs: &dyn Pairs) -> usize {
    pairs.blocks().iter().map(|block| block.sensitivities.len() * block.inputs.as_ref().map_or(1, Range::len)).sum()
}

/// For each point of the first set, Σ `weights` × cosine² over the others.
pub(crate) fn weighted_squares(pairs: &dyn Pairs, weights: &[f64]) -> Result<Vec<f64>> {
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
pub(crate) fn combine(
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

/// Gives a run of points' unit gradients, one to a row.
type Gradients<'a> = &'a (dyn Fn(&Range<usize>) -> Result<Array2<f64>> + Sync);

/// Visits each batch as runs of points whose gradients take 8 MB at most.
fn each_batch(pairs: &dyn Pairs, mut visit: impl FnMut(&[Range<usize>], Gradients) -> Result<()>) -> Result<()> {
    let (size, blocks) = (gradient_size(pairs), pairs.blocks());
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
        for Block { sensitivities, inputs } in blocks {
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

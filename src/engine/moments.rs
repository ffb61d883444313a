//! Sums over all pairs of a set, taken in the parameters' space, and so in time linear in the points.
//!
//! With the unit gradients as the rows of G, the cosines are C = G Gᵀ. So C v = G (Gᵀ v), and a row's
//! Σ w C² is gᵀ (Gᵀ diag(w) G) g. The devices make the factors; these sums cancel, and are done in f64.

use std::iter::zip;
use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, aview1, s};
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
    let (size, blocks) = (gradient_size(pairs), pairs.blocks());
    pairs.watch().begin("summing", 2 * weights.len());
    let moment = sum(pairs, (size, size), |points, factors, moment| {
        let gradients = multiply_out(factors, &blocks, size);
        let weighted = &gradients * &aview1(&weights[points]).insert_axis(Axis(1));
        general_mat_mul(1.0, &weighted.t(), &gradients, 1.0, moment);
    })?;
    each(pairs, |points, factors| {
        let gradients = multiply_out(factors, &blocks, size);
        let images = gradients.dot(&moment);
        let others = |((g, image), weight): ((ndarray::ArrayView1<f64>, ndarray::ArrayView1<f64>), &f64)| {
            (g.dot(&image) - weight * g.dot(&g).powi(2)).max(0.0)
        };
        zip(zip(gradients.rows(), images.rows()), &weights[points]).map(others).collect()
    })
}

/// The first set's cosines times each row of `vectors`.
pub(crate) fn times(pairs: &dyn Pairs, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
    let ((count, points), blocks) = (vectors.dim(), pairs.blocks());
    let size = gradient_size(pairs);
    pairs.watch().begin("multiplying", 2 * points);
    let pulled = sum(pairs, (count, size), |points, factors, pulled| {
        general_mat_mul(1.0, &vectors.slice(s![.., points]), &multiply_out(factors, &blocks, size), 1.0, pulled);
    })?;
    let images =
        each(pairs, |_, factors| multiply_out(factors, &blocks, size).dot(&pulled.t()).iter().copied().collect())?;
    Ok(Array2::from_shape_vec((points, count), images).expect("each point has a row").reversed_axes())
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

/// The points at a time whose gradients take 8 MB at most.
fn chunk(pairs: &dyn Pairs) -> usize {
    ((1 << 20) / gradient_size(pairs)).clamp(1, CHUNK)
}

/// What `add` gathers from every chunk of points and their factors.
fn sum(
    pairs: &dyn Pairs,
    shape: (usize, usize),
    add: impl Fn(Range<usize>, ArrayView2<f64>, &mut Array2<f64>) + Sync,
) -> Result<Array2<f64>> {
    let count = (pairs.limits().memory / 4 / (shape.0 * shape.1 * size_of::<f64>())).clamp(1, PARTS);
    let (mut parts, chunk) = (vec![Array2::zeros(shape); count], chunk(pairs));
    pairs.each_batch(&mut |points, factors| {
        parts.par_iter_mut().enumerate().try_for_each(|(index, part)| {
            pieces(0..points.len(), chunk).skip(index).step_by(count).try_for_each(|rows| {
                add(points.start + rows.start..points.start + rows.end, factors.widened(rows.clone()).view(), part);
                pairs.watch().advance(rows.len())
            })
        })
    })?;
    Ok(parts.into_iter().reduce(|sum, part| sum + part).expect("there is a part"))
}

/// What `make` gives for every chunk, end to end.
fn each(pairs: &dyn Pairs, make: impl Fn(Range<usize>, ArrayView2<f64>) -> Vec<f64> + Sync) -> Result<Vec<f64>> {
    let mut all = Vec::new();
    pairs.each_batch(&mut |points, factors| {
        let of_chunk = |rows: Range<usize>| {
            pairs.watch().advance(rows.len())?;
            Ok(make(points.start + rows.start..points.start + rows.end, factors.widened(rows).view()))
        };
        let chunks = Vec::from_iter(pieces(0..points.len(), chunk(pairs)));
        all.extend(chunks.into_par_iter().map(of_chunk).collect::<Result<Vec<_>>>()?.into_iter().flatten());
        Ok(())
    })?;
    Ok(all)
}

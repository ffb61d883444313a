//! The leading eigenvalues of a matrix that is known only by its products: block Lanczos with thick restarts.

use nalgebra::DMatrix;
use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::error::Result;

/// The vectors beyond those wanted. They part the wanted eigenvalues from the rest.
const GUARDS: usize = 8;

/// The blocks in the basis before it is cut back, and after.
const BLOCKS: (usize, usize) = (4, 2);

const MAX_PRODUCTS: usize = 200;

/// The largest eigenvalues in falling order, and an eigenvector for each, one to a row.
pub(crate) struct Eigenpairs {
    pub values: Array1<f64>,
    pub vectors: Array2<f64>,
}

/// What the iteration found.
pub(crate) struct Leading {
    pub pairs: Eigenpairs,
    /// How many of them, from the first, are within the tolerance.
    pub settled: usize,
}

/// Of a symmetric matrix with no negative eigenvalue. `times` multiplies rows by it.
///
/// It stops when each residual is within `tolerance` of its eigenvalue, or within `noise` of the largest.
pub(crate) fn leading(
    size: usize,
    count: usize,
    [tolerance, noise]: [f64; 2],
    mut times: impl FnMut(ArrayView2<f64>) -> Result<Array2<f64>>,
) -> Result<Leading> {
    let (count, block) = (count.min(size), (count + GUARDS).min(size));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut fresh = Array2::from_shape_simple_fn((block, size), || rng.random_range(-1.0..1.0));
    let (mut basis, mut images) = (Array2::zeros((0, size)), Array2::zeros((0, size)));
    let (mut values, mut settled) = (Array1::zeros(0), 0);
    for _ in 0..MAX_PRODUCTS {
        fresh = orthonormal(fresh, basis.view());
        if fresh.is_empty() {
            break;
        }
        (basis, images) = (concatenate![Axis(0), basis, fresh], concatenate![Axis(0), images, times(fresh.view())?]);
        let small = dense(basis.dot(&images.t()).view());
        let kept = if basis.nrows() >= BLOCKS.0 * block { BLOCKS.1 * block } else { basis.nrows() };
        let rotation = small.vectors.slice(s![..kept, ..]);
        (basis, images, values) = (rotation.dot(&basis), rotation.dot(&images), small.values);

        fresh = &images.slice(s![..block, ..])
            - &basis.slice(s![..block, ..]) * &values.slice(s![..block, ndarray::NewAxis]);
        let is_settled =
            |&index: &usize| fresh.row(index).pow2().sum().sqrt() <= tolerance * values[index] + noise * values[0];
        settled = (0..count).take_while(is_settled).count();
        if settled == count {
            break;
        }
    }
    let values = values.slice(s![..count]).mapv(|value| value.max(0.0));
    Ok(Leading { pairs: Eigenpairs { values, vectors: basis.slice_move(s![..count, ..]) }, settled })
}

/// All eigenpairs of a small matrix that is symmetric but for rounding.
pub(crate) fn dense(matrix: ArrayView2<f64>) -> Eigenpairs {
    let size = matrix.nrows();
    let found = DMatrix::from_fn(size, size, |i, j| matrix[[i, j]].midpoint(matrix[[j, i]])).symmetric_eigen();
    let mut order: Vec<_> = (0..size).collect();
    order.sort_by(|&a, &b| found.eigenvalues[b].total_cmp(&found.eigenvalues[a]));
    Eigenpairs {
        values: order.iter().map(|&index| found.eigenvalues[index]).collect(),
        vectors: Array2::from_shape_fn((size, size), |(row, column)| found.eigenvectors[(column, order[row])]),
    }
}

/// Orthonormal rows that span what `rows` add to the basis. Once is not enough for rows that add little.
fn orthonormal(mut rows: Array2<f64>, basis: ArrayView2<f64>) -> Array2<f64> {
    for mut row in rows.rows_mut() {
        row /= row.dot(&row).sqrt().max(f64::MIN_POSITIVE);
    }
    for _ in 0..2 {
        rows -= &rows.dot(&basis.t()).dot(&basis);
        let Eigenpairs { values, vectors } = dense(rows.dot(&rows.t()).view());
        let rank = values.iter().take_while(|&&value| value > 1e-12).count();
        rows = (&vectors.slice(s![..rank, ..]) / &values.slice(s![..rank, ndarray::NewAxis]).sqrt()).dot(&rows);
        if rank == 0 {
            break;
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eigenvalues_that_do_not_settle_are_counted_apart() {
        // One stands out, and the rest are a millionth apart.
        let diagonal = Array1::from_shape_fn(20_000, |index| if index == 0 { 2.0 } else { 1.0 - 1e-6 * index as f64 });
        let find = |tolerance| leading(20_000, 2, [tolerance, 0.0], |rows| Ok(&rows * &diagonal)).unwrap().settled;
        assert_eq!([find(1e-3), find(1e-13)], [2, 1]);
    }
}

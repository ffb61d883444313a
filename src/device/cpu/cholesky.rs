//! Linear algebra in f64 for systems of some dozens of unknowns, where a general library spends
//! longer in setting up than in multiplying.

use std::iter::zip;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::compile::block::Block;

/// The columns that are worked on together, and the length to which columns are padded.
const BLOCK: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Aligned([f64; BLOCK]);

/// A matrix, column after column.
///
/// Operations take the `rows` that are in use. These end on a block's edge, and zeros pad them at
/// the front, where a triangle is thinnest.
#[derive(Clone)]
pub(crate) struct Columns {
    storage: Vec<Aligned>,
    stride: usize,
}

impl Columns {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = rows.next_multiple_of(BLOCK);
        Self { storage: vec![Aligned::zeroed(); stride / BLOCK * (columns + BLOCK).next_multiple_of(BLOCK)], stride }
    }

    #[inline(always)]
    pub fn column(&self, index: usize) -> &[f64] {
        &bytemuck::cast_slice(&self.storage)[index * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn column_mut(&mut self, index: usize) -> &mut [f64] {
        &mut bytemuck::cast_slice_mut(&mut self.storage)[index * self.stride..][..self.stride]
    }

    /// Σₖ `self[row.., k]` × `self[first + j, k]` over these columns k, for each j below `WIDTH`.
    #[inline(always)]
    fn products<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        columns: Range<usize>,
        row: usize,
        first: usize,
    ) -> [S::f64s; WIDTH] {
        let values: &[f64] = bytemuck::cast_slice(&self.storage);
        let (mut sums, mut rest) =
            ([S::f64s::splat(simd, 0.0); WIDTH], &values[columns.start * self.stride..columns.end * self.stride]);
        while let Some(column) = rest.split_off(..self.stride) {
            let down = load(simd, column, row);
            for (sum, &across) in zip(&mut sums, &column[first..][..WIDTH]) {
                *sum = down.mul_add(across, *sum);
            }
        }
        sums
    }

    /// Writes the lower half of Σ (D Dᵀ) ∘ (A Aᵀ), where each term names D's columns and A's.
    #[inline(always)]
    pub fn gram<S: Simd>(&self, simd: S, terms: &[Block], rows: &Range<usize>, out: &mut Self) {
        for column in 0..rows.start {
            out.column_mut(column).fill(0.0);
        }
        let whole = rows.start.next_multiple_of(BLOCK);
        for column in rows.start..whole {
            self.gram_columns::<S, 1>(simd, terms, column, 0..rows.end, out);
        }
        for first in (whole..rows.end).step_by(BLOCK) {
            self.gram_columns::<S, BLOCK>(simd, terms, first, first..rows.end, out);
        }
    }

    #[inline(always)]
    fn gram_columns<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        terms: &[Block],
        first: usize,
        rows: Range<usize>,
        out: &mut Self,
    ) {
        for row in rows.step_by(S::f64s::LEN) {
            let mut totals = [S::f64s::splat(simd, 0.0); WIDTH];
            for Block { sensitivities, inputs, .. } in terms {
                let own = self.products::<S, WIDTH>(simd, sensitivities.clone(), row, first);
                let others = match inputs {
                    Some(inputs) => self.products(simd, inputs.clone(), row, first),
                    None => [S::f64s::splat(simd, 1.0); WIDTH],
                };
                for (total, (own, other)) in zip(&mut totals, zip(own, others)) {
                    *total = own.mul_add(other, *total);
                }
            }
            for (j, total) in totals.into_iter().enumerate() {
                store::<S>(total, out.column_mut(first + j), row);
            }
        }
    }

    /// Becomes the Cholesky factor of `matrix` + diag(`ridge`), with the reciprocals of its diagonal
    /// in `pivots`. Only lower halves count. False if that is not positive definite.
    #[inline(always)]
    pub fn factor<S: Simd>(
        &mut self,
        simd: S,
        matrix: &Self,
        ridge: &[f64],
        rows: &Range<usize>,
        pivots: &mut [f64],
    ) -> bool {
        for first in (0..rows.end).step_by(BLOCK) {
            for row in (first..rows.end).step_by(S::f64s::LEN) {
                for (j, earlier) in
                    self.products::<S, BLOCK>(simd, rows.start.min(first)..first, row, first).into_iter().enumerate()
                {
                    store::<S>(load(simd, matrix.column(first + j), row) - earlier, self.column_mut(first + j), row);
                }
            }
            let own = &mut self.storage[first * self.stride / BLOCK..];
            factor_columns(
                simd,
                own,
                self.stride / BLOCK,
                first / BLOCK..rows.end / BLOCK,
                &ridge[first..],
                &mut pivots[first..],
            );
        }
        pivots[..rows.end].iter().all(|pivot| pivot.is_finite())
    }

    /// Solves L Lᵀ x = b in place, for a factor L and its `pivots`.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, pivots: &[f64], x: &mut [f64]) {
        for first in (0..x.len()).step_by(BLOCK) {
            let (columns, mut own) = (self.columns(first), [0.0; BLOCK]);
            for j in 0..BLOCK {
                own[j] = (0..j).fold(x[first + j], |rest, k| rest - columns[k][first + j] * own[k]) * pivots[first + j];
            }
            x[first..][..BLOCK].copy_from_slice(&own);
            for row in (first + BLOCK..x.len()).step_by(S::f64s::LEN) {
                let mut rest = load(simd, x, row);
                for (column, own) in zip(columns, own) {
                    rest = load(simd, column, row).mul_add(-own, rest);
                }
                store::<S>(rest, x, row);
            }
        }
        for first in (0..x.len()).step_by(BLOCK).rev() {
            let columns = self.columns(first);
            let mut own = dots(simd, columns, x, first + BLOCK);
            for j in (0..BLOCK).rev() {
                own[j] =
                    (j + 1..BLOCK).rev().fold(x[first + j] - own[j], |rest, k| rest - columns[j][first + k] * own[k])
                        * pivots[first + j];
            }
            x[first..][..BLOCK].copy_from_slice(&own);
        }
    }

    /// Adds Σᵢ `weights[i]` × `self[i, l]` × `self[i, r]` to `out`, for each l and then each r.
    #[inline(always)]
    pub fn add_outer<S: Simd>(
        &self,
        simd: S,
        [left, right]: [&Range<usize>; 2],
        weights: &[f64],
        scaled: &mut [f64],
        out: &mut [f64],
    ) {
        // The longer side is taken a block at a time.
        let ((few, next_few), (many, next_many)) = match ((left, right.len()), (right, 1)) {
            (left, right) if left.0.len() > right.0.len() => (right, left),
            sides => sides,
        };
        for (i, column) in few.clone().enumerate() {
            for row in (0..weights.len()).step_by(S::f64s::LEN) {
                store::<S>(load(simd, weights, row) * load(simd, self.column(column), row), scaled, row);
            }
            for first in many.clone().step_by(BLOCK) {
                for (j, sum) in
                    zip(first - many.start..many.len(), dots(simd, self.columns(first), &scaled[..weights.len()], 0))
                {
                    out[i * next_few + j * next_many] += sum;
                }
            }
        }
    }

    #[inline(always)]
    fn columns(&self, first: usize) -> [&[f64]; BLOCK] {
        let mut columns = [&[][..]; BLOCK];
        for (j, column) in columns.iter_mut().enumerate() {
            *column = self.column(first + j);
        }
        columns
    }
}

/// Finishes one block of a factor's columns, which lie `stride` apart. The first of `blocks` is on
/// the diagonal.
#[inline(always)]
fn factor_columns<S: Simd>(
    simd: S,
    own: &mut [Aligned],
    stride: usize,
    blocks: Range<usize>,
    ridge: &[f64],
    pivots: &mut [f64],
) {
    let (mut diagonal, mut inverses) = ([f64x8::splat(simd, 0.0); BLOCK], [0.0; BLOCK]);
    for (j, column) in diagonal.iter_mut().enumerate() {
        *column = f64x8::from_slice(simd, &own[j * stride + blocks.start].0);
    }
    for j in 0..BLOCK {
        // The later columns wait for the division alone, not for the square root too.
        let column = diagonal[j];
        inverses[j] = (column[j] + ridge[j]).recip();
        for later in j + 1..BLOCK {
            diagonal[later] = (column * -column[later]).mul_add(inverses[j], diagonal[later]);
        }
    }
    let roots = f64x8::from_slice(simd, &inverses).sqrt();
    roots.store_slice(&mut pivots[..BLOCK]);
    for j in 0..BLOCK {
        (diagonal[j] * roots[j]).store_slice(&mut own[j * stride + blocks.start].0);
        diagonal[j] *= -inverses[j];
    }
    for block in blocks.skip(1) {
        let mut rest = [f64x8::splat(simd, 0.0); BLOCK];
        for j in 0..BLOCK {
            rest[j] = f64x8::from_slice(simd, &own[j * stride + block].0);
            for earlier in 0..j {
                rest[j] = rest[earlier].mul_add(diagonal[earlier][j], rest[j]);
            }
            (rest[j] * roots[j]).store_slice(&mut own[j * stride + block].0);
        }
    }
}

/// The rows that so many take.
pub(crate) fn padded(rows: usize) -> Range<usize> {
    rows.next_multiple_of(BLOCK) - rows..rows.next_multiple_of(BLOCK)
}

/// Each column's dot product with `x`, from the row `start` on.
#[inline(always)]
fn dots<S: Simd>(simd: S, columns: [&[f64]; BLOCK], x: &[f64], start: usize) -> [f64; BLOCK] {
    let mut sums = [S::f64s::splat(simd, 0.0); BLOCK];
    for row in (start..x.len()).step_by(S::f64s::LEN) {
        for (sum, column) in zip(&mut sums, columns) {
            *sum = load(simd, column, row).mul_add(load(simd, x, row), *sum);
        }
    }
    let mut totals = [0.0; BLOCK];
    for (total, sum) in zip(&mut totals, sums) {
        *total = sum.reduce_sum();
    }
    totals
}

#[inline(always)]
fn load<S: Simd>(simd: S, column: &[f64], row: usize) -> S::f64s {
    S::f64s::from_slice(simd, &column[row..][..S::f64s::LEN])
}

#[inline(always)]
fn store<S: Simd>(value: S::f64s, column: &mut [f64], row: usize) {
    value.store_slice(&mut column[row..][..S::f64s::LEN]);
}

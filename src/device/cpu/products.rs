//! The innermost loop of every matrix product: a few rows by a few vectors, held in registers.

use fearless_simd::prelude::*;

use super::batch::{LANES, Row};

/// `HEIGHT` rows of `VECTORS` vectors, which are three at most.
pub(super) struct Products<S: Simd, const HEIGHT: usize, const VECTORS: usize = 3>(pub [[S::f32s; VECTORS]; HEIGHT]);

/// Whether there are 32 vector registers, and so room for eight rows rather than four.
#[inline(always)]
pub(super) fn tall<S: Simd>() -> bool {
    S::f32s::LEN == 16 || cfg!(target_arch = "aarch64")
}

/// The first lane of each run of so many vectors in a row.
#[inline(always)]
pub(super) fn lanes<S: Simd>(vectors: usize) -> impl Iterator<Item = usize> {
    (0..LANES / (vectors * S::f32s::LEN)).map(move |run| run * vectors * S::f32s::LEN)
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, row: &Row, lane: usize, vector: usize) -> S::f32s {
    S::f32s::from_slice(simd, &row.0[lane + vector * S::f32s::LEN..][..S::f32s::LEN])
}

#[inline(always)]
pub(super) fn store<S: Simd>(value: S::f32s, row: &mut Row, lane: usize, vector: usize) {
    value.store_slice(&mut row.0[lane + vector * S::f32s::LEN..][..S::f32s::LEN]);
}

#[allow(clippy::needless_range_loop, reason = "over iterators, the compiler may move the sums out of the registers")]
impl<S: Simd, const HEIGHT: usize, const VECTORS: usize> Products<S, HEIGHT, VECTORS> {
    /// Σₖ `left[k][first + i]` × `right[k][lane + j]`, for each row i and lane j. Vectors that lie
    /// beyond a panel's `used` lanes are left at 0.
    #[inline(always)]
    pub fn of<const WIDTH: usize>(
        simd: S,
        left: &[[f32; WIDTH]],
        first: usize,
        right: &[Row],
        lane: usize,
        used: usize,
    ) -> Self {
        assert!(first <= WIDTH - HEIGHT);
        let left = &left[..right.len()];
        match used.saturating_sub(lane).div_ceil(S::f32s::LEN).min(VECTORS) {
            0 => Self([[S::f32s::splat(simd, 0.0); VECTORS]; HEIGHT]),
            1 => Self::sum::<1>(simd, right, lane, |k, i| left[k][first + i]),
            2 => Self::sum::<2>(simd, right, lane, |k, i| left[k][first + i]),
            _ => Self::sum::<VECTORS>(simd, right, lane, |k, i| left[k][first + i]),
        }
    }

    /// Σₖ `left(k, i)` × `right[k][lane + j]`, for each row i and each lane j of the first `USED` vectors.
    #[inline(always)]
    pub fn sum<const USED: usize>(simd: S, right: &[Row], lane: usize, left: impl Fn(usize, usize) -> f32) -> Self {
        assert!(lane <= LANES - VECTORS * S::f32s::LEN);
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; HEIGHT];
        for (k, right) in right.iter().enumerate() {
            let right = [load(simd, right, lane, 0), load(simd, right, lane, 1), load(simd, right, lane, VECTORS - 1)];
            for row in 0..HEIGHT {
                let left = S::f32s::splat(simd, left(k, row));
                for vector in 0..USED {
                    sums[row][vector] = left.mul_add(right[vector], sums[row][vector]);
                }
            }
        }
        Self(sums)
    }

    /// Adds what `rows` hold to the products.
    #[inline(always)]
    pub fn add(&mut self, simd: S, rows: &[Row; HEIGHT], lane: usize) {
        for row in 0..HEIGHT {
            for vector in 0..VECTORS {
                self.0[row][vector] += load(simd, &rows[row], lane, vector);
            }
        }
    }

    /// Multiplies the products by what `rows` hold.
    #[inline(always)]
    pub fn multiply(&mut self, simd: S, rows: &[Row; HEIGHT], lane: usize) {
        for row in 0..HEIGHT {
            for vector in 0..VECTORS {
                self.0[row][vector] *= load(simd, &rows[row], lane, vector);
            }
        }
    }

    #[inline(always)]
    pub fn store(&self, rows: &mut [Row; HEIGHT], lane: usize) {
        for row in 0..HEIGHT {
            for vector in 0..VECTORS {
                store::<S>(self.0[row][vector], &mut rows[row], lane, vector);
            }
        }
    }
}

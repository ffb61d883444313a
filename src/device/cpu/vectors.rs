//! A whole row in vector registers, so that arithmetic on rows reads like arithmetic on numbers.

use std::ops::{Add, Mul};

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::batch::Row;

#[derive(Clone, Copy)]
pub(super) struct Vectors<S: Simd>([f32x16<S>; 3]);

/// A line whose vectors come from those of some others.
macro_rules! each {
    (|$($line:ident),+| $vector:expr) => {
        Vectors([{ $(let $line = $line.0[0];)+ $vector }, { $(let $line = $line.0[1];)+ $vector }, { $(let $line = $line.0[2];)+ $vector }])
    };
}

impl<S: Simd> Vectors<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self([f32x16::splat(simd, value); 3])
    }

    #[inline(always)]
    pub fn of(simd: S, row: &Row) -> Self {
        Self([
            f32x16::from_slice(simd, &row.0[..16]),
            f32x16::from_slice(simd, &row.0[16..32]),
            f32x16::from_slice(simd, &row.0[32..]),
        ])
    }

    #[inline(always)]
    pub fn row(self) -> Row {
        bytemuck::cast([self.0[0].to_array(), self.0[1].to_array(), self.0[2].to_array()])
    }

    /// `self` × `factor` + `term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        let own = self;
        each!(|own, factor, term| own.mul_add(factor, term))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        let own = self;
        each!(|own, other| own.max(other))
    }

    /// A bit for each lane, set where `self` is the greater.
    #[inline(always)]
    pub fn above(self, other: Self) -> u64 {
        let [a, b] = [self.0, other.0];
        a[0].simd_gt(b[0]).to_bitmask() | a[1].simd_gt(b[1]).to_bitmask() << 16 | a[2].simd_gt(b[2]).to_bitmask() << 32
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        let own = self;
        each!(|own| own.abs())
    }
}

impl<S: Simd> Add for Vectors<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let own = self;
        each!(|own, other| own + other)
    }
}

impl<S: Simd> Mul for Vectors<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let own = self;
        each!(|own, other| own * other)
    }
}

impl<S: Simd> Mul<f32> for Vectors<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        let own = self;
        each!(|own| own * factor)
    }
}

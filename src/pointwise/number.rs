//! The numbers that the passes run on: plain ones, and pairs that take two points through at once.

use std::ops::{Add, AddAssign, Mul};

/// The same quantity at two points, in one vector register.
pub(crate) type Pair = wide::f64x2;

/// One real number for each point.
pub(crate) trait Number:
    Copy + From<f64> + Add<Output = Self> + Mul<Output = Self> + Mul<f64, Output = Self> + AddAssign
{
    /// Three functions of each point's number.
    fn spread(self, functions: impl Fn(f64) -> [f64; 3]) -> [Self; 3];

    /// Each point's numbers, folded into one.
    fn fold(numbers: &[Self], start: f64, fold: impl Fn(f64, f64) -> f64 + Copy) -> Self;
}

impl Number for f64 {
    #[inline(always)]
    fn spread(self, functions: impl Fn(f64) -> [f64; 3]) -> [Self; 3] {
        functions(self)
    }

    fn fold(numbers: &[Self], start: f64, fold: impl Fn(f64, f64) -> f64 + Copy) -> Self {
        numbers.iter().copied().fold(start, fold)
    }
}

impl Number for Pair {
    #[inline(always)]
    fn spread(self, functions: impl Fn(f64) -> [f64; 3]) -> [Self; 3] {
        let [first, second] = self.to_array();
        let (first, second) = (functions(first), functions(second));
        [0, 1, 2].map(|index| Self::new([first[index], second[index]]))
    }

    fn fold(numbers: &[Self], start: f64, fold: impl Fn(f64, f64) -> f64 + Copy) -> Self {
        Self::new([0, 1].map(|point| numbers.iter().map(|pair| pair.to_array()[point]).fold(start, fold)))
    }
}

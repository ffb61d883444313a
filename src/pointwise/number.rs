//! The numbers that the passes run on: plain ones, and pairs that take two points through at once.

use std::ops::{Add, AddAssign, Mul};

/// The same quantity at two points, in one vector register.
pub(crate) type Pair = wide::f64x2;

/// One real number for each point.
pub(crate) trait Number:
    Copy + From<f64> + Add<Output = Self> + Mul<Output = Self> + Mul<f64, Output = Self> + AddAssign
{
    /// The number of points.
    const POINTS: usize;

    fn of_points(number: impl Fn(usize) -> f64) -> Self;

    fn at(self, point: usize) -> f64;

    /// Three functions of each point's number.
    fn spread(self, functions: impl Fn(f64) -> [f64; 3]) -> [Self; 3];
}

impl Number for f64 {
    const POINTS: usize = 1;

    fn of_points(number: impl Fn(usize) -> f64) -> Self {
        number(0)
    }

    fn at(self, _: usize) -> f64 {
        self
    }

    #[inline(always)]
    fn spread(self, functions: impl Fn(f64) -> [f64; 3]) -> [Self; 3] {
        functions(self)
    }
}

impl Number for Pair {
    const POINTS: usize = 2;

    fn of_points(number: impl Fn(usize) -> f64) -> Self {
        Self::from_array([number(0), number(1)])
    }

    fn at(self, point: usize) -> f64 {
        self.to_array()[point]
    }

    #[inline(always)]
    fn spread(self, functions: impl Fn(f64) -> [f64; 3]) -> [Self; 3] {
        let [first, second] = self.to_array();
        let (first, second) = (functions(first), functions(second));
        [0, 1, 2].map(|index| Self::from_array([first[index], second[index]]))
    }
}

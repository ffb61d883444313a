//! The kernels that work on pairs of points: `gram` makes a tile of cosines, and the others use it up.

mod average;
pub mod cosines;
mod density;
pub mod gather;
pub mod gram;
pub mod gram_backward;
pub mod matrix;
mod rank;
pub mod reduce;
mod sums;
mod tally;
mod tiling;

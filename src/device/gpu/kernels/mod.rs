//! The host's side of each kernel: its arguments, its buffers and its dispatches.

mod encode;
pub mod gather;
pub mod gram;
pub mod gram_backward;
pub mod jobs;
pub mod matrix;
pub mod outer;
pub mod points;
pub mod reduce;
pub mod steps;
mod totals;

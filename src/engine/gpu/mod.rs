//! An engine's GPU: whether a job should go there, and with which variants of the kernels.
//!
//! `slot` opens it. `tuner` times and checks the variants, `tuning` is what that finds, and `cache` keeps it for later runs.

mod cache;
mod choice;
pub mod slot;
#[cfg(test)]
mod tests;
mod tuner;
pub mod tuning;

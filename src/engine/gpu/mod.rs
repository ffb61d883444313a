//! An engine's GPU, and what is known about it.
//!
//! `slot` opens it. `tuning` is what the tuner has found there, and `cache` keeps that for later runs.

pub mod cache;
pub mod slot;
pub mod tuning;

//! The calculus for many points at a time.
//!
//! An [`Engine`] compiles a job, chooses a device for it, cuts it into batches that fit the memory
//! limit, and checks the results against f64. Each file here adds one kind of job to it.

mod backend;
mod batch_error;
mod cotangents;
#[allow(clippy::module_inception, reason = "a type lives in the file of its name")]
mod engine;
mod fallback;
#[cfg(feature = "gpu")]
mod gpu;
mod linearization;
mod mean_interference;
mod neighbours;
#[cfg(not(feature = "gpu"))]
mod no_gpu;
mod objective;
pub(crate) mod pairs;
mod precision;
mod predict;
#[cfg(test)]
mod tests;
#[cfg(feature = "gpu")]
mod tuner;

pub use self::backend::{Backend, Limits, Ran};
pub use self::batch_error::{Loss, Targets};
pub use self::engine::Engine;
pub(crate) use self::fallback::Replaceable;
#[cfg(feature = "gpu")]
pub use self::gpu::tuning::{Speeds, Trial, Tuning};
pub(crate) use self::linearization::Linearization;
pub(crate) use self::neighbours::Search;
pub use self::objective::Objective;
pub use self::pairs::job::MapInputs;
pub use self::pairs::measure::Measure;

//! The calculus for many points at a time, in f32, on the CPU or a GPU.
//!
//! `passes` and `factors` derive a graph from the network's, `program` compiles it, and a device
//! runs it. `tiles` then takes the device through all pairs of points.

mod choice;
mod cpu;
pub(crate) mod eigen;
mod evaluate;
mod factors;
mod fallback;
mod fit;
mod gather;
mod gpu;
mod kernels;
mod linear;
mod locality;
mod memory;
pub(crate) mod moments;
mod neighbours;
mod objective;
mod origin;
pub(crate) mod pairs;
mod passes;
mod precision;
mod prepare;
mod program;
mod recent;
mod reference;
mod scales;
mod seeds;
mod shares;
mod stages;
mod table;
#[cfg(test)]
mod tests;
mod tiles;
mod watch;

pub use self::choice::{Backend, Engine, Limits, Ran};
pub(crate) use self::fallback::Replaceable;
pub use self::fit::{Loss, Targets};
pub use self::gpu::Adapter;
pub(crate) use self::linear::Linearization;
pub(crate) use self::neighbours::Search;
pub use self::objective::Objective;
pub use self::pairs::{Matrix, Measure};
pub(crate) use self::seeds::{largest, softmax};
pub(crate) use self::stages::pieces;
pub use self::watch::{Task, Watch};

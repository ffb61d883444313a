//! What a caller chooses about where work is done, and learns about where it was.

use std::fmt;

use crate::compile::program::Program;
use crate::device::Device;
use crate::error::Result;

/// Where the work is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// A hardware GPU if the job repays its start-up, otherwise the CPU
    #[default]
    Auto,
    /// The best graphics adapter, even a software one, in float32
    Gpu,
    /// All cores, in float32
    Cpu,
    /// Plain float64 loops that check the other two; slow
    Reference,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Bounds on how a job is cut up. Results do not depend on them, beyond rounding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The bytes of working memory, about, besides the inputs and the result.
    pub memory: usize,
    /// The most points on a side of a tile.
    pub tile: usize,
    /// The most bytes in one GPU buffer. The adapter's own limit holds too.
    pub gpu_buffer: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 1 << 30, tile: usize::MAX, gpu_buffer: usize::MAX }
    }
}

impl Limits {
    /// The points in a batch, which may take a quarter of the memory.
    pub(super) fn batch(self, device: &impl Device, program: &Program) -> Result<usize> {
        Ok(device.batch_limit(program, self.memory / 4)?.min(self.tile))
    }
}

/// What ran a job.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Ran {
    /// Never [`Backend::Auto`].
    pub backend: Backend,
    /// The graphics adapter, or the CPU's threads and vector instructions.
    pub adapter: String,
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.backend, self.adapter)
    }
}

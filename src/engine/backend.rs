//! What a caller chooses about where work is done, and learns about where it was.

use std::fmt;

use crate::compile::factors::Factors;
use crate::compile::program::Program;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::setting::Setting::{MemoryLimit, OneOutput, Sketch};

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

/// A job may always take this many bytes, so that a low limit only makes it slow.
const LEAST_MEMORY: usize = 256 << 20;

/// A job is refused if it would take this many times the limit.
const LEEWAY: f64 = 1.1;

/// The fewest points in a batch on any device.
pub(super) const LEAST_BATCH: usize = 48;

impl Limits {
    /// The most rows of factors that a point may have. Two batches of them must fit at once.
    pub(super) fn most_rows(self) -> usize {
        self.memory.max(LEAST_MEMORY) / (2 * LEAST_BATCH * size_of::<f32>())
    }

    /// The rows of factors that can be kept for each of so many points. Even a few points may fill two batches.
    pub(super) fn rows_to_keep(self, points: usize) -> usize {
        self.memory / 2 / (points.max(2 * LEAST_BATCH) * size_of::<f32>())
    }

    /// What is left for batches of these factors, beside their programs. It fails if that is too little for any.
    pub(super) fn beside(self, device: &impl Device, factors: &Factors) -> Result<Self> {
        let programs = || [&factors.program].into_iter().chain(factors.expansions.iter().map(|own| &own.program));
        let constants: usize = programs().map(|program| program.constants_length() * size_of::<f32>()).sum();
        let taken = constants + programs().map(|program| device.overhead(program)).max().unwrap_or(0);
        let least = taken + 2 * LEAST_BATCH * size_of::<f32>() * factors.program.results;
        ensure!(
            least as f64 <= LEEWAY * self.memory.max(LEAST_MEMORY) as f64,
            "this network's gradients need {:.1} GB of memory; raise {MemoryLimit}, take one output with {OneOutput}, or use {Sketch}",
            (least as f64 / 1e8).ceil() / 10.0
        );
        Ok(Self { memory: self.memory.saturating_sub(taken), ..self })
    }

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

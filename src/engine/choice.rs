//! Which device runs a job.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::cpu::Cpu;
use super::factors::{Factors, Seeds};
use super::gpu::{Adapter, Gpu};
use super::kernels::Device;
use super::program::Program;
use super::recent::Recent;
use super::watch::Watch;
use crate::error::{Error, Result, ensure};
use crate::network::{Rate, Value};

/// Where the work is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize)]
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

/// The multiply-adds that one core does while a GPU starts up and compiles its pipelines.
const START_UP: f64 = 4e10;

/// The same for one job's round trips to a GPU that is running.
const ROUND_TRIPS: f64 = 4e7;

/// Computes networks' outputs and gradients for many points at once. Keep one for many jobs: it
/// holds the GPU, its compiled shaders and its buffers. Its clones share them.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(super) backend: Backend,
    pub(super) limits: Limits,
    pub(super) cpu: Cpu,
    /// The GPU, if it has been looked for, and how long that took.
    pub(super) gpu: Arc<OnceLock<(Option<Gpu>, Duration)>>,
    pub(super) gpu_failure: Arc<OnceLock<String>>,
    pub(super) always_checks: bool,
    /// By the node that they compute.
    pub(super) forward_programs: Arc<Recent<Value, Program>>,
    pub(super) factor_programs: Arc<Recent<(Value, Seeds, Vec<Rate>), Factors>>,
    pub(super) watch: Watch,
}

#[derive(Clone, Copy)]
pub(super) enum Chosen<'a> {
    Cpu(&'a Cpu),
    Gpu(&'a Gpu),
    Reference,
}

impl Engine {
    /// An engine with the default limits. [`Backend::Gpu`] fails if there is no adapter.
    pub fn new(backend: Backend) -> Result<Self> {
        Self::with_limits(backend, Limits::default())
    }

    /// An engine with other limits.
    pub fn with_limits(backend: Backend, limits: Limits) -> Result<Self> {
        ensure!(limits.tile > 0, "a tile needs at least one point on a side");
        let (mut gpu, start) = (OnceLock::new(), Instant::now());
        if backend == Backend::Gpu {
            let missing =
                "no GPU adapter was found; install a Vulkan, Metal or DirectX 12 driver, or use the cpu backend";
            let adapter = Adapter::all().into_iter().next().ok_or_else(|| Error::Gpu(missing.into()))?;
            gpu = (Some(Gpu::new(adapter, limits.gpu_buffer)?), start.elapsed()).into();
        }
        Ok(Self {
            backend,
            limits,
            cpu: Cpu::new(),
            gpu: gpu.into(),
            gpu_failure: Arc::default(),
            always_checks: false,
            forward_programs: Arc::default(),
            factor_programs: Arc::default(),
            watch: Watch::default(),
        })
    }

    /// An engine that shares this one's GPU, and whose jobs the watch follows and can cancel.
    pub fn watched(&self, watch: &Watch) -> Self {
        Self { watch: watch.clone(), ..self.clone() }
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The time spent finding and opening a GPU, which [`Backend::Auto`] does when a job first needs one.
    pub fn startup(&self) -> Duration {
        self.gpu.get().map_or(Duration::ZERO, |gpu| gpu.1)
    }

    /// The CPU's threads and vector instructions.
    pub fn describe_cpu() -> String {
        Cpu::new().describe()
    }

    /// The device for a job that runs `program` and takes about `work` multiply-adds.
    pub(super) fn choose(&self, program: &Program, work: f64) -> Chosen<'_> {
        self.choose_for_many(program, work, 1.0)
    }

    /// The same for a job that is repeated, and so shares one start-up.
    pub(super) fn choose_for_many(&self, program: &Program, work: f64, repeats: f64) -> Chosen<'_> {
        let threshold = ROUND_TRIPS + if self.gpu.get().is_some() { 0.0 } else { START_UP / repeats };
        let gpu = match self.backend {
            Backend::Reference => return Chosen::Reference,
            Backend::Gpu => self.hardware(),
            Backend::Auto if work > threshold * rayon::current_num_threads() as f64 => {
                self.hardware().filter(|gpu| self.limits.batch(*gpu, program).is_ok())
            }
            Backend::Auto | Backend::Cpu => None,
        };
        gpu.map_or(Chosen::Cpu(&self.cpu), Chosen::Gpu)
    }

    /// The GPU that was asked for, or else a hardware one if there is one.
    fn hardware(&self) -> Option<&Gpu> {
        let open = |adapter| Gpu::new(adapter, self.limits.gpu_buffer).ok();
        let look = || {
            let start = Instant::now();
            (Adapter::all().into_iter().filter(Adapter::is_hardware).find_map(open), start.elapsed())
        };
        self.gpu.get_or_init(look).0.as_ref().filter(|_| self.gpu_failure().is_none())
    }
}

impl Chosen<'_> {
    pub fn ran(self) -> Ran {
        let (backend, adapter) = match self {
            Self::Cpu(cpu) => (Backend::Cpu, cpu.describe()),
            Self::Gpu(gpu) => (Backend::Gpu, gpu.adapter.to_string()),
            Self::Reference => (Backend::Reference, "float64 on the CPU".into()),
        };
        Ran { backend, adapter }
    }
}

//! The engine, and its choice of a device for each job.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::backend::{Backend, Limits, Ran};
#[cfg(feature = "gpu")]
use super::gpu::slot::GpuSlot;
#[cfg(not(feature = "gpu"))]
use super::no_gpu::GpuSlot;
use crate::compile::cache::Recent;
use crate::compile::factors::{Factors, Wanted};
use crate::compile::program::Program;
use crate::device::cpu::Cpu;
#[cfg(feature = "gpu")]
use crate::device::gpu::Gpu;
use crate::device::work::GpuWork;
use crate::error::{Result, ensure};
use crate::network::Value;
use crate::watch::Watch;

/// The numbers in a sketch.
const SKETCHES: RangeInclusive<usize> = 16..=1 << 20;

/// Computes networks' outputs and gradients for many points at once. Keep one for many jobs: it
/// holds the GPU, its compiled shaders and its buffers. Its clones share them.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(super) backend: Backend,
    pub(super) limits: Limits,
    pub(super) cpu: Cpu,
    pub(super) gpu: Arc<GpuSlot>,
    pub(super) always_checks: bool,
    /// The numbers in each point's sketch, if maps are to compare those.
    pub(super) sketch: Option<usize>,
    /// By the node that they compute.
    pub(super) forward_programs: Arc<Recent<Value, Program>>,
    pub(super) factor_programs: Arc<Recent<(Value, Wanted), Factors>>,
    pub(super) watch: Watch,
}

pub(super) enum Chosen {
    Cpu(Cpu),
    #[cfg(feature = "gpu")]
    Gpu(Gpu),
    Reference,
}

/// Evaluates the first expression for whichever device was chosen, or the second for the reference.
macro_rules! on_device {
    ($chosen:expr, $device:ident => $job:expr, reference => $otherwise:expr $(,)?) => {
        match $chosen {
            $crate::engine::engine::Chosen::Cpu($device) => $job,
            #[cfg(feature = "gpu")]
            $crate::engine::engine::Chosen::Gpu($device) => $job,
            $crate::engine::engine::Chosen::Reference => $otherwise,
        }
    };
}
pub(super) use on_device;

impl Engine {
    /// An engine with the default limits. [`Backend::Gpu`] fails if there is no adapter.
    pub fn new(backend: Backend) -> Result<Self> {
        Self::with_limits(backend, Limits::default())
    }

    /// An engine with other limits.
    pub fn with_limits(backend: Backend, limits: Limits) -> Result<Self> {
        ensure!(limits.tile > 0, "a tile needs at least one point on a side");
        let gpu = GpuSlot::new(backend == Backend::Gpu, limits.gpu_buffer)?;
        Ok(Self {
            backend,
            limits,
            cpu: Cpu::new().within(limits.memory),
            sketch: None,
            gpu: gpu.into(),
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

    /// An engine whose maps compare sketches of the gradients: random projections to `size` numbers each.
    ///
    /// A pair then costs `size` multiply-adds, however large the network. Its cosine is off by about 1/√`size`, and the
    /// gradients' lengths stay exact. A [`Summary`](crate::Summary) has the error that was measured.
    pub fn sketched(&self, size: usize) -> Result<Self> {
        let (least, most) = SKETCHES.into_inner();
        ensure!(
            SKETCHES.contains(&size),
            "a sketch of {size} numbers was asked for; the limits are {least} and {most}"
        );
        Ok(Self { sketch: Some(size), ..self.clone() })
    }

    /// An engine that shares this one's GPU, and has another [`Limits::memory`].
    pub fn with_memory(&self, memory: usize) -> Self {
        Self { limits: Limits { memory, ..self.limits }, cpu: self.cpu.within(memory), ..self.clone() }
    }

    /// What the GPU has done for this engine and its clones, if one has been opened.
    pub fn gpu_work(&self) -> Option<GpuWork> {
        self.gpu.work()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The time spent finding, opening and tuning a GPU, which [`Backend::Auto`] does when a job first needs one.
    pub(crate) fn startup(&self) -> Duration {
        self.gpu.startup()
    }

    /// The device for a job that runs `program` and takes about `work` multiply-adds.
    pub(super) fn choose(&self, program: &Program, work: f64) -> Chosen {
        self.choose_for_many(program, work, 1.0)
    }

    /// The same for a job that is repeated, and so shares one start-up.
    pub(super) fn choose_for_many(&self, program: &Program, work: f64, repeats: f64) -> Chosen {
        match self.backend {
            Backend::Reference => Chosen::Reference,
            Backend::Cpu => Chosen::Cpu(self.cpu),
            Backend::Gpu | Backend::Auto => self.gpu_for(program, work, repeats).unwrap_or(Chosen::Cpu(self.cpu)),
        }
    }

    #[cfg(not(feature = "gpu"))]
    fn gpu_for(&self, _: &Program, _: f64, _: f64) -> Option<Chosen> {
        None
    }

    pub(super) fn ran(&self, chosen: &Chosen) -> Ran {
        let (backend, adapter) = match (chosen, self.gpu_failure()) {
            (Chosen::Cpu(_), Some(cause)) => (Backend::Cpu, format!("{}, because {cause}", Cpu::describe())),
            (Chosen::Cpu(_), None) => (Backend::Cpu, Cpu::describe()),
            #[cfg(feature = "gpu")]
            (Chosen::Gpu(gpu), _) => (Backend::Gpu, gpu.adapter.to_string()),
            (Chosen::Reference, _) => (Backend::Reference, "float64 on the CPU".into()),
        };
        Ran { backend, adapter }
    }
}

//! Whether a job goes to the GPU, and whether it tunes the GPU first.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::trials::tune;
use crate::compile::program::Program;
use crate::device::gpu::Adapter;
use crate::device::gpu::variants::Variant;
use crate::engine::backend::Backend;
use crate::engine::engine::{Chosen, Engine};
use crate::engine::gpu::slot::{GpuSlot, Open};
use crate::engine::gpu::tuning::Tuning;
use crate::error::{Error, Result, invalid};
use crate::lock::lock;

/// A job with fewer multiply-adds is done before any GPU would answer.
const TINY: f64 = 1e7;

/// A job repays a few seconds of tuning if it may take this many seconds, at a low guess of the GPU's rate.
const WORTH_TUNING: f64 = 30.0;

impl Engine {
    /// Times and checks every variant of the kernels that the GPU can run, those on matrix units too, and
    /// measures what [`Backend::Auto`] chooses by. The engine and its clones use the winners from then on.
    /// [`Tuning::keep`] lets other engines have them.
    pub fn tune(&self) -> Result<Tuning> {
        self.tune_among(self.required_gpu()?, Adapter::variants)
    }

    /// An engine that shares this one's GPU, and runs this variant of its kernel.
    pub fn with_variant(&self, variant: &'static Variant) -> Result<Self> {
        let open = lock(self.required_gpu()?).clone().forced(variant)?;
        Ok(Self { gpu: GpuSlot::holding(open).into(), ..self.clone() })
    }

    fn required_gpu(&self) -> Result<&Mutex<Open>> {
        if matches!(self.backend, Backend::Cpu | Backend::Reference) {
            return Err(invalid!("only a GPU's kernels have variants, and the backend is {}", self.backend));
        }
        let missing = "no hardware GPU was found; the gpu backend takes a software adapter too";
        self.gpu.get().ok_or_else(|| Error::Gpu(self.gpu_failure().unwrap_or(missing).into()))
    }

    /// The GPU, if it was asked for or would be done sooner, with its round trips and its share of the start-up.
    pub(in crate::engine) fn gpu_for(&self, program: &Program, work: f64, repeats: f64) -> Option<Chosen> {
        let is_quicker = || {
            let speeds = self.gpu.speeds();
            let start_up = if self.gpu.was_sought() { 0.0 } else { speeds.start_up_seconds / repeats };
            start_up + speeds.round_trips_seconds + work / speeds.gpu_rate < work / speeds.cpu_rate()
        };
        let is_auto = self.backend == Backend::Auto;
        if is_auto && (work < TINY || !is_quicker()) {
            return None;
        }
        let open = self.gpu.get()?;
        let adapter = lock(open).gpu.adapter.clone();
        if adapter.is_hardware() && work * repeats > WORTH_TUNING * adapter.least_rate() {
            self.tune_unasked(open);
        }
        let gpu = lock(open).gpu.counted_apart();
        (!is_auto || self.limits.batch(&gpu, program).is_ok()).then_some(Chosen::Gpu(gpu))
    }

    /// It is tried once at most. If it fails, or the cache cannot be written, the next process tries again.
    pub(super) fn tune_unasked(&self, open: &Mutex<Open>) {
        if lock(open).tuning.is_none() && self.gpu.may_tune.swap(false, Relaxed) {
            let start = Instant::now();
            if let Ok(tuning) = self.tune_among(open, Adapter::trusted_variants) {
                _ = self.gpu.cache.keep(&tuning);
            }
            self.gpu.add_to_startup(start.elapsed());
        }
    }

    /// The lock is not held meanwhile, since a thread that waits for the CPU's part may take up another job.
    fn tune_among(&self, open: &Mutex<Open>, variants: fn(&Adapter) -> Vec<&'static Variant>) -> Result<Tuning> {
        let before = lock(open).clone();
        let tuning = tune(self, &before, &variants(&before.gpu.adapter))?;
        self.gpu.tune(&mut lock(open), &tuning);
        Ok(tuning)
    }
}

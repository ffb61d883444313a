//! Under `auto`, a job whose GPU fails is done again on the CPU.

use std::sync::OnceLock;

use super::choice::{Backend, Engine};
use super::objective::Objective;
use crate::error::{Error, Result};

impl Engine {
    /// What the GPU said when it failed, if `auto` has since given its work to the CPU.
    pub fn gpu_failure(&self) -> Option<&str> {
        self.gpu_failure.get().map(String::as_str)
    }

    /// Whether this result calls for the CPU. If so, the GPU is never chosen again.
    fn gives_up_gpu<T>(&self, result: &Result<T>) -> bool {
        let Err(Error::Gpu(cause)) = result else { return false };
        let automatic = self.backend == Backend::Auto;
        if automatic {
            self.gpu_failure.get_or_init(|| cause.clone());
        }
        automatic
    }

    /// Runs a job that chooses its own device.
    pub(super) fn retrying<T>(&self, job: impl Fn() -> Result<T>) -> Result<T> {
        let result = job();
        if self.gives_up_gpu(&result) { job() } else { result }
    }
}

/// Something that lives on a device, and is made again on the CPU if that device fails.
pub(crate) struct Replaceable<'a, T> {
    engine: &'a Engine,
    make: Box<dyn Fn() -> Result<T> + Send + Sync + 'a>,
    first: T,
    second: OnceLock<T>,
}

impl<'a, T> Replaceable<'a, T> {
    pub fn new(engine: &'a Engine, make: impl Fn() -> Result<T> + Send + Sync + 'a) -> Result<Self> {
        Ok(Self { engine, first: engine.retrying(&make)?, make: Box::new(make), second: OnceLock::new() })
    }

    pub fn current(&self) -> &T {
        self.second.get().unwrap_or(&self.first)
    }

    pub fn with<R>(&self, job: impl Fn(&T) -> Result<R>) -> Result<R> {
        let result = job(self.current());
        if !self.engine.gives_up_gpu(&result) {
            return result;
        }
        let made = (self.make)()?;
        job(self.second.get_or_init(|| made))
    }
}

impl Objective for Replaceable<'_, Box<dyn Objective + Send + '_>> {
    fn evaluate(&mut self, weights: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let result = self.first.evaluate(weights, gradient);
        if !self.engine.gives_up_gpu(&result) {
            return result;
        }
        self.first = (self.make)()?;
        self.first.evaluate(weights, gradient)
    }
}

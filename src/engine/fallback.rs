//! Under `auto`, a job whose GPU fails is done again on the CPU.

use std::sync::{Mutex, OnceLock};

use super::backend::Backend;
use super::engine::Engine;
use super::objective::Objective;
use crate::error::{Error, Result};
use crate::lock::lock;

impl Engine {
    /// What the GPU said when it failed or would not open, if `auto` has since given its work to the CPU.
    pub fn gpu_failure(&self) -> Option<&str> {
        self.gpu.failure.get().map(String::as_str)
    }

    /// Runs a job, and once more if a GPU fails under it. The job is told whether this is its second
    /// try. The GPU is never chosen again.
    pub(crate) fn retrying<T>(&self, mut job: impl FnMut(bool) -> Result<T>) -> Result<T> {
        match job(false) {
            Err(Error::Gpu(cause)) if self.backend == Backend::Auto => {
                self.gpu.failure.get_or_init(|| cause);
                job(true)
            }
            result => result,
        }
    }
}

type Make<'a, T> = Box<dyn Fn(&Engine) -> Result<T> + Send + Sync + 'a>;

/// Something that lives on a device, and is made again for a job's second try.
pub(crate) struct Replaceable<'a, T> {
    pub engine: Engine,
    make: Make<'a, T>,
    first: T,
    second: OnceLock<T>,
}

impl<'a, T> Replaceable<'a, T> {
    pub fn new(engine: &Engine, make: impl Fn(&Engine) -> Result<T> + Send + Sync + 'a) -> Result<Self> {
        let first = engine.retrying(|_| make(engine))?;
        Ok(Self { engine: engine.clone(), make: Box::new(make), first, second: OnceLock::new() })
    }

    pub fn current(&self) -> &T {
        self.second.get().unwrap_or(&self.first)
    }

    pub fn with<R>(&self, mut job: impl FnMut(&T) -> Result<R>) -> Result<R> {
        self.engine.retrying(|is_second_try| {
            if is_second_try {
                let made = (self.make)(&self.engine)?;
                self.second.get_or_init(|| made);
            }
            job(self.current())
        })
    }
}

type Boxed = Box<dyn Objective + Send>;

impl Engine {
    /// An objective that `make` builds on whichever device it chooses.
    pub(super) fn replaceable(&self, make: impl Fn(&Self) -> Result<Boxed> + Send + Sync + 'static) -> Result<Boxed> {
        let held = Replaceable::new(self, move |engine| make(engine).map(Mutex::new))?;
        Ok(Box::new(move |weights: &[f64], gradient: &mut [f64]| {
            held.with(|objective| lock(objective).evaluate(weights, gradient))
        }))
    }
}

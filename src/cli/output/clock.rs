//! The times that a command's summary gives.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::Engine;

/// Times a command, and the part of it that is computation.
pub struct Clock {
    began: Instant,
    compute: Duration,
}

#[derive(Serialize)]
pub struct Seconds {
    /// Finding and opening a GPU.
    startup: f64,
    /// From weights and points in memory to results in memory.
    pub compute: f64,
    pub total: f64,
}

impl Clock {
    pub fn start() -> Self {
        Self { began: Instant::now(), compute: Duration::ZERO }
    }

    pub fn compute<T>(&mut self, engine: &Engine, work: impl FnOnce() -> T) -> T {
        let (start, startup) = (Instant::now(), engine.startup());
        let result = work();
        self.compute += start.elapsed().saturating_sub(engine.startup() - startup);
        result
    }

    /// Takes back what another clock timed within this one's computation.
    pub fn discount(&mut self, other: &Self) {
        self.compute = self.compute.saturating_sub(other.compute);
    }

    pub fn seconds(&self, engine: &Engine) -> Seconds {
        Seconds {
            startup: engine.startup().as_secs_f64(),
            compute: self.compute.as_secs_f64(),
            total: self.began.elapsed().as_secs_f64(),
        }
    }
}

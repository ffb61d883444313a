//! Follows all the networks of one training run as a single task, so that the time left is that of the whole run.

use std::sync::Mutex;

use crate::error::Result;
use crate::lock::lock;
use crate::watch::{Task, Watch};

/// Counts work, which is a forward pass's multiply-adds for each row and each iteration.
pub(super) struct Effort {
    watch: Watch,
    task: Mutex<Task>,
}

impl Effort {
    pub fn new(watch: &Watch) -> Self {
        Self { watch: watch.clone(), task: Mutex::new(Task { name: "training", done: 0, total: 0 }) }
    }

    /// Sets the most work that is left. It is called again whenever validation has ruled some out.
    pub fn expect(&self, left: f64) {
        let mut task = lock(&self.task);
        task.total = task.done.saturating_add(left as u64);
        self.watch.show(*task);
    }

    /// Counts some as done. It fails if the run has been cancelled.
    pub fn spend(&self, work: f64) -> Result<()> {
        let mut task = lock(&self.task);
        task.done = task.done.saturating_add(work as u64);
        self.watch.show(*task);
        self.watch.check()
    }
}

//! Lets one thread follow a job that another is running, and cancel it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::lock::lock;

/// A handle on the jobs of an [`Engine::watched`](crate::Engine::watched). Its clones share its state.
#[derive(Clone, Debug, Default)]
pub struct Watch(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    task: Mutex<Task>,
    is_cancelled: AtomicBool,
    notice: Mutex<Option<String>>,
}

/// The part of a job that is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Task {
    /// What is being done, in a few words.
    pub name: &'static str,
    /// How much of it is done.
    pub done: u64,
    /// The most that there is to do. It may fall on the way.
    pub total: u64,
}

impl Watch {
    /// Makes the job under way, and any later one, return [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Relaxed)
    }

    /// How far the job has come.
    pub fn task(&self) -> Task {
        *lock(&self.0.task)
    }

    /// What a job has said at its start, if it will take over ten minutes. It is handed over once.
    pub fn notice(&self) -> Option<String> {
        lock(&self.0.notice).take()
    }

    pub(crate) fn announce(&self, notice: String) {
        *lock(&self.0.notice) = Some(notice);
    }

    pub(crate) fn begin(&self, name: &'static str, total: usize) {
        *lock(&self.0.task) = Task { name, done: 0, total: total as u64 };
    }

    /// For a job that keeps its own count, and may revise its total.
    pub(crate) fn show(&self, task: Task) {
        *lock(&self.0.task) = task;
    }

    pub(crate) fn advance(&self, amount: usize) -> Result<()> {
        lock(&self.0.task).done += amount as u64;
        self.check()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

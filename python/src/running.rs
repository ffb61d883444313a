//! Runs the engine's jobs without the GIL, so that other threads go on and Ctrl-C is heard.

use std::ffi::CString;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{panic, process, thread};

use gradgram::{Backend, Engine, Result, Watch};
use pyo3::exceptions::{PyRuntimeError, PyUserWarning};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::convert::{Raise, choice, with_keywords};

/// A job of fewer multiply-adds than this is over before anyone could interrupt it.
const BRIEF: f64 = 5e8;

/// The work of a job whose length cannot be told beforehand.
pub const UNKNOWN: f64 = f64::INFINITY;

const TICK: Duration = Duration::from_millis(50);

/// What is kept between calls. It is locked only under the GIL, and so never during a fork.
static KEPT: Mutex<Option<Kept>> = Mutex::new(None);

struct Kept {
    process: u32,
    engines: Vec<(Backend, Arc<Engine>)>,
    /// A forked child inherits Rayon's global pool without its threads, and so needs another.
    pool: Option<Arc<ThreadPool>>,
}

fn kept(backend: Backend) -> PyResult<(Arc<Engine>, Option<Arc<ThreadPool>>)> {
    let (mut kept, process) = (KEPT.lock().unwrap_or_else(PoisonError::into_inner), process::id());
    let kept = kept.get_or_insert_with(|| Kept { process, engines: Vec::new(), pool: None });
    if kept.process != process {
        let pool = ThreadPoolBuilder::new().build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        // Dropping the parent's GPU would wait for threads that are not here.
        std::mem::forget(std::mem::replace(kept, Kept { process, engines: Vec::new(), pool: Some(pool.into()) }));
    }
    let place = kept.engines.iter().position(|(own, _)| *own == backend).unwrap_or(kept.engines.len());
    if place == kept.engines.len() {
        kept.engines.push((backend, Engine::new(backend).or_raise()?.into()));
    }
    Ok((kept.engines[place].1.clone(), kept.pool.clone()))
}

/// Does a job of at most about `work` multiply-adds on the backend's engine.
pub fn run<T: Send>(
    py: Python,
    backend: &str,
    work: f64,
    job: impl FnOnce(&Engine) -> Result<T> + Send,
) -> PyResult<T> {
    run_watched(py, backend, work, &Watch::default(), job)
}

/// The same, where Ctrl-C cancels this watch.
pub fn run_watched<T: Send>(
    py: Python,
    backend: &str,
    work: f64,
    watch: &Watch,
    job: impl FnOnce(&Engine) -> Result<T> + Send,
) -> PyResult<T> {
    let (engine, pool) = kept(choice("backend", backend)?)?;
    let engine = engine.watched(watch);
    let job = || match &pool {
        Some(pool) => pool.install(|| job(&engine)),
        None => job(&engine),
    };
    py.detach(|| if work < BRIEF { job().or_raise() } else { interruptibly(watch, job) })
}

/// Python handles signals only on its main thread, so that one listens while another works.
fn interruptibly<T: Send>(watch: &Watch, job: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _until_it_ends = working;
            job()
        });
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            // A daemon thread cannot attach while the interpreter shuts down.
            Python::try_attach(|py| listen(py, watch)).unwrap_or(Ok(())).inspect_err(|_| watch.cancel())?;
        }
        worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).or_raise()
    })
}

/// Hears Ctrl-C, and passes on what the job has to say.
fn listen(py: Python, watch: &Watch) -> PyResult<()> {
    if let Some(notice) = watch.notice() {
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(with_keywords(notice))?, 2)?;
    }
    py.check_signals()
}

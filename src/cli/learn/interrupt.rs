//! Ctrl-C saves what has been learned, even while the stream is silent.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::session::{Ending, Session};
use crate::lock::lock;

/// The session, where the handler of Ctrl-C can reach it while the main thread waits for a row.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn session() -> MutexGuard<'static, Option<Session>> {
    lock(&SESSION)
}

/// Saves and exits. Whichever thread comes first does it, and the other waits at the lock.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
    let mut guard = session();
    if let Some(Err(error)) = guard.take().map(|session| session.finish(Ending::Interrupted)) {
        _ = writeln!(std::io::stderr(), "error: {error}");
    }
    std::process::exit(130);
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

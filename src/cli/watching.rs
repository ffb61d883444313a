//! A progress bar for a long job, and Ctrl-C that stops it with no file half written.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::ProgressBar;

use super::common::Common;
use super::output::report::{note, progress};
use crate::{Engine, Result, Task, Watch};

const TICK: Duration = Duration::from_millis(200);

/// The ticks after Ctrl-C for which a job may run on before the process ends without it.
const GRACE: u32 = 10;

/// Shows an engine's progress for as long as it lives.
pub struct Watching(Option<(Sender<()>, JoinHandle<()>)>);

impl Common {
    /// An engine whose jobs Ctrl-C cancels. A command makes one.
    pub fn watched_engine(&self) -> Result<(Engine, Watching)> {
        let watch = Watch::default();
        let (engine, cancelled) = (self.engine.watched(&watch), watch.clone());
        let interrupt = move || {
            cancelled.cancel();
            thread::sleep(GRACE * TICK);
            std::process::exit(130);
        };
        ctrlc::set_handler(interrupt).map_err(std::io::Error::other)?;

        let (stop, stopped) = mpsc::channel();
        let show = move || {
            let mut shown: Option<(Task, ProgressBar)> = None;
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                watch.notice().into_iter().for_each(note);
                let task = watch.task();
                let same = shown
                    .take()
                    .filter(|(last, _)| last.name == task.name && last.total >= task.total && last.done <= task.done);
                if task.done < task.total {
                    let bar = same.map_or_else(|| progress(Some(task.total)).with_message(task.name), |(_, bar)| bar);
                    bar.set_length(task.total);
                    bar.set_position(task.done);
                    shown = Some((task, bar));
                }
            }
        };
        Ok((engine, Watching(Some((stop, thread::spawn(show))))))
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

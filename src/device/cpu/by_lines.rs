//! Takes a batch through a large program, a line of points at a time.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{cast_slice_mut, pod_align_to_mut};
use rayon::prelude::*;

use super::batch::Batch;
use super::steps::Runner;
use super::steps::lines::{LINE, Line, Lines, PITCH};
use crate::compile::program::Program;
use crate::error::Result;
use crate::memory;

/// With more rows than this, a panel of a program's values would be far larger than the second-level cache.
const MOST_ROWS_IN_A_PANEL: usize = 1 << 13;

/// The most numbers that a thread keeps from one batch to the next.
const MOST_KEPT: usize = 4 << 20;

thread_local! {
    static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn is_large(program: &Program) -> bool {
    program.rows > MOST_ROWS_IN_A_PANEL
}

/// The bytes that one line takes. The rows of results and of fleeting values are hardly touched, and get no pages.
pub(super) fn scratch_bytes(program: &Program) -> usize {
    (program.rows - program.results - program.fleeting).max(1) * size_of::<Line>()
}

/// How many lines are under way at once, if they may take so many bytes. Any other threads help with their steps.
pub(super) fn workers(program: &Program, bytes: usize) -> usize {
    (bytes / scratch_bytes(program)).clamp(1, rayon::current_num_threads())
}

pub(super) fn run(runner: Runner, inputs: &[&Batch], results: &mut Batch, workers: usize) -> Result<()> {
    let (count, next) = (results.points.div_ceil(LINE), AtomicUsize::new(0));
    let panels = Vec::from_iter(results.each_panel_mut().map(|panel| Lines::new(cast_slice_mut(panel))));
    let work = |_| {
        let (length, mut scratch) = ((runner.program.rows + 1) * LINE, SCRATCH.take());
        if scratch.len() < length {
            drop(scratch);
            scratch = memory::untouched(length)?;
        }
        for line in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&line| line < count) {
            let under_way = workers.min(count - line / workers * workers);
            let (panel, threads) = (line / PITCH, rayon::current_num_threads().div_ceil(under_way));
            let rows = pod_align_to_mut(&mut scratch).1;
            runner.line(|input| inputs[input].panel(panel), line % PITCH, rows, panels[panel], threads);
        }
        if scratch.len() <= MOST_KEPT {
            SCRATCH.set(scratch);
        }
        Ok(())
    };
    (0..workers.min(count)).into_par_iter().with_max_len(1).try_for_each(work)
}

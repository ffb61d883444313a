//! The GPU device: the kernels in `shaders/`, run through wgpu.

mod adapter;
mod outer;
mod pool;
mod queue;
mod shaders;
mod steps;
mod tile;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::{Array2, ArrayView2};

pub use self::adapter::Adapter;
use self::pool::Buffer;
use self::queue::Queue;
use self::shaders::Shader;
use super::kernels::{Destination, Device, Gather, Pair, Patch, Weights};
use super::pairs::Scale;
use super::program::Program;
use super::shares::Shares;
use crate::error::{Error, Result};

/// A batch's rows are padded to a multiple of this many points, so no shader checks for edges.
const PADDING: usize = 128;

/// The most points in a batch.
const MAX_POINTS: usize = 1 << 18;

/// The most points on a side of a tile.
const MAX_SIDE: usize = 4096;

/// The multiply-adds in one tile. A modest GPU does them in about 100 ms; drivers reset one that
/// is busy for two seconds.
const MAX_WORK: usize = 70_000_000_000;

/// The longest sum that one thread takes in one dispatch. Some drivers silently end a thread's
/// loops after 65,535 rounds in all.
const MAX_LOOP: usize = 8192;

/// The most rows in a program, which keeps reduce.wgsl's loops within that bound too.
const MAX_ROWS: usize = 1_000_000;

/// The most workgroups along one dimension of a dispatch.
const MAX_GROUPS: usize = 65_535;

pub(super) struct Batch {
    /// Row after row, each `stride` long.
    buffer: Buffer,
    points: usize,
    stride: usize,
}

impl Batch {
    fn new(queue: &Queue, points: usize, rows: usize) -> Self {
        let stride = points.next_multiple_of(PADDING);
        Self { buffer: queue.buffer(rows * stride), points, stride }
    }
}

#[derive(Debug)]
pub(super) struct Gpu {
    pub adapter: Adapter,
    queue: Queue,
}

impl Gpu {
    #[cfg(test)]
    pub fn lose(&self) {
        self.queue.lose();
    }

    pub fn new(adapter: Adapter, largest_buffer: usize) -> Result<Self> {
        Ok(Self { queue: Queue::new(&adapter, largest_buffer)?, adapter })
    }
}

impl Device for Gpu {
    type Batch = Batch;

    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize> {
        let words = self.queue.largest_buffer;
        let possible = words / program.rows;
        if possible < PADDING
            || words < 2 * PADDING * PADDING
            || program.rows > MAX_ROWS
            || program.table_length() > words
        {
            return Err(Error::Gpu(format!("this network is too large for {}; use the cpu backend", self.adapter)));
        }
        let wanted = (bytes / (program.rows * size_of::<f32>())).min(MAX_WORK / program.work().max(1));
        Ok(wanted.clamp(PADDING, MAX_POINTS).min(possible) / PADDING * PADDING)
    }

    fn tile_limit(&self, depth: usize) -> usize {
        // One buffer holds a tile with its mirror image.
        (MAX_WORK / depth).min(self.queue.largest_buffer / 2).isqrt().clamp(PADDING, MAX_SIDE) / PADDING * PADDING
    }

    fn speed(&self) -> f64 {
        if self.adapter.is_hardware() { 10.0 } else { 0.02 }
    }

    fn zeros(&self, points: usize, rows: usize) -> Result<Batch> {
        let batch = Batch::new(&self.queue, points, rows);
        self.queue.clear(&batch.buffer);
        Ok(batch)
    }

    fn load(&self, points: ArrayView2<f32>) -> Result<Batch> {
        let (count, width) = points.dim();
        let points = points.as_standard_layout();
        let uploaded = self.queue.upload(points.as_slice().expect("the standard layout is contiguous"));
        let batch = Batch::new(&self.queue, count, width);
        let groups = [batch.stride / 16, width.div_ceil(16)];
        self.queue.dispatch(Shader::Transpose, [count, width, batch.stride], &[&uploaded, &batch.buffer], groups);
        Ok(batch)
    }

    fn read(&self, batch: &Batch, rows: Range<usize>) -> Result<Array2<f32>> {
        let download = self.queue.download(&batch.buffer, rows.start * batch.stride..rows.end * batch.stride);
        self.queue.receive(download, |words| {
            Array2::from_shape_fn((batch.points, rows.len()), |(point, row)| words[row * batch.stride + point])
        })
    }

    fn run(&self, program: &Program, table: &[f32], inputs: &[&Batch]) -> Result<Batch> {
        let values = steps::run(&self.queue, program, table, inputs);
        let results = Batch::new(&self.queue, values.points, program.results);
        self.queue.copy(&values.buffer, 0..program.results * values.stride, &results.buffer, 0);
        Ok(results)
    }

    fn accumulate(&self, shares: &Shares, table: &[f32], inputs: &[&Batch], sums: &mut [f64]) -> Result<()> {
        outer::accumulate(&self.queue, &steps::run(&self.queue, &shares.program, table, inputs), &shares.outers, sums)
    }

    fn pull(&self, pair: &Pair<Batch, &[Scale]>, pulls: &mut Batch) -> Result<()> {
        tile::pull(&self.queue, pair, pulls);
        Ok(())
    }

    fn gather(&self, pair: &Pair<Batch, ()>, gather: Gather, kept: &mut Batch) -> Result<()> {
        tile::gather(&self.queue, pair, gather, kept);
        Ok(())
    }

    fn matrix(&self, pair: &Pair<Batch, &[Scale]>, out: Option<Destination>) -> Result<()> {
        tile::matrix(&self.queue, pair, out)
    }

    fn survey(&self, pair: &Pair<Batch, Weights>, take: &mut dyn FnMut(Patch)) -> Result<()> {
        tile::survey(&self.queue, pair, take)
    }

    fn finish(&self) -> Result<()> {
        self.queue.wait(self.queue.submit())
    }
}

/// What these mutexes guard stays valid if a thread panics while it holds one.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

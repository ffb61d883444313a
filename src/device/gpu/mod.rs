//! The GPU device: the kernels in `shaders/`, run through wgpu.

pub mod adapter;
mod batch;
mod gram;
mod gram_backward;
mod jobs;
mod limits;
mod matrix;
mod outer;
mod pool;
mod queue;
mod reduce;
mod shaders;
mod steps;

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

pub use self::adapter::Adapter;
use self::batch::{Batch, PADDING};
use self::jobs::{PickJob, TransposeJob};
use self::limits::{MAX_GROUPS, MAX_POINTS, MAX_ROWS, MAX_SIDE, MAX_WORK};
use self::queue::Queue;
use self::shaders::Shader;
use super::Device;
use super::keep::Gather;
use super::pair::{Destination, Pair, Scale, Side};
use super::reduction::{Patch, TileReduction};
use crate::compile::outer_products::OuterProducts;
use crate::compile::program::Program;
use crate::error::{Error, Result};

/// Its clones share one queue.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub adapter: Adapter,
    queue: Arc<Queue>,
}

impl Gpu {
    #[cfg(test)]
    pub fn lose(&self) {
        self.queue.lose();
    }

    pub fn new(adapter: Adapter, largest_buffer: usize) -> Result<Self> {
        Ok(Self { queue: Queue::new(&adapter, largest_buffer)?.into(), adapter })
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
            || program.constants_length() > words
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
        let job = TransposeJob { points: count as u32, width: width as u32, stride: batch.stride as u32 };
        self.queue.dispatch(Shader::Transpose, job, &[&uploaded, &batch.buffer], groups);
        Ok(batch)
    }

    fn read(&self, batch: &Batch, rows: Range<usize>) -> Result<Array2<f32>> {
        let download = self.queue.download(&batch.buffer, rows.start * batch.stride..rows.end * batch.stride);
        self.queue.receive(download, |words| {
            Array2::from_shape_fn((batch.points, rows.len()), |(point, row)| words[row * batch.stride + point])
        })
    }

    fn pick(&self, batches: &[Side<Batch, ()>], rows: usize, points: &[usize]) -> Result<Batch> {
        let picked = self.zeros(points.len(), rows)?;
        let wanted = self.queue.upload(&Vec::from_iter(points.iter().map(|&point| point as u32)));
        for side in batches.iter().filter(|side| points.iter().any(|point| side.points.contains(point))) {
            let job = PickJob {
                points: points.len() as u32,
                rows: rows as u32,
                stride: picked.stride as u32,
                first: side.points.start as u32,
                count: side.points.len() as u32,
                source_stride: side.batch.stride as u32,
            };
            let groups = [points.len().div_ceil(64), rows.min(MAX_GROUPS)];
            self.queue.dispatch(Shader::Pick, job, &[&side.batch.buffer, &wanted, &picked.buffer], groups);
        }
        Ok(picked)
    }

    fn run(&self, program: &Program, constants: &[f32], inputs: &[&Batch]) -> Result<Batch> {
        let values = steps::run(&self.queue, program, constants, inputs);
        let results = Batch::new(&self.queue, values.points, program.results);
        self.queue.copy(&values.buffer, 0..program.results * values.stride, &results.buffer, 0);
        Ok(results)
    }

    fn accumulate(
        &self,
        contributions: &OuterProducts,
        constants: &[f32],
        inputs: &[&Batch],
        sums: &mut [f64],
    ) -> Result<()> {
        outer::accumulate(
            &self.queue,
            &steps::run(&self.queue, &contributions.program, constants, inputs),
            &contributions.outers,
            sums,
        )
    }

    fn gram_backward(&self, pair: &Pair<Batch, &[Scale]>, gradients: &mut Batch) -> Result<()> {
        gram_backward::gram_backward(&self.queue, pair, gradients);
        Ok(())
    }

    fn gather(&self, pair: &Pair<Batch, ()>, gather: Gather, kept: &mut Batch) -> Result<()> {
        reduce::gather(&self.queue, pair, gather, kept);
        Ok(())
    }

    fn matrix(&self, pair: &Pair<Batch, &[Scale]>, out: Destination) -> Result<usize> {
        matrix::matrix(&self.queue, pair, out)
    }

    fn reduce(
        &self,
        pair: &Pair<Batch, ()>,
        reductions: &[TileReduction],
        heaps: &mut [&mut Batch],
        take: &mut dyn FnMut(Patch),
    ) -> Result<()> {
        reduce::reduce(&self.queue, pair, reductions, heaps, take)
    }
}

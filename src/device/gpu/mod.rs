//! The GPU device: the kernels in `shaders/`, run through wgpu.

pub mod adapter;
mod batch;
mod kernels;
mod limits;
mod pool;
mod queue;
mod shaders;
mod timeline;
pub mod variants;

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

pub use self::adapter::Adapter;
use self::batch::{Batch, PADDING};
use self::kernels::outer::Outers;
use self::kernels::steps::Steps;
use self::kernels::{gather, gram, gram_backward, matrix, points, reduce};
use self::limits::{MAX_POINTS, MAX_SECONDS, MAX_SIDE, MAX_TERMS};
use self::pool::Buffer;
use self::queue::Queue;
use self::shaders::Shader;
pub(crate) use self::shaders::fingerprint;
use self::variants::{Choice, Variant};
use super::keep::Gather;
use super::pair::{Blank, Pair, Pass, Scale, Side};
use super::pending::Pending;
use super::reduction::{Reduced, Reduction};
use super::work::GpuWork;
use super::{Device, Inputs};
use crate::compile::outer_products::OuterProduct;
use crate::compile::program::{Load, Program};
use crate::error::{Error, Result};

/// Its clones share one device.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub adapter: Adapter,
    queue: Queue,
    pub choice: Choice,
    /// The multiply-adds that it does in a second, in f32.
    pub rate: f64,
    /// See [`Device::speed`].
    pub speed: f64,
}

pub(crate) struct Prepared {
    program: Arc<Program>,
    steps: Steps,
    outers: Option<Outers>,
    constants: Buffer,
}

impl Gpu {
    /// An untuned one. A software adapter stands in for hardware in tests, so it is given the same `speed`.
    pub fn new(adapter: Adapter, largest_buffer: usize) -> Result<Self> {
        let (queue, choice, rate) =
            (Queue::new(&adapter, largest_buffer)?, adapter.untuned_choice(), adapter.least_rate());
        Ok(Self { adapter, queue, choice, rate, speed: 10.0 })
    }

    /// The same, but its [`Device::gpu_work`] counts only what it does from now on.
    pub fn counted_apart(&self) -> Self {
        Self { queue: self.queue.counted_apart(), ..self.clone() }
    }

    /// The same, with this variant of its kernel. It fails if the driver cannot compile that.
    pub fn with_variant(&self, variant: &'static Variant) -> Result<Self> {
        Shader::of(variant).into_iter().try_for_each(|shader| self.queue.compile(shader))?;
        Ok(Self { choice: self.choice.with(variant), ..self.clone() })
    }

    /// Makes all later work on the device fail for this reason, and gives the error that it will fail with.
    pub fn fail(&self, cause: String) -> Error {
        self.queue.fail(cause.clone());
        timeline::failed(cause)
    }

    #[cfg(test)]
    pub fn lose(&self) {
        self.queue.lose();
    }

    /// Runs a program. The first of its rows are its results.
    fn all_rows(&self, Prepared { program, steps, constants, .. }: &Prepared, inputs: &[&Batch]) -> Batch {
        let values = Batch::new(&self.queue, inputs[0].points, program.rows);
        for Load { input, rows, to } in &program.loads {
            let (from, stride) = (&inputs[*input].buffer, values.stride);
            self.queue.copy(from, rows.start * stride..rows.end * stride, &values.buffer, to * stride);
        }
        steps.run(&self.queue, constants, &values);
        values
    }

    /// The multiply-adds in one tile or batch.
    fn most_work(&self) -> usize {
        (self.rate * MAX_SECONDS) as usize
    }
}

impl Device for Gpu {
    type Batch = Batch;
    type Prepared = Prepared;

    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize> {
        let words = self.queue.largest_buffer;
        let possible = words / program.rows;
        if possible < PADDING
            || words < 2 * PADDING * PADDING
            || program.levels.iter().flatten().any(|step| step.longest_sum() > MAX_TERMS)
            || program.constants_length() > words
        {
            return Err(Error::Gpu(format!("this network is too large for {}; use the cpu backend", self.adapter)));
        }
        let wanted = (bytes / (program.rows * size_of::<f32>())).min(self.most_work() / program.work.max(1));
        Ok(wanted.clamp(PADDING, MAX_POINTS).min(possible) / PADDING * PADDING)
    }

    fn tile_limit(&self, depth: usize) -> usize {
        // One buffer holds a tile with its mirror image.
        let pairs = (self.most_work() / depth).min(self.queue.largest_buffer / 2);
        pairs.isqrt().clamp(PADDING, MAX_SIDE) / PADDING * PADDING
    }

    fn speed(&self) -> f64 {
        self.speed
    }

    fn gpu_work(&self) -> Option<GpuWork> {
        Some(self.queue.work())
    }

    fn zeros(&self, points: usize, rows: usize) -> Result<Batch> {
        Ok(Batch::zeros(&self.queue, points, rows))
    }

    fn load(&self, points: ArrayView2<f32>) -> Result<Batch> {
        Ok(points::load(&self.queue, points))
    }

    fn read(&self, batch: &Batch, rows: Range<usize>) -> Pending<Array2<f32>> {
        let pending = batch.download(&self.queue, rows);
        self.queue.submit().map_or_else(|error| Pending::ready(Err(error)), |()| pending)
    }

    fn pick(&self, batches: &[Side<Batch>], rows: usize, wanted: &[usize]) -> Result<Batch> {
        Ok(points::pick(&self.queue, batches, rows, wanted))
    }

    fn prepare(&self, program: &Arc<Program>, outers: &[OuterProduct], constants: Vec<f32>) -> Prepared {
        let (queue, variant) = (&self.queue, self.choice.dense);
        let constants = queue.upload(&constants);
        let (steps, outers) = (Steps::new(queue, variant, &program.levels), Outers::new(queue, variant, outers));
        Prepared { program: program.clone(), steps, outers, constants }
    }

    fn set_constants(&self, prepared: &mut Prepared, constants: Vec<f32>) {
        prepared.constants = self.queue.upload(&constants);
    }

    fn run(&self, prepared: &Prepared, inputs: &[&Batch]) -> Result<Batch> {
        let (values, rows) = (self.all_rows(prepared, inputs), prepared.program.results);
        let results = Batch::new(&self.queue, values.points, rows);
        self.queue.copy(&values.buffer, 0..rows * values.stride, &results.buffer, 0);
        Ok(results)
    }

    fn accumulate(&self, prepared: &Prepared, batches: Inputs<Batch>, sums: &mut [f64]) -> Result<()> {
        let Some(outers) = &prepared.outers else { return Ok(()) };
        let run = |(index, inputs): (usize, Result<Vec<Arc<Batch>>>)| {
            if index > 0 {
                self.queue.submit()?;
            }
            Ok(self.all_rows(prepared, &Vec::from_iter(inputs?.iter().map(|input| &**input))))
        };
        outers.accumulate(&self.queue, batches.enumerate().map(run), sums)
    }

    fn matrix(&self, pass: Pass<Batch>, scales: [&[Scale]; 2], out: Blank) -> Result<usize> {
        matrix::matrix(&self.queue, self.choice, pass, scales, out)
    }

    fn reduce(&self, pass: Pass<Batch>, reductions: &[Reduction]) -> Result<Vec<Reduced>> {
        reduce::reduce(&self.queue, self.choice, pass, reductions)
    }

    fn cosines(&self, pair: &mut Pair<Batch>) -> Result<Batch> {
        let cosines = gram::cosines(&self.queue, self.choice, pair);
        self.queue.submit().map(|()| cosines)
    }

    fn gram_backward(&self, pair: &Pair<Batch>, gradients: &mut Batch) -> Result<()> {
        gram_backward::gram_backward(&self.queue, self.choice, pair, gradients)
    }

    fn gather(&self, pair: &Pair<Batch>, gather: Gather, kept: &mut Batch) -> Result<()> {
        gather::gather(&self.queue, self.choice, pair, gather, kept);
        self.queue.submit()
    }
}

//! The CPU device: the shaders' twins, on all cores and the widest vectors that the machine has.

mod batch;
mod by_lines;
pub mod cholesky;
mod outer;
mod pairs;
pub mod panels;
mod pick;
mod products;
mod steps;
pub mod transpose;
mod vectors;

use std::iter::zip;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fearless_simd::{Level, dispatch};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use self::batch::{Batch, LANES, Row};
use self::pairs::{cosines, gather, gram, gram_backward, matrix, reduce};
use self::steps::Runner;
use super::keep::Gather;
use super::pair::{Blank, Destination, Pair, Pass, Scale, Side};
use super::pending::Pending;
use super::reduction::{Reduced, Reduction};
use super::{Device, Inputs};
use crate::compile::outer_products::OuterProduct;
use crate::compile::program::Program;
use crate::compile::step::MOVE;
use crate::error::Result;
use crate::memory;
use crate::ranges::pieces;

/// The multiply-adds between two chances to cancel a job: under a second of one core.
const MAX_WORK: usize = 50_000_000_000;

/// The panels whose outer products are summed in f32, while they are in the cache.
const CHUNK: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub level: Level,
    /// The bytes that the rows of a running program may take, unless those of one line are more.
    scratch: usize,
}

pub(crate) struct Prepared {
    program: Arc<Program>,
    outers: Vec<OuterProduct>,
    constants: Vec<f32>,
}

impl Cpu {
    pub fn new() -> Self {
        Self { level: Level::new(), scratch: usize::MAX }
    }

    /// The same, for jobs that may take so many bytes in all.
    pub fn within(self, memory: usize) -> Self {
        Self { scratch: memory / 3, ..self }
    }

    /// The threads, and the widest vectors that the machine has. Every job asks.
    pub fn describe() -> String {
        static VECTORS: LazyLock<String> = LazyLock::new(|| {
            let level = format!("{:?}", Level::new());
            let name = level.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
            name.to_uppercase().replace('_', ".")
        });
        format!("{} threads, {}", rayon::current_num_threads(), *VECTORS)
    }

    fn runner(self, Prepared { program, constants, .. }: &Prepared) -> Runner<'_> {
        Runner { level: self.level, program, constants }
    }

    /// Runs the program on one batch, and adds its outer products to `sums`.
    fn add_outers(self, prepared: &Prepared, inputs: &[Arc<Batch>], sums: &mut [f64]) -> Result<()> {
        let (points, rows, length) = (inputs[0].points, prepared.program.results, sums.len());
        let sums_of = |first: usize, panels: &mut [Row]| {
            if points < first * LANES + panels.len() / rows * LANES {
                panels.rchunks_mut(rows).take(1).flatten().for_each(|row| row.0[points % LANES..].fill(0.0));
            }
            let mut own = vec![0.0; length];
            for product in &prepared.outers {
                dispatch!(self.level, simd => outer::outer(simd, product, panels, rows, &mut own));
            }
            own
        };
        let run_and_sum = |results: &mut Vec<Row>, chunk: Range<usize>| {
            results.resize(chunk.len() * rows, Row::ZERO);
            for (index, results) in zip(chunk.clone(), results.chunks_mut(rows)) {
                self.runner(prepared).panel(|input| inputs[input].panel(index), points - index * LANES, results);
            }
            sums_of(chunk.start, results)
        };
        let mut add = |parts: Vec<Vec<f32>>| {
            parts.iter().for_each(|part| zip(&mut *sums, part).for_each(|(sum, &term)| *sum += f64::from(term)));
        };
        // Each chunk's sums wait to be added in order. Only so many are made at a time.
        let waiting = (self.scratch / (length * size_of::<f32>())).max(1);
        if by_lines::is_large(&prepared.program) {
            let mut results = self.run(prepared, &Vec::from_iter(inputs.iter().map(|input| &**input)))?;
            for (round, panels) in results.rows_mut().chunks_mut(waiting.saturating_mul(CHUNK * rows)).enumerate() {
                let chunks = panels.par_chunks_mut(CHUNK * rows).enumerate();
                add(chunks.map(|(chunk, panels)| sums_of((round * waiting + chunk) * CHUNK, panels)).collect());
            }
        } else {
            for chunks in Vec::from_iter(pieces(0..points.div_ceil(LANES), CHUNK)).chunks(waiting) {
                add(chunks.par_iter().cloned().map_init(Vec::new, run_and_sum).collect());
            }
        }
        Ok(())
    }

    /// One for each vector width that this machine can run.
    #[cfg(test)]
    pub fn every_level() -> Vec<Self> {
        let best = Level::new();
        let mut levels = vec![best, Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(best.as_avx2().map(Level::Avx2));
        levels.into_iter().map(|level| Self { level, ..Self::new() }).collect()
    }
}

impl Device for Cpu {
    type Batch = Batch;
    type Prepared = Prepared;

    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize> {
        // The cap bounds the patches that wait to be added up in order.
        let most = (8 * MAX_WORK / (program.work.max(1) * LANES)).min(384);
        let rows = program.results.max(program.loaded_rows());
        Ok((bytes / (rows * size_of::<Row>())).min(most).max(1) * LANES)
    }

    fn overhead(&self, program: &Program) -> usize {
        let lines = if by_lines::is_large(program) { by_lines::workers(program, self.scratch) } else { 0 };
        lines * by_lines::scratch_bytes(program)
    }

    fn tile_limit(&self, depth: usize) -> usize {
        (MAX_WORK / depth).isqrt().max(1).next_multiple_of(gram::SPAN * LANES)
    }

    fn zeros(&self, points: usize, rows: usize) -> Result<Batch> {
        Batch::zeros(points, rows)
    }

    fn load(&self, points: ArrayView2<f32>) -> Result<Batch> {
        Batch::load(self.level, points)
    }

    fn read(&self, batch: &Batch, rows: Range<usize>) -> Pending<Array2<f32>> {
        Pending::ready(batch.read(rows))
    }

    fn pick(&self, batches: &[Side<Batch>], rows: usize, points: &[usize]) -> Result<Batch> {
        pick::pick(batches, rows, points)
    }

    fn prepare(&self, program: &Arc<Program>, outers: &[OuterProduct], constants: Vec<f32>) -> Prepared {
        Prepared { program: program.clone(), outers: outers.to_vec(), constants }
    }

    fn set_constants(&self, prepared: &mut Prepared, constants: Vec<f32>) {
        prepared.constants = constants;
    }

    fn run(&self, prepared: &Prepared, inputs: &[&Batch]) -> Result<Batch> {
        let (runner, points) = (self.runner(prepared), inputs[0].points);
        let mut batch = Batch::zeros(points, runner.program.results)?;
        if by_lines::is_large(runner.program) {
            by_lines::run(runner, inputs, &mut batch, by_lines::workers(runner.program, self.scratch))?;
        } else {
            batch.panels_mut(runner.program.work * LANES).enumerate().for_each(|(index, results)| {
                runner.panel(|input| inputs[input].panel(index), points - index * LANES, results);
            });
        }
        Ok(batch)
    }

    fn accumulate(&self, prepared: &Prepared, batches: Inputs<Batch>, sums: &mut [f64]) -> Result<()> {
        for inputs in batches {
            self.add_outers(prepared, &inputs?, sums)?;
        }
        Ok(())
    }

    fn cosines(&self, pair: &mut Pair<Batch>) -> Result<Batch> {
        cosines::cosines(self.level, pair)
    }

    fn gram_backward(&self, pair: &Pair<Batch>, gradients: &mut Batch) -> Result<()> {
        let work = 2 * LANES * pair.sides[0].points.len() * pair.depth();
        gradients
            .panels_mut(work)
            .enumerate()
            .for_each(|(index, gradients)| dispatch!(self.level, simd => gram_backward::gram_backward(simd, pair, index, gradients)));
        Ok(())
    }

    fn gather(&self, pair: &Pair<Batch>, gather: Gather, kept: &mut Batch) -> Result<()> {
        let work = LANES * gather.scales.len() * (MOVE + pair.depth());
        kept.panels_mut(work)
            .enumerate()
            .for_each(|(panel, kept)| gather::gather(self.level, pair, gather, panel, kept));
        Ok(())
    }

    fn matrix(&self, pass: Pass<Batch>, scales: [&[Scale]; 2], mut out: Blank) -> Result<usize> {
        memory::touch(&mut out);
        let mut written = 0;
        for pair in pass {
            let pair = pair?;
            let points = pair.sides.each_ref().map(|side| side.points.clone());
            written += matrix::matrix(self.level, &pair, scales, Destination::within(&mut out, points, pair.place));
        }
        Ok(written)
    }

    fn reduce(&self, pass: Pass<Batch>, reductions: &[Reduction]) -> Result<Vec<Reduced>> {
        reduce::reduce(self.level, pass, reductions)
    }
}

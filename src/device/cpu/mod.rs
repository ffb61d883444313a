//! The CPU device: the shaders' twins, on all cores and the widest vectors that the machine has.

mod batch;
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
use self::pairs::{gather, gram, gram_backward, matrix, reduce};
use super::keep::Gather;
use super::pair::{Blank, Destination, Pair, Pass, Scale, Side};
use super::pending::Pending;
use super::reduction::{Reduced, Reduction};
use super::{Device, Inputs};
use crate::compile::outer_products::OuterProduct;
use crate::compile::program::{MOVE, Program};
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
}

pub(crate) struct Prepared {
    program: Arc<Program>,
    outers: Vec<OuterProduct>,
    constants: Vec<f32>,
}

impl Cpu {
    pub fn new() -> Self {
        Self { level: Level::new() }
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

    /// Runs the program on one batch, and adds its outer products to `sums`.
    fn add_outers(self, Prepared { program, outers, constants }: &Prepared, inputs: &[Arc<Batch>], sums: &mut [f64]) {
        let (points, rows) = (inputs[0].points, program.results);
        let chunk_sums = |results: &mut Vec<Row>, chunk: Range<usize>| {
            results.resize(chunk.len() * rows, Row::ZERO);
            for (index, results) in zip(chunk, results.chunks_mut(rows)) {
                steps::run(
                    self.level,
                    program,
                    constants,
                    |input| inputs[input].panel(index),
                    points - index * LANES,
                    results,
                );
                if points < (index + 1) * LANES {
                    results.iter_mut().for_each(|row| row.0[points % LANES..].fill(0.0));
                }
            }
            let mut own = vec![0.0; sums.len()];
            outers.iter().for_each(
                |product| dispatch!(self.level, simd => outer::outer(simd, product, results, rows, &mut own)),
            );
            own
        };
        let chunks: Vec<_> = pieces(0..points.div_ceil(LANES), CHUNK).collect();
        let parts: Vec<_> = chunks.into_par_iter().map_init(Vec::new, chunk_sums).collect();
        parts.iter().for_each(|part| zip(&mut *sums, part).for_each(|(sum, &term)| *sum += f64::from(term)));
    }

    /// One for each vector width that this machine can run.
    #[cfg(test)]
    pub fn every_level() -> Vec<Self> {
        let best = Level::new();
        let mut levels = vec![best, Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(best.as_avx2().map(Level::Avx2));
        levels.into_iter().map(|level| Self { level }).collect()
    }
}

impl Device for Cpu {
    type Batch = Batch;
    type Prepared = Prepared;

    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize> {
        // The cap bounds the patches that wait to be added up in order.
        Ok((bytes / (program.results * size_of::<Row>())).clamp(1, 384) * LANES)
    }

    fn tile_limit(&self, depth: usize) -> usize {
        (MAX_WORK / depth).isqrt().next_multiple_of(gram::SPAN * LANES)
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

    fn run(&self, Prepared { program, constants, .. }: &Prepared, inputs: &[&Batch]) -> Result<Batch> {
        let mut batch = Batch::zeros(inputs[0].points, program.results)?;
        batch.panels_mut(program.work() * LANES).enumerate().for_each(|(index, results)| {
            steps::run(
                self.level,
                program,
                constants,
                |input| inputs[input].panel(index),
                inputs[0].points - index * LANES,
                results,
            );
        });
        Ok(batch)
    }

    fn accumulate(&self, prepared: &Prepared, batches: Inputs<Batch>, sums: &mut [f64]) -> Result<()> {
        for inputs in batches {
            self.add_outers(prepared, &inputs?, sums);
        }
        Ok(())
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

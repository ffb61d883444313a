//! The CPU device: the shaders' twins, on all cores and the widest vectors that the machine has.
//!
//! Points are kept in panels of [`LANES`]. A panel's rows lie one after another, so every kernel
//! streams through memory and every row is a whole number of vectors.

mod average;
mod dense;
mod density;
mod elementwise;
mod functions;
mod gather;
mod gram;
mod line;
mod outer;
mod panels;
mod products;
mod pull;
mod rank;
mod reduce;
pub(super) mod small;
mod steps;
mod sums;
mod tile;
mod transpose;

use std::iter::zip;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch};
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

pub(super) use self::panels::Panels;
use super::kernels::{Destination, Device, Gather, Pair, Patch, Weights};
use super::memory;
use super::pairs::Scale;
use super::program::{MOVE, Program};
use super::shares::Shares;
use super::stages::{Block, pieces};
use crate::error::Result;

/// The points in a panel: three vectors of the widest kind, or a multiple of three of any other.
const LANES: usize = 48;

/// One value for each of a panel's points.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Row([f32; LANES]);

impl Row {
    const ZERO: Self = Self([0.0; LANES]);
}

pub(super) struct Batch {
    /// With slack, because an allocation that asks for alignment is not zeroed lazily.
    storage: Vec<f32>,
    points: usize,
    rows: usize,
}

impl Batch {
    fn zeros(points: usize, rows: usize) -> Result<Self> {
        Ok(Self { storage: memory::zeros((points.div_ceil(LANES) * rows + 1) * LANES)?, points, rows })
    }

    fn panel(&self, index: usize) -> &[Row] {
        &bytemuck::pod_align_to(&self.storage).1[index * self.rows..][..self.rows]
    }

    /// The panels, shared among the threads if each takes `work` multiply-adds' time.
    fn panels_mut(&mut self, work: usize) -> impl IndexedParallelIterator<Item = &mut [Row]> {
        let count = self.points.div_ceil(LANES);
        let rows = &mut bytemuck::pod_align_to_mut(&mut self.storage).1[..count * self.rows];
        rows.par_chunks_exact_mut(self.rows).with_min_len(task_length(count, work))
    }
}

/// The multiply-adds that take about as long as waking the other threads, and as handing one that is awake a task.
const WAKING: usize = 1 << 23;
const TASK: usize = 1 << 21;

/// The fewest of so many items, each of so many multiply-adds, that are worth handing to a thread.
fn task_length(count: usize, work: usize) -> usize {
    if count * work < WAKING { count.max(1) } else { TASK.div_ceil(work) }
}

/// The multiply-adds between two chances to cancel a job: under a second of one core.
const MAX_WORK: usize = 50_000_000_000;

/// The panels whose outer products are summed in f32, while they are in the cache.
const CHUNK: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cpu {
    pub level: Level,
}

impl Cpu {
    pub fn new() -> Self {
        Self { level: Level::new() }
    }

    pub fn describe(&self) -> String {
        let level = format!("{:?}", self.level);
        let vectors = level.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        format!("{} threads, {}", rayon::current_num_threads(), vectors.to_uppercase().replace('_', "."))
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
        let mut batch = Batch::zeros(points.nrows(), points.ncols())?;
        let chunks: Vec<_> = points.axis_chunks_iter(Axis(0), LANES).collect();
        batch.panels_mut(points.ncols() * LANES * MOVE).zip(chunks).for_each(|(panel, points)| {
            dispatch!(self.level, simd => transpose::load(simd, points, panel));
        });
        Ok(batch)
    }

    fn read(&self, batch: &Batch, rows: Range<usize>) -> Result<Array2<f32>> {
        let mut out = memory::matrix(batch.points, rows.len())?;
        for (index, mut points) in out.axis_chunks_iter_mut(Axis(0), LANES).enumerate() {
            for (column, row) in zip(points.columns_mut(), &batch.panel(index)[rows.clone()]) {
                zip(column, row.0).for_each(|(out, value)| *out = value);
            }
        }
        Ok(out)
    }

    fn run(&self, program: &Program, table: &[f32], inputs: &[&Batch]) -> Result<Batch> {
        let mut batch = Batch::zeros(inputs[0].points, program.results)?;
        batch.panels_mut(program.work() * LANES).enumerate().for_each(|(index, results)| {
            steps::run(
                self.level,
                program,
                table,
                |input| inputs[input].panel(index),
                inputs[0].points - index * LANES,
                results,
            );
        });
        Ok(batch)
    }

    fn accumulate(
        &self,
        Shares { program, outers, .. }: &Shares,
        table: &[f32],
        inputs: &[&Batch],
        sums: &mut [f64],
    ) -> Result<()> {
        let (points, rows) = (inputs[0].points, program.results);
        let chunk_sums = |results: &mut Vec<Row>, chunk: Range<usize>| {
            results.resize(chunk.len() * rows, Row::ZERO);
            for (index, results) in zip(chunk, results.chunks_mut(rows)) {
                steps::run(
                    self.level,
                    program,
                    table,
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
        Ok(())
    }

    fn pull(&self, pair: &Pair<Batch, &[Scale]>, pulls: &mut Batch) -> Result<()> {
        let work = 2 * LANES * pair.sides[0].points.len() * pair.blocks.iter().map(Block::depth).sum::<usize>();
        pulls
            .panels_mut(work)
            .enumerate()
            .for_each(|(index, pulls)| dispatch!(self.level, simd => pull::pull(simd, pair, index, pulls)));
        Ok(())
    }

    fn gather(&self, pair: &Pair<Batch, ()>, gather: Gather, kept: &mut Batch) -> Result<()> {
        let work = LANES * gather.scales.len() * (MOVE + pair.blocks.iter().map(Block::depth).sum::<usize>());
        kept.panels_mut(work)
            .enumerate()
            .for_each(|(panel, kept)| gather::gather(self.level, pair, gather, panel, kept));
        Ok(())
    }

    fn matrix(&self, pair: &Pair<Batch, &[Scale]>, out: Option<Destination>) -> Result<()> {
        tile::matrix(self.level, pair, out);
        Ok(())
    }

    fn survey(&self, pair: &Pair<Batch, Weights>, take: &mut dyn FnMut(Patch)) -> Result<()> {
        tile::survey(self.level, pair).into_iter().for_each(take);
        Ok(())
    }
}

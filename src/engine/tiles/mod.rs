//! All pairs on either device: the points are cut into batches that suit the device and the memory
//! budget, and each pair of batches is one tile.

mod results;

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{aview1, s};
use rayon::prelude::*;

use super::Limits;
use super::factors::Factors;
use super::kernels::{Device, Pair, Place, Side};
use super::pairs::{Job, Set, sides};
use super::reference::length;
use super::scales::Extremes;
use super::stages::pieces;
use crate::error::{Error, Result, ensure};
use crate::points::Points;

/// Outside these lengths a gradient's factors may have underflowed or overflowed in f32.
const TRUSTED_LENGTHS: Range<f64> = 1e-25..1e25;

/// The most pairs in a job. Two cores take over an hour for them, even on the smallest network.
const MAX_PAIRS: f64 = 1e14;

pub(super) struct Tiles<'a, D: Device> {
    device: &'a D,
    job: Arc<Job<'a>>,
    factors: Arc<Factors>,
    table: Vec<f32>,
    /// For each set, its batches.
    batches: Vec<Vec<Slot<D::Batch>>>,
    lengths: Vec<Vec<f64>>,
    /// Of the gradients' lengths before the sizes of their seeds are counted.
    pub measured: Extremes,
    limits: Limits,
    /// The most points in a batch.
    size: usize,
}

/// A run of points, and their factors if the budget has room to keep them.
struct Slot<B> {
    points: Range<usize>,
    kept: Option<Arc<B>>,
}

impl<'a, D: Device> Tiles<'a, D> {
    pub fn new(device: &'a D, job: Arc<Job<'a>>, factors: Arc<Factors>, limits: Limits) -> Result<Self> {
        // Half the budget keeps factors. The other half holds two batches that were not kept.
        let size = limits.batch(device, &factors.program)?.min(device.tile_limit(factors.depth()));
        let mut room = limits.memory / 2 / (factors.program.results * size_of::<f32>());
        let table = factors.program.table(job.network.parameters());
        let (batches, lengths, measured) = (Vec::new(), Vec::new(), Extremes::of([]));
        let mut tiles = Self { device, job: job.clone(), factors, table, batches, lengths, measured, limits, size };
        job.watch.begin("gradients", job.sets.iter().map(|set| set.points.len()).sum());
        for set in &job.sets {
            let (mut slots, mut lengths) = (Vec::new(), Vec::with_capacity(set.points.len()));
            for points in pieces(0..set.points.len(), size) {
                let (batch, measured) = tiles.measure(set, points.clone())?;
                lengths.extend(measured);
                job.watch.advance(points.len())?;
                let kept = (points.len() <= room).then(|| Arc::new(batch));
                room = room.saturating_sub(points.len());
                slots.push(Slot { points, kept });
            }
            tiles.batches.push(slots);
            tiles.lengths.push(lengths);
        }
        tiles.measured = Extremes::of(tiles.lengths.iter().flatten());
        for (lengths, seeds) in
            zip(&mut tiles.lengths, &job.sets).filter_map(|(lengths, set)| Some((lengths, set.seeds.as_ref()?)))
        {
            zip(lengths, seeds.rows()).for_each(|(own, seed)| *own *= length(&seed.to_vec()));
        }
        Ok(tiles)
    }

    /// Some points' factors, and their gradients' lengths for seeds of length 1. A loss's seeds can lie far outside f32.
    fn measure(&self, set: &Set, points: Range<usize>) -> Result<(D::Batch, Vec<f64>)> {
        let (device, program, first) = (self.device, &self.factors.program, points.start);
        let mut seeds = set.seeds.as_ref().map(|seeds| seeds.slice(s![points.clone(), ..]).to_owned());
        seeds
            .iter_mut()
            .flat_map(|seeds| seeds.rows_mut())
            .for_each(|mut seed| seed /= length(&seed.to_vec()).max(f64::MIN_POSITIVE));
        let sources = [Some(set.points.rows(points.clone()).reborrow()), seeds.as_ref().map(Points::from)];
        let load = |source: &Points| device.load(source.to_f32(0..points.len()).view());
        let inputs = sources.iter().flatten().map(load).collect::<Result<Vec<_>>>()?;
        let batch = device.run(program, &self.table, &inputs.iter().collect::<Vec<_>>())?;
        let mut lengths: Vec<f64> = device.read(&batch, self.factors.length_row())?.iter().map(|&x| x.into()).collect();
        if lengths.iter().all(|length| TRUSTED_LENGTHS.contains(length)) {
            return Ok((batch, lengths));
        }

        // In f32 a faint gradient cannot be told from none. Those points are redone in f64, where
        // their factors can be scaled to ordinary sizes.
        let mut results = device.read(&batch, 0..program.results)?;
        let rows: Vec<_> = zip(points, zip(results.rows_mut(), &mut lengths)).collect();
        rows.into_par_iter().filter(|(_, (_, length))| !TRUSTED_LENGTHS.contains(*length)).try_for_each(
            |(point, (mut row, length))| {
                let inputs: Vec<_> = sources.iter().flatten().map(|source| source.point(point - first)).collect();
                let exact = program
                    .exactly(self.job.network.parameters(), &inputs.iter().map(Vec::as_slice).collect::<Vec<_>>());
                *length = exact[self.factors.depth()];
                row.zip_mut_with(&aview1(&exact), |narrow, &exact| *narrow = exact as f32);
                check_length(*length, point)
            },
        )?;
        Ok((device.load(results.view())?, lengths))
    }

    fn batch(&self, set: usize, slot: &Slot<D::Batch>) -> Result<Arc<D::Batch>> {
        match &slot.kept {
            Some(batch) => Ok(batch.clone()),
            None => Ok(Arc::new(self.measure(&self.job.sets[set], slot.points.clone())?.0)),
        }
    }

    /// Visits each tile. Of a set against itself, only those on and above the diagonal are made.
    fn each_tile<T: Copy>(&self, about: [T; 2], mut visit: impl FnMut(&Pair<D::Batch, T>) -> Result<()>) -> Result<()> {
        let (last, [height, width]) = (self.batches.len() - 1, sides(&self.lengths).map(Vec::len));
        self.begin("pairs", height, width)?;
        for (index, rows) in self.batches[0].iter().enumerate() {
            let row_batch = self.batch(0, rows)?;
            for columns in &self.batches[last][if last == 0 { index } else { 0 }..] {
                let (place, column_batch) = match last {
                    0 if rows.points == columns.points => (Place::Diagonal, row_batch.clone()),
                    0 => (Place::Above, self.batch(0, columns)?),
                    _ => (Place::Across, self.batch(last, columns)?),
                };
                let sides = [
                    Side { batch: &*row_batch, points: rows.points.clone(), about: about[0] },
                    Side { batch: &*column_batch, points: columns.points.clone(), about: about[1] },
                ];
                visit(&Pair { blocks: &self.factors.blocks, sides, place })?;
                self.job
                    .watch
                    .advance(rows.points.len() * columns.points.len() * if place == Place::Above { 2 } else { 1 })?;
            }
        }
        Ok(())
    }

    fn begin(&self, task: &'static str, rows: usize, columns: usize) -> Result<()> {
        let pairs = rows as f64 * columns as f64;
        ensure!(
            pairs <= MAX_PAIRS,
            "{rows} × {columns} pairs are past the limit of {MAX_PAIRS:e}; use a sample of the points"
        );
        self.job.watch.begin(task, rows * columns);
        Ok(())
    }

    /// Visits a run of the points trained at with each batch of those felt at, in that order.
    fn across(&self, points: Range<usize>, mut visit: impl FnMut([Side<D::Batch, ()>; 2]) -> Result<()>) -> Result<()> {
        let (own, last) = (self.measure(&self.job.sets[0], points.clone())?.0, self.batches.len() - 1);
        for slot in &self.batches[last] {
            let other = self.batch(last, slot)?;
            visit([
                Side { batch: &own, points: points.clone(), about: () },
                Side { batch: &other, points: slot.points.clone(), about: () },
            ])?;
            self.job.watch.advance(points.len() * slot.points.len())?;
        }
        Ok(())
    }
}

pub(super) fn check_length(length: f64, point: usize) -> Result<()> {
    if length.is_finite() { Ok(()) } else { Err(Error::Overflow(point)) }
}

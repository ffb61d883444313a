//! All pairs on either device: the points are cut into batches that suit the device and the memory
//! budget, and each pair of batches is one tile.

mod check;
mod results;

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, aview1};
use rayon::prelude::*;

use super::Limits;
use super::factors::Factors;
use super::kernels::{Device, Pair, Place, Side};
use super::pairs::{Job, Set, sides};
use super::reference::length;
use super::scales::Extremes;
use super::stages::pieces;
use crate::error::{Error, Result, ensure};

/// Outside these lengths a gradient's factors may have underflowed or overflowed in f32.
const TRUSTED_LENGTHS: Range<f64> = 1e-25..1e25;

/// The most pairs in a job. Two cores take over an hour for them, even on the smallest network.
const MAX_PAIRS: f64 = 1e14;

pub(super) struct Tiles<'a, D: Device> {
    device: &'a D,
    job: Arc<Job<'a>>,
    pub factors: Arc<Factors>,
    pub table: Vec<f32>,
    /// Whether the host makes all factors in f64, because a check found those of f32 wrong.
    pub in_float64: bool,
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
        let table = factors.program.table(job.network.parameters());
        let (batches, lengths, measured) = (Vec::new(), Vec::new(), Extremes::of([]));
        let mut tiles =
            Self { device, job, factors, table, in_float64: false, batches, lengths, measured, limits, size };
        tiles.measure_all().map(|()| tiles)
    }

    fn measure_all(&mut self) -> Result<()> {
        let job = self.job.clone();
        let mut room = self.limits.memory / 2 / (self.factors.program.results * size_of::<f32>());
        (self.batches, self.lengths) = (Vec::new(), Vec::new());
        job.watch.begin("gradients", job.sets.iter().map(|set| set.points.len()).sum());
        for set in &job.sets {
            let (mut slots, mut lengths) = (Vec::new(), Vec::with_capacity(set.points.len()));
            for points in pieces(0..set.points.len(), self.size) {
                let (batch, measured) = self.measure(set, points.clone())?;
                lengths.extend(measured);
                job.watch.advance(points.len())?;
                let kept = (points.len() <= room).then(|| Arc::new(batch));
                room = room.saturating_sub(points.len());
                slots.push(Slot { points, kept });
            }
            self.batches.push(slots);
            self.lengths.push(lengths);
        }
        self.measured = Extremes::of(self.lengths.iter().flatten());
        for (lengths, set) in zip(&mut self.lengths, &job.sets).filter(|(_, set)| set.seeds.is_some()) {
            lengths.iter_mut().enumerate().for_each(|(point, own)| *own *= seed(set, point).1);
        }
        Ok(())
    }

    /// Some points' factors, and their gradients' lengths for seeds of length 1. A loss's seeds can lie far outside f32.
    fn measure(&self, set: &Set, points: Range<usize>) -> Result<(D::Batch, Vec<f64>)> {
        let (device, program) = (self.device, &self.factors.program);
        let mut inputs = vec![device.load(program.narrowed(set.points.rows(points.clone())).view())?];
        if let Some(seeds) = &set.seeds {
            let narrow = points.clone().flat_map(|point| seed(set, point).0).map(|x| x as f32).collect();
            let narrow = Array2::from_shape_vec((points.len(), seeds.ncols()), narrow).expect("each point has a seed");
            inputs.push(device.load(narrow.view())?);
        }
        let batch = device.run(program, &self.table, &inputs.iter().collect::<Vec<_>>())?;
        let mut lengths: Vec<f64> = device.read(&batch, self.factors.length_row())?.iter().map(|&x| x.into()).collect();
        let is_trusted = |length: &f64| !self.in_float64 && TRUSTED_LENGTHS.contains(length);
        if lengths.iter().all(is_trusted) {
            return Ok((batch, lengths));
        }

        // In f32 a faint gradient cannot be told from none. Those points are redone in f64, where
        // their factors can be scaled to ordinary sizes.
        let mut results = device.read(&batch, 0..program.results)?;
        let rows: Vec<_> = zip(points, zip(results.rows_mut(), &mut lengths)).collect();
        rows.into_par_iter().filter(|(_, (_, length))| !is_trusted(length)).try_for_each(
            |(point, (mut row, length))| {
                let exact = self.exactly(set, point);
                *length = exact[self.factors.depth()];
                row.zip_mut_with(&aview1(&exact), |narrow, &exact| *narrow = exact as f32);
                check_length(*length, point).and_then(|()| self.job.watch.check())
            },
        )?;
        Ok((device.load(results.view())?, lengths))
    }

    /// One point's factors and then its length, in f64.
    fn exactly(&self, set: &Set, point: usize) -> Vec<f64> {
        self.factors.program.exactly(self.job.network.parameters(), &[&set.points.point(point), &seed(set, point).0])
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

/// A point's seed, scaled to length 1, and its true length. It is empty where the set has no seeds.
fn seed(set: &Set, point: usize) -> (Vec<f64>, f64) {
    let Some(seed) = set.seeds.as_ref().map(|seeds| seeds.row(point).to_vec()) else { return (Vec::new(), 1.0) };
    let size = length(&seed);
    (seed.into_iter().map(|x| x / size.max(f64::MIN_POSITIVE)).collect(), size)
}

pub(super) fn check_length(length: f64, point: usize) -> Result<()> {
    if length.is_finite() { Ok(()) } else { Err(Error::Overflow(point)) }
}

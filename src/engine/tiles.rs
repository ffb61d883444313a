//! All pairs on either device: the points are cut into batches that suit the device and the memory
//! budget, and each pair of batches is one tile.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, aview1, s};
use rayon::prelude::*;

use super::factors::Factors;
use super::kernels::{Blank, Destination, Device, Gather, Keep, Pair, Patch, Place, Side, Weights};
use super::pairs::{Canvas, Job, Matrix, Measure, Pairs, Reduced, Scale, Set, Sums, sides};
use super::program::MOVE;
use super::reference::length;
use super::scales::{Extremes, scales};
use super::stages::{Block, pieces};
use super::{Limits, Watch, memory};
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

    /// Visits each batch of a set against itself with its pulls from all the others: see [`Device::pull`].
    pub fn each_pull(&self, mut visit: impl FnMut(Range<usize>, &D::Batch) -> Result<()>) -> Result<()> {
        let Extremes { least, greatest } = self.extremes();
        if !(TRUSTED_LENGTHS.contains(&least) && TRUSTED_LENGTHS.contains(&greatest)) {
            return Err(Error::Range("some gradients are too faint or too large to differentiate in float32".into()));
        }
        let scales = self.scales(Measure::Interference)?.remove(0);
        for own in &self.batches[0] {
            let (own_batch, mut pulls) =
                (self.batch(0, own)?, self.device.zeros(own.points.len(), self.factors.depth())?);
            for other in &self.batches[0] {
                let place = if other.points == own.points { Place::Diagonal } else { Place::Across };
                let other_batch = self.batch(0, other)?;
                let sides = [(other, &other_batch), (own, &own_batch)].map(|(slot, batch)| Side {
                    batch: &**batch,
                    points: slot.points.clone(),
                    about: scales.as_slice(),
                });
                self.device.pull(&Pair { blocks: &self.factors.blocks, sides, place }, &mut pulls)?;
            }
            visit(own.points.clone(), &pulls)?;
        }
        Ok(())
    }

    fn extremes(&self) -> Extremes {
        Extremes::of(self.lengths.iter().flatten())
    }

    /// The scales whose products with the cosines are the measure itself.
    fn scales(&self, measure: Measure) -> Result<Vec<Vec<Scale>>> {
        let extremes @ Extremes { greatest, .. } = self.extremes();
        let units = match measure {
            Measure::Interference => extremes.check().map(|()| extremes.units())?,
            Measure::Kernel if greatest * greatest > f64::from(f32::MAX) / 2.0 => {
                return Err(Error::Range(format!(
                    "a gradient's length is {greatest:.1e}, so the kernel is beyond float32"
                )));
            }
            _ => [1.0; 2],
        };
        Ok(scales(&self.lengths, measure, units))
    }

    /// A point's value with itself is known exactly. `out` holds the rows from `first` on.
    fn set_diagonal(&self, measure: Measure, first: usize, mut out: Array2<f32>) -> Matrix {
        if let [lengths] = &self.lengths[..] {
            zip(out.slice_mut(s![.., first..]).diag_mut(), &lengths[first..])
                .for_each(|(own, &length)| *own = measure.value(1.0, length, length) as f32);
        }
        Matrix::F32(out)
    }

    fn fill(&self, measure: Measure, mut out: Option<Blank>) -> Result<()> {
        let scales = self.scales(measure)?;
        self.each_tile(sides(&scales).map(Vec::as_slice), |pair| {
            let [rows, columns] = pair.sides.each_ref().map(|side| side.points.clone());
            let (direct, mirror) = (s![rows.clone(), columns.clone()], s![columns, rows]);
            let destination = out.as_mut().map(|out| match pair.place {
                Place::Above => {
                    let (direct, mirror) = out.multi_slice_mut((direct, mirror));
                    Destination { direct, mirror: Some(mirror) }
                }
                _ => Destination { direct: out.slice_mut(direct), mirror: None },
            });
            self.device.matrix(pair, destination)
        })
    }
}

impl<D: Device> Pairs for Tiles<'_, D> {
    fn lengths(&self) -> &[Vec<f64>] {
        &self.lengths
    }

    fn matrix(&self, measure: Measure) -> Result<Matrix> {
        let [rows, columns] = sides(&self.lengths).map(Vec::len);
        let mut out = memory::blank(rows, columns)?;
        self.fill(measure, Some(out.view_mut()))?;
        // SAFETY: the tiles and their mirror images cover the matrix, and a device writes all of each.
        Ok(self.set_diagonal(measure, 0, unsafe { out.assume_init() }))
    }

    fn rows(&self, measure: Measure, rows: Range<usize>) -> Result<Matrix> {
        let ([height, width], scales) = (sides(&self.lengths).map(Vec::len), self.scales(measure)?);
        if rows.start == 0 {
            self.begin("pairs", height, width)?;
        }
        let mut out = memory::blank(rows.len(), width)?;
        for points in pieces(rows.clone(), self.size) {
            self.across(points, |[own, other]| {
                let direct =
                    out.slice_mut(s![own.points.start - rows.start..own.points.end - rows.start, other.points.clone()]);
                let sides = [own.with(sides(&scales)[0].as_slice()), other.with(sides(&scales)[1].as_slice())];
                self.device.matrix(
                    &Pair { blocks: &self.factors.blocks, sides, place: Place::Across },
                    Some(Destination { direct, mirror: None }),
                )
            })?;
        }
        // SAFETY: the runs and the batches cover the rows and the columns, and a device writes all of each pair.
        Ok(self.set_diagonal(measure, rows.start, unsafe { out.assume_init() }))
    }

    fn top(&self, measure: Measure, count: usize) -> Result<Vec<Vec<(usize, f64)>>> {
        let (keep, [trained, felt]) = (Keep::largest(count, true)?, sides(&self.lengths));
        let unit = self.extremes().units()[1];
        let scales: Vec<_> = felt.iter().map(|length| measure.scale(length / unit)[1] as f32).collect();
        self.begin("ranking", trained.len(), felt.len())?;
        let mut tops = Vec::with_capacity(trained.len());
        for points in pieces(0..trained.len(), self.size.min(self.device.tile_limit(keep.rows()))) {
            let mut kept = keep.start(self.device, points.len())?;
            self.across(points, |[own, other]| {
                let gather =
                    Gather { keep, scales: &scales[other.points.clone()], without_own: self.lengths.len() == 1 };
                self.device.gather(
                    &Pair { blocks: &self.factors.blocks, sides: [other, own], place: Place::Across },
                    gather,
                    &mut kept,
                )
            })?;
            let cosine = |(other, value): (usize, f32)| (other, f64::from(value) / f64::from(scales[other]));
            let kept = self.device.read(&kept, 0..keep.rows())?;
            tops.extend(kept.rows().into_iter().map(|kept| keep.ranking(kept).into_iter().map(cosine).collect()));
        }
        Ok(tops)
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn watch(&self) -> &Watch {
        &self.job.watch
    }

    fn pair_cost(&self) -> f64 {
        (self.factors.depth() + MOVE) as f64 / self.device.speed()
    }

    fn blocks(&self) -> Vec<Block> {
        self.factors.blocks.clone()
    }

    fn each_batch(&self, visit: &mut dyn FnMut(Range<usize>, Matrix) -> Result<()>) -> Result<()> {
        let read = |slot| self.device.read(&*self.batch(0, slot)?, 0..self.factors.depth());
        self.batches[0].iter().try_for_each(|slot| visit(slot.points.clone(), Matrix::F32(read(slot)?)))
    }

    fn rehearse(&self, measure: Measure) -> Result<()> {
        self.fill(measure, None)?;
        self.device.finish()
    }

    fn survey(&self, picture: Option<(Measure, usize)>) -> Result<Reduced> {
        self.measured.check()?;
        if picture.is_some_and(|(measure, _)| measure == Measure::Interference) {
            self.extremes().check()?;
        }
        // A kernel's picture needs both scales in the unit that keeps the greatest within f32.
        let units = self.extremes().units();
        let unit = units[1];
        let mut canvas = picture.map(|picture| Canvas::new(&self.lengths, picture));
        let interference = scales(&self.lengths, Measure::Interference, units);
        let shown = canvas.as_ref().map(|canvas| (scales(&self.lengths, canvas.measure, [unit; 2]), canvas.pixels));
        let weights = [0, 1].map(|side| Weights {
            interference: sides(&interference)[side],
            picture: shown.as_ref().map(|(scales, pixels)| (sides(scales)[side].as_slice(), pixels[side])),
        });

        let mut sums: Vec<_> = self.lengths.iter().map(|set| vec![Sums::default(); set.len()]).collect();
        let mut take = |Patch { side, corner: [row, column], sums: found, pixels }| {
            let set = side.min(self.lengths.len() - 1);
            for ((sums, found), length) in zip(zip(&mut sums[set][column..], found), &self.lengths[set][column..]) {
                let [trained, felt] = [0, 1].map(|side| Measure::Interference.scale(length / units[1 - side])[side]);
                sums.caused += f64::from(found[0]) * trained * trained;
                sums.absolute += f64::from(found[1]) * trained;
                sums.received += f64::from(found[2]) * felt * felt;
            }
            if let Some((canvas, pixels)) = canvas.as_mut().zip(pixels) {
                let (top, left) = (canvas.pixels[0].of(row), canvas.pixels[1].of(column));
                let restore = canvas.measure.value(1.0, unit, unit);
                let mut region = canvas.sums.slice_mut(s![top..top + pixels.nrows(), left..left + pixels.ncols()]);
                region.zip_mut_with(&pixels, |sum, &found| *sum += f64::from(found) * restore);
            }
        };
        self.each_tile(weights, |pair| self.device.survey(pair, &mut take))?;

        if let (Some(canvas), [lengths]) = (&mut canvas, &self.lengths[..]) {
            for (point, &length) in lengths.iter().enumerate() {
                canvas.add(point, point, canvas.measure.value(1.0, length, length));
            }
        }
        Ok(Reduced { sums, picture: canvas.map(Canvas::means) })
    }
}

pub(super) fn check_length(length: f64, point: usize) -> Result<()> {
    if length.is_finite() { Ok(()) } else { Err(Error::Overflow(point)) }
}

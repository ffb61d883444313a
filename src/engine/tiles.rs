//! All pairs on either device: the points are cut into batches that suit the device and the memory
//! budget, and each pair of batches is one tile.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayViewMut2, aview1, s};
use rayon::prelude::*;

use super::factors::Factors;
use super::kernels::{Destination, Device, Pair, Patch, Place, Side, Weights};
use super::pairs::{Canvas, Job, Matrix, Measure, Pairs, Reduced, Scale, Set, Sums, sides};
use super::stages::pieces;
use super::{Limits, memory};
use crate::error::{Error, Result, ensure};
use crate::points::Points;

/// Outside these lengths a gradient's factors may have underflowed or overflowed in f32.
const TRUSTED_LENGTHS: Range<f64> = 1e-25..1e25;

/// The greatest ratio of two gradients' lengths. A cosine that f32 rounds to 0 then stands for an
/// interference below 10⁻⁷.
const MAX_SPREAD: f64 = 1e30;

pub(super) struct Tiles<'a, D: Device> {
    device: &'a D,
    job: Arc<Job<'a>>,
    factors: Arc<Factors>,
    table: Vec<f32>,
    /// For each set, its batches.
    batches: Vec<Vec<Slot<D::Batch>>>,
    lengths: Vec<Vec<f64>>,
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
        let mut tiles = Self { device, job: job.clone(), factors, table, batches: Vec::new(), lengths: Vec::new() };
        for set in &job.sets {
            let (mut slots, mut lengths) = (Vec::new(), Vec::with_capacity(set.points.len()));
            for points in pieces(0..set.points.len(), size) {
                let (batch, measured) = tiles.measure(set, points.clone())?;
                lengths.extend(measured);
                let kept = (points.len() <= room).then(|| Arc::new(batch));
                room = room.saturating_sub(points.len());
                slots.push(Slot { points, kept });
            }
            tiles.batches.push(slots);
            tiles.lengths.push(lengths);
        }
        Ok(tiles)
    }

    /// Some points' factors, and their gradients' lengths.
    fn measure(&self, set: &Set, points: Range<usize>) -> Result<(D::Batch, Vec<f64>)> {
        let (device, program) = (self.device, &self.factors.program);
        let sources = [Some(set.points.reborrow()), set.seeds.as_ref().map(Points::from)];
        let load = |source: &Points| device.load(source.to_f32(points.clone()).view());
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
                let inputs: Vec<_> = sources.iter().flatten().map(|source| source.point(point)).collect();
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
        let last = self.batches.len() - 1;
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
            }
        }
        Ok(())
    }

    /// Visits each batch of a set against itself with its pulls from all the others: see [`Device::pull`].
    pub fn each_pull(&self, mut visit: impl FnMut(Range<usize>, &D::Batch) -> Result<()>) -> Result<()> {
        let (least, greatest) = self.extremes();
        if !(TRUSTED_LENGTHS.contains(&least) && TRUSTED_LENGTHS.contains(&greatest)) {
            return Err(Error::Range("some gradients are too faint or too large to differentiate in float32".into()));
        }
        let scales = self.scales(Measure::Interference, self.unit()?).remove(0);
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

    /// The least and the greatest length of a gradient that is not 0.
    fn extremes(&self) -> (f64, f64) {
        let lengths = self.lengths.iter().flatten().filter(|&&length| length > 0.0);
        lengths.map(|&length| (length, length)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0))
    }

    /// A length in the middle of all, by which they can be divided to fit in f32.
    pub fn unit(&self) -> Result<f64> {
        let (least, greatest) = self.extremes();
        if greatest / least > MAX_SPREAD {
            return Err(Error::Range(format!(
                "the gradients' lengths run from {least:.1e} to {greatest:.1e}, so their interference is beyond float32"
            )));
        }
        Ok(least.sqrt() * greatest.sqrt())
    }

    fn scales(&self, measure: Measure, unit: f64) -> Vec<Vec<Scale>> {
        let scale = |length: &f64| {
            let [trained, felt] = measure.scale(length / unit);
            Scale { trained: trained as f32, felt: felt as f32 }
        };
        self.lengths.iter().map(|set| set.iter().map(scale).collect()).collect()
    }

    fn fill(&self, measure: Measure, mut out: Option<ArrayViewMut2<f32>>) -> Result<()> {
        let greatest = self.extremes().1;
        if measure == Measure::Kernel && greatest * greatest > f64::from(f32::MAX) / 2.0 {
            return Err(Error::Range(format!(
                "a gradient's length is {greatest:.1e}, so the kernel is beyond float32"
            )));
        }
        let scales = self.scales(measure, if measure == Measure::Interference { self.unit()? } else { 1.0 });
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
        let mut out = memory::matrix(rows, columns)?;
        self.fill(measure, Some(out.view_mut()))?;
        if let [lengths] = &self.lengths[..] {
            zip(out.diag_mut(), lengths).for_each(|(own, &length)| *own = measure.value(1.0, length, length) as f32);
        }
        Ok(Matrix::F32(out))
    }

    fn rehearse(&self, measure: Measure) -> Result<()> {
        self.fill(measure, None)?;
        self.device.finish()
    }

    fn survey(&self, picture: Option<(Measure, usize)>) -> Result<Reduced> {
        let unit = self.unit()?;
        let mut canvas = picture.map(|picture| Canvas::new(&self.lengths, picture));
        let interference = self.scales(Measure::Interference, unit);
        let shown = canvas.as_ref().map(|canvas| (self.scales(canvas.measure, unit), canvas.pixels));
        let weights = [0, 1].map(|side| Weights {
            interference: sides(&interference)[side],
            picture: shown.as_ref().map(|(scales, pixels)| (sides(scales)[side].as_slice(), pixels[side])),
        });

        let mut sums: Vec<_> = self.lengths.iter().map(|set| vec![Sums::default(); set.len()]).collect();
        let mut take = |Patch { side, corner: [row, column], sums: found, pixels }| {
            let set = side.min(self.lengths.len() - 1);
            for ((sums, found), length) in zip(zip(&mut sums[set][column..], found), &self.lengths[set][column..]) {
                let [trained, felt] = Measure::Interference.scale(length / unit);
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
    ensure!(length.is_finite(), "the gradient at row {point} (counted from 0) overflows, even in float64");
    Ok(())
}

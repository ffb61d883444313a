//! What is made of the tiles: the matrix, its strips, its sums and its largest values.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array2, s};

use super::{TRUSTED_LENGTHS, Tiles};
use crate::engine::kernels::{Blank, Destination, Device, Gather, Keep, Pair, Patch, Place, Side, Weights};
use crate::engine::pairs::{Canvas, Matrix, Measure, Pairs, Reduced, Scale, Sums, sides};
use crate::engine::program::MOVE;
use crate::engine::scales::{Extremes, scales};
use crate::engine::stages::{Block, pieces};
use crate::engine::{Limits, Watch, memory};
use crate::error::{Error, Result};

impl<D: Device> Tiles<'_, D> {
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
                self.job.watch.check()?;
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

    fn survey(&self, summed: Measure, picture: Option<(Measure, usize)>) -> Result<Reduced> {
        if summed == Measure::Interference {
            self.measured.check()?;
        }
        if picture.is_some_and(|(measure, _)| measure == Measure::Interference) {
            self.extremes().check()?;
        }
        // A kernel's picture needs both scales in the unit that keeps the greatest within f32.
        let units = self.extremes().units();
        let (unit, units) = (units[1], if summed == Measure::Interference { units } else { [units[1]; 2] });
        let mut canvas = picture.map(|picture| Canvas::new(&self.lengths, picture));
        let interference = scales(&self.lengths, summed, units);
        let shown = canvas.as_ref().map(|canvas| (scales(&self.lengths, canvas.measure, [unit; 2]), canvas.pixels));
        let weights = [0, 1].map(|side| Weights {
            interference: sides(&interference)[side],
            picture: shown.as_ref().map(|(scales, pixels)| (sides(scales)[side].as_slice(), pixels[side])),
        });

        let mut sums: Vec<_> = self.lengths.iter().map(|set| vec![Sums::default(); set.len()]).collect();
        let mut take = |Patch { side, corner: [row, column], sums: found, pixels }| {
            let set = side.min(self.lengths.len() - 1);
            for ((sums, found), length) in zip(zip(&mut sums[set][column..], found), &self.lengths[set][column..]) {
                let [trained, felt] =
                    [0, 1].map(|side| summed.scale(length / units[1 - side])[side] * summed.value(1.0, unit, unit));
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

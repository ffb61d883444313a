//! The tiles as a matrix on the host: whole, in strips, or between chosen points.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array2, s};
use rayon::prelude::*;

use super::batches::Tiles;
use crate::device::Device;
use crate::device::pair::{Blank, Destination, Pair, Place, Scale, Side};
use crate::engine::pairs::job::sides;
use crate::engine::pairs::measure::Measure;
use crate::engine::pairs::scales::scales;
use crate::error::{Error, Result};
use crate::memory;
use crate::ranges::pieces;

/// A matrix that devices write without its being cleared first. `fill` returns the sum of what
/// [`Device::matrix`] returned, and must give the device each part of the matrix once.
pub(super) fn filled(rows: usize, columns: usize, fill: impl FnOnce(Blank) -> Result<usize>) -> Result<Array2<f32>> {
    let mut out = memory::blank(rows, columns)?;
    let written = fill(out.view_mut())?;
    assert_eq!(written, out.len(), "a device left some of the matrix unwritten");
    // SAFETY: the devices count each value as they write it, and the parts do not overlap.
    Ok(unsafe { out.assume_init() })
}

impl<D: Device> Tiles<'_, D> {
    pub(super) fn matrix_rows(&self, measure: Measure, rows: Range<usize>) -> Result<Array2<f32>> {
        let ([height, width], scales) = (sides(&self.lengths).map(Vec::len), self.scales(measure)?);
        let scales = sides(&scales).map(Vec::as_slice);
        if rows.start == 0 {
            self.begin(height, width)?;
        }
        let mut out = match rows.len() == height {
            true => filled(height, width, |out| self.write_whole(scales, out))?,
            false => filled(rows.len(), width, |out| self.write_strip(scales, rows.clone(), out))?,
        };
        self.set_diagonal(measure, rows.start, &mut out);
        Ok(out)
    }

    /// Of a set against itself, each tile above the diagonal also gives its mirror image.
    fn write_whole(&self, scales: [&[Scale]; 2], mut out: Blank) -> Result<usize> {
        let mut written = 0;
        self.each_tile(&self.lineups, |pair, _| {
            let [rows, columns] = pair.sides.each_ref().map(|side| side.points.clone());
            let (direct, mirror) = (s![rows.clone(), columns.clone()], s![columns, rows]);
            let destination = if pair.place == Place::Above {
                let (direct, mirror) = out.multi_slice_mut((direct, mirror));
                Destination { direct, mirror: Some(mirror) }
            } else {
                Destination { direct: out.slice_mut(direct), mirror: None }
            };
            written += self.device.matrix(&pair.with(scales), destination)?;
            Ok(())
        })?;
        Ok(written)
    }

    fn write_strip(&self, scales: [&[Scale]; 2], strip: Range<usize>, mut out: Blank) -> Result<usize> {
        let (felt_at, mut written) = (sides(&self.lineups)[1], 0);
        for rows in pieces(strip.clone(), self.size) {
            let own = self.pick(0, &Vec::from_iter(rows.clone()))?;
            for slot in &felt_at.slots {
                let other = self.batch(felt_at, slot)?;
                let sides = [Side::new(&own, rows.clone()), Side::new(&*other, slot.places.clone())];
                let part = out.slice_mut(s![rows.start - strip.start..rows.end - strip.start, slot.places.clone()]);
                written += self.write_across(sides, scales, part)?;
                self.job.watch.advance(rows.len() * slot.places.len())?;
            }
        }
        Ok(written)
    }

    pub(super) fn cosines_between(&self, set: usize, rows: &[usize], columns: &[usize]) -> Result<Array2<f32>> {
        let ones = vec![Scale { trained: 1.0, felt: 1.0 }; rows.len().max(columns.len())];
        filled(rows.len(), columns.len(), |mut out| {
            let mut written = 0;
            for along in pieces(0..columns.len(), self.size) {
                let other = self.pick(set, &columns[along.clone()])?;
                for down in pieces(0..rows.len(), self.size) {
                    self.job.watch.check()?;
                    let own = self.pick(set, &rows[down.clone()])?;
                    let sides = [Side::new(&own, down.clone()), Side::new(&other, along.clone())];
                    written += self.write_across(sides, [&ones; 2], out.slice_mut(s![down, along.clone()]))?;
                }
            }
            Ok(written)
        })
    }

    fn write_across(&self, sides: [Side<D::Batch, ()>; 2], scales: [&[Scale]; 2], direct: Blank) -> Result<usize> {
        let pair = Pair { blocks: &self.factors.blocks, sides, place: Place::Across };
        self.device.matrix(&pair.with(scales), Destination { direct, mirror: None })
    }

    /// The same arithmetic as the devices', so that the values are the same to the last bit.
    pub(super) fn scale_rows(&self, measure: Measure, first: usize, cosines: &mut Array2<f32>) -> Result<()> {
        let scales = self.scales(measure)?;
        let felt: Vec<_> = sides(&scales)[1].iter().map(|scale| scale.felt).collect();
        if measure != Measure::Cosine {
            memory::values_mut(cosines).par_chunks_mut(felt.len()).zip(&scales[0][first..]).for_each(|(row, own)| {
                zip(row, &felt).for_each(|(value, felt)| *value *= felt * own.trained);
            });
        }
        self.set_diagonal(measure, first, cosines);
        Ok(())
    }

    /// Each set's scales, whose products with the cosines are the measure itself.
    pub(super) fn scales(&self, measure: Measure) -> Result<Vec<Vec<Scale>>> {
        let extremes = self.extremes();
        let units = match measure {
            Measure::Interference => extremes.check().map(|()| extremes.units())?,
            Measure::Kernel if extremes.greatest.powi(2) > f64::from(f32::MAX) / 2.0 => {
                let greatest = extremes.greatest;
                return Err(Error::Range(format!(
                    "a gradient's length is {greatest:.1e}, so the kernel is beyond float32"
                )));
            }
            _ => [1.0; 2],
        };
        Ok(self.lengths.iter().map(|set| scales(set, measure, units)).collect())
    }

    /// A point's value with itself is known exactly. `out` holds the rows from `first` on.
    fn set_diagonal(&self, measure: Measure, first: usize, out: &mut Array2<f32>) {
        if let [lengths] = &self.lengths[..] {
            for (own, &length) in zip(out.slice_mut(s![.., first..]).diag_mut(), &lengths[first..]) {
                *own = measure.value(1.0, length, length) as f32;
            }
        }
    }
}

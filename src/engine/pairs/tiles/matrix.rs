//! The tiles as a matrix on the host: whole, in strips, or between chosen points.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array2, s};
use rayon::prelude::*;

use super::batches::Tiles;
use super::passes::Edge;
use crate::device::Device;
use crate::device::pair::{Blank, Scale};
use crate::engine::pairs::job::sides;
use crate::engine::pairs::measure::Measure;
use crate::engine::pairs::scales::scales;
use crate::error::{Error, Result};
use crate::memory;

/// A matrix that devices write without its being cleared first. `fill` returns what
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
            true => filled(height, width, |out| self.device.matrix(&mut self.pass(&self.lineups)?, scales, out))?,
            false => self.strip_of_rows(scales, rows.clone())?,
        };
        self.set_diagonal(measure, rows.start, &mut out);
        Ok(out)
    }

    fn strip_of_rows(&self, [trained, felt]: [&[Scale]; 2], strip: Range<usize>) -> Result<Array2<f32>> {
        let (felt_at, rows) = (sides(&self.lineups)[1], Vec::from_iter(strip.clone()));
        let mut pass = self.watched(self.tiles(Edge::Picked { set: 0, points: &rows }, Some(Edge::Whole(felt_at))));
        filled(rows.len(), felt.len(), |out| self.device.matrix(&mut pass, [&trained[strip], felt], out))
    }

    pub(super) fn cosines_between(&self, sets: [usize; 2], rows: &[usize], columns: &[usize]) -> Result<Array2<f32>> {
        let ones = vec![Scale { trained: 1.0, felt: 1.0 }; rows.len().max(columns.len())];
        let pairs = self
            .tiles(Edge::Picked { set: sets[0], points: rows }, Some(Edge::Picked { set: sets[1], points: columns }));
        let mut pass = pairs.map(|pair| self.job.watch.check().and(pair));
        filled(rows.len(), columns.len(), |out| self.device.matrix(&mut pass, [&ones; 2], out))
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

//! Compares a device's gradients and cosines with f64, at a few of a job's points.

use std::iter::zip;
use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::Array2;

use super::{Tiles, seed};
use crate::engine::kernels::{Destination, Device, Pair, Place, Side};
use crate::engine::pairs::{Scale, Set};
use crate::engine::precision::{TOLERANCE, spread};
use crate::engine::stages::Block;
use crate::error::{Error, Result};

impl<D: Device> Tiles<'_, D> {
    /// Checks about `count` points of each set. If f32 gets them wrong, all factors are made again in
    /// f64. They have length 1, so their products in f32 are right unless the device is faulty.
    pub fn check(&mut self, count: usize) -> Result<()> {
        let (job, sample) = (self.job.clone(), self.sample(count));
        let exact: Vec<_> = sample.iter().map(|&(set, point)| self.exactly(&job.sets[set], point)).collect();
        let has_its_length = |(&(set, point), exact): (&(usize, usize), &Vec<f64>)| {
            let length = exact[self.factors.depth()] * seed(&job.sets[set], point).1;
            (self.lengths[set][point] - length).abs() <= TOLERANCE * length
        };
        if zip(&sample, &exact).all(has_its_length) && self.cosines_agree(&sample, &exact)? {
            return Ok(());
        }
        self.in_float64 = true;
        if !self.cosines_agree(&sample, &exact)? {
            return Err(Error::Gpu(
                "the device's products differ from the reference's; its driver may be at fault".into(),
            ));
        }
        self.measure_all()
    }

    /// Of each set, points spread from first to last, and those with the least and the greatest gradient.
    fn sample(&self, count: usize) -> Vec<(usize, usize)> {
        let mut sample = Vec::new();
        for (set, lengths) in self.lengths.iter().enumerate() {
            let moving = || (0..lengths.len()).filter(|&point| lengths[point] > 0.0);
            let by_length = |a: &usize, b: &usize| lengths[*a].total_cmp(&lengths[*b]);
            let extremes = [moving().min_by(by_length), moving().max_by(by_length)].into_iter().flatten();
            sample.extend(extremes.chain(spread(lengths.len(), count - 2)).map(|point| (set, point)));
        }
        sample.sort_unstable();
        sample.dedup();
        sample
    }

    /// Takes the sample through the device's kernels as a job of its own. `exact` has its factors in f64.
    fn cosines_agree(&self, sample: &[(usize, usize)], exact: &[Vec<f64>]) -> Result<bool> {
        let (sets, count) = (&self.job.sets, sample.len());
        let rows = |width, row: &dyn Fn(&Set, usize) -> Vec<f64>| {
            let values = sample.iter().flat_map(|&(set, point)| row(&sets[set], point)).collect();
            Array2::from_shape_vec((count, width), values).expect("the sets have the same width")
        };
        let points = rows(self.job.network.inputs(), &|set, point| set.points.point(point));
        let seeds = sets[0].seeds.as_ref().map(|seeds| rows(seeds.ncols(), &|set, point| seed(set, point).0));
        let batch = self.measure(&Set { points: (&points).into(), seeds }, 0..count)?.0;

        let scales = vec![Scale { trained: 1.0, felt: 1.0 }; count];
        let sides = [(); 2].map(|()| Side { batch: &batch, points: 0..count, about: &scales[..] });
        let mut cosines = Array2::from_elem((count, count), MaybeUninit::new(f32::NAN));
        let pair = Pair { blocks: &self.factors.blocks, sides, place: Place::Diagonal };
        self.device.matrix(&pair, Some(Destination { direct: cosines.view_mut(), mirror: None }))?;
        // SAFETY: every element began as NaN.
        let cosines = unsafe { cosines.assume_init() };
        Ok(cosines.indexed_iter().all(|((row, column), &found)| {
            row >= column
                || (f64::from(found) - cosine(&self.factors.blocks, &exact[row], &exact[column])).abs() <= TOLERANCE
        }))
    }
}

/// Between two unit gradients, from their factors.
fn cosine(blocks: &[Block], a: &[f64], b: &[f64]) -> f64 {
    let dot = |rows: Range<usize>| zip(&a[rows.clone()], &b[rows]).map(|(a, b)| a * b).sum::<f64>();
    blocks.iter().map(|block| dot(block.sensitivities.clone()) * block.inputs.clone().map_or(1.0, dot)).sum()
}

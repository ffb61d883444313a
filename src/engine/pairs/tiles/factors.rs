//! Makes one batch of factors: on the device, and in f64 on the host where f32 is not enough.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use super::batches::Tiles;
use super::lengths::Lengths;
use crate::device::Device;
use crate::device::pair::Side;
use crate::device::pending::Pending;
use crate::engine::pairs::job::{Member, Set, check_length};
use crate::error::Result;
use crate::memory;

/// Outside these lengths a gradient's factors may have underflowed or overflowed in f32.
pub(super) const TRUSTED_LENGTHS: Range<f64> = 1e-25..1e25;

/// A batch that the device is making, with its gradients' lengths. There is none if all is done in f64.
pub(super) type Started<B> = Option<(B, Pending<Array2<f32>>)>;

impl<D: Device> Tiles<'_, D> {
    pub(super) fn start(&self, set: usize, points: Range<usize>) -> Result<Started<D::Batch>> {
        let loaded = self.loaded.points.get(points.start / self.size).cloned();
        Ok(self.run(self.job.set(set), points, loaded)?.map(|batch| {
            let lengths = self.device.read(&batch, self.factors.length_row());
            (batch, lengths)
        }))
    }

    /// In f32 a faint gradient cannot be told from none. Those points are redone in f64, where their
    /// factors can be scaled to ordinary sizes.
    pub(super) fn finish(
        &self,
        set: usize,
        points: Range<usize>,
        started: Started<D::Batch>,
    ) -> Result<(Arc<D::Batch>, Lengths)> {
        let (batch, mut lengths) = match started {
            Some((batch, lengths)) => (Some(batch), lengths.wait()?.iter().map(|&x| x.into()).collect()),
            None => (None, vec![0.0; points.len()]),
        };
        let redone: Vec<_> =
            points.clone().filter(|point| !TRUSTED_LENGTHS.contains(&lengths[point - points.start])).collect();
        let (batch, exact) = self.mend(batch, self.job.set(set), points.clone(), &redone)?;
        zip(&redone, exact).for_each(|(point, exact)| lengths[point - points.start] = exact);
        let own = self.job.set(set);
        let whole = zip(&lengths, points.clone()).map(|(length, point)| length * own.cotangent_length(point)).collect();
        self.job.watch.advance(points.len())?;
        Ok((batch.into(), Lengths { unit: lengths, whole, redone }))
    }

    /// The factors of a run of points that have been measured. It waits for nothing.
    pub(super) fn remake(&self, set: usize, points: Range<usize>) -> Result<D::Batch> {
        let redone = Vec::from_iter(points.clone().filter(|&point| self.is_redone(Member { set, point })));
        let batch =
            self.run(self.job.set(set), points.clone(), self.loaded.points.get(points.start / self.size).cloned())?;
        Ok(self.mend(batch, self.job.set(set), points, &redone)?.0)
    }

    /// The same for any points.
    pub(super) fn remake_members(&self, members: &[Member]) -> Result<D::Batch> {
        let (sample, all) = (self.job.sample(members), 0..members.len());
        let redone = Vec::from_iter(all.clone().filter(|&place| self.is_redone(members[place])));
        Ok(self.mend(self.run(sample.set(), all.clone(), None)?, sample.set(), all, &redone)?.0)
    }

    /// One point's factors and then its length, in f64.
    pub(super) fn exactly(&self, set: Set, point: usize) -> Vec<f64> {
        let inputs = [&set.points.point(point)[..], &Vec::from_iter(set.unit_cotangent(point))];
        self.factors.program.exactly(self.job.network().parameters(), &inputs)
    }

    fn is_redone(&self, Member { set, point }: Member) -> bool {
        self.in_float64 || self.redone[set].binary_search(&point).is_ok()
    }

    /// The device's factors, unless all are made in f64. It may have `loaded` the points already.
    fn run(&self, set: Set, points: Range<usize>, loaded: Option<Arc<D::Batch>>) -> Result<Option<D::Batch>> {
        if self.in_float64 {
            return Ok(None);
        }
        let load = || self.device.load(self.factors.program.narrowed(set.points.rows(points.clone())).view());
        let mut inputs = vec![loaded.map_or_else(|| load().map(Arc::new), Ok)?];
        if let Some(cotangents) = set.cotangents {
            let narrow = points.clone().flat_map(|point| set.unit_cotangent(point)).map(|x| x as f32).collect();
            let narrow = Array2::from_shape_vec((points.len(), cotangents.ncols()), narrow);
            inputs.push(self.device.load(narrow.expect("each point has a cotangent").view())?.into());
        }
        self.device.run(&self.loaded.program, &Vec::from_iter(inputs.iter().map(|input| &**input))).map(Some)
    }

    /// The batch with the `redone` points' factors from f64 in place of the device's, and those points' lengths.
    fn mend(
        &self,
        batch: Option<D::Batch>,
        set: Set,
        points: Range<usize>,
        redone: &[usize],
    ) -> Result<(D::Batch, Vec<f64>)> {
        let batch = match batch {
            Some(batch) if redone.is_empty() => return Ok((batch, Vec::new())),
            batch => batch.filter(|_| redone.len() < points.len()),
        };
        let rows = self.factors.program.results;
        let mut narrow = memory::matrix(redone.len(), rows)?;
        let redo = |(row, &point): (&mut [f32], &usize)| {
            let exact = self.exactly(set, point);
            zip(row, &exact).for_each(|(narrow, &exact)| *narrow = exact as f32);
            check_length(exact[self.factors.depth()], point)?;
            self.job.watch.check().map(|()| exact[self.factors.depth()])
        };
        let lengths =
            memory::values_mut(&mut narrow).par_chunks_mut(rows).zip(redone).map(redo).collect::<Result<_>>()?;
        let exact = self.device.load(narrow.view())?;
        let Some(batch) = batch else { return Ok((exact, lengths)) };

        // The two batches count as one set, from which each place picks its point.
        let count = points.len();
        let mut wanted = Vec::from_iter(0..count);
        zip(count.., redone).for_each(|(source, point)| wanted[point - points.start] = source);
        let sources = [Side::new(batch, 0..count), Side::new(exact, count..count + redone.len())];
        Ok((self.device.pick(&sources, rows, &wanted)?, lengths))
    }
}

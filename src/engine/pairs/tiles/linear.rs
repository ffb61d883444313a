//! The jobs that need no tiles. Each uses a batch of factors as soon as it is made, so that none is kept or made twice.
//!
//! On the CPU a thread takes a small batch all the way, while it is in the cache.

use std::iter::{once, zip};
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::batches::Tiles;
use super::lengths::Lengths;
use crate::compile::factors::paired::paired;
use crate::compile::program::Program;
use crate::device::Device;
use crate::engine::pairs::job::Linear;
use crate::engine::pairs::means::{SUMS, Sums, Terms};
use crate::error::Result;
use crate::ranges::pieces;

/// The points in a CPU's batch.
const POINTS: usize = 384;

/// The most batches whose results wait to be taken in order.
const WAITING: usize = 128;

impl<D: Device> Tiles<'_, D> {
    /// Answers the job, and returns each set's lengths.
    pub(super) fn measure_linear(&mut self, linear: Linear) -> Result<Vec<Lengths>> {
        if self.device.gpu_work().is_none() {
            self.size = self.size.min(POINTS);
        }
        let (answer, lengths) = match linear {
            Linear::Paired => self.paired_cosines()?,
            Linear::Means => self.products_with_means()?,
        };
        self.linear = answer;
        Ok(lengths)
    }

    fn paired_cosines(&mut self) -> Result<(Array2<f64>, Vec<Lengths>)> {
        let programs = self.factors.parts().map(|blocks| paired(blocks).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        for program in &programs {
            self.size = self.size.min(self.limits.batch(&self.device, program)?);
        }
        let prepare = |program: &Arc<Program>| self.device.prepare(program, &[], program.constants(&[]));
        let programs = Vec::from_iter(programs.iter().map(prepare));

        let of_batch = |points: Range<usize>| {
            let [trained, felt] = [0, 1].map(|set| self.start(set, points.clone()));
            let [(trained, own), (felt, others)] =
                [self.finish(0, points.clone(), trained?)?, self.finish(1, points.clone(), felt?)?];
            let mut cosines = Array2::zeros((points.len(), 1));
            for (program, (trained, felt)) in zip(&programs, zip(self.parts(trained), self.parts(felt))) {
                let part = self.device.run(program, &[&*trained?, &*felt?])?;
                cosines.zip_mut_with(&self.device.read(&part, 0..1).wait()?, |sum, &term| *sum += f64::from(term));
            }
            Ok((cosines, [own, others]))
        };
        let (mut cosines, mut lengths) = (Array2::zeros((0, 1)), vec![Lengths::default(); 2]);
        self.each_batch_of(0, 0, of_batch, |(own, measured)| {
            cosines.append(Axis(0), own.view()).expect("the rows are alike");
            zip(&mut lengths, measured).for_each(|(all, own)| all.append(own));
        })?;
        Ok((cosines, lengths))
    }

    fn products_with_means(&self) -> Result<(Array2<f64>, Vec<Lengths>)> {
        let [mut trained, mut felt] = [(); 2].map(|()| Lengths::default());
        let mut sums = Vec::from_iter(self.factors.parts().map(Sums::new));
        let terms_of = |points: Range<usize>| {
            let (batch, lengths) = self.finish(0, points.clone(), self.start(0, points.clone())?)?;
            let weights = Array2::from_shape_fn((points.len(), SUMS), |(point, sum)| [lengths.whole[point], 1.0][sum]);
            let of_part =
                |(blocks, factors): (_, Result<Array2<f32>>)| Ok(Terms::new(blocks, factors?.view(), &weights));
            Ok((zip(self.factors.parts(), self.on_host(batch)).map(of_part).collect::<Result<Vec<_>>>()?, lengths))
        };
        self.each_batch_of(0, sums.iter().map(Sums::len).sum(), terms_of, |(terms, lengths)| {
            zip(&mut sums, terms).for_each(|(sums, terms)| sums.add(terms));
            trained.append(lengths);
        })?;

        let (count, total) = (trained.whole.len() as f64, trained.whole.iter().sum::<f64>().max(f64::MIN_POSITIVE));
        let directions = Vec::from_iter(sums.into_iter().map(|sums| sums.finish([total, count])));
        let products_of = |points: Range<usize>| {
            let (batch, lengths) = self.finish(1, points.clone(), self.start(1, points.clone())?)?;
            let mut products = Array2::zeros((points.len(), SUMS));
            for (directions, factors) in zip(&directions, self.on_host(batch)) {
                directions.project(factors?.view(), &mut products);
            }
            Ok((products, lengths))
        };
        let mut products = Array2::zeros((0, SUMS));
        self.each_batch_of(1, 0, products_of, |(own, lengths)| {
            products.append(Axis(0), own.view()).expect("the rows are alike");
            felt.append(lengths);
        })?;
        products.column_mut(0).mapv_inplace(|product| product * (total / count));
        Ok((products, vec![trained, felt]))
    }

    /// Does the `work` for each batch of a set, and hands over the results in order. Each holds so many `numbers`.
    fn each_batch_of<T: Send>(
        &self,
        set: usize,
        numbers: usize,
        work: impl Fn(Range<usize>) -> Result<T> + Sync,
        mut take: impl FnMut(T),
    ) -> Result<()> {
        let bytes = (2 * self.size * self.factors.program.results + numbers) * size_of::<f32>();
        // A GPU, and a program so large that it has an overhead, keep all their threads busy with one batch.
        let is_shared = self.device.gpu_work().is_none() && self.device.overhead(&self.factors.program) == 0;
        let at_once = if is_shared { (self.limits.memory / 2 / bytes).clamp(1, WAITING) } else { 1 };
        for runs in Vec::from_iter(pieces(0..self.job.set(set).points.len(), self.size)).chunks(at_once) {
            runs.par_iter().cloned().map(&work).collect::<Result<Vec<_>>>()?.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    /// A batch for each of the factors' parts: this one, and then each slice that is written out from it.
    fn parts(&self, batch: Arc<D::Batch>) -> impl Iterator<Item = Result<Arc<D::Batch>>> {
        once(Ok(batch.clone())).chain(self.loaded.expansions.iter().map(move |expansion| {
            self.job.watch.check()?;
            self.device.run(expansion, &[&batch]).map(Arc::new)
        }))
    }

    /// The same, with a row for each point.
    fn on_host(&self, batch: Arc<D::Batch>) -> impl Iterator<Item = Result<Array2<f32>>> {
        let rows = once(self.factors.depth()).chain(self.factors.expansions.iter().map(|own| own.program.results));
        zip(self.parts(batch), rows).map(|(part, rows)| self.device.read(&*part?, 0..rows).wait())
    }
}

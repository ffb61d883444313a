//! The jobs that need no tiles. Each takes a batch of factors as soon as it is made, so that none is kept or made twice.

use std::iter::{once, zip};
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::batches::Tiles;
use crate::compile::factors::paired::paired;
use crate::compile::program::Program;
use crate::device::Device;
use crate::device::pending::Pending;
use crate::engine::pairs::job::Linear;
use crate::engine::pairs::means::{SUMS, Sums};
use crate::error::Result;
use crate::ranges::pieces;

/// The factors' bytes in a batch, if it has more than the fewest points. They are then still in the cache when they are used.
const BATCH_BYTES: usize = 1 << 22;
const FEWEST_POINTS: usize = 768;

impl<D: Device> Tiles<'_, D> {
    /// For each point felt at, what the job asks for.
    pub(super) fn measure_linear(&mut self, linear: Linear) -> Result<Array2<f64>> {
        // A GPU needs large batches to be kept busy.
        if self.device.gpu_work().is_none() {
            let cached = BATCH_BYTES / (self.factors.program.results * size_of::<f32>());
            self.size = self.size.min(cached.max(FEWEST_POINTS).next_multiple_of(FEWEST_POINTS));
        }
        match linear {
            Linear::Paired => self.paired_cosines(),
            Linear::Means => self.products_with_means(),
        }
    }

    fn paired_cosines(&mut self) -> Result<Array2<f64>> {
        let programs = self.factors.parts().map(|blocks| paired(blocks).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        for program in &programs {
            self.size = self.size.min(self.limits.batch(&self.device, program)?);
        }
        let prepare = |program: &Arc<Program>| self.device.prepare(program, &[], program.constants(&[]));
        let (programs, count) = (Vec::from_iter(programs.iter().map(prepare)), self.job.set(0).points.len());

        let (mut trained_at, mut sent) = (None, Vec::<(Range<usize>, Pending<_>)>::new());
        let runs = pieces(0..count, self.size).flat_map(|run| [(0, run.clone()), (1, run)]);
        self.measure(runs, |tiles, _, points, batch, _| {
            let Some(other) = trained_at.take() else {
                trained_at = Some(batch);
                return Ok(());
            };
            for (program, parts) in zip(&programs, zip(tiles.parts(other), tiles.parts(batch))) {
                let cosines = tiles.device.run(program, &[&*parts.0?, &*parts.1?])?;
                sent.push((points.clone(), tiles.device.read(&cosines, 0..1)));
            }
            Ok(())
        })?;
        let mut cosines = Array2::zeros((count, 1));
        for (points, part) in sent {
            cosines
                .slice_axis_mut(Axis(0), points.into())
                .zip_mut_with(&part.wait()?, |sum, &own| *sum += f64::from(own));
        }
        Ok(cosines)
    }

    fn products_with_means(&mut self) -> Result<Array2<f64>> {
        let (factors, count) = (self.factors.clone(), self.job.set(0).points.len() as f64);
        let (mut sums, mut directions) = (Vec::from_iter(factors.parts().map(Sums::new)), Vec::new());
        let (mut total_length, mut products) = (f64::MIN_POSITIVE, Array2::zeros((0, SUMS)));
        self.measure(self.runs().into_iter(), |tiles, set, points, batch, lengths| {
            let rows = once(factors.depth()).chain(factors.expansions.iter().map(|own| own.program.results));
            let on_host = zip(tiles.parts(batch), rows).map(|(part, rows)| tiles.device.read(&*part?, 0..rows).wait());
            if set == 0 {
                let weights = Array2::from_shape_fn((points.len(), SUMS), |(point, sum)| [lengths[point], 1.0][sum]);
                total_length += lengths.iter().sum::<f64>();
                return zip(&mut sums, on_host)
                    .try_for_each(|(sums, part)| part.map(|part| sums.add(part.view(), &weights)));
            }
            directions.extend(sums.drain(..).map(|sums| sums.finish([total_length, count])));
            let mut own = Array2::zeros((points.len(), SUMS));
            zip(&directions, on_host)
                .try_for_each(|(sums, part)| part.map(|part| sums.project(part.view(), &mut own)))?;
            products.append(Axis(0), own.view()).expect("the rows are alike");
            Ok(())
        })?;
        products.column_mut(0).mapv_inplace(|product| product * (total_length / count));
        Ok(products)
    }

    /// A batch for each of the factors' parts: this one, and then each slice that is written out from it.
    fn parts(&self, batch: Arc<D::Batch>) -> impl Iterator<Item = Result<Arc<D::Batch>>> {
        once(Ok(batch.clone())).chain(self.loaded.expansions.iter().map(move |expansion| {
            self.job.watch.check()?;
            self.device.run(expansion, &[&batch]).map(Arc::new)
        }))
    }
}

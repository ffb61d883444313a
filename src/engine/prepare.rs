//! From a caller's request to a job on a device.

use std::sync::Arc;

use ndarray::Array2;

use super::choice::{Backend, Chosen, Engine, Ran};
use super::evaluate::{check_output, checked};
use super::factors::{Factors, Seeds};
use super::kernels::Device;
use super::pairs::{Job, Pairs, Set, sides};
use super::reference::{Reference, gradient_size};
use super::tiles::Tiles;
use crate::error::{Result, ensure};
use crate::network::{Network, Outputs, Selection};
use crate::points::Points;

/// The most multiply-adds for which `auto` turns to the reference: about half a minute's.
const REFERENCE_WORK: f64 = 3e11;

impl Engine {
    /// Measures the gradients at the points trained at and, if they are others, those felt at.
    pub(crate) fn pairs<'a>(
        &'a self,
        network: &'a Network,
        sets: &[Points<'a>],
        selection: &Selection,
    ) -> Result<(Box<dyn Pairs + 'a>, Ran)> {
        let job = Arc::new(self.job(network, sets, selection)?);
        let factors = Factors::new(network, job.seeds, &job.counted)?;
        let [rows, columns] = sides(sets).map(|points| points.len() as f64);
        let pairs = rows * columns / if sets.len() == 1 { 2.0 } else { 1.0 };
        let mut chosen = self.choose(
            &factors.program,
            pairs * factors.depth() as f64 + rows.max(columns) * factors.program.work() as f64,
        );

        let may_refer = self.backend == Backend::Auto && pairs * (gradient_size(&job) as f64 + 100.0) < REFERENCE_WORK;
        let tiles = match chosen {
            Chosen::Cpu(cpu) => self.tiles(cpu, &job, factors, may_refer)?,
            Chosen::Gpu(gpu) => self.tiles(gpu, &job, factors, may_refer)?,
            Chosen::Reference => None,
        };
        let pairs = match tiles {
            Some(tiles) => tiles,
            None => {
                chosen = Chosen::Reference;
                Box::new(Reference::new(job, self.limits)?)
            }
        };
        Ok((pairs, chosen.ran()))
    }

    /// `None` if the interference is beyond f32, and the reference may take over.
    fn tiles<'a>(
        &self,
        device: &'a impl Device,
        job: &Arc<Job<'a>>,
        factors: Factors,
        may_refer: bool,
    ) -> Result<Option<Box<dyn Pairs + 'a>>> {
        let tiles = Tiles::new(device, job.clone(), Arc::new(factors), self.limits)?;
        Ok((!may_refer || tiles.unit().is_ok()).then(|| Box::new(tiles) as _))
    }

    fn job<'a>(&self, network: &'a Network, sets: &[Points<'a>], selection: &Selection) -> Result<Job<'a>> {
        sets.iter().try_for_each(|&points| checked(network, points).map(drop))?;
        let (seeds, picks) = match &selection.outputs {
            Outputs::All => (Seeds::EachOutput, None),
            &Outputs::One(output) => check_output(network, output).map(|()| (Seeds::Output(output), None))?,
            Outputs::Largest => (Seeds::Given, Some(self.largest_outputs(network, sets)?)),
            Outputs::PerPoint(picks) => (Seeds::Given, Some(picks.clone())),
        };
        if let Some(picks) = &picks {
            let count: usize = sets.iter().map(Points::len).sum();
            ensure!(picks.len() == count, "{} outputs were chosen for {count} points", picks.len());
            picks.iter().try_for_each(|&output| check_output(network, output))?;
        }
        let mut picks = picks.as_deref();
        let set = |&points: &Points<'a>| {
            let own = picks.as_mut().and_then(|picks| picks.split_off(..points.len()));
            let seeds = own.map(|own| {
                Array2::from_shape_fn((own.len(), network.outputs()), |(point, output)| f64::from(own[point] == output))
            });
            Set { points, seeds }
        };
        Ok(Job { network, seeds, counted: selection.tensors(network)?, sets: sets.iter().map(set).collect() })
    }

    /// Each point's largest output; the first of them, if several are equal.
    fn largest_outputs(&self, network: &Network, sets: &[Points]) -> Result<Vec<usize>> {
        let mut picks = Vec::new();
        for &points in sets {
            let outputs = self.predict(network, points)?.0.into_f64();
            let largest = |row: ndarray::ArrayView1<f64>| {
                (0..row.len()).fold(0, |best, output| if row[output] > row[best] { output } else { best })
            };
            picks.extend(outputs.rows().into_iter().map(largest));
        }
        Ok(picks)
    }
}

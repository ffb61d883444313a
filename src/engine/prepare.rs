//! From a caller's request to a job on a device.

use std::sync::Arc;

use ndarray::s;

use super::choice::{Backend, Chosen, Engine, Ran};
use super::evaluate::checked;
use super::factors::Factors;
use super::kernels::Device;
use super::pairs::{Job, Pairs, Set, sides};
use super::reference::{Reference, gradient_size};
use super::tiles::Tiles;
use crate::error::Result;
use crate::network::{Network, Selection};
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
        let factors = Factors::new(network, job.seeds, &job.rates)?;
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
        Ok((!may_refer || tiles.measured.check().is_ok()).then(|| Box::new(tiles) as _))
    }

    fn job<'a>(&self, network: &'a Network, sets: &[Points<'a>], selection: &Selection) -> Result<Job<'a>> {
        sets.iter().try_for_each(|&points| checked(network, points).map(drop))?;
        let ((seeds, given), mut end) = (self.seeds(network, sets, selection)?, 0);
        let set = |&points: &Points<'a>| {
            end += points.len();
            Set { points, seeds: given.as_ref().map(|given| given.slice(s![end - points.len()..end, ..]).to_owned()) }
        };
        Ok(Job {
            network,
            seeds,
            rates: selection.rates(network)?,
            sets: sets.iter().map(set).collect(),
            watch: self.watch().clone(),
        })
    }
}

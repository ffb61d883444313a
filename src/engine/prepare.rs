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
use crate::network::{Network, Rate, Selection};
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
        let factors = self.factors(&job)?;
        let [rows, columns] = sides(sets).map(|points| points.len() as f64);
        let pairs = rows * columns / if sets.len() == 1 { 2.0 } else { 1.0 };
        let work = pairs * factors.depth() as f64 + rows.max(columns) * factors.program.work() as f64;
        let chosen = self.choose(&factors.program, work);

        let may_refer = self.backend == Backend::Auto && pairs * (gradient_size(&job) as f64 + 100.0) < REFERENCE_WORK;
        let tiles = match chosen {
            Chosen::Cpu(cpu) => self.tiles(cpu, chosen.ran(), &job, factors, work, may_refer)?,
            Chosen::Gpu(gpu) => self.tiles(gpu, chosen.ran(), &job, factors, work, may_refer)?,
            Chosen::Reference => None,
        };
        match tiles {
            Some(tiles) => Ok(tiles),
            None => Ok((Box::new(Reference::new(job, self.limits)?), Chosen::Reference.ran())),
        }
    }

    fn factors(&self, job: &Job) -> Result<Arc<Factors>> {
        let (network, compile) = (job.network, || Factors::new(job.network, job.seeds, &job.rates));
        // Step sizes for each weight are large, and change with every step.
        if job.rates.iter().any(|rate| matches!(rate, Rate::Each(_))) {
            return compile().map(Arc::new);
        }
        self.factor_programs.get(&network.graph, (network.logits, job.seeds, job.rates.clone()), compile)
    }

    /// `None` if the interference is beyond f32, and the reference may take over.
    fn tiles<'a>(
        &self,
        device: &'a impl Device,
        mut ran: Ran,
        job: &Arc<Job<'a>>,
        factors: Arc<Factors>,
        work: f64,
        may_refer: bool,
    ) -> Result<Option<(Box<dyn Pairs + 'a>, Ran)>> {
        let mut tiles = Tiles::new(device, job.clone(), factors, self.limits)?;
        let sets: Vec<_> = job.sets.iter().map(|set| set.points).collect();
        if let count @ 1.. = self.sample_size(&tiles.factors.program, &tiles.table, &sets, work) {
            tiles.check(count)?;
        }
        if tiles.in_float64 {
            ran.adapter += "; gradients in float64";
        }
        Ok((!may_refer || tiles.measured.check().is_ok()).then(|| (Box::new(tiles) as _, ran)))
    }

    pub(super) fn job<'a>(&self, network: &'a Network, sets: &[Points<'a>], selection: &Selection) -> Result<Job<'a>> {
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

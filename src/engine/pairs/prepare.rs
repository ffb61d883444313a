//! From a caller's request to a job on a backend.

use std::sync::Arc;

use super::Pairs;
use super::job::{Job, Linear, MapInputs};
use super::measure::Measure;
use super::reference::Reference;
use super::tiles::{Loaded, Tiles};
use super::trial::{Trial, sampled};
use crate::compile::factors::{Factors, Wanted};
use crate::device::Device;
use crate::engine::backend::{Backend, LEAST_BATCH, Ran};
use crate::engine::cotangents::Seeds;
use crate::engine::engine::{Chosen, Engine, on_device};
use crate::engine::predict::checked;
use crate::error::{Error, Result, ensure};
use crate::network::{Rate, Selection};
use crate::setting::Setting::Sketch;

/// The most multiply-adds for which `auto` turns to the reference: about half a minute's.
const REFERENCE_WORK: f64 = 3e11;

/// A job's gradients, and what holds them.
pub(crate) struct Measured<'a> {
    pub pairs: Box<dyn Pairs + 'a>,
    pub ran: Ran,
    /// If the pairs are a sketch's.
    pub trial: Option<Trial>,
    /// For [`Linear::Means`], the loss at each point felt at.
    pub losses: Vec<f64>,
}

type Held<'a> = (Box<dyn Pairs + 'a>, Ran);

impl Engine {
    /// Measures the gradients at the points trained at and, if they are others, at those felt at.
    pub(crate) fn measure<'a>(
        &self,
        inputs: Arc<dyn MapInputs + 'a>,
        selection: &Selection,
        linear: Option<Linear>,
    ) -> Result<Measured<'a>> {
        let (job, losses) = self.job(inputs, selection, linear)?;
        let trial = self.sketch.map(|_| self.trial(&job)).transpose()?;
        let (pairs, ran) = self.measure_job(job.into())?;
        Ok(Measured { pairs, ran, trial, losses })
    }

    fn trial(&self, job: &Job) -> Result<Trial> {
        ensure!(
            self.backend != Backend::Reference,
            "the reference is exact; choose another backend, or do without {Sketch}"
        );
        let (sample, points) = sampled(job);
        let sample = Arc::new(sample);
        let cosines = |engine: &Self| {
            Ok::<_, Error>(engine.measure_job(sample.clone())?.0.rows(Measure::Cosine, 0..points[0].len())?.into_f64())
        };
        let sketched = Self { always_checks: false, ..self.clone() };
        let (exact, sketched) = (cosines(&Self { sketch: None, ..sketched.clone() })?, cosines(&sketched)?);
        Ok(Trial { points, sketched, exact })
    }

    fn measure_job<'a>(&self, job: Arc<Job<'a>>) -> Result<Held<'a>> {
        let factors = self.factors(&job)?;
        let [rows, columns] = [0, job.sets - 1].map(|set| job.set(set).points.len() as f64);
        let pairs = job.pairs();
        let work = pairs * factors.pair_costs().sum::<usize>() as f64 + rows.max(columns) * factors.program.work as f64;
        let chosen = self.choose(&factors.program, work);

        let may_refer = self.backend == Backend::Auto
            && self.sketch.is_none()
            && pairs * (job.gradient_size() as f64 + 100.0) < REFERENCE_WORK;
        let tiles = on_device!(
            &chosen,
            device => self.tiles(device, self.ran(&chosen), &job, factors, work, may_refer)?,
            reference => None,
        );
        match tiles {
            Some(tiles) => Ok(tiles),
            None => Ok((Box::new(Reference::new(job, self.limits)?), self.ran(&Chosen::Reference))),
        }
    }

    pub(in crate::engine) fn factors(&self, job: &Job) -> Result<Arc<Factors>> {
        let points = job.each_set().map(|set| set.points.len()).sum::<usize>();
        // A linear job holds only the few batches that are under way.
        let points = if job.linear.is_some() { points.min(4 * LEAST_BATCH) } else { points };
        let mut room = self.limits.rows_to_keep(points).min(2 * job.gradient_size());
        loop {
            let factors = self.factors_within(job, room)?;
            // The program's own rows may leave less room than that. Factors that pass their room cannot be made smaller.
            if factors.depth() >= room || self.limits.beside(&self.cpu, &factors).is_ok() {
                return Ok(factors);
            }
            room = factors.depth() / 2;
        }
    }

    /// They take at most `room` rows, if they can.
    fn factors_within(&self, job: &Job, room: usize) -> Result<Arc<Factors>> {
        // Jobs of about one size share their program, and so do all that have room for whole gradients.
        let (network, room) = (job.network(), room.max(1));
        let room = room & !((1_usize << room.ilog2()) / 4).saturating_sub(1);
        let wanted = Wanted {
            cotangent: job.cotangent,
            rates: job.rates.clone(),
            sketch: self.sketch,
            room,
            most_rows: self.limits.most_rows(),
        };
        let compile = || Factors::new(network, &wanted);
        // Step sizes for each weight are large, and change with every step.
        if job.rates.iter().any(|rate| matches!(rate, Rate::Each { .. })) {
            return compile().map(Arc::new);
        }
        self.factor_programs.get(&network.graph, (network.logits, wanted.clone()), compile)
    }

    /// `None` if the interference is beyond f32, and the reference may take over.
    fn tiles<'a>(
        &self,
        device: &impl Device,
        mut ran: Ran,
        job: &Arc<Job<'a>>,
        factors: Arc<Factors>,
        work: f64,
        may_refer: bool,
    ) -> Result<Option<Held<'a>>> {
        let constants = factors.program.constants(job.network().parameters());
        let sets: Vec<_> = job.each_set().map(|set| set.points).collect();
        let sample = self.sample_size(job.network(), &factors.program, &constants, &sets, work);
        let loaded = Loaded::new(device, &factors, constants);
        let mut tiles = Tiles::new(device, job.clone(), factors, loaded, self.limits)?;
        tiles.announce_duration()?;
        tiles.measure_all()?;
        if sample > 0 {
            tiles.check(sample)?;
        }
        if tiles.in_float64 {
            ran.adapter += "; gradients in float64";
        }
        Ok((!may_refer || tiles.measured.check().is_ok()).then(|| (Box::new(tiles) as _, ran)))
    }

    /// The job, and its losses if it needs them.
    pub(in crate::engine) fn job<'a>(
        &self,
        inputs: Arc<dyn MapInputs + 'a>,
        selection: &Selection,
        linear: Option<Linear>,
    ) -> Result<(Job<'a>, Vec<f64>)> {
        let (network, points) = (inputs.network(), inputs.points());
        // The same points twice are one set, unless each side has its own outputs or targets.
        let against =
            inputs.against().filter(|&against| linear.is_some() || selection.is_per_point() || against != points);
        let sets = [points].into_iter().chain(against).map(|set| checked(network, set)).collect::<Result<Vec<_>>>()?;
        let Seeds { cotangent, cotangents, mut losses } =
            self.seeds(network, &sets, selection, linear == Some(Linear::Means))?;
        let felt_losses = losses.split_off(points.len().min(losses.len()));
        let (sets, rates) = (sets.len(), selection.rates(network)?);
        Ok((Job { inputs, linear, sets, cotangent, cotangents, rates, watch: self.watch().clone() }, felt_losses))
    }
}

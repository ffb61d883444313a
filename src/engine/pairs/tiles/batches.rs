//! Makes a job's factors batch by batch, and keeps those that fit.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;

use super::lengths::Lengths;
use crate::compile::factors::{Expansion, Factors};
use crate::device::Device;
use crate::device::pair::{Accuracy, Side};
use crate::device::pending::one_ahead;
use crate::engine::backend::{LEAST_BATCH, Limits};
use crate::engine::pairs::job::{Job, Member};
use crate::engine::pairs::scales::Extremes;
use crate::error::Result;
use crate::ranges::pieces;

/// Interference is a cosine times the ratio of two gradients' lengths. Beyond this ratio, even the least cosines need their digits.
const EVEN_LENGTHS: f64 = 1e4;

pub(crate) struct Tiles<'a, D: Device> {
    pub(super) device: D,
    pub(super) job: Arc<Job<'a>>,
    pub factors: Arc<Factors>,
    pub(super) loaded: Loaded<D>,
    /// Whether the host makes all factors in f64, because a check found those of f32 wrong.
    pub in_float64: bool,
    /// For each set, the points whose factors it makes in any case, in rising order.
    pub(super) redone: Vec<Vec<usize>>,
    pub(super) accuracy: Accuracy,
    /// Each set, in its own order.
    pub(super) lineups: Vec<Lineup<D::Batch>>,
    pub(super) lengths: Vec<Vec<f64>>,
    /// Of the gradients' lengths before the sizes of their cotangents are counted.
    pub measured: Extremes,
    pub(super) limits: Limits,
    /// The most points in a batch.
    pub(super) size: usize,
    /// The batches that a pass may hold as its rows, besides those that are kept.
    pub(super) band: usize,
    /// The points whose factors could still be kept.
    spare: usize,
    /// The answer to a linear job.
    pub(super) linear: Array2<f64>,
}

/// What the device holds before a job starts. Jobs that differ only in their weights can share it.
pub(crate) struct Loaded<D: Device> {
    /// The factors' program.
    pub program: Arc<D::Prepared>,
    pub expansions: Arc<[D::Prepared]>,
    /// The points of a job with one set, in batches of [`Tiles::batch_size`]; or none, if the job is to load them.
    pub points: Vec<Arc<D::Batch>>,
}

impl<D: Device> Loaded<D> {
    /// The programs, where the first has these `constants`, and no points.
    pub fn new(device: &D, factors: &Factors, constants: Vec<f32>) -> Self {
        let prepare = |own: &Expansion| device.prepare(&own.program, &[], own.program.constants(&[]));
        let (program, expansions) =
            (device.prepare(&factors.program, &[], constants), factors.expansions.iter().map(prepare));
        Self { program: program.into(), expansions: expansions.collect(), points: Vec::new() }
    }
}

impl<D: Device> Clone for Loaded<D> {
    fn clone(&self) -> Self {
        Self { program: self.program.clone(), expansions: self.expansions.clone(), points: self.points.clone() }
    }
}

/// One set's points in some order, cut into batches.
pub(super) struct Lineup<B> {
    pub set: usize,
    /// The point at each place, unless that is the set's own order.
    pub order: Option<Vec<usize>>,
    pub slots: Vec<Slot<B>>,
}

/// A run of places in a lineup, and their factors if there is room to keep them.
pub(super) struct Slot<B> {
    pub places: Range<usize>,
    pub kept: Option<Arc<B>>,
}

impl<B> Lineup<B> {
    pub fn len(&self) -> usize {
        self.slots.last().map_or(0, |slot| slot.places.end)
    }

    pub fn point(&self, place: usize) -> usize {
        self.order.as_ref().map_or(place, |order| order[place])
    }

    /// One value for each point, in the lineup's order.
    pub fn arrange<T: Copy>(&self, values: &[T]) -> Vec<T> {
        (0..values.len()).map(|place| values[self.point(place)]).collect()
    }
}

impl<'a, D: Device> Tiles<'a, D> {
    /// The most points in a batch.
    pub fn batch_size(device: &D, factors: &Factors, limits: Limits) -> Result<usize> {
        let (limits, widest) = (limits.beside(device, factors)?, factors.pair_costs().max().unwrap_or(1));
        let of_slices = Limits { memory: limits.memory / 4, ..limits };
        let mut size = limits.batch(device, &factors.program)?.min(device.tile_limit(widest));
        for expansion in &factors.expansions {
            size = size.min(of_slices.batch(device, &expansion.program)?);
        }
        Ok(size)
    }

    /// They have yet to be [measured](Self::measure_all).
    pub fn new(
        device: &D,
        job: Arc<Job<'a>>,
        factors: Arc<Factors>,
        loaded: Loaded<D>,
        limits: Limits,
    ) -> Result<Self> {
        let (size, room) = (Self::batch_size(device, &factors, limits)?, limits.beside(device, &factors)?.memory);
        Ok(Self {
            device: device.clone(),
            size,
            band: (room / 4 / (size * factors.program.results * size_of::<f32>())).max(1),
            job,
            factors,
            loaded,
            in_float64: false,
            redone: Vec::new(),
            accuracy: Accuracy::Relative,
            lineups: Vec::new(),
            lengths: Vec::new(),
            measured: Extremes::of([]),
            limits,
            spare: 0,
            linear: Array2::default((0, 0)),
        })
    }

    /// The points whose factors can be kept. The others have to be made again, for which two batches need room,
    /// and the inputs of one. Those take half the memory, or more if they must.
    pub(super) fn room_to_keep(&self) -> Result<usize> {
        let (program, room) =
            (&self.factors.program, self.limits.beside(&self.device, &self.factors)?.memory / size_of::<f32>());
        let points: usize = self.job.each_set().map(|set| set.points.len().next_multiple_of(LEAST_BATCH)).sum();
        let working = self.size.min(points)
            * (program.loaded_rows() + if points * program.results <= room / 2 { 0 } else { 2 * program.results });
        Ok((room / 2).min(room.saturating_sub(working)) / program.results)
    }

    /// Makes every point's factors, and finds its gradient's length. It answers a linear job, or keeps the factors that fit.
    pub fn measure_all(&mut self) -> Result<()> {
        self.job.watch.begin("gradients", self.job.each_set().map(|set| set.points.len()).sum());
        let found = match self.job.linear {
            Some(linear) => self.measure_linear(linear)?,
            None => self.measure_and_keep()?,
        };
        self.measured = Extremes::of(found.iter().flat_map(|set| &set.unit));
        (self.lengths, self.redone) = found.into_iter().map(|set| (set.whole, set.redone)).unzip();
        let Extremes { least, greatest } = self.extremes();
        let is_even = greatest <= EVEN_LENGTHS * least && self.factors.is_plain();
        self.accuracy = if is_even { Accuracy::Absolute } else { Accuracy::Relative };
        Ok(())
    }

    fn measure_and_keep(&mut self) -> Result<Vec<Lengths>> {
        // Those of an earlier try need the memory.
        self.lineups.clear();
        let (mut spare, sets) = (self.room_to_keep()?, 0..self.job.sets);
        let mut lineups = Vec::from_iter(sets.clone().map(|set| Lineup { set, order: None, slots: Vec::new() }));
        let mut lengths = vec![Lengths::default(); sets.len()];
        let runs = sets.flat_map(|set| pieces(0..self.job.set(set).points.len(), self.size).map(move |run| (set, run)));
        for (set, places, started) in one_ahead(runs.map(|(set, run)| (set, run.clone(), self.start(set, run)))) {
            let (batch, own) = self.finish(set, places.clone(), started?)?;
            lengths[set].append(own);
            let kept = (places.len() <= spare).then_some(batch);
            spare = spare.saturating_sub(places.len());
            lineups[set].slots.push(Slot { places, kept });
        }
        (self.lineups, self.spare) = (lineups, spare);
        Ok(lengths)
    }

    /// The factors of these of a set's points. Those that are kept are copied, and the others are made again.
    pub(super) fn pick(&self, set: usize, points: &[usize]) -> Result<D::Batch> {
        let slots = self.lineups[set].slots.iter();
        let kept = slots.map_while(|slot| Some(Side::new(slot.kept.clone()?, slot.places.clone())));
        let mut sources = Vec::from_iter(kept);
        // Those that are made again count as the next batch of the set.
        let end = sources.last().map_or(0, |side| side.points.end);
        let (mut missing, mut wanted) = (Vec::new(), points.to_vec());
        for point in wanted.iter_mut().filter(|point| **point >= end) {
            missing.push(Member { set, point: std::mem::replace(point, end + missing.len()) });
        }
        if missing.len() == points.len() {
            return self.remake_members(&missing);
        } else if !missing.is_empty() {
            sources.push(Side::new(self.remake_members(&missing)?, end..end + missing.len()));
        }
        self.device.pick(&sources, self.factors.program.results, &wanted)
    }

    /// One side of a pair.
    pub(super) fn side(&self, lineup: &Lineup<D::Batch>, slot: &Slot<D::Batch>) -> Result<Side<D::Batch>> {
        let batch = match (&slot.kept, &lineup.order) {
            (Some(batch), _) => batch.clone(),
            (None, Some(order)) => self.pick(lineup.set, &order[slot.places.clone()])?.into(),
            (None, None) => self.remake(lineup.set, slot.places.clone())?.into(),
        };
        Ok(Side::new(batch, slot.places.clone()))
    }

    /// Each set in the order of its points' groups, or `None` if they are all in that order already.
    pub(super) fn lineups_by(&self, groups: &[Vec<usize>; 2]) -> Result<Option<Vec<Lineup<D::Batch>>>> {
        if groups.iter().all(|groups| groups.is_sorted()) {
            return Ok(None);
        }
        let (mut lineups, mut spare) = (Vec::new(), self.spare);
        for (set, groups) in groups.iter().enumerate().take(self.job.sets) {
            let (mut order, mut slots) = (Vec::from_iter(0..groups.len()), Vec::new());
            order.sort_by_key(|&point| groups[point]);
            for places in pieces(0..order.len(), self.size) {
                let kept = (places.len() <= spare).then(|| self.pick(set, &order[places.clone()]).map(Arc::new));
                spare = spare.saturating_sub(places.len());
                slots.push(Slot { places, kept: kept.transpose()? });
            }
            lineups.push(Lineup { set, order: Some(order), slots });
        }
        Ok(Some(lineups))
    }

    pub(super) fn extremes(&self) -> Extremes {
        Extremes::of(self.lengths.iter().flatten())
    }
}

//! Makes a job's factors batch by batch, keeps those that fit, and walks through their pairs.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, aview1};
use rayon::prelude::*;

use crate::compile::factors::Factors;
use crate::device::Device;
use crate::device::pair::{Pair, Place, Side};
use crate::engine::backend::Limits;
use crate::engine::pairs::job::{Job, Member, Set, check_length, sides};
use crate::engine::pairs::scales::Extremes;
use crate::error::{Result, ensure};
use crate::ranges::pieces;

/// Outside these lengths a gradient's factors may have underflowed or overflowed in f32.
pub(super) const TRUSTED_LENGTHS: Range<f64> = 1e-25..1e25;

/// The most pairs in a job. Two cores take over an hour for them, even on the smallest network.
const MAX_PAIRS: f64 = 1e14;

pub(crate) struct Tiles<'a, D: Device> {
    pub(super) device: D,
    pub(super) job: Arc<Job<'a>>,
    pub factors: Arc<Factors>,
    pub constants: Vec<f32>,
    /// Whether the host makes all factors in f64, because a check found those of f32 wrong.
    pub in_float64: bool,
    /// Each set, in its own order.
    pub(super) lineups: Vec<Lineup<D::Batch>>,
    pub(super) lengths: Vec<Vec<f64>>,
    /// Of the gradients' lengths before the sizes of their cotangents are counted.
    pub measured: Extremes,
    pub(super) limits: Limits,
    /// The most points in a batch.
    pub(super) size: usize,
    /// The points whose factors could still be kept.
    spare: usize,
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
    kept: Option<Arc<B>>,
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
    pub fn new(device: &D, job: Arc<Job<'a>>, factors: Arc<Factors>, limits: Limits) -> Result<Self> {
        // Half the memory keeps factors. The other half holds two batches that were not kept.
        let size = limits.batch(device, &factors.program)?.min(device.tile_limit(factors.depth()));
        let mut tiles = Self {
            device: device.clone(),
            constants: factors.program.constants(job.network().parameters()),
            job,
            factors,
            in_float64: false,
            lineups: Vec::new(),
            lengths: Vec::new(),
            measured: Extremes::of([]),
            limits,
            size,
            spare: 0,
        };
        tiles.measure_all().map(|()| tiles)
    }

    pub(super) fn measure_all(&mut self) -> Result<()> {
        let job = self.job.clone();
        self.spare = self.limits.memory / 2 / (self.factors.program.results * size_of::<f32>());
        (self.lineups, self.lengths) = (Vec::new(), Vec::new());
        job.watch.begin("gradients", job.each_set().map(|set| set.points.len()).sum());
        for (index, set) in job.each_set().enumerate() {
            let (mut slots, mut lengths) = (Vec::new(), Vec::with_capacity(set.points.len()));
            for places in pieces(0..set.points.len(), self.size) {
                let (batch, measured) = self.measure(set, places.clone())?;
                lengths.extend(measured);
                job.watch.advance(places.len())?;
                let kept = (places.len() <= self.spare).then(|| Arc::new(batch));
                self.spare = self.spare.saturating_sub(places.len());
                slots.push(Slot { places, kept });
            }
            self.lineups.push(Lineup { set: index, order: None, slots });
            self.lengths.push(lengths);
        }
        self.measured = Extremes::of(self.lengths.iter().flatten());
        for (lengths, set) in zip(&mut self.lengths, job.each_set()).filter(|(_, set)| set.cotangents.is_some()) {
            lengths.iter_mut().enumerate().for_each(|(point, own)| *own *= set.unit_cotangent(point).1);
        }
        Ok(())
    }

    /// Some points' factors, and their gradients' lengths for cotangents of length 1. A loss's own
    /// cotangents can lie far outside f32.
    pub(super) fn measure(&self, set: Set, points: Range<usize>) -> Result<(D::Batch, Vec<f64>)> {
        let (device, program) = (&self.device, &self.factors.program);
        let mut inputs = vec![device.load(program.narrowed(set.points.rows(points.clone())).view())?];
        if let Some(cotangents) = set.cotangents {
            let narrow = points.clone().flat_map(|point| set.unit_cotangent(point).0).map(|x| x as f32).collect();
            let narrow = Array2::from_shape_vec((points.len(), cotangents.ncols()), narrow);
            inputs.push(device.load(narrow.expect("each point has a cotangent").view())?);
        }
        let batch = device.run(program, &self.constants, &Vec::from_iter(&inputs))?;
        let mut lengths: Vec<f64> = device.read(&batch, self.factors.length_row())?.iter().map(|&x| x.into()).collect();
        let is_trusted = |length: &f64| !self.in_float64 && TRUSTED_LENGTHS.contains(length);
        if lengths.iter().all(is_trusted) {
            return Ok((batch, lengths));
        }

        // In f32 a faint gradient cannot be told from none. Those points are redone in f64, where
        // their factors can be scaled to ordinary sizes.
        let mut results = device.read(&batch, 0..program.results)?;
        let mut rows: Vec<_> = zip(points, zip(results.rows_mut(), &mut lengths)).collect();
        rows.retain(|(_, (_, length))| !is_trusted(length));
        rows.into_par_iter().try_for_each(|(point, (mut row, length))| {
            let exact = self.exactly(set, point);
            *length = exact[self.factors.depth()];
            row.zip_mut_with(&aview1(&exact), |narrow, &exact| *narrow = exact as f32);
            check_length(*length, point)?;
            self.job.watch.check()
        })?;
        Ok((device.load(results.view())?, lengths))
    }

    /// One point's factors and then its length, in f64.
    pub(super) fn exactly(&self, set: Set, point: usize) -> Vec<f64> {
        let inputs = [&set.points.point(point)[..], &set.unit_cotangent(point).0];
        self.factors.program.exactly(self.job.network().parameters(), &inputs)
    }

    /// The factors of these of a set's points: copied if the whole set's are kept, and otherwise made again.
    pub(super) fn pick(&self, set: usize, points: &[usize]) -> Result<D::Batch> {
        let slots = self.lineups[set].slots.iter();
        let kept: Option<Vec<_>> =
            slots.map(|slot| Some(Side::new(slot.kept.as_deref()?, slot.places.clone()))).collect();
        if let Some(kept) = kept {
            return self.device.pick(&kept, self.factors.program.results, points);
        }
        let sample = self.job.sample(&Vec::from_iter(points.iter().map(|&point| Member { set, point })));
        Ok(self.measure(sample.set(), 0..points.len())?.0)
    }

    pub(super) fn batch(&self, lineup: &Lineup<D::Batch>, slot: &Slot<D::Batch>) -> Result<Arc<D::Batch>> {
        match (&slot.kept, &lineup.order) {
            (Some(batch), _) => Ok(batch.clone()),
            (None, Some(order)) => self.pick(lineup.set, &order[slot.places.clone()]).map(Arc::new),
            (None, None) => Ok(Arc::new(self.measure(self.job.set(lineup.set), slot.places.clone())?.0)),
        }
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

    /// Visits each tile, with the numbers of its two slots. Of a set against itself, only those on and
    /// above the diagonal are made.
    pub(super) fn each_tile(
        &self,
        lineups: &[Lineup<D::Batch>],
        mut visit: impl FnMut(Pair<D::Batch, ()>, [usize; 2]) -> Result<()>,
    ) -> Result<()> {
        let ([down, along], is_one_set) = (sides(lineups), lineups.len() == 1);
        self.begin(down.len(), along.len())?;
        for (i, rows) in down.slots.iter().enumerate() {
            let row_batch = self.batch(down, rows)?;
            for (j, columns) in along.slots.iter().enumerate().skip(if is_one_set { i } else { 0 }) {
                let (place, column_batch) = match is_one_set {
                    true if i == j => (Place::Diagonal, row_batch.clone()),
                    true => (Place::Above, self.batch(along, columns)?),
                    false => (Place::Across, self.batch(along, columns)?),
                };
                let sides =
                    [Side::new(&*row_batch, rows.places.clone()), Side::new(&*column_batch, columns.places.clone())];
                visit(Pair { blocks: &self.factors.blocks, sides, place }, [i, j])?;
                let images = if place == Place::Above { 2 } else { 1 };
                self.job.watch.advance(images * rows.places.len() * columns.places.len())?;
            }
        }
        Ok(())
    }

    /// Starts a pass over so many rows and columns, unless it is too long.
    pub(super) fn begin(&self, rows: usize, columns: usize) -> Result<()> {
        let is_possible = rows as f64 * columns as f64 <= MAX_PAIRS;
        ensure!(
            is_possible,
            "{rows} × {columns} pairs are past the limit of {MAX_PAIRS:e}; use a sample of the points"
        );
        self.job.watch.begin("pairs", rows * columns);
        Ok(())
    }

    pub(super) fn extremes(&self) -> Extremes {
        Extremes::of(self.lengths.iter().flatten())
    }
}

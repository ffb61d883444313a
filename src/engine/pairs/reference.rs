//! All pairs by the definitions: whole gradients from [`Pointwise`], and their dot products in f64.
//!
//! It shares none of the devices' shortcuts, so it can check them. A pair costs the number of
//! parameters times the number of outputs.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis, concatenate, s};
use rayon::prelude::*;

use super::fold::Fold;
use super::job::{Job, Linear, check_length, length, sides};
use super::measure::Measure;
use super::view::{Found, View};
use super::{F64_COST, Pairs};
use crate::compile::block::Block;
use crate::engine::backend::Limits;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::memory;
use crate::network::Rate;
use crate::pointwise::Pointwise;
use crate::ranges::pieces;
use crate::watch::Watch;

/// The rows of a product that one thread takes.
const SHARE: usize = 128;

pub(super) struct Reference<'a> {
    job: Arc<Job<'a>>,
    /// The number of points whose gradients are worked on at once, on each side.
    batch: usize,
    limits: Limits,
    lengths: Vec<Vec<f64>>,
    /// Each set's unit gradients, if half the memory holds them all.
    kept: Option<Vec<Array2<f64>>>,
}

impl<'a> Reference<'a> {
    pub fn new(job: Arc<Job<'a>>, limits: Limits) -> Result<Self> {
        let room = limits.memory / 2 / (size_of::<f64>() * job.gradient_size());
        let counts: Vec<_> = job.each_set().map(|set| set.points.len()).collect();
        let fits = counts.iter().sum::<usize>() <= room;
        let batch = (if fits { room / 2 } else { room }).min(limits.tile).clamp(1, 2048);
        let (mut reference, mut kept) = (Self { job, batch, limits, lengths: Vec::new(), kept: None }, Vec::new());
        for (set, count) in counts.into_iter().enumerate() {
            let mut lengths = Vec::new();
            for points in pieces(0..count, if fits { count } else { batch }) {
                let (directions, measured) = reference.measure(set, &Vec::from_iter(points))?;
                lengths.extend(measured);
                kept.extend(fits.then_some(directions));
            }
            reference.lengths.push(lengths);
        }
        reference.kept = fits.then_some(kept);
        Ok(reference)
    }

    /// Some points' gradients, scaled to length 1, and their true lengths.
    fn measure(&self, set: usize, points: &[usize]) -> Result<(Array2<f64>, Vec<f64>)> {
        let (network, set, size) = (self.job.network(), self.job.set(set), self.job.gradient_size());
        let mut gradients = memory::matrix::<f64>(points.len(), size)?;
        let rows = points.par_iter().zip(memory::values_mut(&mut gradients).par_chunks_mut(size));
        let measure = |pointwise: &mut Pointwise, (&point, row): (&usize, &mut [f64])| {
            self.job.watch.check()?;
            pointwise.forward(network, &set.points.point(point));
            let cotangents = self.job.cotangents_at(set, point, pointwise.value(network, network.logits));
            let passes = zip(cotangents, row.chunks_mut(network.parameters().len()));
            for (cotangent, gradient) in passes {
                pointwise.backward(network, &cotangent, gradient);
                self.apply_rates(gradient);
            }
            let length = length(row);
            if length > 0.0 {
                row.iter_mut().for_each(|x| *x /= length);
            }
            check_length(length, point).map(|()| length)
        };
        let lengths = rows.map_init(|| Pointwise::new(network), measure).collect::<Result<_>>()?;
        Ok((gradients, lengths))
    }

    fn apply_rates(&self, gradient: &mut [f64]) {
        for (tensor, rate) in zip(self.job.network().tensors(), &self.job.rates) {
            if *rate != Rate::Uniform(1.0) {
                gradient[tensor.range.clone()]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, slope)| *slope *= rate.at(index));
            }
        }
    }

    fn directions(&self, set: usize, points: &[usize]) -> Result<Array2<f64>> {
        self.job.watch.check()?;
        match &self.kept {
            Some(kept) => Ok(kept[set].select(Axis(0), points)),
            None => Ok(self.measure(set, points)?.0),
        }
    }

    /// The cosines between these points of two sets. With `upper`, blocks below the diagonal are left at 0.
    fn between(&self, sets: [usize; 2], rows: &[usize], columns: &[usize], upper: bool) -> Result<Array2<f64>> {
        let mut out = memory::matrix(rows.len(), columns.len())?;
        for down in pieces(0..rows.len(), self.batch) {
            let trained = self.directions(sets[0], &rows[down.clone()])?;
            for along in pieces(if upper { down.start } else { 0 }..columns.len(), self.batch) {
                let felt = self.directions(sets[1], &columns[along.clone()])?;
                let mut block = out.slice_mut(s![down.clone(), along]);
                let shares = zip(block.axis_chunks_iter_mut(Axis(0), SHARE), trained.axis_chunks_iter(Axis(0), SHARE));
                Vec::from_iter(shares).into_par_iter().for_each(|(mut out, own)| out.assign(&own.dot(&felt.t())));
            }
        }
        Ok(out)
    }
}

impl Pairs for Reference<'_> {
    fn lengths(&self) -> &[Vec<f64>] {
        &self.lengths
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn watch(&self) -> &Watch {
        &self.job.watch
    }

    fn pair_cost(&self) -> f64 {
        F64_COST * self.job.gradient_size() as f64
    }

    fn value_bytes(&self) -> usize {
        size_of::<f64>()
    }

    fn rows(&self, measure: Measure, rows: Range<usize>) -> Result<Matrix> {
        let (first, last) = (rows.start, self.job.sets - 1);
        let (rows, columns) = (Vec::from_iter(rows), Vec::from_iter(0..self.lengths[last].len()));
        let is_symmetric = last == 0 && rows == columns;
        let mut cosines = self.between([0, last], &rows, &columns, is_symmetric)?;
        if is_symmetric {
            for row in rows {
                (0..row).for_each(|column| cosines[[row, column]] = cosines[[column, row]]);
            }
        }
        let mut matrix = Matrix::F64(cosines);
        self.scale(measure, first, &mut matrix).map(|()| matrix)
    }

    fn scale(&self, measure: Measure, first: usize, cosines: &mut Matrix) -> Result<()> {
        let (Matrix::F64(cosines), [trained, felt]) = (cosines, sides(&self.lengths)) else {
            unreachable!("the reference's cosines are f64")
        };
        if self.job.sets == 1 {
            cosines.slice_mut(s![.., first..]).diag_mut().fill(1.0);
        }
        memory::values_mut(cosines).par_chunks_mut(felt.len()).zip(&trained[first..]).for_each(|(row, &own)| {
            zip(row, felt).for_each(|(value, &other)| *value = measure.value(*value, own, other));
        });
        Ok(())
    }

    fn reduce(&self, views: &[&View]) -> Result<Vec<Found>> {
        let mut fold = Fold::new(&self.lengths, views)?;
        for rows in pieces(0..self.lengths[0].len(), self.strip()) {
            fold.add(rows.start, &mut self.rows(Measure::Cosine, rows)?);
        }
        Ok(fold.found)
    }

    fn cosines(&self, sets: [usize; 2], rows: &[usize], columns: &[usize]) -> Result<Array2<f32>> {
        Ok(self.between(sets, rows, columns, false)?.mapv(|cosine| cosine as f32))
    }

    fn linear(&self) -> Result<Array2<f64>> {
        let batches = |set: usize| pieces(0..self.lengths[set].len(), self.batch).map(Vec::from_iter);
        let mut rows = Vec::new();
        if self.job.linear == Some(Linear::Paired) {
            for points in batches(1) {
                let products = self.directions(0, &points)? * self.directions(1, &points)?;
                rows.push(products.sum_axis(Axis(1)).insert_axis(Axis(1)));
            }
        } else {
            let (mut means, lengths) = (Array2::zeros((2, self.job.gradient_size())), &self.lengths[0]);
            for points in batches(0) {
                let weights = Array2::from_shape_fn((2, points.len()), |(mean, at)| [lengths[points[at]], 1.0][mean]);
                means += &(weights / lengths.len() as f64).dot(&self.directions(0, &points)?);
            }
            for points in batches(1) {
                rows.push(self.directions(1, &points)?.dot(&means.t()));
            }
        }
        Ok(concatenate(Axis(0), &Vec::from_iter(rows.iter().map(|part| part.view()))).expect("the rows are alike"))
    }

    fn blocks(&self) -> Option<Vec<Block>> {
        Some(vec![Block::plain(0..self.job.gradient_size(), None)])
    }

    fn each_batch(&self, visit: &mut dyn FnMut(Range<usize>, Matrix) -> Result<()>) -> Result<()> {
        for points in pieces(0..self.lengths[0].len(), self.batch) {
            visit(points.clone(), Matrix::F64(self.directions(0, &Vec::from_iter(points))?))?;
        }
        Ok(())
    }
}

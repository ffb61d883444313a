//! All pairs by the definitions: whole gradients from [`Pointwise`], and their dot products in f64.
//!
//! It shares none of the devices' shortcuts, so it can check them. A pair costs the number of
//! parameters times the number of outputs.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::kernels::Keep;
use super::pairs::{Canvas, Job, Matrix, Measure, Pairs, Reduced, Set, Sums, sides};
use super::stages::{Block, pieces};
use super::tiles::check_length;
use super::{Limits, Watch, memory, moments};
use crate::error::Result;
use crate::network::Rate;
use crate::pointwise::Pointwise;

pub(super) struct Reference<'a> {
    job: Arc<Job<'a>>,
    /// The number of points whose gradients are held at once, on each side.
    batch: usize,
    limits: Limits,
    lengths: Vec<Vec<f64>>,
}

impl<'a> Reference<'a> {
    pub fn new(job: Arc<Job<'a>>, limits: Limits) -> Result<Self> {
        let batch = (limits.memory / 2 / (size_of::<f64>() * gradient_size(&job))).min(limits.tile).clamp(1, 2048);
        let mut reference = Self { job: job.clone(), batch, limits, lengths: Vec::new() };
        for set in &job.sets {
            let mut lengths = Vec::new();
            for points in pieces(0..set.points.len(), batch) {
                lengths.extend(reference.directions(set, points)?.1);
            }
            reference.lengths.push(lengths);
        }
        Ok(reference)
    }

    /// Some points' gradients, scaled to length 1, and their true lengths.
    fn directions(&self, set: &Set, points: Range<usize>) -> Result<(Array2<f64>, Vec<f64>)> {
        self.job.watch.check()?;
        let network = self.job.network;
        let mut gradients = memory::matrix::<f64>(points.len(), gradient_size(&self.job))?;
        let rows =
            points.into_par_iter().zip(memory::values_mut(&mut gradients).par_chunks_mut(gradient_size(&self.job)));
        let measure = |pointwise: &mut Pointwise, (point, row): (usize, &mut [f64])| {
            pointwise.forward(network, &set.points.point(point));
            for (seed, gradient) in zip(self.job.seeds_at(set, point), row.chunks_mut(network.parameters().len())) {
                pointwise.backward(network, &seed, gradient);
                for (tensor, rate) in
                    zip(network.tensors(), &self.job.rates).filter(|(_, rate)| **rate != Rate::Uniform(1.0))
                {
                    gradient[tensor.range.clone()]
                        .iter_mut()
                        .enumerate()
                        .for_each(|(index, slope)| *slope *= rate.at(index));
                }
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

    /// Visits each pair's row, column and cosine, in some rows or in all.
    fn each_pair(&self, only: Option<Range<usize>>, mut visit: impl FnMut(usize, usize, f64)) -> Result<()> {
        let ([trained_at, felt_at], same) = (sides(&self.job.sets), self.job.sets.len() == 1);
        let mirrored = same && only.is_none();
        for rows in pieces(only.unwrap_or(0..trained_at.points.len()), self.batch) {
            let trained = self.directions(trained_at, rows.clone())?.0;
            let shares: Vec<_> = trained.axis_chunks_iter(Axis(0), self.batch.div_ceil(16).max(16)).collect();
            for columns in pieces(if mirrored { rows.start } else { 0 }..felt_at.points.len(), self.batch) {
                let felt = self.directions(felt_at, columns.clone())?.0;
                let cosines: Vec<_> = shares.par_iter().map(|share| share.dot(&felt.t())).collect();
                for (row, cosines) in zip(rows.clone(), cosines.iter().flat_map(|share| share.rows())) {
                    for (column, &cosine) in zip(columns.clone(), cosines) {
                        if same && row == column {
                            visit(row, row, 1.0);
                        } else if !mirrored {
                            visit(row, column, cosine);
                        } else if row < column {
                            visit(row, column, cosine);
                            visit(column, row, cosine);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The Euclidean length, also where the squares would overflow or vanish.
pub(super) fn length(values: &[f64]) -> f64 {
    let largest = values.iter().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let scale = largest.recip();
    largest * values.iter().map(|x| (x * scale).powi(2)).sum::<f64>().sqrt()
}

/// The numbers in one point's gradients, for all of its seeds.
pub(super) fn gradient_size(job: &Job) -> usize {
    job.seeds_at(&job.sets[0], 0).len() * job.network.parameters().len()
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
        moments::SLOWNESS * gradient_size(&self.job) as f64
    }

    fn blocks(&self) -> Vec<Block> {
        vec![Block { sensitivities: 0..gradient_size(&self.job), inputs: None }]
    }

    fn each_batch(&self, visit: &mut dyn FnMut(Range<usize>, Matrix) -> Result<()>) -> Result<()> {
        pieces(0..self.lengths[0].len(), self.batch)
            .try_for_each(|points| visit(points.clone(), Matrix::F64(self.directions(&self.job.sets[0], points)?.0)))
    }

    fn rows(&self, measure: Measure, rows: Range<usize>) -> Result<Matrix> {
        let ([trained, felt], first) = (sides(&self.lengths), rows.start);
        let mut out = memory::matrix(rows.len(), felt.len())?;
        self.each_pair(Some(rows), |row, column, cosine| {
            out[[row - first, column]] = measure.value(cosine, trained[row], felt[column])
        })?;
        Ok(Matrix::F64(out))
    }

    fn top(&self, measure: Measure, count: usize) -> Result<Vec<Vec<(usize, f64)>>> {
        Keep::largest(count, true)?;
        let ([trained, felt], same) = (sides(&self.lengths), self.lengths.len() == 1);
        let size = |(other, cosine): (usize, f64)| (cosine * measure.scale(felt[other])[1]).abs();
        let mut tops = vec![Vec::new(); trained.len()];
        self.each_pair(None, |row, column, cosine| {
            let top: &mut Vec<_> = &mut tops[row];
            if cosine != 0.0 && !(same && row == column) {
                top.insert(top.partition_point(|&held| size(held) >= size((column, cosine))), (column, cosine));
                top.truncate(count);
            }
        })?;
        Ok(tops)
    }

    fn matrix(&self, measure: Measure) -> Result<Matrix> {
        let [trained, felt] = sides(&self.lengths);
        let mut out = memory::matrix(trained.len(), felt.len())?;
        self.each_pair(None, |row, column, cosine| {
            out[[row, column]] = measure.value(cosine, trained[row], felt[column])
        })?;
        Ok(Matrix::F64(out))
    }

    fn survey(&self, summed: Measure, picture: Option<(Measure, usize)>) -> Result<Reduced> {
        let ([trained, felt], same) = (sides(&self.lengths), self.lengths.len() == 1);
        let mut canvas = picture.map(|picture| Canvas::new(&self.lengths, picture));
        let mut sums: Vec<_> = self.lengths.iter().map(|set| vec![Sums::default(); set.len()]).collect();
        let add = |sums: &mut Sums, cosine, own, other| {
            let caused = summed.value(cosine, own, other);
            sums.caused += caused * caused;
            sums.absolute += caused.abs();
            sums.received += summed.value(cosine, other, own).powi(2);
        };
        self.each_pair(None, |row, column, cosine| {
            if let Some(canvas) = &mut canvas {
                canvas.add(row, column, canvas.measure.value(cosine, trained[row], felt[column]));
            }
            if !same || row != column {
                add(&mut sums[0][row], cosine, trained[row], felt[column]);
            }
            if !same {
                add(&mut sums[1][column], cosine, felt[column], trained[row]);
            }
        })?;
        Ok(Reduced { sums, picture: canvas.map(Canvas::means) })
    }
}

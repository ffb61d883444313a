//! All pairs on either device. The points are cut into batches that suit the device and the memory
//! limit, and each pair of batches is one tile.

mod backward;
mod batches;
mod check;
mod duration;
mod factors;
mod lengths;
mod linear;
mod matrix;
mod passes;
mod reduce;

use std::ops::Range;

use ndarray::Array2;

pub(crate) use self::batches::{Loaded, Tiles};
use super::Pairs;
use super::job::Linear;
use super::measure::Measure;
use super::view::{Found, View};
use crate::compile::block::Block;
use crate::compile::step::MOVE;
use crate::device::Device;
use crate::device::pending::one_ahead;
use crate::device::work::GpuWork;
use crate::engine::backend::Limits;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::watch::Watch;

impl<D: Device> Pairs for Tiles<'_, D> {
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
        (self.factors.pair_costs().sum::<usize>() + MOVE) as f64 / self.device.speed()
    }

    fn value_bytes(&self) -> usize {
        size_of::<f32>()
    }

    fn gpu_work(&self) -> Option<GpuWork> {
        self.device.gpu_work()
    }

    fn rows(&self, measure: Measure, rows: Range<usize>) -> Result<Matrix> {
        self.matrix_rows(measure, rows).map(Matrix::F32)
    }

    fn scale(&self, measure: Measure, first: usize, cosines: &mut Matrix) -> Result<()> {
        let Matrix::F32(cosines) = cosines else { unreachable!("a device's cosines are f32") };
        self.scale_rows(measure, first, cosines)
    }

    fn reduce(&self, views: &[&View]) -> Result<Vec<Found>> {
        self.reduce_tiles(views)
    }

    fn cosines(&self, sets: [usize; 2], rows: &[usize], columns: &[usize]) -> Result<Array2<f32>> {
        self.cosines_between(sets, rows, columns)
    }

    fn linear(&self) -> Result<Array2<f64>> {
        // A cosine that f32 rounds to 0 must not stand for a large interference.
        if self.job.linear == Some(Linear::Paired) {
            self.measured.check()?;
        }
        Ok(self.linear.clone())
    }

    fn blocks(&self) -> Option<Vec<Block>> {
        self.factors.is_plain().then(|| self.factors.blocks.clone())
    }

    fn each_batch(&self, visit: &mut dyn FnMut(Range<usize>, Matrix) -> Result<()>) -> Result<()> {
        let lineup = &self.lineups[0];
        let read = |slot| {
            self.side(lineup, slot).map(|side| (side.points, self.device.read(&side.batch, 0..self.factors.depth())))
        };
        for sent in one_ahead(lineup.slots.iter().map(read)) {
            let (points, factors) = sent?;
            visit(points, Matrix::F32(factors.wait()?))?;
        }
        Ok(())
    }
}

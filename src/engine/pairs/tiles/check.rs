//! Compares a device's gradients and cosines with f64, at a few of a job's points.

use std::iter::zip;

use ndarray::Array2;
use rayon::prelude::*;

use super::batches::Tiles;
use super::matrix::filled;
use crate::compile::block::{Block, Dot, Then};
use crate::compile::factors::Expansion;
use crate::device::Device;
use crate::device::pair::{Place, Scale, Side};
use crate::engine::pairs::job::Member;
use crate::engine::precision::{spread, tolerance};
use crate::error::{Error, Result};

/// The fewest multiply-adds in f64 that are worth handing to another thread.
const WORTH_SHARING: usize = 1 << 18;

impl<D: Device> Tiles<'_, D> {
    /// Checks about `count` points of each set. If f32 gets them wrong, all factors are made again in
    /// f64. They have length 1, so their products in f32 are right unless the device is faulty.
    pub fn check(&mut self, count: usize) -> Result<()> {
        let members = self.members_to_check(count);
        let least = WORTH_SHARING.div_ceil(self.factors.program.work.max(1));
        let exact: Vec<_> = members
            .par_iter()
            .with_min_len(least)
            .map(|member| self.exactly(self.job.set(member.set), member.point))
            .collect();
        let has_its_length = |(&Member { set, point }, exact): (&Member, &Vec<f64>)| {
            let length = exact[self.factors.depth()] * self.job.set(set).cotangent_length(point);
            (self.lengths[set][point] - length).abs() <= tolerance(&self.factors.program) * length
        };
        if zip(&members, &exact).all(has_its_length) && self.cosines_agree(&members, &exact)? {
            return Ok(());
        }
        self.in_float64 = true;
        if !self.cosines_agree(&members, &exact)? {
            let fault = "the device's products differ from the reference's; its driver may be at fault";
            return Err(Error::Gpu(fault.into()));
        }
        self.measure_all()
    }

    /// Of each set, points spread from first to last, and those with the least and the greatest gradient.
    fn members_to_check(&self, count: usize) -> Vec<Member> {
        let mut members = Vec::new();
        for (set, lengths) in self.lengths.iter().enumerate() {
            let moving = || (0..lengths.len()).filter(|&point| lengths[point] > 0.0);
            let by_length = |a: &usize, b: &usize| lengths[*a].total_cmp(&lengths[*b]);
            let extremes = [moving().min_by(by_length), moving().max_by(by_length)].into_iter().flatten();
            members.extend(extremes.chain(spread(lengths.len(), count - 2)).map(|point| Member { set, point }));
        }
        members.sort_unstable();
        members.dedup();
        members
    }

    /// Takes these points through the device's kernels as a job of their own. `exact` has their factors in f64.
    fn cosines_agree(&self, members: &[Member], exact: &[Vec<f64>]) -> Result<bool> {
        let count = members.len();
        let side = Side::new(self.remake_members(members)?, 0..count);
        let ones = vec![Scale { trained: 1.0, felt: 1.0 }; count];
        let mut pass = [self.pair([side.clone(), side], Place::Diagonal)].into_iter();
        let cosines = filled(count, count, |out| self.device.matrix(&mut pass, [&ones; 2], out))?;
        let mut expected = Array2::zeros((count, count));
        add_cosines(&self.factors.blocks, exact, &mut expected);
        for Expansion { program, blocks } in &self.factors.expansions {
            self.job.watch.check()?;
            let slices: Vec<_> = exact.par_iter().map(|kept| program.exactly(&[], &[kept])).collect();
            add_cosines(blocks, &slices, &mut expected);
        }
        Ok(cosines.indexed_iter().all(|(at, &found)| {
            at.0 >= at.1 || (f64::from(found) - expected[at]).abs() <= tolerance(&self.factors.program)
        }))
    }
}

/// Adds what these blocks give, above the diagonal. Each point has its factors in a row.
fn add_cosines(blocks: &[Block], factors: &[Vec<f64>], sums: &mut Array2<f64>) {
    for ((row, column), sum) in sums.indexed_iter_mut().filter(|((row, column), _)| row < column) {
        let (a, b) = (&factors[row], &factors[column]);
        let dot = |dot: &Dot| {
            let products = zip(&a[dot.rows.clone()], &b[dot.other_rows()]).map(|(a, b)| a * b);
            match dot.weights {
                Some(weights) => zip(products, weights).map(|(product, &weight)| product * f64::from(weight)).sum(),
                None => products.sum::<f64>(),
            }
        };
        for meeting in blocks.iter().flat_map(Block::meetings) {
            let held = match meeting.endings() {
                [Then::Match, _] => f64::from(a[meeting.held.rows.start] == b[meeting.held.across]),
                [_, Then::Add] => 1.0,
                _ => dot(&meeting.held),
            };
            *sum += held * dot(&meeting.longer);
        }
    }
}

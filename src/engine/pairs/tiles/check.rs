//! Compares a device's gradients and cosines with f64, at a few of a job's points.

use std::iter::zip;
use std::ops::Range;

use rayon::prelude::*;

use super::batches::Tiles;
use super::matrix::filled;
use crate::compile::block::Block;
use crate::device::Device;
use crate::device::pair::{Place, Scale, Side};
use crate::engine::pairs::job::Member;
use crate::engine::precision::{TOLERANCE, spread};
use crate::error::{Error, Result};

/// The fewest multiply-adds in f64 that are worth handing to another thread.
const WORTH_SHARING: usize = 1 << 18;

impl<D: Device> Tiles<'_, D> {
    /// Checks about `count` points of each set. If f32 gets them wrong, all factors are made again in
    /// f64. They have length 1, so their products in f32 are right unless the device is faulty.
    pub fn check(&mut self, count: usize) -> Result<()> {
        let members = self.members_to_check(count);
        let least = WORTH_SHARING.div_ceil(self.factors.program.work().max(1));
        let exact: Vec<_> = members
            .par_iter()
            .with_min_len(least)
            .map(|member| self.exactly(self.job.set(member.set), member.point))
            .collect();
        let has_its_length = |(&Member { set, point }, exact): (&Member, &Vec<f64>)| {
            let length = exact[self.factors.depth()] * self.job.set(set).unit_cotangent(point).1;
            (self.lengths[set][point] - length).abs() <= TOLERANCE * length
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
        let (count, blocks) = (members.len(), &self.factors.blocks);
        let side = Side::new(self.remake_members(members)?, 0..count);
        let ones = vec![Scale { trained: 1.0, felt: 1.0 }; count];
        let mut pass = [Ok(self.pair([side.clone(), side], Place::Diagonal))].into_iter();
        let cosines = filled(count, count, |out| self.device.matrix(&mut pass, [&ones; 2], out))?;
        Ok(cosines.indexed_iter().all(|((row, column), &found)| {
            row >= column || (f64::from(found) - cosine(blocks, &exact[row], &exact[column])).abs() <= TOLERANCE
        }))
    }
}

/// Between two unit gradients, from their factors.
fn cosine(blocks: &[Block], a: &[f64], b: &[f64]) -> f64 {
    let dot = |rows: Range<usize>| zip(&a[rows.clone()], &b[rows]).map(|(a, b)| a * b).sum::<f64>();
    blocks.iter().map(|block| dot(block.sensitivities.clone()) * block.inputs.clone().map_or(1.0, dot)).sum()
}

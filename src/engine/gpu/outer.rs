//! A batch's outer products, summed over its points.

use std::iter::zip;

use super::queue::Queue;
use super::shaders::Shader;
use super::{Batch, MAX_GROUPS};
use crate::engine::shares::Outer;
use crate::engine::stages::pieces;
use crate::error::Result;

pub(super) fn accumulate(queue: &Queue, batch: &Batch, outers: &[Outer], sums: &mut [f64]) -> Result<()> {
    let (mut blocks, mut places) = (Vec::new(), Vec::new());
    for Outer { left, right, target } in outers {
        for (rows, columns) in pieces(left.clone(), 4)
            .flat_map(|rows| pieces(right.clone(), 4).map(move |columns| (rows.clone(), columns)))
        {
            blocks.push([rows.start, rows.len(), columns.start, columns.len()].map(|field| field as u32));
            places.push((target + (rows.start - left.start) * right.len() + columns.start - right.start, right.len()));
        }
    }
    // Each run's sums must fit in one buffer.
    for run in pieces(0..blocks.len(), queue.largest_buffer / 16) {
        let (uploaded, out) = (queue.upload(&blocks[run.clone()]), queue.buffer(16 * run.len()));
        for groups in pieces(0..run.len(), MAX_GROUPS) {
            queue.dispatch(
                Shader::Outer,
                [groups.start, batch.points, batch.stride / 4],
                &[&uploaded, &batch.buffer, &out],
                [groups.len(), 1],
            );
        }
        queue.receive(queue.download(&out, 0..16 * run.len()), |words| {
            for ((&[_, rows, _, columns], (start, stride)), block) in
                zip(zip(&blocks[run.clone()], &places[run]), words.chunks(16))
            {
                for (row, found) in zip(0..rows as usize, block.chunks(4)) {
                    zip(&mut sums[start + row * stride..][..columns as usize], found)
                        .for_each(|(sum, &found)| *sum += f64::from(found));
                }
            }
        })?;
    }
    Ok(())
}

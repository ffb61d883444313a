//! A batch's outer products, summed over its points.

use std::iter::zip;

use bytemuck::{Pod, Zeroable};

use super::batch::Batch;
use super::jobs::OuterJob;
use super::limits::MAX_GROUPS;
use super::queue::Queue;
use super::shaders::Shader;
use crate::compile::outer_products::OuterProduct;
use crate::error::Result;
use crate::ranges::pieces;

/// A workgroup sums a square of this side.
const SIDE: usize = 4;

/// One square of an outer product, as outer.wgsl takes it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Square {
    first_row: u32,
    rows: u32,
    first_column: u32,
    columns: u32,
}

/// Where a square's sums belong in the gradient.
struct Target {
    start: usize,
    /// The distance between its rows.
    stride: usize,
}

pub(super) fn accumulate(queue: &Queue, batch: &Batch, products: &[OuterProduct], sums: &mut [f64]) -> Result<()> {
    let (mut squares, mut targets) = (Vec::new(), Vec::new());
    for OuterProduct { left, right, target } in products {
        for rows in pieces(left.clone(), SIDE) {
            for columns in pieces(right.clone(), SIDE) {
                squares.push(Square {
                    first_row: rows.start as u32,
                    rows: rows.len() as u32,
                    first_column: columns.start as u32,
                    columns: columns.len() as u32,
                });
                let start = target + (rows.start - left.start) * right.len() + columns.start - right.start;
                targets.push(Target { start, stride: right.len() });
            }
        }
    }
    // Each run's sums must fit in one buffer.
    let run = queue.largest_buffer / (SIDE * SIDE);
    for (squares, targets) in zip(squares.chunks(run), targets.chunks(run)) {
        let words = SIDE * SIDE * squares.len();
        let (uploaded, out) = (queue.upload(squares), queue.buffer(words));
        for groups in pieces(0..squares.len(), MAX_GROUPS) {
            let job = OuterJob {
                first_piece: groups.start as u32,
                points: batch.points as u32,
                stride: batch.stride as u32 / 4,
            };
            queue.dispatch(Shader::Outer, job, &[&uploaded, &batch.buffer, &out], [groups.len(), 1]);
        }
        queue.receive(queue.download(&out, 0..words), |words| {
            for ((square, target), found) in zip(zip(squares, targets), words.chunks(SIDE * SIDE)) {
                for (row, found) in zip(0..square.rows as usize, found.chunks(SIDE)) {
                    let own = &mut sums[target.start + row * target.stride..][..square.columns as usize];
                    zip(own, found).for_each(|(sum, &found)| *sum += f64::from(found));
                }
            }
        })?;
    }
    Ok(())
}

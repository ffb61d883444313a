//! The backward pass through the Gram kernel, for one pair. gram_backward.wgsl has the formula.

use std::ops::Range;

use super::batch::Batch;
use super::gram::{Scales, Tile};
use super::jobs::GramBackwardJob;
use super::limits::MAX_GROUPS;
use super::queue::Queue;
use super::shaders::Shader;
use crate::compile::block::Block;
use crate::device::pair::{Pair, Place, Scale};
use crate::ranges::pieces;

pub(super) fn gram_backward(queue: &Queue, pair: &Pair<Batch, &[Scale]>, gradients: &Batch) {
    let (ones, scales, left) = (Scales::ones(queue, pair), Scales::of(queue, pair), pair.sides[0].batch);
    let tile = |blocks: &[Block]| Tile::new(queue, pair, blocks, &ones, pair.place == Place::Diagonal);
    let cosines = tile(pair.blocks);
    let by_factor = |factor: &Range<usize>, other: Option<&Range<usize>>| {
        let products = other.map(|other| tile(&[Block { sensitivities: other.clone(), inputs: None }]));
        let others = products.as_ref().unwrap_or(&cosines);
        let buffers = [&cosines.buffer, &others.buffer, &left.buffer, &scales.buffer, &gradients.buffer];
        for rows in pieces(factor.clone(), 8 * MAX_GROUPS) {
            let job = GramBackwardJob {
                first_row: rows.start as u32,
                end_row: rows.end as u32,
                left_stride: left.stride as u32 / 4,
                right_stride: gradients.stride as u32 / 4,
                left_points: left.points as u32,
                paired: other.is_some().into(),
            };
            queue.dispatch(Shader::GramBackward, job, &buffers, [gradients.stride / 32, rows.len().div_ceil(8)]);
        }
        // This frees the tile's buffer for the next.
        drop(products);
        queue.submit();
    };
    for Block { sensitivities, inputs } in pair.blocks {
        by_factor(sensitivities, inputs.as_ref());
        if let Some(inputs) = inputs {
            by_factor(inputs, Some(sensitivities));
        }
    }
}

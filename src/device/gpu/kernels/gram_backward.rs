//! The backward pass through the Gram kernel, for one pair. gram_backward.wgsl has the formula.

use std::ops::Range;

use super::gram::{Gram, Region};
use super::jobs::GramBackwardJob;
use crate::compile::block::Block;
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::MAX_GROUPS;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::Choice;
use crate::device::pair::Pair;
use crate::error::Result;
use crate::ranges::pieces;

pub(in crate::device::gpu) fn gram_backward(
    queue: &Queue,
    choice: Choice,
    pair: &Pair<Batch>,
    gradients: &Batch,
) -> Result<()> {
    let ([left, right], depth) = (pair.batches(), pair.depth());
    let region = Region::whole(pair);
    let tile = |blocks: &[Block]| Gram::new(queue, choice, blocks, pair.accuracy).tile(&region, false);
    let cosines = tile(pair.blocks);
    let by_factor = |factor: &Range<usize>, other: Option<&Range<usize>>| {
        let products = other.map(|other| tile(&[Block::plain(other.clone(), None)]));
        let others = products.as_ref().unwrap_or(&cosines);
        let buffers = [&cosines.buffer, &others.buffer, &left.buffer, &right.buffer, &gradients.buffer];
        for rows in pieces(factor.clone(), 8 * MAX_GROUPS) {
            let job = GramBackwardJob {
                first_row: rows.start as u32,
                end_row: rows.end as u32,
                left_stride: left.stride as u32 / 4,
                right_stride: gradients.stride as u32 / 4,
                left_points: left.points as u32,
                paired: other.is_some().into(),
                length_row: depth as u32,
            };
            queue.dispatch(Shader::GramBackward, job, &buffers, [gradients.stride / 32, rows.len().div_ceil(8)]);
        }
        // This frees the tile's buffer for the next.
        drop(products);
        queue.submit()
    };
    for Block { sensitivities, inputs, .. } in pair.blocks {
        by_factor(sensitivities, inputs.as_ref())?;
        if let Some(inputs) = inputs {
            by_factor(inputs, Some(sensitivities))?;
        }
    }
    by_factor(&(depth..depth + 1), None)
}

//! Makes one pair's tile on the GPU, and leaves it there.

use super::batch::Batch;
use super::jobs::GramJob;
use super::limits::MAX_LOOP;
use super::pool::Buffer;
use super::queue::Queue;
use super::shaders::Shader;
use crate::compile::block::Block;
use crate::device::pair::{Pair, Place, Scale};
use crate::ranges::runs;

/// The rows of one stage of gram.wgsl.
const DEPTH: usize = 16;

/// A tile, and after it its mirror image. Both are padded like the batches.
pub(super) struct Tile {
    pub buffer: Buffer,
    /// The padded number of points on each side.
    strides: [usize; 2],
}

/// Where a tile or its mirror image lies in their buffer.
#[derive(Clone, Copy)]
pub(super) struct Image {
    pub start: usize,
    /// The length of a padded row.
    pub stride: usize,
}

impl Tile {
    /// The sum of these blocks' terms, times the scales.
    pub fn new<T>(queue: &Queue, pair: &Pair<Batch, T>, blocks: &[Block], scales: &Scales, mirrored: bool) -> Self {
        let [left, right] = pair.sides.each_ref().map(|side| side.batch);
        let size = left.stride * right.stride;
        let mirror_start = if mirrored && pair.place != Place::Diagonal { size } else { 0 };
        let buffer = queue.buffer(mirror_start + size);

        let blocks: Vec<_> = blocks.iter().flat_map(|block| block.split(MAX_LOOP)).collect();
        let (mut stages, mut dispatches) = (Vec::new(), Vec::new());
        for run in runs(&blocks, 2 * MAX_LOOP, Block::depth) {
            let first = stages.len() as u32;
            for stage in blocks[run].iter().flat_map(|block| block.stages(DEPTH)) {
                stages.push([stage.rows.start as u32, stage.rows.len() as u32, stage.then as u32]);
            }
            dispatches.push(first..stages.len() as u32);
        }
        let stages = queue.upload(&stages);
        for own in dispatches {
            let job = GramJob {
                first_stage: own.start,
                end_stage: own.end,
                left_stride: left.stride as u32 / 4,
                right_stride: right.stride as u32 / 4,
                place: pair.place as u32,
                mirrored: mirrored.into(),
                mirror_start: mirror_start as u32 / 4,
                resume: (own.start > 0).into(),
            };
            let buffers = [&left.buffer, &right.buffer, &stages, &scales.buffer, &buffer];
            queue.dispatch(Shader::Gram, job, &buffers, [right.stride / 64, left.stride / 128]);
        }
        Self { buffer, strides: [left.stride, right.stride] }
    }

    /// The image whose rows belong to this side.
    pub fn image(&self, row_side: usize) -> Image {
        Image { start: row_side * self.strides[0] * self.strides[1], stride: self.strides[1 - row_side] }
    }
}

/// A pair's scales, as the shaders take them. Each side's are padded like its batch.
pub(super) struct Scales {
    pub buffer: Buffer,
    strides: [usize; 2],
}

impl Scales {
    /// `scale` is given a side, and a point of its set.
    pub fn new<T>(queue: &Queue, pair: &Pair<Batch, T>, scale: impl Fn(usize, usize) -> Scale) -> Self {
        let mut words = Vec::new();
        for (index, side) in pair.sides.iter().enumerate() {
            for part in [|scale: Scale| scale.trained, |scale: Scale| scale.felt] {
                let end = words.len() + side.batch.stride;
                words.extend(side.points.clone().map(|point| part(scale(index, point))));
                words.resize(end, 0.0);
            }
        }
        Self { buffer: queue.upload(&words), strides: pair.sides.each_ref().map(|side| side.batch.stride) }
    }

    /// Those that the pair carries.
    pub fn of(queue: &Queue, pair: &Pair<Batch, &[Scale]>) -> Self {
        Self::new(queue, pair, |side, point| pair.sides[side].about[point])
    }

    pub fn ones<T>(queue: &Queue, pair: &Pair<Batch, T>) -> Self {
        Self::new(queue, pair, |_, _| Scale { trained: 1.0, felt: 1.0 })
    }

    /// Where a side's `trained` scales start.
    pub fn trained(&self, side: usize) -> u32 {
        (side * 2 * self.strides[0]) as u32
    }

    /// Where its `felt` scales start.
    pub fn felt(&self, side: usize) -> u32 {
        self.trained(side) + self.strides[side] as u32
    }
}

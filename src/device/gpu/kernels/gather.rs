//! Gathers each row of a tile into what is kept of that row's point.

use std::ops::Range;

use super::gram::{Gram, Image, Region, scale_rows};
use super::jobs::GatherJob;
use crate::device::gpu::batch::Batch;
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::Choice;
use crate::device::keep::{Gather, Keep};
use crate::device::pair::{Pair, Scale};

/// An image's rows, ready to be gathered.
pub(super) struct Rows<'a> {
    pub image: Image<'a>,
    /// The points of the rows, and of the columns.
    pub points: [&'a Range<usize>; 2],
    /// The columns' [`scale_rows`].
    pub scales: &'a Buffer,
    pub without_own: bool,
}

impl Rows<'_> {
    /// Brings what is `kept` of each row up to date: its three sums, unless something else is to be kept.
    pub fn gather(&self, queue: &Queue, keep: Option<Keep>, kept: &Batch) {
        let (shader, count, by_size) = match keep {
            None => (Shader::Sums, 0, false),
            Some(Keep::Largest { count, by_size }) => (Shader::Rank, count, by_size),
            Some(Keep::Density) => (Shader::Density, 0, false),
        };
        let Self { image, points: [rows, columns], scales, without_own } = *self;
        let job = GatherJob {
            start: image.start as u32 / 4,
            columns: columns.len() as u32,
            stride: image.stride as u32 / 4,
            kept_stride: kept.stride as u32,
            first_row: rows.start as u32,
            first_column: columns.start as u32,
            without_own: without_own.into(),
            count: count as u32,
            by_size: by_size.into(),
        };
        queue.dispatch(shader, job, &[image.buffer, scales, &kept.buffer], [rows.len(), 1]);
    }
}

/// The second side's points are served, so they are made the tile's rows.
pub(in crate::device::gpu) fn gather(queue: &Queue, choice: Choice, pair: &Pair<Batch>, gather: Gather, kept: &Batch) {
    let [others, own] = &pair.sides;
    let batches = [&*own.batch, &*others.batch];
    let region = Region { batches, points: batches.map(|batch| 0..batch.stride), is_diagonal: false, earlier: None };
    let tile = Gram::new(queue, choice, pair.blocks, pair.accuracy).tile(&region, false);
    let scales = Vec::from_iter(gather.scales.iter().map(|&felt| Scale { trained: 1.0, felt }));
    let scales = &queue.upload(&scale_rows(&scales, others.batch.stride));
    let rows =
        Rows { image: tile.image(0), points: [&own.points, &others.points], scales, without_own: gather.without_own };
    rows.gather(queue, Some(gather.keep), kept);
}

//! How the GPU holds a batch of points.

use super::pool::Buffer;
use super::queue::Queue;

/// A batch's rows are padded to a multiple of this many points, so no shader checks for edges.
pub(crate) const PADDING: usize = 128;

pub(crate) struct Batch {
    /// Row after row, each `stride` long.
    pub(super) buffer: Buffer,
    pub(super) points: usize,
    pub(super) stride: usize,
}

impl Batch {
    pub(super) fn new(queue: &Queue, points: usize, rows: usize) -> Self {
        let stride = points.next_multiple_of(PADDING);
        Self { buffer: queue.buffer(rows * stride), points, stride }
    }
}

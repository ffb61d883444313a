//! How the GPU holds a batch of points.

use std::ops::Range;

use ndarray::Array2;

use super::pool::Buffer;
use super::queue::Queue;
use crate::device::pending::Pending;

/// A batch's rows are padded to a multiple of this many points, which every variant's tile divides.
pub(crate) const PADDING: usize = 128;

pub(crate) struct Batch {
    /// Row after row, each `stride` long.
    pub(super) buffer: Buffer,
    pub(super) points: usize,
    pub(super) stride: usize,
}

impl Batch {
    /// Its values are arbitrary.
    pub(super) fn new(queue: &Queue, points: usize, rows: usize) -> Self {
        let stride = points.next_multiple_of(PADDING);
        Self { buffer: queue.buffer(rows * stride), points, stride }
    }

    pub(super) fn zeros(queue: &Queue, points: usize, rows: usize) -> Self {
        let stride = points.next_multiple_of(PADDING);
        Self { buffer: queue.zeros(rows * stride), points, stride }
    }

    /// Records a copy of some rows to the host, where each point gets a row of the array.
    pub(super) fn download(&self, queue: &Queue, rows: Range<usize>) -> Pending<Array2<f32>> {
        let (shape, stride) = ((self.points, rows.len()), self.stride);
        let download = queue.download(&self.buffer, rows.start * stride..rows.end * stride);
        Pending::new(move || {
            download.receive(|words| Array2::from_shape_fn(shape, |(point, row)| words[row * stride + point]))
        })
    }
}

//! Makes batches: of the host's points, or of points from other batches.

use ndarray::ArrayView2;

use super::jobs::{PickJob, TransposeJob};
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::MAX_GROUPS;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::pair::Side;

pub(in crate::device::gpu) fn load(queue: &Queue, points: ArrayView2<f32>) -> Batch {
    let (count, width) = points.dim();
    let points = points.as_standard_layout();
    let uploaded = queue.upload(points.as_slice().expect("the standard layout is contiguous"));
    let batch = Batch::new(queue, count, width);
    let job = TransposeJob { points: count as u32, width: width as u32, stride: batch.stride as u32 };
    queue.dispatch(Shader::Transpose, job, &[&uploaded, &batch.buffer], [batch.stride / 16, width.div_ceil(16)]);
    batch
}

pub(in crate::device::gpu) fn pick(queue: &Queue, batches: &[Side<Batch>], rows: usize, points: &[usize]) -> Batch {
    let picked = Batch::zeros(queue, points.len(), rows);
    let wanted = queue.upload(&Vec::from_iter(points.iter().map(|&point| point as u32)));
    for side in batches.iter().filter(|side| points.iter().any(|point| side.points.contains(point))) {
        let job = PickJob {
            points: points.len() as u32,
            rows: rows as u32,
            stride: picked.stride as u32,
            first: side.points.start as u32,
            count: side.points.len() as u32,
            source_stride: side.batch.stride as u32,
        };
        let groups = [points.len().div_ceil(64), rows.min(MAX_GROUPS)];
        queue.dispatch(Shader::Pick, job, &[&side.batch.buffer, &wanted, &picked.buffer], groups);
    }
    picked
}

//! A pass's sums over groups of rows and of columns, such as a picture's pixels. They add up on the GPU.

use std::iter::zip;
use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;

use super::gram::Image;
use super::jobs::AverageJob;
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::{Download, Queue};
use crate::device::gpu::shaders::Shader;
use crate::device::reduction::Groups;
use crate::error::Result;
use crate::memory;
use crate::ranges::pieces;

/// The threads in a workgroup of average.wgsl.
const THREADS: usize = 128;

/// After so many images the host takes the totals over, since a longer sum in f32 loses digits.
const LONGEST_SUM: usize = 2048;

/// A batch's groups, on the host and as the `lists` of average.wgsl.
pub(super) struct Lists {
    groups: Groups,
    buffer: Buffer,
}

/// One side of an image: its groups, and its `scale_rows`.
pub(super) type Grouped<'a> = (&'a Lists, &'a Buffer);

pub(super) struct Totals {
    queue: Queue,
    shape: [usize; 2],
    unit: f64,
    /// Runs of the rows, each of which fits one buffer.
    bands: Vec<(Range<usize>, Buffer)>,
    images: usize,
    /// What the host has taken over.
    earlier: Option<Array2<f64>>,
}

impl Lists {
    pub fn new(queue: &Queue, groups: Groups) -> Self {
        let numbers = Vec::from_iter(groups.numbers.iter().map(|&number| number as u32));
        Self { buffer: queue.upload(&[&groups.members[..], &groups.edges, &numbers].concat()), groups }
    }

    /// The arguments for adding up these groups of an image's rows, and the workgroups that it takes.
    fn job(&self, image: Image, columns: usize, scales: usize, out_stride: usize) -> (AverageJob, [usize; 2]) {
        let (members, groups) = (self.groups.members.len(), self.groups.numbers.len());
        let lanes = (members / groups / 8).next_power_of_two().min(32);
        let job = AverageJob {
            start: image.start as u32 / 4,
            columns: columns as u32,
            stride: image.stride as u32 / 4,
            scales: scales as u32,
            members: members as u32,
            groups: groups as u32,
            lanes: lanes as u32,
            out_stride: out_stride as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        (job, [columns.div_ceil(4 * THREADS / lanes), groups])
    }
}

impl Totals {
    pub fn new(queue: &Queue, shape: [usize; 2], unit: f64) -> Self {
        let bands = pieces(0..shape[0], (queue.largest_buffer / shape[1]).max(1));
        let bands = bands.map(|rows| (rows.clone(), queue.zeros(rows.len() * shape[1]))).collect();
        Self { queue: queue.clone(), shape, unit, bands, images: 0, earlier: None }
    }

    /// The shader adds up groups of rows and transposes the result, so a second run adds up groups of columns.
    pub fn add(&mut self, image: Image, (rows, row_scales): Grouped, (columns, column_scales): Grouped) -> Result<()> {
        let (numbers, width) = (&rows.groups.numbers, columns.groups.members.len());
        let stride = numbers.len().next_multiple_of(4);
        let by_rows = Image { buffer: &self.queue.buffer(width * stride), start: 0, stride };
        let (job, groups) = rows.job(image, width, 0, stride);
        let buffers = [image.buffer, row_scales, &rows.buffer, &columns.buffer, by_rows.buffer];
        self.queue.dispatch(Shader::Average, job, &buffers, groups);

        let (job, groups) = columns.job(by_rows, numbers.len(), image.stride, self.shape[1]);
        let is_touched = |band: &Range<usize>| band.start <= numbers[numbers.len() - 1] && numbers[0] < band.end;
        for (band, totals) in self.bands.iter().filter(|(band, _)| is_touched(band)) {
            let job = AverageJob {
                is_last: 1,
                numbers: (rows.groups.members.len() + rows.groups.edges.len()) as u32,
                first_number: band.start as u32,
                end_number: band.end as u32,
                ..job
            };
            let buffers = [by_rows.buffer, column_scales, &columns.buffer, &rows.buffer, totals];
            self.queue.dispatch(Shader::Average, job, &buffers, groups);
        }

        self.images += 1;
        if self.images == LONGEST_SUM {
            let full = std::mem::replace(self, Self::new(&self.queue, self.shape, self.unit));
            self.earlier = Some(full.download()()?);
        }
        Ok(())
    }

    /// Records the copy to the host. The closure waits for it.
    pub fn download(self) -> impl FnOnce() -> Result<Array2<f64>> {
        let Self { queue, shape: [height, width], unit, bands, earlier, .. } = self;
        let download = |(rows, totals): (Range<usize>, Buffer)| queue.download(&totals, 0..rows.len() * width);
        let downloads: Vec<Download> = bands.into_iter().map(download).collect();
        move || {
            let mut totals = memory::room(height * width)?;
            for download in downloads {
                download.receive(|words| {
                    totals.par_extend(
                        words.par_iter().with_min_len(memory::WORTH_SHARING).map(|&sum| f64::from(sum) * unit),
                    );
                })?;
            }
            zip(&mut totals, earlier.iter().flatten()).for_each(|(total, earlier)| *total += earlier);
            Ok(Array2::from_shape_vec((height, width), totals).expect("the bands have all the rows"))
        }
    }
}

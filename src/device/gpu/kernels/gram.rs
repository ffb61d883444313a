//! Makes tiles of cosines on the GPU, and leaves them there.

use std::ops::Range;
use std::sync::Arc;

use super::jobs::{GramJob, GramSum};
use crate::compile::block::{Block, Dot, LONGEST_SUM, Then};
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::MAX_LOOP;
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::{Choice, Variant};
use crate::device::pair::{Accuracy, Pair, Place, Scale};
use crate::ranges::{pieces, runs};

const HOLD: u32 = 0;
const HOLD_MORE: u32 = 1;
const MULTIPLY: u32 = 2;
const ADD: u32 = 3;
const MATCH: u32 = 4;

/// A sum's own loops count like so many more rows.
const OVERHEAD: usize = 32;

/// The Gram kernel for some blocks, ready for any number of tiles.
pub(super) struct Gram {
    queue: Queue,
    variant: &'static Variant,
    sums: Arc<Buffer>,
    /// Any step sizes, if the blocks have some.
    weights: Option<Buffer>,
    /// The sums that each dispatch takes.
    dispatches: Vec<Range<u32>>,
}

/// The part of a pair of batches that one tile covers.
pub(super) struct Region<'a> {
    pub batches: [&'a Batch; 2],
    /// Its padded rows and columns, counted within the batches.
    pub points: [Range<usize>; 2],
    /// Whether its first row and its first column are of the same point.
    pub is_diagonal: bool,
    /// See [`Pair::earlier`].
    pub earlier: Option<&'a Batch>,
}

/// A region's cosines, and after them any mirror image.
pub(super) struct Tile {
    pub buffer: Buffer,
    /// The padded number of points on each side.
    sides: [usize; 2],
}

/// Where a tile or its mirror image lies in their buffer.
#[derive(Clone, Copy)]
pub(super) struct Image<'a> {
    pub buffer: &'a Buffer,
    pub start: usize,
    /// The length of a padded row.
    pub stride: usize,
}

impl<'a> Region<'a> {
    pub fn whole(pair: &'a Pair<Batch>) -> Self {
        let (batches, is_diagonal) = (pair.batches(), pair.place == Place::Diagonal);
        Self { batches, points: batches.map(|batch| 0..batch.stride), is_diagonal, earlier: pair.earlier.as_ref() }
    }
}

impl Gram {
    pub fn new(queue: &Queue, choice: Choice, blocks: &[Block], accuracy: Accuracy) -> Self {
        let meetings: Vec<_> = blocks.iter().flat_map(Block::meetings).flat_map(|own| own.split(MAX_LOOP)).collect();
        let (mut sums, mut dispatches, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for run in runs(&meetings, 2 * MAX_LOOP, |meeting| meeting.depth() + 2 * OVERHEAD) {
            let first = sums.len() as u32;
            for meeting in &meetings[run] {
                let [held, last] = meeting.endings();
                let (held, last) = (
                    if held == Then::Match { MATCH } else { HOLD },
                    if last == Then::Multiply { MULTIPLY } else { ADD },
                );
                let first_weight = meeting.longer.weights.map(|_| weights.len());
                weights.extend_from_slice(meeting.longer.weights.unwrap_or_default());
                sums.extend(short_sums(&meeting.held, None, [held, HOLD_MORE]));
                sums.extend(short_sums(&meeting.longer, first_weight, [last; 2]));
            }
            dispatches.push(first..sums.len() as u32);
        }
        sums.push(GramSum::default());
        let variant = if accuracy == Accuracy::Absolute { choice.gram } else { choice.gram_in_f32 };
        Self {
            queue: queue.clone(),
            variant,
            sums: queue.upload_once(&sums),
            weights: (!weights.is_empty()).then(|| queue.upload(&weights)),
            dispatches,
        }
    }

    /// A region on the diagonal is symmetric as far as its rows reach, and has no other mirror image.
    pub fn tile(&self, region: &Region, is_mirrored: bool) -> Tile {
        let Region { batches: [left, right], points, is_diagonal, earlier } = region;
        let [height, width] = points.each_ref().map(Range::len);
        let (mirror_start, mirror_stride, mirrored) = match (is_diagonal, is_mirrored) {
            (true, _) => (0, width, height),
            (false, true) => (height * width, height, width),
            (false, false) => (0, 0, 0),
        };
        let (buffer, vectors) = (self.queue.buffer(mirror_start + height * width), |words: usize| words as u32 / 4);
        for sums in &self.dispatches {
            let job = GramJob {
                first_sum: sums.start,
                end_sum: sums.end,
                left_stride: vectors(left.stride),
                left_start: vectors(points[0].start),
                right_stride: vectors(right.stride),
                right_start: vectors(points[1].start),
                stride: vectors(width),
                is_diagonal: (*is_diagonal).into(),
                mirror_start: vectors(mirror_start),
                mirror_stride: vectors(mirror_stride),
                mirrored: vectors(mirrored),
                resume: (sums.start > 0).into(),
                has_earlier: (sums.start == 0 && earlier.is_some()).into(),
            };
            let groups = [width / self.variant.tile[1], height / self.variant.tile[0]];
            // What the shader will not read still has to be bound.
            let (weights, earlier) =
                (self.weights.as_ref().unwrap_or(&self.sums), earlier.map_or(&left.buffer, |own| &own.buffer));
            self.queue.dispatch(
                Shader::Gram(self.variant),
                job,
                &[&left.buffer, &right.buffer, &self.sums, weights, earlier, &buffer],
                groups,
            );
        }
        Tile { buffer, sides: [height, width] }
    }
}

/// The pair's cosines as a batch: its points are the pair's columns, and its rows the pair's.
pub(in crate::device::gpu) fn cosines(queue: &Queue, choice: Choice, pair: &Pair<Batch>) -> Batch {
    let Tile { buffer, sides } = Gram::new(queue, choice, pair.blocks, pair.accuracy).tile(&Region::whole(pair), false);
    Batch { buffer, points: pair.sides[1].points.len(), stride: sides[1] }
}

/// A factor's rows as sums that are short enough to keep their digits. Matrix units round towards 0, so
/// their errors add up. The last sum takes in a short remainder, such as a bias's row.
fn short_sums(
    Dot { rows, across, .. }: &Dot,
    first_weight: Option<usize>,
    [first, later]: [u32; 2],
) -> impl Iterator<Item = GramSum> {
    let last_start = rows.end.saturating_sub(OVERHEAD).max(rows.start + 1).min(rows.end);
    pieces(rows.start..last_start, LONGEST_SUM).map(move |own| GramSum {
        weights: first_weight.map_or(0, |first| 1 + first + own.start - rows.start) as u32,
        across: (across + own.start - rows.start) as u32,
        first_row: own.start as u32,
        end_row: if own.end == last_start { rows.end } else { own.end } as u32,
        then: if own.start == rows.start { first } else { later },
    })
}

impl Tile {
    /// The image whose rows belong to this side.
    pub fn image(&self, row_side: usize) -> Image<'_> {
        Image {
            buffer: &self.buffer,
            start: row_side * self.sides[0] * self.sides[1],
            stride: self.sides[1 - row_side],
        }
    }
}

/// A batch's scales as the shaders take them: a padded row as trained at, and then one as felt at.
pub(super) fn scale_rows(scales: &[Scale], stride: usize) -> Vec<f32> {
    let mut rows = vec![0.0; 2 * stride];
    for (point, scale) in scales.iter().enumerate() {
        (rows[point], rows[stride + point]) = (scale.trained, scale.felt);
    }
    rows
}

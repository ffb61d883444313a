//! One pair of batches on the GPU: its tile of values, read back or reduced.

use std::iter::zip;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::pool::Buffer;
use super::queue::Queue;
use super::shaders::Shader;
use super::{Batch, MAX_GROUPS, MAX_LOOP};
use crate::engine::kernels::{Blank, Destination, Frame, Gather, Keep, Pair, Patch, Place, Weights};
use crate::engine::pairs::Scale;
use crate::engine::stages::{Block, pieces, runs};
use crate::error::Result;

/// The rows of one stage of gram.wgsl.
const DEPTH: usize = 16;

/// The words in one piece of a read-back. The host copies one while the device sends the next.
const STRIP: usize = 1 << 22;

/// A tile, and after it its mirror image. Both are padded like the batches.
struct Tile {
    buffer: Buffer,
    /// The padded number of points on each side.
    strides: [usize; 2],
}

impl Tile {
    /// The cosines, times the given scales.
    fn new<T>(queue: &Queue, pair: &Pair<Batch, T>, blocks: &[Block], scales: &Buffer, mirrored: bool) -> Self {
        let [left, right] = pair.sides.each_ref().map(|side| side.batch);
        let size = left.stride * right.stride;
        let mirror_start = if mirrored && pair.place != Place::Diagonal { size } else { 0 };
        let buffer = queue.buffer(mirror_start + size);

        let blocks: Vec<_> = blocks.iter().flat_map(|block| block.split(MAX_LOOP)).collect();
        let (mut stages, mut dispatches) = (Vec::new(), Vec::new());
        for run in runs(&blocks, 2 * MAX_LOOP, Block::depth) {
            let first = stages.len();
            let own = blocks[run].iter().flat_map(|block| block.stages(DEPTH));
            stages.extend(own.map(|stage| [stage.rows.start as u32, stage.rows.len() as u32, stage.then as u32]));
            dispatches.push(first..stages.len());
        }
        let stages = queue.upload(&stages);
        for range in dispatches {
            let (place, resume) = (pair.place as usize, usize::from(range.start > 0));
            let job = [
                range.start,
                range.end,
                left.stride / 4,
                right.stride / 4,
                place,
                mirrored.into(),
                mirror_start / 4,
                resume,
            ];
            let groups = [right.stride / 64, left.stride / 128];
            queue.dispatch(Shader::Gram, job, &[&left.buffer, &right.buffer, &stages, scales, &buffer], groups);
        }
        Self { buffer, strides: [left.stride, right.stride] }
    }

    /// Where the image whose rows belong to the side `first` starts, and the length of its rows.
    fn image(&self, first: usize) -> (usize, usize) {
        (first * self.strides[0] * self.strides[1], self.strides[1 - first])
    }
}

/// Scales as gram.wgsl takes them. Each side's are padded like its batch.
struct Scales {
    buffer: Buffer,
    strides: [usize; 2],
}

impl Scales {
    /// `scale` is given a side, and a point of its set.
    fn new<T>(queue: &Queue, pair: &Pair<Batch, T>, scale: impl Fn(usize, usize) -> Scale) -> Self {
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

    fn ones<T>(queue: &Queue, pair: &Pair<Batch, T>) -> Self {
        Self::new(queue, pair, |_, _| Scale { trained: 1.0, felt: 1.0 })
    }

    fn trained(&self, side: usize) -> usize {
        side * 2 * self.strides[0]
    }

    fn felt(&self, side: usize) -> usize {
        self.trained(side) + self.strides[side]
    }
}

pub(super) fn matrix(queue: &Queue, pair: &Pair<Batch, &[Scale]>, out: Option<Destination>) -> Result<()> {
    let scales = Scales::new(queue, pair, |side, point| pair.sides[side].about[point]);
    let tile = Tile::new(queue, pair, pair.blocks, &scales.buffer, pair.place != Place::Across);
    let Some(Destination { direct, mirror }) = out else {
        queue.submit();
        return Ok(());
    };

    let mut strips = Vec::new();
    for (first, view) in [Some(direct), mirror].into_iter().flatten().enumerate() {
        let (mut start, stride) = tile.image(first);
        for strip in view.into_axis_chunks_iter_mut(Axis(0), STRIP / stride) {
            let words = start..start + strip.nrows() * stride;
            start = words.end;
            strips.push((queue.download(&tile.buffer, words), strip, stride));
        }
    }
    strips
        .into_iter()
        .try_for_each(|(download, strip, stride)| queue.receive(download, |words| unpad(words, stride, strip)))
}

fn unpad(words: &[f32], stride: usize, mut out: Blank) {
    let rows: Vec<_> = out.rows_mut().into_iter().filter_map(|row| row.into_slice()).collect();
    let rows = rows.into_par_iter().zip(words.par_chunks(stride)).with_min_len((1 << 17) / stride);
    rows.for_each(|(out, padded)| zip(out, padded).for_each(|(out, &value)| _ = out.write(value)));
}

pub(super) fn survey(queue: &Queue, pair: &Pair<Batch, Weights>, take: &mut dyn FnMut(Patch)) -> Result<()> {
    let ones = Scales::ones(queue, pair);
    let tile = Tile::new(queue, pair, pair.blocks, &ones.buffer, true);
    let interference = Scales::new(queue, pair, |side, point| pair.sides[side].about.interference[point]);

    // Each image's three rows of sums, and then its pixels, go end to end in one buffer.
    let mut end = 0;
    let mut reserve = |words: usize| {
        let start = end;
        end += words.next_multiple_of(4);
        start
    };
    let image = |first: usize| {
        let frame = pair.picture(first, [&pair.sides[first].points, &pair.sides[1 - first].points]);
        let shape = frame.as_ref().map_or([0; 2], |(_, edges)| edges.each_ref().map(|edges| edges.len() - 1));
        (first, reserve(3 * tile.image(first).1), frame, shape, reserve(shape[0] * shape[1]))
    };
    let images: Vec<_> = (0..if pair.place == Place::Diagonal { 1 } else { 2 }).map(image).collect();
    let out = queue.buffer(end);
    for &(first, sums, ref frame, _, pixels) in &images {
        let (start, stride) = tile.image(first);
        let rows = pair.sides[first].points.len();
        let job = [start / 4, rows, stride / 4, interference.trained(first), interference.felt(first), sums / 4];
        queue.dispatch(Shader::Sums, job, &[&tile.buffer, &interference.buffer, &out], [stride / 32, 1]);
        if let Some(frame) = frame {
            average(queue, &tile, first, frame, &out, pixels);
        }
    }

    queue.receive(queue.download(&out, 0..end), |words| {
        for (first, sums, frame, shape, pixels) in images {
            let (rows, columns, stride) =
                (&pair.sides[first].points, &pair.sides[1 - first].points, tile.image(first).1);
            take(Patch {
                side: 1 - first,
                corner: [rows.start, columns.start],
                sums: (0..columns.len())
                    .map(|column| [0, 1, 2].map(|row| words[sums + row * stride + column]))
                    .collect(),
                pixels: frame
                    .map(|_| Array2::from_shape_fn(shape, |(row, column)| words[pixels + row * shape[1] + column])),
            });
        }
    })
}

/// Writes an image's sums over pixels to `out`, from `at` on.
fn average(queue: &Queue, tile: &Tile, first: usize, ([rows, columns], edges): &Frame, out: &Buffer, at: usize) {
    let scales: Vec<_> = rows.iter().map(|scale| scale.trained).chain(columns.iter().map(|scale| scale.felt)).collect();
    let [down, along] = edges.each_ref().map(|edges| edges.len() - 1);
    let (scales, edges) =
        (queue.upload(&scales), queue.upload(&edges.iter().flatten().map(|&edge| edge as u32).collect::<Vec<_>>()));
    let (start, stride) = tile.image(first);
    let bands = queue.buffer(columns.len() * down);
    let jobs = [[start, columns.len(), stride, 0, 0, down, 0], [0, down, down, rows.len(), down + 1, along, at]];
    for (job, (from, to)) in zip(jobs, [(&tile.buffer, &bands), (&bands, out)]) {
        queue.dispatch(Shader::Average, job, &[from, &scales, &edges, to], [job[1].div_ceil(64), job[5]]);
    }
}

pub(super) fn pull(queue: &Queue, pair: &Pair<Batch, &[Scale]>, pulls: &Batch) {
    let (ones, scales) =
        (Scales::ones(queue, pair), Scales::new(queue, pair, |side, point| pair.sides[side].about[point]));
    let tile = |blocks: &[Block]| Tile::new(queue, pair, blocks, &ones.buffer, pair.place == Place::Diagonal);
    let (cosines, left) = (tile(pair.blocks), pair.sides[0].batch);
    for Block { sensitivities, inputs } in pair.blocks {
        let both_ways = [(Some(sensitivities), inputs.as_ref()), (inputs.as_ref(), Some(sensitivities))];
        for (rows, other) in both_ways.into_iter().filter_map(|(rows, other)| Some((rows?, other))) {
            let others = other.map(|other| tile(&[Block { sensitivities: other.clone(), inputs: None }]));
            let buffers = [
                &cosines.buffer,
                &others.as_ref().unwrap_or(&cosines).buffer,
                &left.buffer,
                &scales.buffer,
                &pulls.buffer,
            ];
            for rows in pieces(rows.clone(), 8 * MAX_GROUPS) {
                let job =
                    [rows.start, rows.end, left.stride / 4, pulls.stride / 4, left.points, other.is_some().into()];
                queue.dispatch(Shader::Pull, job, &buffers, [pulls.stride / 32, rows.len().div_ceil(8)]);
            }
            // This frees the tile's buffer for the next.
            drop(others);
            queue.submit();
        }
    }
}

pub(super) fn gather(queue: &Queue, pair: &Pair<Batch, ()>, gather: Gather, kept: &Batch) {
    let [first_row, first_column] = pair.sides.each_ref().map(|side| side.points.start);
    let scale = |side, point: usize| Scale {
        trained: if side == 0 { gather.scales[point - first_row] } else { 1.0 },
        felt: 1.0,
    };
    let tile = Tile::new(queue, pair, pair.blocks, &Scales::new(queue, pair, scale).buffer, false);
    let (shader, count, by_size) = match gather.keep {
        Keep::Largest { count, by_size } => (Shader::Rank, count, by_size),
        Keep::Density => (Shader::Density, 0, false),
    };
    let job =
        [gather.scales.len(), kept.stride, first_row, first_column, gather.without_own.into(), count, by_size.into()];
    queue.dispatch(shader, job, &[&tile.buffer, &kept.buffer], [kept.stride / 32, 1]);
    // This frees the tile's buffer for the next.
    drop(tile);
    queue.submit();
}

//! Brings a pass's tiles back from the GPU, into their places in a matrix.
//!
//! Of a symmetric matrix only the upper half crosses the bus, as cosines. The host scales and mirrors
//! it in its one copy, on all cores, while the GPU makes and sends the next tiles.

use std::collections::VecDeque;
use std::iter::zip;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use ndarray::Axis;

use super::gram::{Gram, Region};
use crate::device::cpu::transpose::transpose;
use crate::device::gpu::batch::Batch;
use crate::device::gpu::queue::{Download, Queue};
use crate::device::gpu::variants::Choice;
use crate::device::pair::{Blank, Destination, Pair, Pass, Place, Scale};
use crate::device::streaming::Stream;
use crate::error::Result;
use crate::memory;
use crate::ranges::pieces;

/// The tiles that are on their way while the host copies one.
const AHEAD: usize = 2;

/// A tile on the diagonal is sent as strips of so many rows, each from the diagonal on.
const STRIP: usize = 512;

/// The side of the squares that the threads share out, and of those that they transpose at once.
const SQUARE: usize = 256;
const BAND: usize = 16;

/// Some of the matrix, on its way to the host.
struct Strip {
    /// Its rows and columns in the matrix, and the length of a padded row.
    points: [Range<usize>; 2],
    stride: usize,
    /// Its columns from this one on are mirrored.
    mirrored_from: usize,
    download: Download,
}

/// Returns how many values it wrote.
pub(in crate::device::gpu) fn matrix(
    queue: &Queue,
    choice: Choice,
    pass: Pass<Batch>,
    scales: [&[Scale]; 2],
    mut out: Blank,
) -> Result<usize> {
    let (mut gram, mut tiles) = (None, VecDeque::new());
    let mut send_next = |tiles: &mut VecDeque<Vec<Strip>>| {
        let Some(pair) = pass.next().transpose()? else { return Ok(()) };
        tiles.push_back(send(
            queue,
            gram.get_or_insert_with(|| Gram::new(queue, choice, pair.blocks, pair.accuracy)),
            &pair,
        ));
        queue.submit()
    };
    (0..AHEAD).try_for_each(|_| send_next(&mut tiles))?;
    memory::touch(&mut out);
    let mut written = 0;
    while let Some(strips) = tiles.pop_front() {
        send_next(&mut tiles)?;
        for strip in strips {
            written += strip.receive(scales, &mut out)?;
        }
    }
    Ok(written)
}

fn send(queue: &Queue, gram: &Gram, pair: &Pair<Batch>) -> Vec<Strip> {
    let ([rows, columns], is_diagonal) = (&pair.sides, pair.place == Place::Diagonal);
    let regions = pieces(0..rows.batch.stride, if is_diagonal { STRIP } else { rows.batch.stride }).map(|own| {
        let first_column = if is_diagonal { own.start } else { 0 };
        Region { points: [own, first_column..columns.batch.stride], ..Region::whole(pair) }
    });
    // With no copies between them, the strips' dispatches can run side by side.
    let tiles: Vec<_> = regions.map(|region| (gram.tile(&region, false), region.points)).collect();
    let strips = tiles.into_iter().map(|(tile, padded)| {
        let points = [0, 1].map(|side| {
            let Range { start, end } = pair.sides[side].points;
            start + padded[side].start..end.min(start + padded[side].end)
        });
        let mirrored_from = match pair.place {
            Place::Across => points[1].end,
            Place::Above => points[1].start,
            Place::Diagonal => points[0].end,
        };
        let download = queue.download(&tile.buffer, 0..points[0].len().next_multiple_of(BAND) * padded[1].len());
        Strip { points, stride: padded[1].len(), mirrored_from, download }
    });
    strips.collect()
}

impl Strip {
    /// Returns how many values it wrote.
    fn receive(self, scales: [&[Scale]; 2], out: &mut Blank) -> Result<usize> {
        let Self { points: [rows, columns], stride, mirrored_from, download } = self;
        let parts = [(columns.start..mirrored_from, Place::Across), (mirrored_from..columns.end, Place::Above)];
        download.receive(|words| {
            let write_part = |(own, place): (Range<usize>, Place)| {
                let destination = Destination::within(out, [rows.clone(), own.clone()], place);
                let cosines = Cosines { words: &words[own.start - columns.start..], stride };
                write(cosines, [&scales[0][rows.clone()], &scales[1][own]], destination)
            };
            parts.into_iter().filter(|(own, _)| !own.is_empty()).map(write_part).sum()
        })
    }
}

#[derive(Clone, Copy)]
struct Cosines<'a> {
    words: &'a [f32],
    stride: usize,
}

/// Halves the work until a part is one square, and shares the parts among the threads.
fn write(cosines: Cosines, scales: [&[Scale]; 2], out: Destination) -> usize {
    let axis = usize::from(scales[0].len() <= scales[1].len());
    if scales[axis].len() <= SQUARE {
        return dispatch!(Level::new(), simd => write_square(simd, cosines, scales, out));
    }
    let half = (scales[axis].len() / 2).next_multiple_of(SQUARE);
    let (mut first_scales, mut second_scales) = (scales, scales);
    (first_scales[axis], second_scales[axis]) = scales[axis].split_at(half);
    let later = Cosines { words: &cosines.words[half * [cosines.stride, 1][axis]..], ..cosines };
    let direct = out.direct.split_at(Axis(axis), half);
    let mirror = out.mirror.map(|mirror| mirror.split_at(Axis(1 - axis), half)).unzip();
    let (first, second) = rayon::join(
        || write(cosines, first_scales, Destination { direct: direct.0, mirror: mirror.0 }),
        || write(later, second_scales, Destination { direct: direct.1, mirror: mirror.1 }),
    );
    first + second
}

#[inline(always)]
fn write_square<S: Simd>(simd: S, cosines: Cosines, [rows, columns]: [&[Scale]; 2], out: Destination) -> usize {
    let mut stream = Stream::default();
    let mut written = write_scaled(&mut stream, cosines, rows, &felt(columns), out.direct);
    let (mut band, felt) = ([0.0; BAND * SQUARE], felt(rows));
    let bands = out.mirror.into_iter().flat_map(|mirror| mirror.into_axis_chunks_iter_mut(Axis(0), BAND));
    for (first, out) in zip((0..).step_by(BAND), bands) {
        for top in (0..rows.len()).step_by(BAND) {
            let from = &cosines.words[top * cosines.stride + first..];
            transpose::<S, BAND>(simd, from, cosines.stride, &mut band[top..], SQUARE);
        }
        let transposed = Cosines { words: &band, stride: SQUARE };
        written += write_scaled(&mut stream, transposed, &columns[first..], &felt, out);
    }
    written
}

#[inline(always)]
fn felt(scales: &[Scale]) -> [f32; SQUARE] {
    let mut felt = [0.0; SQUARE];
    zip(&mut felt, scales).for_each(|(felt, scale)| *felt = scale.felt);
    felt
}

/// Returns how many values it wrote.
#[inline(always)]
fn write_scaled<'a>(
    stream: &mut Stream<'a>,
    cosines: Cosines,
    rows: &[Scale],
    felt: &[f32; SQUARE],
    out: Blank<'a>,
) -> usize {
    let mut written = 0;
    for (index, (out, scale)) in zip(out.into_outer_iter_mut(), rows).enumerate() {
        let out = out.into_slice().expect("a matrix's rows are contiguous");
        written += out.len();
        // The scales are multiplied first, which keeps a kernel exactly symmetric.
        stream
            .write(out, &cosines.words[index * cosines.stride..], felt, |cosine, felt| cosine * (felt * scale.trained));
    }
    written
}

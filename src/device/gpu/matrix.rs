//! Brings one pair's tile back from the GPU, into its place in a matrix.

use std::iter::zip;

use ndarray::Axis;
use rayon::prelude::*;

use super::batch::Batch;
use super::gram::{Image, Scales, Tile};
use super::queue::Queue;
use crate::device::pair::{Blank, Destination, Pair, Place, Scale};
use crate::error::Result;

/// The words in one piece of a read-back. The host copies one while the device sends the next.
const STRIP: usize = 1 << 22;

/// The fewest words that are worth handing to a thread to copy.
const WORTH_SHARING: usize = 1 << 17;

/// Returns how many values it wrote.
pub(super) fn matrix(queue: &Queue, pair: &Pair<Batch, &[Scale]>, out: Destination) -> Result<usize> {
    let tile = Tile::new(queue, pair, pair.blocks, &Scales::of(queue, pair), pair.place != Place::Across);
    let mut strips = Vec::new();
    for (row_side, view) in [Some(out.direct), out.mirror].into_iter().flatten().enumerate() {
        let Image { mut start, stride } = tile.image(row_side);
        for strip in view.into_axis_chunks_iter_mut(Axis(0), STRIP / stride) {
            let words = start..start + strip.nrows() * stride;
            start = words.end;
            strips.push((queue.download(&tile.buffer, words), strip, stride));
        }
    }
    let mut written = 0;
    for (download, strip, stride) in strips {
        written += queue.receive(download, |words| unpad(words, stride, strip))?;
    }
    Ok(written)
}

fn unpad(words: &[f32], stride: usize, mut out: Blank) -> usize {
    let rows = out.rows_mut().into_iter().map(|row| row.into_slice().expect("a matrix's rows are contiguous"));
    let rows = Vec::from_iter(rows).into_par_iter().zip_eq(words.par_chunks(stride));
    let copy = rows.with_min_len(WORTH_SHARING / stride).map(|(out, padded)| {
        let values = &padded[..out.len()];
        zip(out, values).for_each(|(out, &value)| _ = out.write(value));
        values.len()
    });
    copy.sum()
}

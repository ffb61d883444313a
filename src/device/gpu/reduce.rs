//! Reduces one pair's tile where it lies, on the GPU.

use std::sync::Arc;

use ndarray::Array2;

use super::batch::Batch;
use super::gram::{Scales, Tile};
use super::jobs::{AverageJob, GatherJob, SumsJob};
use super::pool::Buffer;
use super::queue::{Download, Queue};
use super::shaders::Shader;
use crate::device::keep::{Gather, Keep};
use crate::device::pair::{Pair, Place, Scale};
use crate::device::reduction::{ColumnSums, Groups, Kind, Part, Patch, TileReduction, heap_of};
use crate::error::Result;

/// One image of a tile of cosines, with the scales that a reduction applies to it.
struct Scaled<'a> {
    queue: &'a Queue,
    pair: &'a Pair<'a, Batch, ()>,
    tile: &'a Tile,
    scales: &'a Scales,
    row_side: usize,
}

/// Sums that the GPU is making.
struct Pending {
    reduction: usize,
    row_side: usize,
    /// Of the rows and of the columns, for a reduction by groups.
    groups: Option<[Arc<Groups>; 2]>,
    download: Download,
}

pub(super) fn reduce(
    queue: &Queue,
    pair: &Pair<Batch, ()>,
    reductions: &[TileReduction],
    heaps: &mut [&mut Batch],
    take: &mut dyn FnMut(Patch),
) -> Result<()> {
    let tile = Tile::new(queue, pair, pair.blocks, &Scales::ones(queue, pair), true);
    let images = if pair.place == Place::Diagonal { 1 } else { 2 };
    let mut pending = Vec::new();
    for (index, reduction) in reductions.iter().enumerate() {
        let scales = Scales::new(queue, pair, |side, point| reduction.scales[side][point]);
        for row_side in (0..images).filter(|&side| reduction.covers(pair.place, side)) {
            let image = Scaled { queue, pair, tile: &tile, scales: &scales, row_side };
            let groups_of = |side: usize| reduction.groups(side, pair.sides[side].points.clone());
            let groups = groups_of(row_side).zip(groups_of(1 - row_side)).map(<[_; 2]>::from);
            let download = match (&reduction.kind, &groups) {
                (Kind::Ranking(keep), _) => {
                    image.gather(*keep, false, heaps[heap_of(pair.place, row_side)]);
                    continue;
                }
                (_, Some([rows, columns])) => image.group_sums(rows, columns),
                (_, None) => image.column_sums(),
            };
            pending.push(Pending { reduction: index, row_side, groups, download });
        }
    }
    let strides = [tile.image(0).stride, tile.image(1).stride];
    // This frees the tile's buffer for the next.
    drop(tile);
    queue.submit();

    for Pending { reduction, row_side, groups, download } in pending {
        let part = queue.receive(download, |words| match groups {
            Some([rows, columns]) => {
                let width = columns.numbers.len();
                let sums =
                    Array2::from_shape_fn((rows.numbers.len(), width), |(row, column)| words[row * width + column]);
                Part::Groups { rows, columns, sums }
            }
            None => {
                let (side, stride) = (1 - row_side, strides[row_side]);
                let of_column = |column: usize| ColumnSums {
                    caused: words[column],
                    absolute: words[stride + column],
                    received: words[2 * stride + column],
                };
                let points = &pair.sides[side].points;
                Part::Columns { side, first: points.start, sums: (0..points.len()).map(of_column).collect() }
            }
        })?;
        take(Patch { reduction, part });
    }
    Ok(())
}

pub(super) fn gather(queue: &Queue, pair: &Pair<Batch, ()>, gather: Gather, kept: &Batch) {
    let first_row = pair.sides[0].points.start;
    let scale = |side, point: usize| Scale {
        trained: 1.0,
        felt: if side == 0 { gather.scales[point - first_row] } else { 1.0 },
    };
    // The Gram kernel takes the rows' `trained` scales and the columns' `felt`, which are all 1.
    let scales = Scales::new(queue, pair, scale);
    let tile = Tile::new(queue, pair, pair.blocks, &scales, false);
    Scaled { queue, pair, tile: &tile, scales: &scales, row_side: 0 }.gather(gather.keep, gather.without_own, kept);
    // This frees the tile's buffer for the next.
    drop(tile);
    queue.submit();
}

impl Scaled<'_> {
    fn rows(&self) -> usize {
        self.pair.sides[self.row_side].points.len()
    }

    /// Three padded rows, one for each field of [`ColumnSums`].
    fn column_sums(&self) -> Download {
        let image = self.tile.image(self.row_side);
        let out = self.queue.buffer(3 * image.stride);
        let job = SumsJob {
            start: image.start as u32 / 4,
            rows: self.rows() as u32,
            stride: image.stride as u32 / 4,
            trained: self.scales.trained(self.row_side),
            felt: self.scales.felt(self.row_side),
        };
        self.queue.dispatch(Shader::Sums, job, &[&self.tile.buffer, &self.scales.buffer, &out], [image.stride / 32, 1]);
        self.queue.download(&out, 0..3 * image.stride)
    }

    /// The shader adds up groups of rows and transposes the result, so a second run adds up groups of columns.
    fn group_sums(&self, rows: &Groups, columns: &Groups) -> Download {
        let add_up = |from: &Buffer, start: usize, width: usize, stride: usize, scales: u32, groups: &Groups| {
            let count = groups.numbers.len();
            let lists = self.queue.upload(&[&groups.members[..], &groups.edges].concat());
            let job = AverageJob {
                start: start as u32,
                columns: width as u32,
                stride: stride as u32,
                scales,
                edges: groups.members.len() as u32,
                groups: count as u32,
            };
            let out = self.queue.buffer(width * count);
            self.queue.dispatch(
                Shader::Average,
                job,
                &[from, &self.scales.buffer, &lists, &out],
                [width.div_ceil(64), count],
            );
            out
        };
        let (image, height) = (self.tile.image(self.row_side), rows.numbers.len());
        let (trained, felt) = (self.scales.trained(self.row_side), self.scales.felt(1 - self.row_side));
        let by_rows = add_up(&self.tile.buffer, image.start, columns.members.len(), image.stride, trained, rows);
        let by_both = add_up(&by_rows, 0, height, height, felt, columns);
        self.queue.download(&by_both, 0..height * columns.numbers.len())
    }

    /// Brings what is `kept` of each column up to date with its cosines, times the rows' `felt` scales.
    fn gather(&self, keep: Keep, without_own: bool, kept: &Batch) {
        let (shader, count, by_size) = match keep {
            Keep::Largest { count, by_size } => (Shader::Rank, count, by_size),
            Keep::Density => (Shader::Density, 0, false),
        };
        let job = GatherJob {
            start: self.tile.image(self.row_side).start as u32,
            rows: self.rows() as u32,
            stride: kept.stride as u32,
            scales: self.scales.felt(self.row_side) / 4,
            first_row: self.pair.sides[self.row_side].points.start as u32,
            first_column: self.pair.sides[1 - self.row_side].points.start as u32,
            without_own: without_own.into(),
            count: count as u32,
            by_size: by_size.into(),
        };
        self.queue.dispatch(
            shader,
            job,
            &[&self.tile.buffer, &self.scales.buffer, &kept.buffer],
            [kept.stride / 32, 1],
        );
    }
}

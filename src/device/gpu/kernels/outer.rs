//! Outer products, summed over the points of any number of batches. The sums stay on the GPU until the end.

use std::collections::BTreeMap;
use std::iter::zip;
use std::ops::Range;

use super::jobs::{OuterJob, OuterPiece};
use super::steps::Steps;
use crate::compile::outer_products::OuterProduct;
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::{MAX_GROUPS, MAX_LOOP};
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::Variant;
use crate::error::Result;
use crate::ranges::pieces;

/// The workgroups that keep a large GPU busy.
const ENOUGH_GROUPS: usize = 1024;

/// The most words in all the parts together, which keeps their sum within one dispatch.
const MOST_IN_PARTS: usize = 4_000_000;

/// A program's outer products, ready to be summed into a gradient.
///
/// Few products of many points would leave most of a GPU idle. So the points are shared among some
/// parts, each of which has its own copy of the gradient.
pub(in crate::device::gpu) struct Outers {
    variant: &'static Variant,
    pieces: Buffer,
    /// The pieces of each dispatch. Products of one tensor add to the same sums, and so take turns.
    dispatches: Vec<Range<usize>>,
    /// The length of the gradient.
    words: usize,
    parts: usize,
    sum_of_parts: Steps,
}

impl Outers {
    /// `None` if there are no products.
    pub fn new(queue: &Queue, variant: &'static Variant, products: &[OuterProduct]) -> Option<Self> {
        let words = products.iter().map(|own| own.target + own.left.len() * own.right.len()).max()?;
        // For each stretch of the gradient, the turns that have added to it.
        let (mut taken, mut turns) =
            (BTreeMap::<(usize, usize), usize>::new(), BTreeMap::<usize, Vec<OuterPiece>>::new());
        for OuterProduct { left, right, target } in products {
            let end = target + left.len() * right.len();
            let overlapping = taken.range(..(end, 0)).filter(|(stretch, _)| stretch.1 > *target);
            let turn = overlapping.map(|(_, &turns)| turns).max().unwrap_or(0);
            taken.insert((*target, end), turn + 1);
            let turn = turns.entry(turn).or_default();
            for rows in pieces(left.clone(), variant.tile[0]) {
                turn.extend(pieces(right.clone(), variant.tile[1]).map(|columns| OuterPiece {
                    left: rows.start as u32,
                    left_rows: rows.len() as u32,
                    right: columns.start as u32,
                    right_rows: columns.len() as u32,
                    out: (target + (rows.start - left.start) * right.len() + columns.start - right.start) as u32,
                    out_stride: right.len() as u32,
                }));
            }
        }
        let room = MOST_IN_PARTS.min(queue.largest_buffer / 2) / words;
        let parts = (ENOUGH_GROUPS / turns[&0].len()).min(room).clamp(1, 128);
        let (mut list, mut dispatches) = (Vec::new(), Vec::new());
        for turn in turns.into_values() {
            dispatches.extend(pieces(list.len()..list.len() + turn.len(), MAX_GROUPS));
            list.extend(turn);
        }
        Some(Self {
            variant,
            pieces: queue.upload(&list),
            dispatches,
            words,
            parts,
            sum_of_parts: Steps::row_sum(queue, variant, parts),
        })
    }

    /// Adds the products at all the points of these batches of results to `sums`.
    pub fn accumulate(
        &self,
        queue: &Queue,
        batches: impl Iterator<Item = Result<Batch>>,
        sums: &mut [f64],
    ) -> Result<()> {
        // Each part is a row.
        let parts = Batch::zeros(queue, self.words, self.parts);
        for values in batches {
            self.add(queue, &values?, &parts);
        }
        if self.parts > 1 {
            let unread_constants = &self.pieces;
            self.sum_of_parts.run(queue, unread_constants, &parts);
        }
        let download = queue.download(&parts.buffer, 0..self.words);
        download.receive(|found| zip(sums, found).for_each(|(sum, &found)| *sum += f64::from(found)))
    }

    fn add(&self, queue: &Queue, values: &Batch, parts: &Batch) {
        for points in pieces(0..values.points, self.parts * MAX_LOOP) {
            let span = points.len().div_ceil(self.parts).next_multiple_of(64);
            for own in &self.dispatches {
                let job = OuterJob {
                    first_piece: own.start as u32,
                    first_point: points.start as u32,
                    end_point: points.end as u32,
                    span: span as u32,
                    stride: values.stride as u32,
                    part_stride: parts.stride as u32,
                };
                let groups = [own.len(), points.len().div_ceil(span)];
                queue.dispatch(
                    Shader::Outer(self.variant),
                    job,
                    &[&self.pieces, &values.buffer, &parts.buffer],
                    groups,
                );
            }
        }
    }
}

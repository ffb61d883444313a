//! Outer products, summed over the points of any number of batches. The sums stay on the GPU until the end.

use std::iter::zip;

use bytemuck::{Pod, Zeroable};

use super::jobs::OuterJob;
use super::steps::RowSum;
use crate::compile::outer_products::OuterProduct;
use crate::device::gpu::batch::Batch;
use crate::device::gpu::limits::{MAX_GROUPS, MAX_LOOP};
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::{Download, Queue};
use crate::device::gpu::shaders::Shader;
use crate::device::gpu::variants::Variant;
use crate::ranges::{pieces, runs};

/// The workgroups that keep a large GPU busy.
const ENOUGH_GROUPS: usize = 1024;

/// The most words in all the parts together, which keeps their sum within one dispatch.
const MOST_IN_PARTS: usize = 4_000_000;

/// `Piece` of outer.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Piece {
    left: u32,
    left_rows: u32,
    right: u32,
    right_rows: u32,
    out: u32,
    out_stride: u32,
}

/// Some outer products whose sums fit one buffer, end to end.
///
/// Few products of many points would leave most of a GPU idle. So the points are shared among some
/// parts, each of which has its own copy of the sums.
pub(in crate::device::gpu) struct Outers {
    products: Vec<OuterProduct>,
    variant: &'static Variant,
    pieces: Buffer,
    count: usize,
    words: usize,
    parts: usize,
    sum_of_parts: RowSum,
}

/// The sums while batches are added to them. Each part is a row.
pub(in crate::device::gpu) struct Running<'a> {
    outers: &'a Outers,
    queue: &'a Queue,
    parts: Batch,
}

impl Outers {
    pub fn of(queue: &Queue, variant: &'static Variant, products: &[OuterProduct]) -> Vec<Self> {
        let runs = runs(products, queue.largest_buffer / 2, OuterProduct::size);
        runs.into_iter().map(|run| Self::new(queue, variant, &products[run])).collect()
    }

    fn new(queue: &Queue, variant: &'static Variant, products: &[OuterProduct]) -> Self {
        let (mut list, mut words) = (Vec::new(), 0);
        for product @ OuterProduct { left, right, .. } in products {
            for rows in pieces(left.clone(), variant.tile[0]) {
                list.extend(pieces(right.clone(), variant.tile[1]).map(|columns| Piece {
                    left: rows.start as u32,
                    left_rows: rows.len() as u32,
                    right: columns.start as u32,
                    right_rows: columns.len() as u32,
                    out: (words + (rows.start - left.start) * right.len() + columns.start - right.start) as u32,
                    out_stride: right.len() as u32,
                }));
            }
            words += product.size();
        }
        let room = MOST_IN_PARTS.min(queue.largest_buffer / 2) / words;
        let parts = (ENOUGH_GROUPS / list.len()).min(room).clamp(1, 128);
        let (pieces, sum_of_parts) = (queue.upload(&list), RowSum::new(queue, parts));
        Self { products: products.to_vec(), variant, pieces, count: list.len(), words, parts, sum_of_parts }
    }

    pub fn start<'a>(&'a self, queue: &'a Queue) -> Running<'a> {
        Running { outers: self, queue, parts: Batch::zeros(queue, self.words, self.parts) }
    }

    /// Adds the finished sums to their places in a gradient.
    pub fn deal(&self, mut words: &[f32], gradient: &mut [f64]) {
        for product in &self.products {
            let own = words.split_off(..product.size()).expect("there are words for each product");
            zip(&mut gradient[product.target..], own).for_each(|(sum, &found)| *sum += f64::from(found));
        }
    }
}

impl Running<'_> {
    pub fn add(&self, values: &Batch) {
        let Outers { variant, pieces: list, count, parts, .. } = self.outers;
        for points in pieces(0..values.points, parts * MAX_LOOP) {
            let span = points.len().div_ceil(*parts).next_multiple_of(64);
            for own in pieces(0..*count, MAX_GROUPS) {
                let job = OuterJob {
                    first_piece: own.start as u32,
                    first_point: points.start as u32,
                    end_point: points.end as u32,
                    span: span as u32,
                    stride: values.stride as u32,
                    part_stride: self.parts.stride as u32,
                };
                let groups = [own.len(), points.len().div_ceil(span)];
                self.queue.dispatch(Shader::Outer(variant), job, &[list, &values.buffer, &self.parts.buffer], groups);
            }
        }
    }

    /// Adds up the parts, and records the copy to the host.
    pub fn finish(self) -> Download {
        if self.outers.parts > 1 {
            self.outers.sum_of_parts.run(self.queue, &self.parts);
        }
        self.queue.download(&self.parts.buffer, 0..self.outers.words)
    }
}

//! How the CPU holds a batch of points.
//!
//! Points are kept in panels of [`LANES`]. A panel's rows lie one after another, so every kernel
//! streams through memory and every row is a whole number of vectors.

use std::iter::zip;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, Simd, dispatch};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::transpose::transpose;
use crate::compile::step::MOVE;
use crate::error::Result;
use crate::memory;

/// The points in a panel: three vectors of the widest kind, or a multiple of three of any other.
pub(crate) const LANES: usize = 48;

/// One value for each of a panel's points.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Row(pub [f32; LANES]);

impl Row {
    pub const ZERO: Self = Self([0.0; LANES]);
}

pub(crate) struct Batch {
    /// With slack, because an allocation that asks for alignment is not zeroed lazily.
    storage: Vec<f32>,
    pub points: usize,
    pub rows: usize,
}

impl Batch {
    pub fn zeros(points: usize, rows: usize) -> Result<Self> {
        Ok(Self { storage: memory::zeros((points.div_ceil(LANES) * rows + 1) * LANES)?, points, rows })
    }

    /// Takes points, one to a row of the view.
    pub fn load(level: Level, points: ArrayView2<f32>) -> Result<Self> {
        let mut batch = Self::zeros(points.nrows(), points.ncols())?;
        let chunks: Vec<_> = points.axis_chunks_iter(Axis(0), LANES).collect();
        batch.panels_mut(points.ncols() * LANES * MOVE).zip(chunks).for_each(|(panel, points)| {
            dispatch!(level, simd => load(simd, points, panel));
        });
        Ok(batch)
    }

    /// Gives some rows back, with one point to a row of the array.
    pub fn read(&self, rows: Range<usize>) -> Result<Array2<f32>> {
        let mut out = memory::matrix(self.points, rows.len())?;
        let (panels, work) = (Vec::from_iter(out.axis_chunks_iter_mut(Axis(0), LANES)), rows.len() * LANES * MOVE);
        let least = task_length(panels.len(), work.max(1));
        panels.into_par_iter().enumerate().with_min_len(least).for_each(|(index, points)| {
            dispatch!(Level::new(), simd => unload(simd, &self.panel(index)[rows.clone()], points));
        });
        Ok(out)
    }

    pub fn panel(&self, index: usize) -> &[Row] {
        &bytemuck::pod_align_to(&self.storage).1[index * self.rows..][..self.rows]
    }

    pub fn each_panel_mut(&mut self) -> impl Iterator<Item = &mut [Row]> {
        bytemuck::pod_align_to_mut(&mut self.storage).1.chunks_exact_mut(self.rows)
    }

    /// All the panels' rows.
    pub fn rows_mut(&mut self) -> &mut [Row] {
        &mut bytemuck::pod_align_to_mut(&mut self.storage).1[..self.points.div_ceil(LANES) * self.rows]
    }

    /// The panels, shared among the threads if each takes `work` multiply-adds' time.
    pub fn panels_mut(&mut self, work: usize) -> impl IndexedParallelIterator<Item = &mut [Row]> {
        let (count, rows) = (self.points.div_ceil(LANES), self.rows);
        self.rows_mut().par_chunks_exact_mut(rows).with_min_len(task_length(count, work))
    }
}

/// Puts up to [`LANES`] points, one to a row of the view, into a panel.
#[inline(always)]
fn load<S: Simd>(simd: S, points: ArrayView2<f32>, panel: &mut [Row]) {
    let mut done = 0;
    if let Some(values) = points.as_slice().filter(|_| points.nrows() == LANES) {
        for square in panel.as_chunks_mut::<LANES>().0 {
            transpose::<S, LANES>(simd, &values[done..], points.ncols(), bytemuck::cast_slice_mut(square), LANES);
            done += LANES;
        }
    }
    for (index, row) in panel.iter_mut().enumerate().skip(done) {
        zip(&mut row.0, points.column(index)).for_each(|(out, &value)| *out = value);
    }
}

/// The reverse.
#[inline(always)]
fn unload<S: Simd>(simd: S, panel: &[Row], mut points: ArrayViewMut2<f32>) {
    let (mut done, is_full) = (0, points.nrows() == LANES);
    if let Some(values) = points.as_slice_mut().filter(|_| is_full) {
        for square in panel.as_chunks::<LANES>().0 {
            transpose::<S, LANES>(simd, bytemuck::cast_slice(square), LANES, &mut values[done..], panel.len());
            done += LANES;
        }
    }
    for (index, row) in panel.iter().enumerate().skip(done) {
        zip(points.column_mut(index), row.0).for_each(|(out, value)| *out = value);
    }
}

/// The multiply-adds that take about as long as waking the other threads, and as handing one that is awake a task.
const WAKING: usize = 1 << 23;
const TASK: usize = 1 << 21;

/// The fewest of so many items, each of so many multiply-adds, that are worth handing to a thread.
pub(crate) fn task_length(count: usize, work: usize) -> usize {
    if count * work < WAKING { count.max(1) } else { TASK.div_ceil(work) }
}

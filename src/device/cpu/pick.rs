//! Copies chosen points out of a set's batches.

use std::iter::zip;

use rayon::prelude::*;

use super::batch::{Batch, LANES, Row};
use crate::compile::step::MOVE;
use crate::device::pair::Side;
use crate::error::Result;

pub(super) fn pick(batches: &[Side<Batch>], rows: usize, points: &[usize]) -> Result<Batch> {
    let panel_and_lane = |&point: &usize| -> (&[Row], usize) {
        let side = &batches[batches.partition_point(|side| side.points.end <= point)];
        let place = point - side.points.start;
        (side.batch.panel(place / LANES), place % LANES)
    };
    let mut picked = Batch::zeros(points.len(), rows)?;
    picked.panels_mut(rows * LANES * MOVE).zip(points.par_chunks(LANES)).for_each(|(panel, points)| {
        let sources: Vec<_> = points.iter().map(panel_and_lane).collect();
        for (index, row) in panel.iter_mut().enumerate() {
            zip(&mut row.0, &sources).for_each(|(out, (source, lane))| *out = source[index].0[*lane]);
        }
    });
    Ok(picked)
}

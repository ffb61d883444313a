//! A pair's cosines as a batch: its points are the pair's columns, and its rows the pair's.

use std::iter::zip;
use std::sync::Mutex;

use fearless_simd::Level;
use rayon::prelude::*;

use super::gram::{Square, Want};
use super::tiling::{Runs, Tiling};
use crate::device::cpu::batch::{Batch, LANES};
use crate::device::pair::{Pair, Place};
use crate::error::Result;
use crate::lock::lock;

/// On the diagonal, only the upper half has a meaning.
pub(crate) fn cosines(level: Level, pair: &mut Pair<Batch>) -> Result<Batch> {
    let [height, width] = pair.sides.each_ref().map(|side| side.points.len());
    let mut sums = pair.earlier.take().map_or_else(|| Batch::zeros(width, height.next_multiple_of(LANES)), Ok)?;
    let panels: Vec<Mutex<&mut [Square]>> = sums.each_panel_mut().map(|panel| panel.as_chunks_mut().0.into()).collect();
    let tiling = Tiling::new(level, pair);
    let add_tile = |runs @ [rows, columns]: &Runs| {
        let want = if pair.place == Place::Diagonal && rows == columns { Want::Symmetric } else { Want::Direct };
        tiling.gram.tile(runs, want, |[tile, _]| {
            for (j, panel) in panels[columns.start / LANES..columns.end.div_ceil(LANES)].iter().enumerate() {
                for (sums, squares) in zip(&mut lock(panel)[rows.start / LANES..rows.end.div_ceil(LANES)], tile) {
                    let values = squares[j].iter().flat_map(|row| &row.0);
                    zip(sums.iter_mut().flat_map(|row| &mut row.0), values).for_each(|(sum, value)| *sum += value);
                }
            }
        });
    };
    tiling.tiles.par_iter().with_min_len(tiling.task).for_each(add_tile);
    drop(panels);
    Ok(sums)
}

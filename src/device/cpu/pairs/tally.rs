//! Adds up what the tiles leave of a reduction, in f64.

use std::iter::zip;
use std::sync::Arc;

use ndarray::Array2;

use crate::device::reduction::{Groups, Kind, Reduced, Reduction, Sums};
use crate::error::Result;
use crate::memory;

/// What one reduction leaves of one image of a tile.
pub(super) enum Patch {
    /// For the points of a set from `first` on.
    Sums { set: usize, first: usize, sums: Vec<Sums<f32>> },
    /// For each of these groups of rows and each of these groups of columns. They count in the reduction's `unit`.
    Totals { rows: Arc<Groups>, columns: Arc<Groups>, sums: Array2<f32>, unit: f64 },
}

/// A reduction's answer before any tile.
pub(super) fn nothing(reduction: &Reduction) -> Result<Reduced> {
    Ok(match reduction.kind {
        Kind::Sums => Reduced::Sums(reduction.no_sums()),
        Kind::Totals { shape, .. } => Reduced::Totals(memory::matrix(shape[0], shape[1])?),
        Kind::Ranking(_) => Reduced::Ranking(Vec::new()),
    })
}

pub(super) fn add(patch: Patch, reduced: &mut Reduced) {
    match (patch, reduced) {
        (Patch::Sums { set, first, sums }, Reduced::Sums(all)) => {
            zip(&mut all[set][first..], sums).for_each(|(total, sums)| *total += sums);
        }
        (Patch::Totals { rows, columns, sums, unit }, Reduced::Totals(totals)) => {
            let (width, count, first) = (totals.ncols(), columns.numbers.len(), columns.numbers[0]);
            let is_one_run = columns.numbers[count - 1] == first + count - 1;
            for (&row, sums) in zip(&rows.numbers, memory::values(&sums).chunks(count)) {
                let totals = &mut memory::values_mut(totals)[row * width..][..width];
                let restored = sums.iter().map(|&sum| f64::from(sum) * unit);
                if is_one_run {
                    zip(&mut totals[first..], restored).for_each(|(total, sum)| *total += sum);
                } else {
                    zip(&columns.numbers, restored).for_each(|(&column, sum)| totals[column] += sum);
                }
            }
        }
        _ => unreachable!("each patch is of its reduction's kind"),
    }
}

//! Sums, maxima and lengths down one panel's rows.

use std::iter::zip;

use super::{LANES, Row};
use crate::network::graph::Reduction;

#[inline(always)]
pub(super) fn reduce(reduction: Reduction, rows: &[Row]) -> Row {
    match reduction {
        Reduction::Sum => sum(rows, |x, _| x),
        Reduction::Max => largest(rows, f32::MIN, |x| x),
        Reduction::Length => {
            let largest = largest(rows, f32::MIN_POSITIVE, f32::abs);
            let mut scale = largest;
            scale.0.iter_mut().for_each(|x| *x = 1.0 / *x);
            let mut length = sum(rows, |x, lane| (x * scale.0[lane]) * (x * scale.0[lane]));
            zip(&mut length.0, largest.0).for_each(|(length, largest)| *length = largest * length.sqrt());
            length
        }
    }
}

#[inline(always)]
fn largest(rows: &[Row], least: f32, size: impl Fn(f32) -> f32) -> Row {
    let mut largest = Row([least; LANES]);
    for row in rows {
        for lane in 0..LANES {
            let x = size(row.0[lane]);
            largest.0[lane] = if x > largest.0[lane] { x } else { largest.0[lane] };
        }
    }
    largest
}

/// In two levels, since one long f32 sum loses digits.
#[inline(always)]
fn sum(rows: &[Row], term: impl Fn(f32, usize) -> f32) -> Row {
    let mut total = Row::ZERO;
    for rows in rows.chunks(128) {
        let mut part = Row::ZERO;
        for row in rows {
            for lane in 0..LANES {
                part.0[lane] += term(row.0[lane], lane);
            }
        }
        zip(&mut total.0, part.0).for_each(|(total, part)| *total += part);
    }
    total
}

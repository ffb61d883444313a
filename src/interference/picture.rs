//! A map as a picture: the points in some order, and the measure's mean over each pixel's pairs.

use std::iter::zip;

use ndarray::Array2;

use super::map::Map;
use crate::engine::Measure;
use crate::engine::pairs::view::{Grouping, View};
use crate::error::{Result, ensure};
use crate::matrix::Matrix;
use crate::memory;

/// How a map is laid out as a picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Picture<'a> {
    /// The most pixels on a side.
    pub pixels: usize,
    /// The order of the points trained at.
    pub rows: Order<'a>,
    /// The order of the points felt at, if those are others. Otherwise the columns follow the rows.
    pub columns: Order<'a>,
}

/// The order of the points along one side of a picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order<'a> {
    /// As they were given.
    Given,
    /// Points with similar gradients side by side.
    Similar,
    /// These points, in turn. Each must be listed once.
    Listed(&'a [usize]),
}

impl Picture<'_> {
    pub(super) fn needs_similarity(&self) -> bool {
        self.rows == Order::Similar
    }
}

/// Where each point falls in a picture.
pub(super) struct Pixels {
    /// The points down the rows, and along the columns.
    pub order: [Vec<usize>; 2],
    grouping: Grouping,
}

impl Pixels {
    /// `cosines` are all of the map's, if they are at hand.
    pub fn new(map: &Map, picture: Picture, cosines: Option<&Matrix>) -> Result<Self> {
        let order_of = |set: usize, order: Order| {
            let count = map.pairs().lengths()[set].len();
            match order {
                Order::Given => Ok(Vec::from_iter(0..count)),
                Order::Similar => map.order_of(set, cosines),
                Order::Listed(points) => {
                    let mut sorted = points.to_vec();
                    sorted.sort_unstable();
                    ensure!(sorted.into_iter().eq(0..count), "an order must list each of the {count} points once");
                    Ok(points.to_vec())
                }
            }
        };
        let rows = order_of(0, picture.rows)?;
        let columns = if map.is_one_set() { rows.clone() } else { order_of(1, picture.columns)? };
        let order = [rows, columns];
        let shape = order.each_ref().map(|points| picture.pixels.clamp(1, points.len()));
        let groups = [0, 1].map(|side| {
            let mut pixels = vec![0; order[side].len()];
            for (place, &point) in order[side].iter().enumerate() {
                pixels[point] = place * shape[side] / order[side].len();
            }
            pixels
        });
        Ok(Self { order, grouping: Grouping { groups, shape } })
    }

    pub fn view(&self, measure: Measure) -> View {
        View::Totals(measure, self.grouping.clone())
    }

    /// The picture, from the answer to that view.
    pub fn means(&self, map: &Map, measure: Measure, totals: &Array2<f64>) -> Result<Array2<f64>> {
        let [down, along] = self.grouping.sizes();
        let shares = along.recip().to_vec();
        let mut means = memory::from_rows(down.len(), along.len(), |row| {
            let (share, totals) = (down[row].recip(), &memory::values(totals)[row * shares.len()..]);
            zip(totals, &shares).map(move |(total, other)| total * (share * other))
        })?;
        if map.is_one_set() {
            for (&pixel, &length) in self.grouping.groups[0].iter().zip(map.gradient_norms()) {
                means[[pixel, pixel]] += measure.value(1.0, length, length) / (down[pixel] * along[pixel]);
            }
        }
        Ok(means)
    }
}

//! Any number of views from one pass, with each tile reduced on the device that made it.
//!
//! The devices work in f32, on lengths in units that keep their squares in range. The host takes
//! those units out again, in f64.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::batches::{Lineup, Tiles};
use crate::device::Device;
use crate::device::keep::Keep;
use crate::device::reduction::{Kind, Reduced, Reduction};
use crate::engine::pairs::job::sides;
use crate::engine::pairs::measure::Measure;
use crate::engine::pairs::scales::scales;
use crate::engine::pairs::view::{Found, Neighbour, Sums, View};
use crate::error::Result;

/// The fewest ranked values that are worth handing to another thread to sort.
const WORTH_SHARING: usize = 1 << 11;

/// What the lengths are divided by, as trained at and as felt at.
type Units = [f64; 2];

impl<D: Device> Tiles<'_, D> {
    pub(super) fn reduce_tiles(&self, views: &[&View]) -> Result<Vec<Found>> {
        // With the points in the order of the finest groups, a tile touches few of those.
        let groupings = views.iter().filter_map(|view| if let View::Totals(_, own) = view { Some(own) } else { None });
        let finest = groupings.max_by_key(|grouping| grouping.shape[0] * grouping.shape[1]);
        let rearranged = finest.map(|grouping| self.lineups_by(&grouping.groups)).transpose()?.flatten();
        let lineups = rearranged.as_ref().unwrap_or(&self.lineups);

        let (reductions, units): (Vec<_>, Vec<_>) =
            views.iter().map(|view| self.plan(view, lineups)).collect::<Result<_>>()?;
        let answers = self.device.reduce(&mut self.pass(lineups)?, &reductions)?;
        let found = answers.into_iter().enumerate().map(|(index, answer)| {
            match (views[index], answer, &reductions[index].kind) {
                (View::Sums(measure), Reduced::Sums(sums), _) => Found::Sums(
                    zip(lineups, sums)
                        .map(|(lineup, sums)| self.restore(*measure, units[index], lineup, sums))
                        .collect(),
                ),
                (_, Reduced::Totals(totals), _) => Found::Totals(totals),
                (_, Reduced::Ranking(heaps), Kind::Ranking(keep)) => {
                    Found::Top(neighbours(*keep, &heaps, &reductions[index], lineups))
                }
                _ => unreachable!("each answer is of its view's kind"),
            }
        });
        Ok(found.collect())
    }

    /// What the device is asked for.
    fn plan(&self, view: &View, lineups: &[Lineup<D::Batch>]) -> Result<(Reduction, Units)> {
        // One unit for both scales keeps a product of two within f32. Interference's sums square only one.
        let (extremes, [rows, columns]) = (self.extremes(), sides(lineups));
        let mut units = [extremes.units()[1]; 2];
        let (measure, kind) = match view {
            View::Sums(measure) => {
                if *measure == Measure::Interference {
                    self.measured.check()?;
                    units = extremes.units();
                }
                (*measure, Kind::Sums)
            }
            View::Totals(measure, grouping) => {
                if *measure == Measure::Interference {
                    extremes.check()?;
                }
                let groups = [rows.arrange(&grouping.groups[0]), columns.arrange(&grouping.groups[1])];
                (*measure, Kind::Totals { groups, shape: grouping.shape, unit: measure.value(1.0, units[1], units[1]) })
            }
            View::Top(measure, count) => (*measure, Kind::Ranking(Keep::largest(*count, true)?)),
            View::Nearest(count) => (Measure::Cosine, Kind::Ranking(Keep::largest(*count, false)?)),
        };
        let of_set = |lineup: &Lineup<_>| Arc::from(scales(&lineup.arrange(&self.lengths[lineup.set]), measure, units));
        let scales: Vec<_> = lineups.iter().map(of_set).collect();
        Ok((Reduction { scales: sides(&scales).map(Arc::clone), kind }, units))
    }

    /// A set's sums in its own order. The device has applied the other points' scales, and this applies each point's own.
    fn restore(
        &self,
        measure: Measure,
        [trained_unit, felt_unit]: Units,
        lineup: &Lineup<D::Batch>,
        found: Vec<Sums>,
    ) -> Vec<Sums> {
        let (unit, mut sums) = (measure.value(1.0, felt_unit, felt_unit), vec![Sums::default(); found.len()]);
        for (place, found) in found.into_iter().enumerate() {
            let length = self.lengths[lineup.set][lineup.point(place)];
            let trained = measure.scale(length / felt_unit)[0] * unit;
            let felt = measure.scale(length / trained_unit)[1] * unit;
            sums[lineup.point(place)] = Sums {
                caused: found.caused * trained * trained,
                absolute: found.absolute * trained,
                received: found.received * felt * felt,
            };
        }
        sums
    }
}

/// For each point trained at, its heap in order.
fn neighbours<B: Send + Sync>(
    keep: Keep,
    heaps: &[Array2<f32>],
    ranking: &Reduction,
    lineups: &[Lineup<B>],
) -> Vec<Vec<Neighbour>> {
    let [trained_at, felt_at] = sides(lineups);
    let neighbour = |(place, value): (usize, f32)| Neighbour {
        point: felt_at.point(place),
        cosine: f64::from(value) / f64::from(ranking.scales[1][place].felt),
    };
    let mut by_point: Vec<_> = heaps.iter().flat_map(|run| run.axis_iter(Axis(0))).enumerate().collect();
    by_point.sort_unstable_by_key(|(place, _)| trained_at.point(*place));
    let shared = by_point.into_par_iter().with_min_len(WORTH_SHARING.div_ceil(keep.rows()));
    // A point's pair with itself is 0, and so is left out too.
    let counts = |&(_, value): &(usize, f32)| keep.score(value) > 0.0;
    shared.map(|(_, heap)| keep.ranking(heap).into_iter().filter(counts).map(neighbour).collect()).collect()
}

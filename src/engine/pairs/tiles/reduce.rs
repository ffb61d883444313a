//! Any number of views from one pass, with each tile reduced on the device that made it.
//!
//! The devices work in f32, on lengths in units that keep their squares in range. The host takes
//! those units out again, in f64.

use std::iter::zip;
use std::sync::Arc;

use super::batches::{Lineup, Tiles};
use crate::device::Device;
use crate::device::keep::Keep;
use crate::device::pair::Place;
use crate::device::reduction::{Kind, Part, TileReduction};
use crate::engine::pairs::job::sides;
use crate::engine::pairs::measure::Measure;
use crate::engine::pairs::scales::scales;
use crate::engine::pairs::view::{Found, Neighbour, Sums, View};
use crate::error::Result;
use crate::memory;

/// One view while it is gathered.
struct Gathering {
    measure: Measure,
    /// What the lengths are divided by, as trained at and as felt at.
    units: [f64; 2],
    found: Found,
}

impl<D: Device> Tiles<'_, D> {
    /// At most one of the views may be a [`View::Top`].
    pub(super) fn reduce_tiles(&self, views: &[&View]) -> Result<Vec<Found>> {
        // With the points in the order of the finest groups, a tile touches few of those.
        let groupings = views.iter().filter_map(|view| if let View::Totals(_, own) = view { Some(own) } else { None });
        let finest = groupings.max_by_key(|grouping| grouping.shape[0] * grouping.shape[1]);
        let rearranged = finest.map(|grouping| self.lineups_by(&grouping.groups)).transpose()?.flatten();
        let lineups = rearranged.as_ref().unwrap_or(&self.lineups);

        let planned = views.iter().map(|view| self.plan(view, lineups));
        let (reductions, mut gatherings): (Vec<_>, Vec<_>) = planned.collect::<Result<_>>()?;
        let ranking = reductions.iter().enumerate().find_map(|(index, own)| match own.kind {
            Kind::Ranking(keep) => Some((index, keep)),
            _ => None,
        });
        let mut heaps = Vec::new();
        if let Some((_, keep)) = ranking {
            for slot in &lineups[0].slots {
                heaps.push(self.device.load(keep.start(slot.places.len()).view())?);
            }
        }

        self.each_tile(lineups, |pair, [i, j]| {
            let is_of_the_pair = |slot: usize| slot == i || (slot == j && pair.place == Place::Above);
            let own = heaps.iter_mut().enumerate().filter_map(|(slot, heaps)| is_of_the_pair(slot).then_some(heaps));
            self.device.reduce(&pair, &reductions, &mut Vec::from_iter(own), &mut |patch| {
                gatherings[patch.reduction].add(patch.part, lineups, &self.lengths);
            })
        })?;
        if let Some((index, keep)) = ranking {
            gatherings[index].found = Found::Top(self.read_heaps(keep, &heaps, &reductions[index], lineups)?);
        }
        Ok(gatherings.into_iter().map(|gathering| gathering.found).collect())
    }

    /// What the device is asked for, and where the host gathers its answers.
    fn plan(&self, view: &View, lineups: &[Lineup<D::Batch>]) -> Result<(TileReduction, Gathering)> {
        // One unit for both scales keeps a product of two within f32. Interference's sums square only one.
        let (extremes, [rows, columns]) = (self.extremes(), sides(lineups));
        let mut units = [extremes.units()[1]; 2];
        let (measure, kind) = match view {
            View::Sums(measure) => {
                if *measure == Measure::Interference {
                    self.measured.check()?;
                    units = extremes.units();
                }
                (*measure, Kind::Columns)
            }
            View::Totals(measure, grouping) => {
                if *measure == Measure::Interference {
                    extremes.check()?;
                }
                (*measure, Kind::Groups([rows.arrange(&grouping.groups[0]), columns.arrange(&grouping.groups[1])]))
            }
            View::Top(measure, count) => (*measure, Kind::Ranking(Keep::largest(*count, true)?)),
        };
        let of_set = |lineup: &Lineup<_>| Arc::from(scales(&lineup.arrange(&self.lengths[lineup.set]), measure, units));
        let scales: Vec<_> = lineups.iter().map(of_set).collect();
        let gathering = Gathering { measure, units, found: view.nothing(&self.lengths)? };
        Ok((TileReduction { scales: sides(&scales).map(Arc::clone), kind }, gathering))
    }

    fn read_heaps(
        &self,
        keep: Keep,
        heaps: &[D::Batch],
        ranking: &TileReduction,
        lineups: &[Lineup<D::Batch>],
    ) -> Result<Vec<Vec<Neighbour>>> {
        let [trained_at, felt_at] = sides(lineups);
        let neighbour = |(place, value): (usize, f32)| Neighbour {
            point: felt_at.point(place),
            cosine: f64::from(value) / f64::from(ranking.scales[1][place].felt),
        };
        let mut tops = vec![Vec::new(); trained_at.len()];
        for (slot, heaps) in zip(&trained_at.slots, heaps) {
            for (place, heap) in zip(slot.places.clone(), self.device.read(heaps, 0..keep.rows())?.rows()) {
                tops[trained_at.point(place)] = keep.ranking(heap).into_iter().map(neighbour).collect();
            }
        }
        Ok(tops)
    }
}

impl Gathering {
    fn add<B>(&mut self, part: Part, lineups: &[Lineup<B>], lengths: &[Vec<f64>]) {
        let (measure, [trained_unit, felt_unit]) = (self.measure, self.units);
        let restore = measure.value(1.0, felt_unit, felt_unit);
        match (part, &mut self.found) {
            (Part::Columns { side, first, sums }, Found::Sums(all)) => {
                let lineup = sides(lineups)[side];
                for (place, found) in zip(first.., sums) {
                    // The device has applied the other points' scales. These are the column's own.
                    let length = lengths[lineup.set][lineup.point(place)];
                    let trained = measure.scale(length / felt_unit)[0] * restore;
                    let felt = measure.scale(length / trained_unit)[1] * restore;
                    all[lineup.set][lineup.point(place)] += Sums {
                        caused: f64::from(found.caused) * trained * trained,
                        absolute: f64::from(found.absolute) * trained,
                        received: f64::from(found.received) * felt * felt,
                    };
                }
            }
            (Part::Groups { rows, columns, sums }, Found::Totals(totals)) => {
                let (width, count, first) = (totals.ncols(), columns.numbers.len(), columns.numbers[0]);
                let is_one_run = columns.numbers[count - 1] == first + count - 1;
                for (&row, sums) in zip(&rows.numbers, memory::values(&sums).chunks(count)) {
                    let totals = &mut memory::values_mut(totals)[row * width..][..width];
                    let restored = sums.iter().map(|&sum| f64::from(sum) * restore);
                    if is_one_run {
                        zip(&mut totals[first..], restored).for_each(|(total, sum)| *total += sum);
                    } else {
                        zip(&columns.numbers, restored).for_each(|(&column, sum)| totals[column] += sum);
                    }
                }
            }
            _ => unreachable!("each patch is of its view's kind"),
        }
    }
}

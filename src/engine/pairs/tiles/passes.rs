//! The order in which a pass goes through its tiles.
//!
//! Making a large network's factors again can cost far more than a tile. So a pass holds a band of rows, and takes each
//! batch of columns past all of it.

use std::iter::zip;
use std::ops::Range;

use super::batches::{Lineup, Tiles};
use crate::compile::factors::Expansion;
use crate::device::Device;
use crate::device::pair::{Pair, Place, Side};
use crate::engine::pairs::job::sides;
use crate::error::{Error, Result, ensure};
use crate::ranges::pieces;

/// The most pairs in a job. Two cores take over an hour for them, even on the smallest network.
const MAX_PAIRS: f64 = 1e14;

/// The rows of a pass, or its columns.
pub(super) enum Edge<'s, B> {
    Whole(&'s Lineup<B>),
    /// Some of a set's points. They are numbered by their places in the list.
    Picked {
        set: usize,
        points: &'s [usize],
    },
}

impl<D: Device> Tiles<'_, D> {
    /// A pass over all the tiles. Of a set against itself, it has only those on and above the diagonal.
    pub(super) fn pass<'s>(
        &'s self,
        lineups: &'s [Lineup<D::Batch>],
    ) -> Result<impl Iterator<Item = Result<Pair<'s, D::Batch>>>> {
        let [rows, columns] = sides(lineups);
        self.begin(rows.len(), columns.len())?;
        Ok(self.watched(self.tiles(Edge::Whole(rows), (lineups.len() > 1).then_some(Edge::Whole(columns)))))
    }

    /// Each batch of rows with each batch of columns. Without columns, the rows go with themselves.
    pub(super) fn tiles<'s>(
        &'s self,
        rows: Edge<'s, D::Batch>,
        columns: Option<Edge<'s, D::Batch>>,
    ) -> impl Iterator<Item = Result<Pair<'s, D::Batch>>> {
        let (is_one_set, width) = (columns.is_none(), self.kept_batches(columns.as_ref().unwrap_or(&rows)).len());
        let places = self.bands(&rows).into_iter().flat_map(move |band| {
            let first_column = if is_one_set { band.start } else { 0 };
            (first_column..width).flat_map(move |column| {
                let (band, end) = (band.clone(), if is_one_set { band.end.min(column + 1) } else { band.end });
                (band.start..end).map(move |row| (band.clone(), row, column))
            })
        });

        let (mut held, mut first_held, mut passing) = (Vec::new(), 0, None);
        places.map(move |(band, row, column)| {
            // What is no longer needed goes before anything new is made.
            if band.start != first_held {
                (held, first_held) = (Vec::new(), band.start);
            }
            if row == band.start {
                passing = None;
            }
            let is_in_band = is_one_set && band.contains(&column);
            while band.start + held.len() <= if is_in_band { column } else { row } {
                held.push(self.batch_of(&rows, band.start + held.len())?);
            }
            let along = match passing.take() {
                Some(side) => side,
                None if is_in_band => held[column - band.start].clone(),
                None => self.batch_of(columns.as_ref().unwrap_or(&rows), column)?,
            };
            let place = match is_one_set {
                true if row == column => Place::Diagonal,
                true => Place::Above,
                false => Place::Across,
            };
            self.pair([held[row - band.start].clone(), passing.insert(along).clone()], place)
        })
    }

    /// Runs of the rows' batches. Those that are kept take no further room.
    fn bands(&self, rows: &Edge<D::Batch>) -> Vec<Range<usize>> {
        let (mut bands, mut made) = (Vec::<Range<usize>>::new(), 0);
        for (batch, is_kept) in self.kept_batches(rows).into_iter().enumerate() {
            made += usize::from(!is_kept);
            match bands.last_mut() {
                Some(band) if made <= self.band => band.end += 1,
                _ => {
                    bands.push(batch..batch + 1);
                    made = usize::from(!is_kept);
                }
            }
        }
        bands
    }

    /// For each of an edge's batches, whether it is kept.
    fn kept_batches(&self, edge: &Edge<D::Batch>) -> Vec<bool> {
        match edge {
            Edge::Whole(lineup) => lineup.slots.iter().map(|slot| slot.kept.is_some()).collect(),
            Edge::Picked { points, .. } => pieces(0..points.len(), self.size).map(|_| false).collect(),
        }
    }

    fn batch_of(&self, edge: &Edge<D::Batch>, batch: usize) -> Result<Side<D::Batch>> {
        match *edge {
            Edge::Whole(lineup) => self.side(lineup, &lineup.slots[batch]),
            Edge::Picked { set, points } => {
                let places = pieces(0..points.len(), self.size).nth(batch).expect("the edge has this batch");
                Ok(Side::new(self.pick(set, &points[places.clone()])?, places))
            }
        }
    }

    /// The slices of the gradients that are not kept are written out here, and go into the pair's earlier cosines.
    pub(super) fn pair(&self, sides: [Side<D::Batch>; 2], place: Place) -> Result<Pair<'_, D::Batch>> {
        let (accuracy, mut earlier) = (self.accuracy, None);
        for (Expansion { blocks, .. }, prepared) in zip(&self.factors.expansions, &*self.loaded.expansions) {
            self.job.watch.check()?;
            let expand = |side: &Side<_>| {
                Ok::<_, Error>(Side::new(self.device.run(prepared, &[&*side.batch])?, side.points.clone()))
            };
            let rows = expand(&sides[0])?;
            let columns = if place == Place::Diagonal { rows.clone() } else { expand(&sides[1])? };
            earlier =
                Some(self.device.cosines(&mut Pair { blocks, accuracy, sides: [rows, columns], place, earlier })?);
        }
        Ok(Pair { blocks: &self.factors.blocks, accuracy, sides, place, earlier })
    }

    /// The same pairs. Each counts as done once the device asks for the next, and there the job can be cancelled.
    pub(super) fn watched<'s>(
        &'s self,
        mut pairs: impl Iterator<Item = Result<Pair<'s, D::Batch>>>,
    ) -> impl Iterator<Item = Result<Pair<'s, D::Batch>>> {
        let mut done = 0;
        std::iter::from_fn(move || {
            if let Err(cancelled) = self.job.watch.advance(std::mem::take(&mut done)) {
                return Some(Err(cancelled));
            }
            Some(pairs.next()?.inspect(|Pair { sides: [rows, columns], place, .. }| {
                done = rows.points.len() * columns.points.len() * if *place == Place::Above { 2 } else { 1 };
            }))
        })
    }

    /// Starts a pass over so many rows and columns, unless it is too long.
    pub(super) fn begin(&self, rows: usize, columns: usize) -> Result<()> {
        let is_possible = rows as f64 * columns as f64 <= MAX_PAIRS;
        ensure!(
            is_possible,
            "{rows} × {columns} pairs are past the limit of {MAX_PAIRS:e}; use a sample of the points"
        );
        self.job.watch.begin("pairs", rows * columns);
        Ok(())
    }
}

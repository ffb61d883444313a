//! Reduces a pass's tiles where they lie. The answers add up on the GPU, and come back once.

use std::collections::BTreeMap;
use std::iter::zip;

use super::gather::Rows;
use super::gram::{Gram, Region, Tile, scale_rows};
use super::totals::{Lists, Totals};
use crate::device::gpu::batch::Batch;
use crate::device::gpu::pool::Buffer;
use crate::device::gpu::queue::Queue;
use crate::device::gpu::variants::Choice;
use crate::device::keep::Keep;
use crate::device::pair::{Pair, Pass, Place};
use crate::device::pending::Pending;
use crate::device::reduction::{Kind, Reduced, Reduction, Sums};
use crate::error::Result;

/// A batch's set, and its first point.
type Name = (usize, usize);

/// What the GPU holds for one reduction, while the tiles are added to it.
struct Tally<'a> {
    queue: &'a Queue,
    reduction: &'a Reduction,
    /// Each batch's scales and groups. They are uploaded for its first tile.
    about: BTreeMap<Name, (Buffer, Option<Lists>)>,
    /// The sums or the heaps of each batch that is served.
    kept: BTreeMap<Name, Batch>,
    totals: Option<Totals>,
}

pub(in crate::device::gpu) fn reduce(
    queue: &Queue,
    choice: Choice,
    pass: Pass<Batch>,
    reductions: &[Reduction],
) -> Result<Vec<Reduced>> {
    let mut tallies: Vec<_> = reductions.iter().map(|reduction| Tally::new(queue, reduction)).collect();
    let mut gram = None;
    for pair in pass {
        // Each tile is started when the next is known, so that the last goes together with the downloads.
        if gram.is_some() {
            queue.submit()?;
        }
        let pair = pair?;
        let gram = gram.get_or_insert_with(|| Gram::new(queue, choice, pair.blocks, pair.accuracy));
        let is_mirrored = tallies.iter().any(|tally| tally.uses(pair.place, 1));
        let tile = gram.tile(&Region::whole(&pair), is_mirrored);
        tallies.iter_mut().try_for_each(|tally| tally.add(&pair, &tile))?;
    }
    let answers: Vec<_> = tallies.into_iter().map(Tally::download).collect();
    answers.into_iter().map(Pending::wait).collect()
}

/// Of a ranking, or else of the sums. Both start from zeros.
fn rows_kept(keep: Option<Keep>) -> usize {
    keep.map_or(3, Keep::rows)
}

impl<'a> Tally<'a> {
    fn new(queue: &'a Queue, reduction: &'a Reduction) -> Self {
        let totals = match reduction.kind {
            Kind::Totals { shape, unit, .. } => Some(Totals::new(queue, shape, unit)),
            _ => None,
        };
        Self { queue, reduction, about: BTreeMap::new(), kept: BTreeMap::new(), totals }
    }

    fn keep(&self) -> Option<Keep> {
        if let Kind::Ranking(keep) = self.reduction.kind { Some(keep) } else { None }
    }

    /// Whether it needs the image whose rows belong to this side.
    fn uses(&self, place: Place, row_side: usize) -> bool {
        let served = if self.totals.is_some() { 1 - row_side } else { row_side };
        self.reduction.serves(place, served) && (row_side == 0 || place != Place::Diagonal)
    }

    fn add(&mut self, pair: &Pair<Batch>, tile: &Tile) -> Result<()> {
        let (queue, reduction, keep) = (self.queue, self.reduction, self.keep());
        let names = [0, 1].map(|side| (pair.set(side), pair.sides[side].points.start));
        for (name, side) in zip(names, &pair.sides) {
            self.about.entry(name).or_insert_with(|| {
                let scales = scale_rows(&reduction.scales[name.0][side.points.clone()], side.batch.stride);
                (
                    queue.upload(&scales),
                    reduction.groups(name.0, side.points.clone()).map(|groups| Lists::new(queue, groups)),
                )
            });
        }
        for [rows, columns] in [[0, 1], [1, 0]] {
            if !self.uses(pair.place, rows) {
                continue;
            }
            let (image, own) = (tile.image(rows), &pair.sides[rows].points);
            match (&mut self.totals, &self.about[&names[rows]], &self.about[&names[columns]]) {
                (Some(totals), (row_scales, Some(rows)), (column_scales, Some(columns))) => {
                    totals.add(image, (rows, row_scales), (columns, column_scales))?;
                }
                (_, _, (scales, _)) => {
                    let kept =
                        self.kept.entry(names[rows]).or_insert_with(|| Batch::zeros(queue, own.len(), rows_kept(keep)));
                    let points = [own, &pair.sides[columns].points];
                    Rows { image, points, scales, without_own: false }.gather(queue, keep, kept);
                }
            }
        }
        Ok(())
    }

    /// Records the copies to the host.
    fn download(self) -> Pending<Reduced> {
        let (keep, mut sums) = (self.keep(), self.reduction.no_sums());
        if let Some(totals) = self.totals.map(Totals::download) {
            return Pending::new(|| totals().map(Reduced::Totals));
        }
        let rows = 0..rows_kept(keep);
        let kept: Vec<_> =
            self.kept.iter().map(|(&name, kept)| (name, kept.download(self.queue, rows.clone()))).collect();
        Pending::new(move || {
            if keep.is_some() {
                return kept.into_iter().map(|(_, heaps)| heaps.wait()).collect::<Result<_>>().map(Reduced::Ranking);
            }
            for ((set, first), found) in kept {
                for (sums, found) in zip(&mut sums[set][first..], found.wait()?.rows()) {
                    *sums += Sums { caused: found[0], absolute: found[1], received: found[2] };
                }
            }
            Ok(Reduced::Sums(sums))
        })
    }
}

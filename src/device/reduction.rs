//! What a device makes of a pass over the pairs, without handing any tile over.
//!
//! A reduction serves the points of one side of a tile at a time, with sums or maxima over the other
//! side. The points are those of the pass, in its order, and are numbered within their sets.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use ndarray::Array2;

use super::keep::Keep;
use super::pair::{Place, Scale};

/// One thing that is wanted of every tile.
pub(crate) struct Reduction {
    /// For each side, the scales of all the points of its set.
    pub scales: [Arc<[Scale]>; 2],
    pub kind: Kind,
}

pub(crate) enum Kind {
    /// Each point's sums over the other side.
    Sums,
    /// The sum of the scaled cosines, times `unit`, over each group of rows and each group of columns.
    /// For each side, `groups` has the group of every point of its set, and `shape` their number.
    Totals { groups: [Vec<usize>; 2], shape: [usize; 2], unit: f64 },
    /// For each point trained at, the cosines times the other points' `felt` scales that rank highest.
    /// Only those that score above 0 are sure to be found.
    Ranking(Keep),
}

/// The answer to the [`Kind`] of the same name.
pub(crate) enum Reduced {
    /// For each set. A second set that does not exist has zeros.
    Sums([Vec<Sums>; 2]),
    Totals(Array2<f64>),
    /// The heaps of run after run of the points, one to a row.
    Ranking(Vec<Array2<f32>>),
}

impl Reduction {
    /// Whether it serves the points of this side of a pair. Totals count as serving their columns.
    pub fn serves(&self, place: Place, side: usize) -> bool {
        match self.kind {
            _ if place != Place::Across => true,
            Kind::Sums => true,
            Kind::Totals { .. } => side == 1,
            Kind::Ranking(_) => side == 0,
        }
    }

    /// The groups of a run of one side's points, if it has any.
    pub fn groups(&self, side: usize, points: Range<usize>) -> Option<Groups> {
        let Kind::Totals { groups, .. } = &self.kind else { return None };
        Some(Groups::of(&groups[side][points]))
    }

    /// Every point's sums before any tile.
    pub fn no_sums(&self) -> [Vec<Sums>; 2] {
        self.scales.each_ref().map(|scales| vec![Sums::default(); scales.len()])
    }
}

/// One point's sums over its pairs. From a device, C is a pair's cosine and the scales are the other point's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sums<T = f64> {
    /// Σ (C × felt)², which becomes ΣI² where the point is trained at.
    pub caused: T,
    /// Σ |C × felt|, which becomes Σ|I| there.
    pub absolute: T,
    /// Σ (C × trained)², which becomes ΣI² where the point is felt at.
    pub received: T,
}

impl<T: Into<f64>> AddAssign<Sums<T>> for Sums {
    fn add_assign(&mut self, other: Sums<T>) {
        self.caused += other.caused.into();
        self.absolute += other.absolute.into();
        self.received += other.received.into();
    }
}

/// A run of points, sorted into the groups that they belong to, such as pixels or classes.
pub(crate) struct Groups {
    /// The groups that have a member here, in rising order.
    pub numbers: Vec<usize>,
    /// The points, counted from the start of the run, group after group.
    pub members: Vec<u32>,
    /// Where each group starts among the members, and where the last ends.
    pub edges: Vec<u32>,
}

impl Groups {
    pub fn of(group_of: &[usize]) -> Self {
        let group = |member: &u32| group_of[*member as usize];
        let mut members: Vec<_> = (0..group_of.len() as u32).collect();
        members.sort_by_key(group);
        let (mut numbers, mut edges) = (Vec::new(), vec![0]);
        for own in members.chunk_by(|a, b| group(a) == group(b)) {
            numbers.push(group(&own[0]));
            edges.push(edges[edges.len() - 1] + own.len() as u32);
        }
        Self { numbers, members, edges }
    }

    /// The members of the group at this place in `numbers`.
    #[inline(always)]
    pub fn members_of(&self, place: usize) -> impl Iterator<Item = usize> {
        self.members[self.edges[place] as usize..self.edges[place + 1] as usize].iter().map(|&member| member as usize)
    }
}

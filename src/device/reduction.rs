//! What a device makes of a tile of cosines without handing the tile over.
//!
//! Reductions go down a tile's columns. So that the rows' points are served too, each is also applied
//! to the tile's mirror image. An image is named by the side of the pair that its rows belong to.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;

use super::keep::Keep;
use super::pair::{Place, Scale};

/// One thing that is wanted of every tile.
pub(crate) struct TileReduction {
    /// For each side, the scales of all the points of its set.
    pub scales: [Arc<[Scale]>; 2],
    pub kind: Kind,
}

pub(crate) enum Kind {
    /// A [`Part::Columns`] for each image.
    Columns,
    /// A [`Part::Groups`]. For each side, this has the group of every point of its set.
    Groups([Vec<usize>; 2]),
    /// For each point trained at, the largest cosines times the other points' `felt` scales. They stay in heaps on the device.
    Ranking(Keep),
}

impl TileReduction {
    /// Whether it is applied to the image whose rows belong to this side.
    pub fn covers(&self, place: Place, row_side: usize) -> bool {
        match self.kind {
            _ if place != Place::Across => true,
            Kind::Columns => true,
            Kind::Groups(_) => row_side == 0,
            Kind::Ranking(_) => row_side == 1,
        }
    }

    /// The groups of a run of one side's points, if it has any.
    pub fn groups(&self, side: usize, points: Range<usize>) -> Option<Arc<Groups>> {
        let Kind::Groups(groups) = &self.kind else { return None };
        Some(Arc::new(Groups::of(&groups[side][points])))
    }
}

/// Which of a pair's heaps belong to the columns of the image whose rows belong to this side.
pub(crate) fn heap_of(place: Place, row_side: usize) -> usize {
    usize::from(place == Place::Above && row_side == 0)
}

/// What one reduction leaves of one image of a tile.
pub(crate) struct Patch {
    /// The reduction's place in the list.
    pub reduction: usize,
    pub part: Part,
}

pub(crate) enum Part {
    /// For each column, sums down its rows. The columns are the `side`'s points from `first` on.
    Columns { side: usize, first: usize, sums: Vec<ColumnSums> },
    /// The sums of the scaled cosines over each group of rows and each group of columns.
    Groups { rows: Arc<Groups>, columns: Arc<Groups>, sums: Array2<f32> },
}

/// Sums over a column of cosines C, with the scales of the rows' points.
#[derive(Clone, Copy)]
pub(crate) struct ColumnSums {
    /// Σ (C × felt)².
    pub caused: f32,
    /// Σ |C × felt|.
    pub absolute: f32,
    /// Σ (C × trained)².
    pub received: f32,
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

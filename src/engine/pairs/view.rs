//! What can be asked of a pass over the pairs, other than the matrix, and what it finds.
//!
//! Every view leaves out each point's pair with itself, whose value is known exactly.

use ndarray::{Array1, Array2};

use super::measure::Measure;
pub(crate) use crate::device::reduction::Sums;
use crate::error::Result;
use crate::memory;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum View {
    /// Each point's sums of the measure over the other side's points.
    Sums(Measure),
    /// The measure's sum over each group of rows and each group of columns.
    Totals(Measure, Grouping),
    /// For each point trained at, so many others with the measure's largest sizes.
    Top(Measure, usize),
    /// For each point trained at, so many others with the largest cosines, of those above 0.
    Nearest(usize),
}

/// Puts the points into groups, such as a picture's pixels or classes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grouping {
    /// The group of each point trained at, and then of each point felt at.
    pub groups: [Vec<usize>; 2],
    /// The number of groups on each side.
    pub shape: [usize; 2],
}

/// The answer to the [`View`] of the same name.
pub(crate) enum Found {
    /// For each set, each point's.
    Sums(Vec<Vec<Sums>>),
    Totals(Array2<f64>),
    /// Of either ranking. The largest come first.
    Top(Vec<Vec<Neighbour>>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neighbour {
    pub point: usize,
    pub cosine: f64,
}

impl Grouping {
    /// The number of points in each group, on each side.
    pub fn sizes(&self) -> [Array1<f64>; 2] {
        [0, 1].map(|side| {
            let mut sizes = Array1::zeros(self.shape[side]);
            self.groups[side].iter().for_each(|&group| sizes[group] += 1.0);
            sizes
        })
    }
}

impl View {
    pub fn measure(&self) -> Measure {
        match *self {
            Self::Sums(measure) | Self::Totals(measure, _) | Self::Top(measure, _) => measure,
            Self::Nearest(_) => Measure::Cosine,
        }
    }

    /// What is found before any pair has been seen. There is a length for each point of each set.
    pub fn nothing(&self, lengths: &[Vec<f64>]) -> Result<Found> {
        Ok(match self {
            Self::Sums(_) => Found::Sums(lengths.iter().map(|set| vec![Sums::default(); set.len()]).collect()),
            Self::Totals(_, Grouping { shape, .. }) => Found::Totals(memory::matrix(shape[0], shape[1])?),
            Self::Top(..) | Self::Nearest(_) => Found::Top(vec![Vec::new(); lengths[0].len()]),
        })
    }

    /// About the memory that it takes, together with its answer, for so many points.
    pub fn bytes(&self, points: usize) -> usize {
        match self {
            Self::Sums(_) => points * size_of::<Sums>(),
            Self::Totals(_, Grouping { shape, .. }) => (2 * points + shape[0] * shape[1]) * size_of::<f64>(),
            Self::Top(_, count) | Self::Nearest(count) => points * (count + 2) * size_of::<Neighbour>(),
        }
    }
}

impl Found {
    pub fn sums(&self) -> &[Vec<Sums>] {
        let Self::Sums(sums) = self else { unreachable!("the view was of another kind") };
        sums
    }

    pub fn totals(&self) -> &Array2<f64> {
        let Self::Totals(totals) = self else { unreachable!("the view was of another kind") };
        totals
    }

    pub fn top(&self) -> &[Vec<Neighbour>] {
        let Self::Top(top) = self else { unreachable!("the view was of another kind") };
        top
    }
}

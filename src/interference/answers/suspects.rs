//! Wrong labels: each point's nearest others vote on its class.
//!
//! Nearness is the cosine between the gradients of the outputs. The labels play no part in those, so the vote still
//! works after a network has memorized the wrong ones, when their losses no longer stand out.

use std::iter::zip;

use rayon::prelude::*;

use crate::engine::pairs::view::{Neighbour, View};
use crate::error::{Result, ensure};
use crate::interference::map::Map;
use crate::labels::Labels;
use crate::network::{Outputs, Selection};

/// The others that vote on a point.
const VOTERS: usize = 20;

/// The fewest points whose votes are worth handing to another thread.
const POINTS_IN_A_TASK: usize = 1024;

/// What a point's nearest others say of its label. Each one's vote counts as much as its cosine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspect {
    /// The class with the most votes, which may be the point's own.
    pub suggested: usize,
    /// The share of the votes that are against its own class.
    pub score: f64,
}

/// A vote that is about to be taken.
pub(in crate::interference) struct Vote<'a> {
    labels: &'a Labels,
    /// Whether the map's own gradients serve.
    is_on_own_gradients: bool,
}

impl<'a> Vote<'a> {
    pub fn new(map: &Map, labels: &'a Labels) -> Result<Self> {
        let (given, points) = (labels.of_points.len(), map.dim().0 / map.rows_per_point());
        ensure!(map.is_one_set(), "suspects are found among one set of points, with none to compare against");
        ensure!(given == points, "there are {given} labels for {points} points");
        // The gradient of a loss follows the point's label. So does that of its largest output, once the label is learned.
        let Selection { outputs, targets, .. } = &map.selection;
        Ok(Self { labels, is_on_own_gradients: targets.is_none() && matches!(outputs, Outputs::All | Outputs::One(_)) })
    }

    /// What the map's pass must find for it.
    pub fn view(&self) -> Option<View> {
        self.is_on_own_gradients.then_some(View::Nearest(VOTERS))
    }

    /// From the answer to that view. With none, it takes the first output's gradients, which do as well as all outputs'.
    pub fn count(&self, map: &Map, nearest: Option<&[Vec<Neighbour>]>) -> Result<Vec<Suspect>> {
        let Some(nearest) = nearest else {
            let selection = Selection { outputs: Outputs::One(0), targets: None, ..map.selection.clone() };
            return map.with_selection(&selection)?.suspects(self.labels);
        };
        let of_points = nearest.par_iter().zip(&self.labels.of_points).with_min_len(POINTS_IN_A_TASK);
        Ok(of_points.map(|(voters, &own)| self.of_point(own, voters)).collect())
    }

    fn of_point(&self, own: usize, voters: &[Neighbour]) -> Suspect {
        let classes = Vec::from_iter(voters.iter().map(|voter| self.labels.of_points[voter.point]));
        let votes = |counts: &dyn Fn(usize) -> bool| {
            zip(voters, &classes).filter(|(_, class)| counts(**class)).fold(0.0, |sum, (voter, _)| sum + voter.cosine)
        };
        let (mut suggested, mut most) = (own, votes(&|class| class == own));
        for &candidate in classes.iter().filter(|&&class| class != own) {
            let found = votes(&|class| class == candidate);
            if found > most {
                (suggested, most) = (candidate, found);
            }
        }
        Suspect { suggested, score: votes(&|class| class != own) / votes(&|_| true).max(f64::MIN_POSITIVE) }
    }
}

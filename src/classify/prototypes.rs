//! Classifiers that keep the training rows: the probabilistic neural network, and k nearest neighbours.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};
use serde::{Deserialize, Serialize};

use super::evaluation::Evaluation;
use super::options::ClassifierModel;
use super::problem::Problem;
use crate::engine::{Engine, Search};
use crate::error::{Result, ensure};
use crate::probabilities::softmax;

/// The numbers of neighbours that are tried.
const NEIGHBOURS: [usize; 9] = [1, 3, 5, 7, 10, 15, 20, 30, 50];

/// The smoothings that are tried, times the mean squared distance to the nearest other prototype.
const SMOOTHINGS: [f64; 12] = [0.125, 0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0];

/// How the prototypes decide.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vote {
    /// Each adds exp(−this × squared distance) to its class.
    Smoothing(f64),
    /// Each of so many nearest adds to its class.
    Neighbours(usize),
}

impl Vote {
    pub(crate) fn check(self) -> Result<Self> {
        match self {
            Self::Smoothing(s) => {
                ensure!((1e-20..1e20).contains(&s), "the smoothing is {s}, and must be from 1e-20 to 1e20")
            }
            Self::Neighbours(k) => {
                ensure!((1..=1000).contains(&k), "the neighbours are {k}, and must be from 1 to 1000")
            }
        }
        Ok(self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Prototypes {
    /// Class by class.
    pub points: Array2<f64>,
    /// How many each class has, and what each of those counts for.
    pub counts: Vec<usize>,
    pub weights: Vec<f64>,
    pub vote: Vote,
}

impl Prototypes {
    /// These rows of the features, which it sorts by class. The vote is yet to be chosen.
    fn new(problem: &Problem, features: ArrayView2<f64>, rows: &mut [usize]) -> Self {
        rows.sort_by_key(|&row| problem.labels.of_points[row]);
        let (points, counts) = (features.select(Axis(0), rows), problem.labels_of(rows).counts());
        Self { points, counts, weights: problem.weights.clone(), vote: Vote::Neighbours(1) }
    }

    /// All the rows, with the vote that does best on those that are `held_out`, and how well that is.
    /// If none are given, each row is left out in turn.
    pub(super) fn train(
        problem: &Problem,
        model: &ClassifierModel,
        features: ArrayView2<f64>,
        held_out: Option<&[usize]>,
    ) -> Result<(Self, Evaluation)> {
        let (engine, mut kept) = (problem.engine, problem.rows_without(held_out.unwrap_or_default()));
        let prototypes = Self::new(problem, features, &mut kept);
        let (centred, judged) = (&prototypes.points, held_out.unwrap_or(&kept));
        let queries = features.select(Axis(0), judged);
        let search = Search { prototypes: centred.view(), queries: held_out.map(|_| queries.view()) };

        let (votes, nearest) = match *model {
            ClassifierModel::Pnn { smoothing: Some(given) } => (vec![Vote::Smoothing(given)], Vec::new()),
            ClassifierModel::Knn { neighbours } => {
                let counts = neighbours.map_or(NEIGHBOURS.to_vec(), |given| vec![given]);
                (
                    counts.iter().copied().map(Vote::Neighbours).collect(),
                    engine.nearest(search, counts[counts.len() - 1])?,
                )
            }
            _ => {
                let gaps = zip(queries.rows(), engine.nearest(search, 1)?)
                    .map(|(own, others)| (&own - &centred.row(others[0])).pow2().sum());
                // Rows that all have twins would otherwise ask for no smoothing at all.
                let gap = gaps.sum::<f64>().max(1e-3 * queries.pow2().sum()) / judged.len() as f64;
                (SMOOTHINGS.map(|multiple| Vote::Smoothing(multiple / gap)).to_vec(), Vec::new())
            }
        };
        engine.watch().begin("choosing the vote", votes.len());
        let mut trials = Vec::new();
        for vote in votes {
            let scores = match vote.check()? {
                Vote::Smoothing(smoothing) => prototypes.densities(engine, search, smoothing)?,
                Vote::Neighbours(count) => prototypes.tally(&nearest, count),
            };
            trials.push((vote, problem.evaluate(scores, judged)));
            engine.watch().advance(1)?;
        }
        let best =
            trials.into_iter().min_by(|a, b| a.1.curve.area().total_cmp(&b.1.curve.area())).expect("a vote is tried");
        Ok((Self { vote: best.0, ..Self::new(problem, features, &mut problem.rows_without(&[])) }, best.1))
    }

    pub(super) fn scores(&self, engine: &Engine, features: ArrayView2<f64>) -> Result<Array2<f64>> {
        let search = Search { prototypes: self.points.view(), queries: Some(features.view()) };
        match self.vote {
            Vote::Smoothing(smoothing) => self.densities(engine, search, smoothing),
            Vote::Neighbours(count) => Ok(self.tally(&engine.nearest(search, count)?, count)),
        }
    }

    fn groups(&self) -> Vec<Range<usize>> {
        self.counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end)).collect()
    }

    fn densities(&self, engine: &Engine, search: Search, smoothing: f64) -> Result<Array2<f64>> {
        Ok(softmax(engine.log_densities(search, &self.groups(), smoothing)? + aview1(&self.weights).ln()))
    }

    /// Each class's share of the first `count` neighbours. A nearer one counts a little more, which settles ties.
    fn tally(&self, nearest: &[Vec<usize>], count: usize) -> Array2<f64> {
        let class_of: Vec<_> =
            self.groups().into_iter().enumerate().flat_map(|(class, rows)| rows.map(move |_| class)).collect();
        let nearness = Array1::from_shape_fn(count, |rank| 1.0 + 1e-3 / (1.0 + rank as f64));
        let mut scores = Array2::<f64>::zeros((nearest.len(), self.counts.len()));
        for (mut scores, neighbours) in zip(scores.rows_mut(), nearest) {
            for (&neighbour, nearness) in zip(neighbours, &nearness) {
                scores[class_of[neighbour]] += self.weights[class_of[neighbour]] * nearness;
            }
            scores /= scores.sum().max(f64::MIN_POSITIVE);
        }
        scores
    }
}

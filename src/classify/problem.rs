//! The labelled rows that a classifier is to learn, and how they are divided: into folds, or into a sample and the rest.

use std::iter::zip;

use ndarray::Array2;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::effort::Effort;
use super::evaluation::{Evaluation, Predictions};
use super::options::class_weights;
use crate::engine::Engine;
use crate::labels::Labels;

/// The rows are dealt into this many folds, of which enough are used to hold out this many rows.
const FOLDS: usize = 5;
const HELD_OUT: usize = 1400;

/// The rows in a sample, and the fewest that it takes of a class that has so many.
const SAMPLE: usize = 10_000;
const SAMPLE_OF_CLASS: usize = 20;

/// Where there is a sample, one row in so many is held out for the classifier that learns the rest.
const HELD_OUT_OF_MANY: usize = 10;

/// What every part of training needs to know.
pub(super) struct Problem<'a> {
    pub engine: &'a Engine,
    pub effort: &'a Effort,
    pub labels: Labels,
    pub priors: Option<Vec<f64>>,
    /// What a member of each class counts for in training.
    pub weights: Vec<f64>,
    pub seed: u64,
}

/// Some of a large problem's rows, on which its features and its stages are chosen.
pub(super) struct Sample<'a> {
    pub rows: Vec<usize>,
    /// Those rows alone. Each class counts for as much as it does among all the rows.
    pub problem: Problem<'a>,
    /// Rows of the large problem that are not in the sample, and so can judge what was learned from it.
    pub held_out: Vec<usize>,
}

impl<'a> Problem<'a> {
    pub fn rows(&self) -> usize {
        self.labels.of_points.len()
    }

    /// All the rows but these.
    pub fn rows_without(&self, held_out: &[usize]) -> Vec<usize> {
        let mut is_kept = vec![true; self.rows()];
        held_out.iter().for_each(|&row| is_kept[row] = false);
        (0..self.rows()).filter(|&row| is_kept[row]).collect()
    }

    /// Of the scores of these rows.
    pub fn evaluate(&self, scores: Array2<f64>, rows: &[usize]) -> Evaluation {
        Evaluation::new(&Predictions::new(scores), &self.labels_of(rows), self.priors.as_deref())
    }

    pub fn labels_of(&self, rows: &[usize]) -> Labels {
        let of_points = rows.iter().map(|&row| self.labels.of_points[row]).collect();
        Labels { classes: self.labels.classes.clone(), of_points }
    }

    /// The rows that each network of a cross-validation holds out.
    pub fn folds(&self) -> Vec<Vec<usize>> {
        let (of_points, counts) = (&self.labels.of_points, self.labels.counts());
        // A class's only member is never held out.
        let dealt = self.shuffled_by_class((0..self.rows()).filter(|&row| counts[of_points[row]] > 1).collect());
        let folds = (FOLDS * HELD_OUT).div_ceil(dealt.len()).min(FOLDS).min(dealt.len());
        (0..folds).map(|fold| dealt[fold..].iter().copied().step_by(FOLDS).collect()).collect()
    }

    /// `None` unless there are over twice as many rows as a sample needs.
    pub fn sample(&self) -> Option<Sample<'a>> {
        let (of_points, counts) = (&self.labels.of_points, self.labels.counts());
        if self.rows() <= 2 * SAMPLE.max(SAMPLE_OF_CLASS * counts.len()) {
            return None;
        }
        let (mut rows, mut held_out) = (Vec::new(), Vec::new());
        let shuffled = self.shuffled_by_class((0..self.rows()).collect());
        for class in shuffled.chunk_by(|&a, &b| of_points[a] == of_points[b]) {
            let (apart, rest) = class.split_at(class.len() / HELD_OUT_OF_MANY);
            held_out.extend(apart);
            rows.extend(rest.iter().take((class.len() * SAMPLE / self.rows()).max(SAMPLE_OF_CLASS)));
        }

        // A rare class has more than its share of the sample, so each of its rows counts for less.
        let labels = self.labels_of(&rows);
        let shares = Vec::from_iter(counts.iter().map(|&count| count as f64 / self.rows() as f64));
        let weights = zip(&self.weights, class_weights(Some(&shares), &labels)).map(|(own, part)| own * part).collect();
        let priors = Some(self.priors.clone().unwrap_or(shares));
        Some(Sample { rows, problem: Problem { labels, priors, weights, ..*self }, held_out })
    }

    /// The rows class by class, and within a class in a random order.
    fn shuffled_by_class(&self, mut rows: Vec<usize>) -> Vec<usize> {
        rows.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(self.seed));
        rows.sort_by_key(|&row| self.labels.of_points[row]);
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    #[test]
    fn a_sample_keeps_rare_classes_and_their_weight() {
        let engine = Engine::new(Backend::Cpu).unwrap();
        let name = |row: usize| if row < 30 { "rare" } else { "usual" };
        let (labels, effort) = (Labels::new(&Vec::from_iter((0..100_000).map(name))), Effort::new(engine.watch()));
        let whole =
            Problem { engine: &engine, effort: &effort, labels, priors: None, weights: vec![5.0, 1.0], seed: 0 };
        let Sample { rows, problem, held_out } = whole.sample().unwrap();
        assert_eq!(whole.labels_of(&held_out).counts(), [3, 9997]);
        assert_eq!(problem.labels.counts(), [20, 9997]);
        assert_eq!(whole.rows_without(&[rows, held_out].concat()).len(), 100_000 - 10_000 - 10_017);
        let rare_to_usual = 20.0 * problem.weights[0] / (9997.0 * problem.weights[1]);
        assert!((rare_to_usual - 5.0 * 30.0 / 99_970.0).abs() < 1e-12);
        assert_eq!(problem.priors.unwrap(), [0.0003, 0.9997]);
    }
}

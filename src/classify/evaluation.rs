//! A classifier's answers, and how good they are.

use std::iter::zip;

use ndarray::{Array2, ArrayView1};
use serde::{Deserialize, Serialize};

use super::curve::{Answer, RejectCurve};
use super::options::class_weights;
use crate::labels::Labels;
use crate::probabilities::largest;

/// A classifier's answers for some rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Predictions {
    /// Each row's class, as a place among the classifier's.
    pub classes: Vec<usize>,
    /// The score of that class, from 0 to 1. For an unusual row it is that of a guess.
    pub confidences: Vec<f64>,
    /// A row for each, which adds up to 1.
    pub probabilities: Array2<f64>,
    /// The rows that lie far outside the training data.
    pub unusual: Vec<usize>,
}

impl Predictions {
    /// Whether each answer is withheld at a threshold. That for an unusual row always is.
    pub fn rejected(&self, threshold: f64) -> Vec<bool> {
        let mut rejected: Vec<_> = self.confidences.iter().map(|&confidence| confidence < threshold).collect();
        self.unusual.iter().for_each(|&row| rejected[row] = true);
        rejected
    }

    /// From each row's scores, which run from 0 to 1.
    pub(super) fn new(scores: Array2<f64>) -> Self {
        let best = |row: ArrayView1<f64>| {
            let class = largest(row);
            (class, row[class].clamp(0.0, 1.0))
        };
        let (classes, confidences) = scores.rows().into_iter().map(best).unzip();
        let mut probabilities = scores.mapv_into(|score| score.max(1e-300));
        probabilities.rows_mut().into_iter().for_each(|mut row| row *= row.sum().recip());
        Self { classes, confidences, probabilities, unusual: Vec::new() }
    }
}

/// How a classifier does on rows whose classes are known. Errors are shares, weighted by the priors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The number of rows.
    pub rows: usize,
    /// With every answer given.
    pub error: f64,
    /// With the least confident tenth withheld.
    pub error_at_10_percent_reject: f64,
    /// Of always answering the commonest class.
    pub majority_error: f64,
    /// The mean of the classes' own errors, which a neglected rare class raises.
    pub balanced_error: f64,
    /// Each class's figures.
    pub classes: Vec<ClassFigures>,
    /// The error at each threshold.
    pub curve: RejectCurve,
}

/// How one class fares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClassFigures {
    /// Its name.
    pub class: String,
    /// Its number of rows.
    pub rows: usize,
    /// The share of them that are answered rightly, if it has any.
    pub recall: Option<f64>,
    /// The share of the answers naming it that are right, if any do.
    pub precision: Option<f64>,
    /// The share of its rows among the least confident tenth of all.
    pub rejected: Option<f64>,
    /// How many of its rows are given each class: its row of the confusion matrix.
    pub answers: Vec<usize>,
}

impl Evaluation {
    pub(super) fn new(predictions: &Predictions, truth: &Labels, priors: Option<&[f64]>) -> Self {
        let (counts, weights) = (truth.counts(), class_weights(priors, truth));
        let rows = || zip(&truth.of_points, zip(&predictions.classes, &predictions.confidences));
        let answers = rows().map(|(&class, (&answer, &confidence))| Answer {
            confidence,
            wrong: answer != class,
            weight: weights[class],
        });
        let curve = RejectCurve::new(answers.collect());
        let threshold = curve.0.iter().rfind(|point| point.rejected <= 0.1 + 1e-9).map_or(0.0, |point| point.threshold);

        let (mut confusion, mut withheld) = (Array2::<usize>::zeros([counts.len(); 2]), vec![0; counts.len()]);
        for (&class, (&answer, &confidence)) in rows() {
            confusion[[class, answer]] += 1;
            withheld[class] += usize::from(confidence < threshold);
        }
        let share = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let figures = |(class, name): (usize, &String)| {
            let (right, named) = (confusion[[class, class]] as f64, zip(confusion.column(class), &weights));
            ClassFigures {
                class: name.clone(),
                rows: counts[class],
                recall: share(right, counts[class] as f64),
                precision: share(right * weights[class], named.map(|(&count, weight)| count as f64 * weight).sum()),
                rejected: share(withheld[class] as f64, counts[class] as f64),
                answers: confusion.row(class).to_vec(),
            }
        };
        let classes: Vec<_> = truth.classes.iter().enumerate().map(figures).collect();
        let recalls: Vec<_> = classes.iter().filter_map(|class| class.recall).collect();
        let masses = zip(&counts, &weights).map(|(&count, weight)| count as f64 * weight);
        Self {
            rows: truth.of_points.len(),
            error: curve.error_at(0.0),
            error_at_10_percent_reject: curve.error_at(0.1),
            majority_error: 1.0 - masses.clone().fold(0.0, f64::max) / masses.sum::<f64>(),
            balanced_error: 1.0 - recalls.iter().sum::<f64>() / recalls.len() as f64,
            classes,
            curve,
        }
    }
}

//! The error-reject curve: how the error falls as the least confident answers are withheld.

use serde::{Deserialize, Serialize};

/// One answer whose truth is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    pub confidence: f64,
    pub wrong: bool,
    pub weight: f64,
}

/// What one threshold does. Shares are weighted by the priors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operating {
    /// Answers of less confidence are withheld.
    pub threshold: f64,
    /// Their share of all.
    pub rejected: f64,
    /// The share of the other answers that are wrong.
    pub error: f64,
}

/// Every threshold's effect, from the lowest, which withholds nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RejectCurve(pub Vec<Operating>);

impl RejectCurve {
    pub(super) fn new(mut answers: Vec<Answer>) -> Self {
        answers.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        let (mut kept, mut wrong, mut points) = (0.0, 0.0, Vec::new());
        for equals in answers.chunk_by(|a, b| a.confidence == b.confidence) {
            for answer in equals {
                (kept, wrong) = (kept + answer.weight, wrong + answer.weight * f64::from(answer.wrong));
            }
            points.push((equals[0].confidence, kept, wrong));
        }
        let point = |(threshold, own, wrong): (f64, f64, f64)| Operating {
            threshold: if own == kept { 0.0 } else { threshold },
            rejected: 1.0 - own / kept,
            error: wrong / own,
        };
        Self(points.into_iter().rev().map(point).collect())
    }

    /// The error when this share is withheld. Among equally confident answers, chance decides which.
    pub fn error_at(&self, rejected: f64) -> f64 {
        let next = self.0.partition_point(|point| point.rejected <= rejected);
        let Some(before) = self.0.get(next.wrapping_sub(1)) else { return f64::NAN };
        let Some(after) = self.0.get(next) else { return before.error };
        let share = (rejected - before.rejected) / (after.rejected - before.rejected);
        let wrong = |point: &Operating| point.error * (1.0 - point.rejected);
        (wrong(before) * (1.0 - share) + wrong(after) * share) / (1.0 - rejected)
    }

    /// The threshold that withholds least while the error is at most this, if there is one.
    pub fn reaching(&self, error: f64) -> Option<Operating> {
        self.0.iter().copied().find(|point| point.error <= error)
    }

    /// The mean error while up to 30% is withheld. Validation compares curves by it.
    pub fn area(&self) -> f64 {
        (0..=30).map(|percent| self.error_at(f64::from(percent) / 100.0)).sum::<f64>() / 31.0
    }

    /// The curve with about a thousand of its points at most.
    pub(super) fn thinned(&self) -> Self {
        Self(self.0.iter().copied().step_by(self.0.len().div_ceil(1000).max(1)).collect())
    }
}

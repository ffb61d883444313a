//! The learning curve of a stream of any length, in constant memory.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::shares::Share;
use crate::cli::output::pictures::curves_panel;
use crate::plot::Figure;
use crate::plot::{Axis, Curve, Stroke};
use crate::{Learner, Result};

/// The past rows that are kept to be tested on.
const KEPT: usize = 256;

/// The most test rows behind one point of the curve.
const TESTED: usize = 1024;

/// At this many points, each two become one.
const POINTS: usize = 200;

/// Inputs, and targets. Those of a row that has none are NaN.
pub type Sample = (Vec<f64>, Vec<f64>);

pub fn has_targets((_, targets): &Sample) -> bool {
    !targets[0].is_nan()
}

/// Mean absolute errors after so many rows.
#[derive(Clone, Copy)]
struct Point {
    rows: u64,
    /// On each row since the last point, before it was learned.
    next: f64,
    /// On the test rows, or else on the kept past rows.
    whole: f64,
}

/// How far some predictions were from their targets.
#[derive(Clone, Copy, Default)]
pub struct Errors {
    pub mean_absolute: Option<f64>,
    pub share_of_variance: Option<f64>,
}

pub struct History {
    pub rows: u64,
    /// A fair sample of the rows so far.
    pub past: Vec<Sample>,
    test: Option<Vec<Sample>>,
    points: Vec<Point>,
    /// The rows between two points.
    interval: u64,
    /// The errors on the next row, summed since the last point and since the start.
    sums: [f64; 2],
    /// The last row's targets, and the summed errors of guessing that each row's are the same.
    last: Vec<f64>,
    last_sum: f64,
    /// The learner's and that guess's, from the second row on.
    shares: [Share; 2],
    rng: Xoshiro256PlusPlus,
}

fn error(outputs: &[f64], targets: &[f64]) -> f64 {
    outputs.iter().zip(targets).map(|(output, target)| (output - target).abs()).sum::<f64>() / targets.len() as f64
}

/// On up to `most` of the samples.
fn errors_on(learner: &mut Learner, samples: &[Sample], most: usize) -> Result<Errors> {
    let samples = samples.iter().step_by(samples.len().div_ceil(most).max(1));
    let (count, mut sum, mut share) = (samples.len(), 0.0, Share::default());
    for (x, y) in samples {
        let predicted = learner.predict(x)?;
        sum += error(predicted, y);
        share.add(predicted, y);
    }
    Ok(Errors { mean_absolute: (count > 0).then(|| sum / count as f64), share_of_variance: share.value() })
}

impl History {
    pub fn new(test: Option<Vec<Sample>>, seed: u64) -> Self {
        Self {
            rows: 0,
            past: Vec::new(),
            test,
            points: Vec::new(),
            interval: 1,
            sums: [0.0; 2],
            last: Vec::new(),
            last_sum: 0.0,
            shares: Default::default(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    /// Records a row that has just been learned, and what was predicted for it before.
    pub fn record(&mut self, learner: &mut Learner, sample: &Sample, predicted: &[f64]) -> Result<()> {
        self.rows += 1;
        self.sums = self.sums.map(|sum| sum + error(predicted, &sample.1));
        if self.rows > 1 {
            self.last_sum += error(&self.last, &sample.1);
            self.shares[0].add(predicted, &sample.1);
            self.shares[1].add(&self.last, &sample.1);
        }
        self.last.clone_from(&sample.1);
        if self.past.len() < KEPT {
            self.past.push(sample.clone());
        } else if let Some(slot) = self.past.get_mut(self.rng.random_range(0..self.rows) as usize) {
            slot.clone_from(sample);
        }
        if self.rows.is_multiple_of(self.interval) {
            let whole = errors_on(learner, self.test.as_ref().unwrap_or(&self.past), TESTED)?;
            self.points.push(Point {
                rows: self.rows,
                next: std::mem::take(&mut self.sums[0]) / self.interval as f64,
                whole: whole.mean_absolute.unwrap_or(0.0),
            });
        }
        if self.points.len() == POINTS {
            self.points =
                self.points.chunks(2).map(|two| Point { next: two[0].next.midpoint(two[1].next), ..two[1] }).collect();
            self.interval *= 2;
        }
        Ok(())
    }

    /// The errors on each next row, of repeating the last row's targets, on the kept past rows, and on the test rows.
    pub fn errors(&self, learner: &mut Learner) -> Result<[Errors; 4]> {
        let running = |sum: f64, rows: u64, share: &Share| Errors {
            mean_absolute: (rows > 0).then(|| sum / rows as f64),
            share_of_variance: share.value(),
        };
        Ok([
            running(self.sums[1], self.rows, &self.shares[0]),
            running(self.last_sum, self.rows.saturating_sub(1), &self.shares[1]),
            errors_on(learner, &self.past, usize::MAX)?,
            errors_on(learner, self.test.as_deref().unwrap_or_default(), usize::MAX)?,
        ])
    }

    pub fn figure(&self, subtitle: String) -> Figure {
        let line = |height: fn(&Point) -> f64| {
            self.points.iter().map(move |point| (point.rows as f64, height(point))).filter(|point| point.1 > 0.0)
        };
        let whole = if self.test.is_some() { "on the test rows" } else { "on a sample of past rows" };
        let curves = vec![
            Curve::new("on the next row, before it is learned", Stroke::Solid(0), line(|point| point.next)),
            Curve::new(whole, Stroke::Solid(3), line(|point| point.whole)),
        ];
        let panel = curves_panel(
            "Red far above blue is forgetting",
            Axis::linear("rows", 0.0..self.rows as f64),
            "mean absolute error",
            true,
            curves,
        );
        Figure { title: "Learning curve".into(), subtitle, rows: vec![vec![panel]], size: 760 }
    }
}

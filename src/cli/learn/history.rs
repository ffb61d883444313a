//! The learning curve of a stream of any length, in constant memory.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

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

/// Inputs, and targets.
pub type Sample = (Vec<f64>, Vec<f64>);

/// Mean absolute errors after so many rows.
#[derive(Clone, Copy)]
struct Point {
    rows: u64,
    /// On each row since the last point, before it was learned.
    next: f64,
    /// On the test rows, or else on the kept past rows.
    whole: f64,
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
    rng: Xoshiro256PlusPlus,
}

fn error(outputs: &[f64], targets: &[f64]) -> f64 {
    outputs.iter().zip(targets).map(|(output, target)| (output - target).abs()).sum::<f64>() / targets.len() as f64
}

fn mean_error(learner: &mut Learner, samples: &[Sample], most: usize) -> Result<f64> {
    let samples = samples.iter().step_by(samples.len().div_ceil(most).max(1));
    let count = samples.len() as f64;
    samples.map(|(x, y)| Ok(error(learner.predict(x)?, y) / count)).sum()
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
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    /// Records a row that has just been learned, and what was predicted for it before.
    pub fn record(&mut self, learner: &mut Learner, sample: &Sample, predicted: &[f64]) -> Result<()> {
        self.rows += 1;
        self.sums = self.sums.map(|sum| sum + error(predicted, &sample.1));
        if self.past.len() < KEPT {
            self.past.push(sample.clone());
        } else if let Some(slot) = self.past.get_mut(self.rng.random_range(0..self.rows) as usize) {
            slot.clone_from(sample);
        }
        if self.rows.is_multiple_of(self.interval) {
            let whole = mean_error(learner, self.test.as_ref().unwrap_or(&self.past), TESTED)?;
            self.points.push(Point {
                rows: self.rows,
                next: std::mem::take(&mut self.sums[0]) / self.interval as f64,
                whole,
            });
        }
        if self.points.len() == POINTS {
            self.points =
                self.points.chunks(2).map(|two| Point { next: two[0].next.midpoint(two[1].next), ..two[1] }).collect();
            self.interval *= 2;
        }
        Ok(())
    }

    /// The mean absolute errors: on each next row, on the kept past rows, and on the test rows.
    pub fn errors(&self, learner: &mut Learner) -> Result<(f64, f64, Option<f64>)> {
        let test = self.test.as_ref().map(|test| mean_error(learner, test, usize::MAX)).transpose()?;
        Ok((self.sums[1] / self.rows as f64, mean_error(learner, &self.past, usize::MAX)?, test))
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

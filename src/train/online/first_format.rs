//! Least interference as format version 1 saved it, when an anchor had an output but no target.

use std::iter::zip;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::anchors::{Anchors, Value};
use super::least::LeastInterference;
use super::options::ANCHORS;

/// The errors were not saved. Too high a guess at them would decay weights that so few anchors cannot restore.
const SPREAD: f64 = 0.02;

#[derive(Deserialize)]
pub(super) struct FirstFormat {
    anchors: FirstAnchors,
    /// Present if the units followed the stream.
    origin: Option<IgnoredAny>,
    bounds: Vec<Range<f64>>,
}

/// The vectors go anchor by anchor. One that is not in use has a count of 0.
#[derive(Deserialize)]
struct FirstAnchors {
    inputs: usize,
    outputs: usize,
    permanent: usize,
    points: Vec<f64>,
    values: Vec<f64>,
    counts: Vec<f64>,
    max_count: f64,
}

impl FirstFormat {
    /// Each anchor's output becomes its target. `None` if the sizes disagree.
    pub fn upgrade(self) -> Option<LeastInterference> {
        let FirstAnchors { inputs, outputs, permanent, points, values, counts, max_count } = self.anchors;
        let fits = |width: usize, all: &[f64]| !all.is_empty() && width.checked_mul(counts.len()) == Some(all.len());
        if !fits(inputs, &points) || !fits(outputs, &values) {
            return None;
        }
        let mut anchors = Anchors::new(inputs, outputs, counts.len() + ANCHORS, max_count);
        let earlier = zip(zip(points.chunks(inputs), values.chunks(outputs)), &counts).enumerate();
        for (index, ((x, outputs), &count)) in earlier.filter(|(_, (_, count))| **count > 0.0) {
            let values = outputs.iter().map(|&held| Value { target: held, held, spread: SPREAD });
            anchors.push(x, values, count, f64::INFINITY);
            anchors.permanent += usize::from(index < permanent && self.origin.is_none());
        }
        Some(LeastInterference::new(anchors, self.origin.map(|_| self.bounds), SPREAD))
    }
}

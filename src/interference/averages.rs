//! A measure's means over all pairs.

use std::ops::Range;

use ndarray::Array2;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::kept::Key;
use super::map::Map;
use super::moments;
use crate::engine::Measure;
use crate::engine::pairs::view::{Found, Grouping, Sums, View};
use crate::error::Result;

/// A measure's means over all pairs, each point with itself included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Averages {
    /// Which measure.
    pub measure: Measure,
    /// Its mean.
    pub mean: f64,
    /// The mean of its square.
    pub mean_squared: f64,
}

/// As `measure`, and then keys such as `mean_cosine` and `mean_squared_cosine`.
impl Serialize for Averages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, mut map) = (format!("{:?}", self.measure).to_lowercase(), serializer.serialize_map(Some(3))?);
        map.serialize_entry("measure", &name)?;
        map.serialize_entry(&format!("mean_{name}"), &self.mean)?;
        map.serialize_entry(&format!("mean_squared_{name}"), &self.mean_squared)?;
        map.end()
    }
}

impl Averages {
    /// What a pass must find for them: each point's sums, and the total over one group of all the points.
    pub(super) fn views(map: &Map, measure: Measure) -> [View; 2] {
        let (rows, columns) = map.dim();
        [
            View::Sums(measure),
            View::Totals(measure, Grouping { groups: [vec![0; rows], vec![0; columns]], shape: [1, 1] }),
        ]
    }

    /// From the answers to those views.
    pub(super) fn of(map: &Map, measure: Measure, sums: &Found, totals: &Found) -> Self {
        Self::with_diagonal(map, measure, totals.totals()[[0, 0]], &sums.sums()[0])
    }

    /// `total` and `sums` leave out each point's pair with itself.
    fn with_diagonal(map: &Map, measure: Measure, total: f64, sums: &[Sums]) -> Self {
        let (rows, columns) = map.dim();
        let pairs = rows as f64 * columns as f64;
        let own = || diagonal(map, measure);
        let squares = sums.iter().map(|sums| sums.caused).chain(own().map(|value| value * value));
        let mean_squared = squares.sum::<f64>() / pairs;
        let mean_squared = map.sketch().map_or(mean_squared, |sketch| sketch.mean_squared(measure, mean_squared));
        Self { measure, mean: (total + own().sum::<f64>()) / pairs, mean_squared }
    }
}

impl Map<'_> {
    /// The measure's means. With many points and few parameters, they take time linear in the points.
    pub fn averages(&self, measure: Measure) -> Result<Averages> {
        if !self.is_quicker_by_moments(measure) {
            let found = self.pass(Averages::views(self, measure).into(), None, None)?;
            return Ok(Averages::of(self, measure, &found[0], &found[1]));
        }
        let total = self.kept.get_or(Key::Total(measure), size_of::<f64>(), || {
            let lengths = self.gradient_norms();
            let scales = |points: Range<usize>, _: &Array2<f64>| {
                Array2::from_shape_fn((2, points.len()), |(side, index)| {
                    measure.scale(lengths[points.start + index])[side]
                })
            };
            let sums = self.run(|pairs| moments::combine(pairs, 2, scales))?;
            Ok(sums.row(0).dot(&sums.row(1)) - diagonal(self, measure).sum::<f64>())
        })?;
        Ok(Averages::with_diagonal(self, measure, *total, &self.sums_by_moments(measure)?))
    }
}

/// The measure of each point with itself, if both sides have the same points.
fn diagonal<'a>(map: &'a Map, measure: Measure) -> impl Iterator<Item = f64> + 'a {
    let lengths = if map.is_one_set() { map.gradient_norms() } else { &[] };
    lengths.iter().map(move |&length| measure.value(1.0, length, length))
}

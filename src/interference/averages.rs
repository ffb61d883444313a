//! A measure's means over all pairs.

use ndarray::{Array2, aview1};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Map;
use crate::engine::pairs::sides;
use crate::engine::{Measure, moments};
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

impl Map<'_> {
    /// The measure's means. With many points and few parameters, they take time linear in the points.
    pub fn averages(&self, measure: Measure) -> Result<Averages> {
        let lengths = self.pairs().lengths();
        let pairs = sides(lengths).map(|set| set.len() as f64).iter().product::<f64>();
        let (sum, squares) = if self.is_quicker_by_moments() {
            let scales =
                Array2::from_shape_fn((2, lengths[0].len()), |(side, point)| measure.scale(lengths[0][point])[side]);
            let weigh =
                |points: std::ops::Range<usize>, _: &Array2<f64>| scales.slice(ndarray::s![.., points]).to_owned();
            let totals = self.run(|pairs| moments::combine(pairs, 2, weigh))?;
            let rows = self.run(|pairs| moments::weighted_squares(pairs, &scales.row(1).pow2().to_vec()))?;
            (totals.row(0).dot(&totals.row(1)), aview1(&rows).dot(&scales.row(0).pow2()))
        } else {
            let reduced = self.run(|pairs| pairs.survey(measure, Some((measure, 1))))?;
            let mean = reduced.picture.map_or(f64::NAN, |pixel| pixel[[0, 0]]);
            (mean * pairs, reduced.sums[0].iter().map(|sums| sums.caused).sum())
        };
        let own = lengths[0].iter().map(|&length| measure.value(1.0, length, length).powi(2));
        let diagonal = if lengths.len() == 1 { own.sum() } else { 0.0 };
        Ok(Averages { measure, mean: sum / pairs, mean_squared: (squares + diagonal) / pairs })
    }
}

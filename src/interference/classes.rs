//! A measure's mean over each two classes of points.

use std::iter::zip;
use std::ops::Range;

use ndarray::{Array2, Axis};

use super::map::Map;
use super::moments;
use crate::engine::Measure;
use crate::engine::pairs::view::{Grouping, View};
use crate::error::{Result, ensure};
use crate::labels::Labels;

const MAX_CLASSES: usize = 500;

/// The class of each of a map's rows, and so of each column.
pub(super) struct Classes(Grouping);

impl Classes {
    pub fn new(map: &Map, labels: &Labels) -> Result<Self> {
        let (Labels { of_points, .. }, count) =
            (labels.of_rows(map.dim().0, map.rows_per_point())?, labels.classes.len());
        ensure!(map.is_one_set(), "averages by class need the same points on both sides");
        ensure!(count <= MAX_CLASSES, "there are {count} classes, and averages are taken of {MAX_CLASSES} at most");
        ensure!(of_points.iter().all(|&class| class < count), "a label is none of the {count} classes");
        Ok(Self(Grouping { groups: [of_points.clone(), of_points], shape: [count; 2] }))
    }

    pub fn view(&self, measure: Measure) -> View {
        View::Totals(measure, self.0.clone())
    }

    /// From the answer to that view. Where there is no pair, the mean is NaN.
    pub fn means(&self, totals: &Array2<f64>) -> Array2<f64> {
        let [counts, _] = self.0.sizes();
        let pairs = &counts.view().insert_axis(Axis(1)) * &counts - Array2::from_diag(&counts);
        (totals / pairs).mapv_into(|mean| if mean.is_finite() { mean } else { f64::NAN })
    }

    /// The same totals, as dot products of each class's summed gradients.
    fn totals_by_parameters(&self, map: &Map, measure: Measure) -> Result<Array2<f64>> {
        let (lengths, of_points, count) = (map.gradient_norms(), &self.0.groups[0], self.0.shape[0]);
        let sum_each_class = |side: usize| {
            let scales = |points: Range<usize>, _: &Array2<f64>| {
                let mut scales = Array2::zeros((count, points.len()));
                for (index, point) in points.enumerate() {
                    scales[[of_points[point], index]] = measure.scale(lengths[point])[side];
                }
                scales
            };
            map.run(|pairs| moments::combine(pairs, count, scales))
        };
        let mut totals = sum_each_class(0)?.dot(&sum_each_class(1)?.t());
        zip(of_points, lengths)
            .for_each(|(&class, &length)| totals[[class, class]] -= measure.value(1.0, length, length));
        Ok(totals)
    }
}

impl Map<'_> {
    /// The measure's mean over each two classes' pairs, without a point's own. Row = the class trained at.
    ///
    /// With many points and few parameters, it takes time linear in the points.
    pub fn class_averages(&self, measure: Measure, labels: &Labels) -> Result<Array2<f64>> {
        let classes = Classes::new(self, labels)?;
        if self.is_quicker_by_parameters(2 * labels.classes.len(), 1.0) {
            return Ok(classes.means(&classes.totals_by_parameters(self, measure)?));
        }
        Ok(classes.means(self.pass(vec![classes.view(measure)], None, None)?[0].totals()))
    }
}

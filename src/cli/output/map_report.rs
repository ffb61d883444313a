//! A map's summary, as `map` and `localization` print and write it.

use serde::Serialize;

use super::clock::Seconds;
use super::report::{figure, note, say};
use crate::plot::short;
use crate::{Averages, Report, Result};

/// A map's summary.json.
#[derive(Serialize)]
pub struct MapReport {
    #[serde(flatten)]
    pub map: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eigenvalues: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerReport>,
    pub seconds: Seconds,
}

/// One layer's part in a map.
#[derive(Serialize)]
pub struct LayerReport {
    pub name: String,
    pub parameters: usize,
    /// Of the kernel's trace.
    pub share: f64,
    /// If it alone were trained.
    pub localization: f64,
}

impl MapReport {
    pub fn new(map: Report, seconds: Seconds) -> Self {
        Self { map, eigenvalues: None, layers: Vec::new(), seconds }
    }

    pub fn print(&self) -> Result<()> {
        let (summary, norms) = (&self.map.summary, self.map.summary.squared_gradient_norm);
        let optional = |value: Option<f64>| value.filter(|value| !value.is_nan()).map(short);
        let against = self.map.against.map(|count| format!(" against {count}")).unwrap_or_default();
        let counts = [
            ("points", Some(format!("{}{against}", self.map.points))),
            ("parameters", Some(self.map.parameters.to_string())),
        ];
        let of_measure = match self.map.averages {
            Some(Averages { mean, mean_squared, .. }) => {
                vec![
                    (self.map.headline().0, Some(short(mean))),
                    ("  root mean square", Some(figure(mean_squared.sqrt()))),
                ]
            }
            None => vec![
                ("localization", Some(figure(summary.localization))),
                ("  at least, at most", summary.localization_interval.map(|ends| ends.map(short).join(", "))),
                ("  without the diagonal", optional(summary.localization_without_diagonal)),
                ("mean I²", optional(Some(summary.mean_squared_interference))),
                ("  for the median point", optional(Some(summary.median_point_mean_squared_interference))),
                (
                    "  share from the worst 1%",
                    optional(Some(100.0 * summary.worst_percent_share)).map(|share| share + "%"),
                ),
                ("mean |I|", optional(summary.mean_abs_interference)),
            ],
        };
        let of_gradients = [
            ("effective rank", optional(summary.effective_rank)),
            (
                "largest eigenvalues",
                self.eigenvalues
                    .as_ref()
                    .map(|values| Vec::from_iter(values.iter().take(5).copied().map(short)).join(", ")),
            ),
            ("|g|²: least, median, greatest", Some([norms.least, norms.median, norms.greatest].map(short).join(", "))),
            (
                "points with no gradient",
                (summary.zero_gradient_points > 0).then(|| summary.zero_gradient_points.to_string()),
            ),
            ("sketch's error in a cosine", optional(summary.sketch_error)),
            ("ran on", Some(format!("{} ({} s)", self.map.ran, short(self.seconds.compute)))),
        ];
        for (name, value) in counts.into_iter().chain(of_measure).chain(of_gradients) {
            value.map_or(Ok(()), |value| say!("{name:<31}{value}"))?;
        }
        if let Some(width) = self.layers.iter().map(|layer| layer.name.chars().count().max(5)).max() {
            say!("\n{:<width$} {:>11} {:>8} {:>13}", "layer", "parameters", "share", "localization")?;
            for LayerReport { name, parameters, share, localization } in &self.layers {
                say!("{name:<width$} {parameters:>11} {:>7.1}% {:>13}", 100.0 * share, short(*localization))?;
            }
        }
        self.warn();
        Ok(())
    }

    /// Says why there are fewer eigenvalues than were `wanted`, if there are.
    pub fn explain_spectrum(&self, wanted: Option<usize>) {
        let found = self.eigenvalues.as_ref().map_or(0, Vec::len);
        let noise = if self.map.summary.sketch_error.is_some() { "the sketch's noise" } else { "rounding" };
        if wanted.is_some_and(|wanted| found < wanted.min(self.map.points)) {
            note(format_args!(
                "only the {found} largest eigenvalues can be told from {noise}; the others are left out"
            ));
        }
    }

    pub fn warn(&self) {
        if self.map.averages.is_some() {
            return;
        }
        if self.map.summary.sketch_error.is_some() && self.map.summary.localization.is_nan() {
            note("the sketch's noise hides the mean of I², so only an interval is given; a larger --sketch narrows it");
        } else if !self.map.summary.mean_squared_interference.is_finite() {
            note(
                "the mean of I² is beyond float64, because some gradients are vanishingly small; cosines do not suffer from that",
            );
        } else if self.map.summary.is_dominated() {
            note(
                "a few points with small gradients dominate the mean of I²; read the median point's, or try --measure cosine",
            );
        }
    }
}

//! A map's summary, as `map` and `localization` print and write it.

use serde::Serialize;

use super::clock::Seconds;
use super::report::{note, say};
use crate::plot::{short, summary_lines};
use crate::{Ran, Report, Result};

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

    /// The two figures that are followed over a run's checkpoints.
    pub fn headlines(&self) -> [(&'static str, f64); 2] {
        [self.map.headline(), ("effective rank", self.map.summary.effective_rank.unwrap_or(f64::NAN))]
    }

    /// `more` lines go after its own figures.
    pub fn print(&self, more: Vec<(&'static str, String)>) -> Result<()> {
        let first_few = |values: &Vec<f64>| Vec::from_iter(values.iter().take(5).copied().map(short)).join(", ");
        let mut lines = summary_lines(&self.map);
        lines.extend(self.eigenvalues.as_ref().map(|values| ("largest eigenvalues", first_few(values))));
        lines.extend(more);
        lines.push(ran_on(&self.map.ran, &self.seconds));
        print_lines(&lines)?;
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

/// A summary's last line.
pub fn ran_on(ran: &Ran, seconds: &Seconds) -> (&'static str, String) {
    ("ran on", format!("{ran} ({} s)", short(seconds.compute)))
}

/// Each figure's name and text.
pub fn print_lines(lines: &[(&str, String)]) -> Result<()> {
    Ok(lines.iter().try_for_each(|(name, text)| say!("{name:<31}{text}"))?)
}

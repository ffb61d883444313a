//! An axis: its label, its range, and where its ticks fall.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

/// How values are laid along an axis and marked.
#[derive(Clone, Debug, PartialEq)]
pub enum Ticks {
    /// Evenly, with round numbers.
    Linear,
    /// By their logarithms, with powers of ten.
    Logarithmic,
    /// Evenly, with these marks.
    Named(Vec<(f64, String)>),
}

/// One axis of a panel.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The quantity, with its unit.
    pub label: String,
    /// The values at its two ends.
    pub range: Range<f64>,
    /// How it is marked.
    pub ticks: Ticks,
}

impl Axis {
    /// An ordinary axis.
    pub fn linear(label: impl Into<String>, range: Range<f64>) -> Self {
        let range = if range.start < range.end { range } else { range.start - 0.5..range.start + 0.5 };
        Self { label: label.into(), range, ticks: Ticks::Linear }
    }

    /// A logarithmic axis, over a positive range.
    pub fn logarithmic(label: impl Into<String>, range: Range<f64>) -> Self {
        Self { label: label.into(), range: range.start..range.end.max(range.start * 2.0), ticks: Ticks::Logarithmic }
    }

    /// A linear axis that has room for all the finite values.
    pub fn around(label: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let ends =
            values.into_iter().filter(|x| x.is_finite()).map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        Self::linear(label, low - 0.05 * (high - low)..high + 0.05 * (high - low))
    }
}

/// A number in about three significant digits.
pub fn short(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        format!("{}", value + 0.0)
    } else if (1e-3..1e6).contains(&value.abs()) {
        format!("{value:.*}", (2 - value.abs().log10().floor() as i32).max(0) as usize)
    } else {
        format!("{value:.2e}")
    }
}

/// A tick's value, without the rounding error of the steps that led to it.
pub(super) fn tick_label(value: f64, span: f64) -> String {
    let value = if value.abs() < 1e-9 * span { 0.0 } else { format!("{value:.9e}").parse().unwrap_or(value) };
    let text =
        if value == 0.0 || (1e-3..1e5).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") };
    text.replace('-', "−")
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let place = |x: f64| if self.ticks == Ticks::Logarithmic { x.max(f64::MIN_POSITIVE).ln() } else { x };
        let fraction = (place(*value) - place(self.range.start)) / (place(self.range.end) - place(self.range.start));
        first + (fraction.clamp(0.0, 1.0) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let Range { start, end } = self.range;
        match &self.ticks {
            _ if hint.max_num_points() == 0 => Vec::new(),
            Ticks::Linear => RangedCoordf64::from(start..end).key_points(hint),
            Ticks::Named(marks) => marks.iter().map(|(at, _)| *at).collect(),
            Ticks::Logarithmic => {
                let powers = start.log10().floor() as i32..=end.log10().ceil() as i32;
                let multiples: &[f64] = if end / start < 300.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let powers = powers.clone().step_by(powers.count().div_ceil(10));
                let ticks =
                    powers.flat_map(|power| multiples.iter().map(move |multiple| multiple * 10_f64.powi(power)));
                ticks.filter(|tick| (start..=end).contains(tick)).collect()
            }
        }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        match &self.ticks {
            Ticks::Linear => tick_label(*value, self.range.end - self.range.start),
            Ticks::Logarithmic => tick_label(*value, 0.0),
            Ticks::Named(marks) => {
                marks.iter().find(|(at, _)| at == value).map(|(_, name)| name.clone()).unwrap_or_default()
            }
        }
    }
}

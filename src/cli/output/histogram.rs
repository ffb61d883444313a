//! A histogram, as a figure.

use super::pictures::curves_panel;
use crate::plot::{Axis, Curve, Figure, Stroke, short};

const MOST_BINS: usize = 100;

/// At each end, up to one value in so many may lie beyond the axis. A few extreme ones would squeeze the rest into one bin.
const ONE_IN: usize = 200;

pub struct Histogram {
    pub title: String,
    /// What the values are of.
    pub subject: String,
    /// Of the values' axis.
    pub label: String,
    /// The values that are marked by a dashed line, if they lie near the others.
    pub guides: &'static [f64],
}

impl Histogram {
    /// There must be a value.
    pub fn of(self, mut values: Vec<f64>) -> Figure {
        let count = values.len();
        let mut ranked = |rank: usize| *values.select_nth_unstable_by(rank, f64::total_cmp).1;
        let [least, low, high, greatest] = [0, count / ONE_IN, count - 1 - count / ONE_IN, count - 1].map(&mut ranked);
        let reach = (high - low) / 2.0;
        let ends = [least.max(low - reach), greatest.min(high + reach)];
        let is_near = |at: &f64| (low - 2.0 * reach..=high + 2.0 * reach).contains(at);
        let guides = Vec::from_iter(self.guides.iter().copied().filter(is_near));
        let x = Axis::around(self.label, ends.into_iter().chain(guides.iter().copied()));

        let bins = (2 * count.isqrt()).clamp(10, MOST_BINS);
        let (mut shares, width) = (vec![0.0; bins], (x.range.end - x.range.start) / bins as f64);
        let (within, beyond): (Vec<f64>, Vec<f64>) = values.iter().partition(|value| x.range.contains(value));
        for value in within {
            shares[(((value - x.range.start) / width) as usize).min(bins - 1)] += 100.0 / count as f64;
        }
        let top = 1.05 * shares.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let corners = shares
            .iter()
            .enumerate()
            .flat_map(|(bin, &share)| [bin, bin + 1].map(|edge| (x.range.start + edge as f64 * width, share)));
        let mut curves = vec![Curve {
            band: corners.clone().map(|(_, share)| (0.0, share)).collect(),
            ..Curve::new("", Stroke::Solid(0), corners)
        }];
        curves.extend(guides.iter().map(|&at| Curve::new("", Stroke::Guide, [(at, 0.0), (at, top)])));
        let mut panel = curves_panel("", x, "share in each bin, %", false, curves);
        panel.y.range = 0.0..top;

        let mut subtitle = self.subject;
        if !beyond.is_empty() {
            subtitle += &format!(
                "; {} lie beyond the axis, and all between {} and {}",
                beyond.len(),
                short(least),
                short(greatest)
            );
        }
        Figure { title: self.title, subtitle, rows: vec![vec![panel]], size: 760 }
    }
}

//! Colours for signed values, and the bar that explains them.

use std::sync::LazyLock;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

use super::axis::tick_label;
use super::style::{Area, Drawn, INK, text};

/// Diverging colours: white at 0, red up to `limit` and blue down to its negative. Values beyond
/// turn to gold and to green, on a logarithmic scale that ends at ten times the limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Colours {
    /// What the colours show.
    pub label: String,
    /// The value of the deepest red.
    pub limit: f64,
    /// False for a quantity that is never negative, whose bar starts at 0.
    pub signed: bool,
    /// True for one that never passes the limit, whose bar ends there.
    pub bounded: bool,
}

/// The same colours as a table, for a page's script.
#[derive(serde::Serialize)]
pub(crate) struct Shades {
    label: String,
    /// Evenly along the bar, from its low end.
    shades: Vec<[u8; 3]>,
    /// The value at which each but the first begins.
    edges: Vec<f64>,
    /// How far along the bar each tick is, and its text.
    ticks: Vec<(f64, String)>,
}

/// The shades from 0 to the limit. Neighbours differ by a level at most.
const SHADES: usize = 512;

/// The length of each end of the bar, where the way from 0 to the limit is 1.
const BEYOND: f64 = 0.25;

/// The pixels that a bar takes, with its labels.
pub(super) const BAR_WIDTH: u32 = 140;

impl Colours {
    /// Colours from −1 to 1.
    pub fn unit(label: impl Into<String>) -> Self {
        Self { label: label.into(), limit: 1.0, signed: true, bounded: false }
    }

    /// Colours up to a round number that 99% of the values stay within.
    pub fn fitting(label: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let mut sizes: Vec<_> = values.into_iter().map(f64::abs).filter(|size| size.is_normal()).collect();
        let index = sizes.len() * 99 / 100;
        let size = if sizes.is_empty() { 1.0 } else { *sizes.select_nth_unstable_by(index, f64::total_cmp).1 };
        let decade = 10_f64.powf(size.log10().floor());
        Self { limit: (size / decade).ceil() * decade, ..Self::unit(label) }
    }

    /// Where a value lies along the bar.
    fn place(&self, value: f64) -> f64 {
        let size = value.abs() / self.limit;
        if size <= 1.0 { size } else { 1.0 + BEYOND * size.log10().min(1.0) }.copysign(value)
    }

    /// A value's red, green and blue.
    pub fn of(&self, value: f64) -> [u8; 3] {
        colour_at(self.place(value))
    }

    /// The places that the bar spans.
    fn ends(&self) -> [f64; 2] {
        let highest = if self.bounded { 1.0 } else { 1.0 + BEYOND };
        [if self.signed { -highest } else { 0.0 }, highest]
    }

    /// Each tick's place and text.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let [lowest, highest] = self.ends();
        let tick = |multiple: f64| {
            let bound = match multiple {
                10.0 => "≥ ",
                -10.0 => "≤ ",
                _ => "",
            };
            (self.place(multiple * self.limit), format!("{bound}{}", tick_label(multiple * self.limit, 0.0)))
        };
        let all = [-10.0, -3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 3.0, 10.0].map(tick);
        all.into_iter().filter(move |(place, _)| (lowest..=highest).contains(place))
    }

    pub(crate) fn shades(&self) -> Shades {
        let [lowest, highest] = self.ends();
        let places =
            (0..=((highest - lowest) * SHADES as f64) as usize).map(|shade| lowest + shade as f64 / SHADES as f64);
        let value_at = |place: f64| {
            let size = if place.abs() <= 1.0 { place.abs() } else { 10_f64.powf((place.abs() - 1.0) / BEYOND) };
            (size * self.limit).copysign(place)
        };
        Shades {
            label: self.label.clone(),
            shades: places.clone().map(colour_at).collect(),
            edges: places.skip(1).map(|place| value_at(place - 0.5 / SHADES as f64)).collect(),
            ticks: self.ticks().map(|(place, text)| ((place - lowest) / (highest - lowest), text)).collect(),
        }
    }

    /// Draws the bar beside a plot that spans the rows from `top` to `bottom`.
    pub(super) fn draw_bar(&self, area: &Area, top: i32, bottom: i32) -> Drawn {
        let ((left, right), [lowest, highest]) = ((8, 32), self.ends());
        let per_row = (highest - lowest) / f64::from(bottom - top);
        for row in top..=bottom {
            let [red, green, blue] = colour_at(highest - f64::from(row - top) * per_row);
            area.draw(&Rectangle::new([(left, row), (right, row + 1)], RGBColor(red, green, blue).filled()))?;
        }
        area.draw(&Rectangle::new([(left, top), (right, bottom)], INK))?;
        for (place, label) in self.ticks() {
            let row = top + ((highest - place) / per_row).round() as i32;
            area.draw(&PathElement::new([(right, row), (right + 5, row)], INK))?;
            area.draw_text(&label, &text(19, HPos::Left, VPos::Center), (right + 9, row))?;
        }
        let upright = text(22, HPos::Center, VPos::Center).transform(FontTransform::Rotate270);
        area.draw_text(&self.label, &upright, (BAR_WIDTH as i32 - 22, (top + bottom) / 2))
    }
}

fn colour_at(place: f64) -> [u8; 3] {
    // The spline takes longer for a large picture than the map does.
    static WITHIN: LazyLock<[[u8; 3]; 2 * SHADES + 1]> = LazyLock::new(|| {
        std::array::from_fn(|shade| colorous::RED_BLUE.eval_continuous(shade as f64 / (2 * SHADES) as f64).as_array())
    });
    let within = WITHIN[((1.0 - place.clamp(-1.0, 1.0)) * SHADES as f64 + 0.5) as usize];
    if place.abs() <= 1.0 {
        return within;
    }
    let far = if place > 0.0 { [255.0, 205.0, 0.0] } else { [40.0, 225.0, 150.0] };
    let beyond = (place.abs() - 1.0).max(0.0) / BEYOND;
    [0, 1, 2].map(|channel| (f64::from(within[channel]) * (1.0 - beyond) + far[channel] * beyond).round() as u8)
}

//! Lines, with a legend.

use plotters::prelude::*;
use plotters::series::DashedLineSeries;

use super::style::{Chart, Drawn, FONT, INK, palette};

/// How a curve is drawn. The number picks one of ten colours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stroke {
    /// A coloured line.
    Solid(usize),
    /// A coloured, dashed line.
    Dashed(usize),
    /// Coloured dots, not joined.
    Dots(usize),
    /// A dashed black line, for a target or a threshold.
    Guide,
}

/// One curve of a panel.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    /// Its entry in the legend, if this is not empty.
    pub label: String,
    /// In the axes' units.
    pub points: Vec<(f64, f64)>,
    /// How it is drawn.
    pub stroke: Stroke,
    /// A shaded band around it: the lower and the upper edge at each point, or nothing.
    pub band: Vec<(f64, f64)>,
}

impl Curve {
    /// A curve with no band.
    pub fn new(label: impl Into<String>, stroke: Stroke, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { label: label.into(), points: points.into_iter().collect(), stroke, band: Vec::new() }
    }

    fn colour(&self) -> RGBColor {
        let (Stroke::Solid(index) | Stroke::Dashed(index) | Stroke::Dots(index)) = self.stroke else { return INK };
        palette(index)
    }
}

pub(super) fn draw<'a, 'b: 'a>(curves: &[Curve], chart: &mut Chart<'a, 'b>) -> Drawn {
    for curve in curves.iter().filter(|curve| !curve.band.is_empty()) {
        let edges = || curve.points.iter().zip(&curve.band);
        let outline: Vec<_> =
            edges().map(|(at, band)| (at.0, band.0)).chain(edges().rev().map(|(at, band)| (at.0, band.1))).collect();
        chart.draw_series([Polygon::new(outline, curve.colour().mix(0.15))])?;
    }
    for curve in curves {
        let (style, points) =
            (curve.colour().stroke_width(2), curve.points.iter().copied().filter(|point| point.1.is_finite()));
        let drawn = match curve.stroke {
            Stroke::Solid(_) => chart.draw_series(LineSeries::new(points, style))?,
            Stroke::Dashed(_) | Stroke::Guide => chart.draw_series(DashedLineSeries::new(points, 9, 7, style))?,
            Stroke::Dots(_) => chart.draw_series(points.map(|point| Circle::new(point, 6, style.filled())))?,
        };
        if !curve.label.is_empty() {
            let (reach, thickness) = match curve.stroke {
                Stroke::Solid(_) => (11, 2),
                Stroke::Dashed(_) | Stroke::Guide => (4, 1),
                Stroke::Dots(_) => (4, 4),
            };
            let key = move |(x, y)| {
                Rectangle::new([(x + 11 - reach, y - thickness), (x + 11 + reach, y + thickness)], style.filled())
            };
            drawn.label(&curve.label).legend(key);
        }
    }
    if curves.iter().any(|curve| !curve.label.is_empty()) {
        let position = emptiest_corner(curves, chart);
        chart
            .configure_series_labels()
            .position(position)
            .label_font((FONT, 19))
            .background_style(WHITE.mix(0.85))
            .border_style(INK.mix(0.3))
            .draw()?;
    }
    Ok(())
}

fn emptiest_corner(curves: &[Curve], chart: &Chart) -> SeriesLabelPosition {
    use SeriesLabelPosition::{LowerLeft, LowerRight, UpperLeft, UpperRight};
    let (across, down) = chart.plotting_area().get_pixel_range();
    let fifth = |at: i32, span: &std::ops::Range<i32>| (at - span.start) * 5 / (span.end - span.start).max(1);
    let mut crowding = [0; 4];
    for (x, y) in curves.iter().flat_map(|curve| &curve.points).map(|point| chart.backend_coord(point)) {
        if let (column @ (0 | 1 | 3 | 4), row @ (0 | 4)) = (fifth(x, &across), fifth(y, &down)) {
            crowding[2 * usize::from(row > 2) + usize::from(column < 2)] += 1;
        }
    }
    let corners = [UpperRight, UpperLeft, LowerRight, LowerLeft].into_iter().zip(crowding);
    corners.min_by_key(|&(_, count)| count).map_or(UpperRight, |(corner, _)| corner)
}

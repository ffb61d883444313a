//! The surfaces, the type and the ink that all of a figure's parts share.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;
use super::canvas::{Canvas, Fault};
use crate::error::Result;

pub(super) type Area<'a> = DrawingArea<Canvas<'a>, Shift>;
pub(super) type Chart<'a, 'b> = ChartContext<'a, Canvas<'b>, Cartesian2d<Axis, Axis>>;
pub(super) type Drawn = Result<(), DrawingAreaErrorKind<Fault>>;

/// The canvas has one face, whatever is asked for.
pub(super) const FONT: &str = "sans-serif";
pub(super) const INK: RGBColor = RGBColor(30, 30, 30);

pub(super) fn text(size: u32, across: HPos, down: VPos) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK).pos(Pos::new(across, down))
}

/// One of `count` different colours. Beyond ten, hues go round the circle, dark and light in turn.
pub(super) fn class_colour(class: usize, count: usize) -> RGBColor {
    if count <= 10 {
        return palette(class);
    }
    let (red, green, blue) = HSLColor(class as f64 / count as f64, 0.8, [0.3, 0.55][class % 2]).rgb();
    RGBColor(red, green, blue)
}

pub(super) fn palette(index: usize) -> RGBColor {
    let [red, green, blue] = colorous::CATEGORY10[index % 10].as_array();
    RGBColor(red, green, blue)
}

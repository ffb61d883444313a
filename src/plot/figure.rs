//! What a figure holds.

use super::axis::Axis;
use super::curves::Curve;
use super::heatmap::Heatmap;
use super::territories::Territories;

/// Panels in rows, under a title.
#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    /// What the figure shows.
    pub title: String,
    /// A line under the title that says how.
    pub subtitle: String,
    /// A row of curves fills the figure's width.
    pub rows: Vec<Vec<Panel>>,
    /// The height of every plot in pixels, and the least width.
    pub size: u32,
}

/// One plot.
#[derive(Clone, Debug, PartialEq)]
pub struct Panel {
    /// Shown above it.
    pub title: String,
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// What is plotted.
    pub content: Content,
}

/// What a panel plots.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A matrix.
    Heatmap(Heatmap),
    /// Lines.
    Curves(Vec<Curve>),
    /// Classes over a plane.
    Territories(Territories),
}

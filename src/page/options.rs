//! What a page is told besides the map.

use super::thumbnails::Image;
use crate::engine::Measure;
use crate::interference::Grid;
use crate::labels::Labels;

/// What a page shows of a map, and what it knows of the points.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PageOptions<'a> {
    /// What the map's colours show.
    pub measure: Measure,
    /// What the map is of, such as a model's file.
    pub subject: Option<&'a str>,
    /// A class for each point trained at.
    pub labels: Option<&'a Labels>,
    /// The grid that those points make up, if they do.
    pub grid: Option<&'a Grid>,
    /// Of the network's inputs.
    pub input_names: Option<&'a [String]>,
    /// How the points are drawn, if they are images.
    pub image: Option<Image>,
}

impl PageOptions<'_> {
    pub(super) fn plane(&self) -> Option<&Grid> {
        self.grid.filter(|grid| grid.varied.len() == 2)
    }

    pub(super) fn input_name(&self, input: usize) -> String {
        self.input_names.and_then(|names| names.get(input).cloned()).unwrap_or_else(|| format!("input {input}"))
    }

    /// The inputs that the grid varies.
    pub(super) fn varied(&self) -> Vec<usize> {
        self.grid.iter().flat_map(|grid| &grid.varied).map(|(input, _)| *input).collect()
    }
}

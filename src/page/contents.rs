//! What a page holds, as its script reads it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Serialize, Serializer};

use crate::engine::Measure;
use crate::interference::PointSummary;
use crate::plot::Shades;

#[derive(Serialize)]
pub(super) struct Contents<'a> {
    pub title: String,
    pub measure: Measure,
    pub colours: Shades,
    /// Each figure's name and text.
    pub summary: Vec<(&'static str, String)>,
    /// Of the inputs that each point lists.
    pub input_names: Vec<String>,
    /// The points trained at and, if they are others, those felt at.
    pub sets: Vec<Set<'a>>,
    /// Whether those are only some of the map's points.
    pub is_sampled: bool,
    /// Between the points held, row by row. Of one set, each row starts at the diagonal.
    pub cosines: Floats,
    /// The whole map's picture, if it has pairs that are not held.
    pub blocks: Option<Blocks>,
    pub plane: Option<Plane>,
}

#[derive(Serialize)]
pub(super) struct Set<'a> {
    /// Of all its points.
    pub count: usize,
    pub order: Ordered,
    /// Those that are held, in the picture's order.
    pub points: Vec<Point<'a>>,
}

#[derive(Serialize)]
pub(super) struct Ordered {
    pub kind: Ticks,
    pub name: String,
}

/// What marks the points along an axis.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Ticks {
    Label,
    /// The input that a grid varies.
    Line,
    Position,
}

#[derive(Serialize)]
pub(super) struct Point<'a> {
    /// Its number, and its place in the picture, as in points.csv.
    pub point: usize,
    pub position: usize,
    #[serde(flatten)]
    pub figures: PointSummary,
    /// What its cosines are multiplied by, where it is trained at and where it is felt at.
    pub scales: [f64; 2],
    pub label: Option<&'a str>,
    pub suggested: Option<&'a str>,
    pub score: Option<f64>,
    /// The inputs that a grid varies.
    pub place: Vec<f64>,
    /// Its first inputs, unless it is an image.
    pub inputs: Vec<f64>,
    /// A data URL.
    pub thumbnail: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Blocks {
    pub shape: (usize, usize),
    pub values: Floats,
}

#[derive(Serialize)]
pub(super) struct Plane {
    /// The places on a side of the grid, and how many of them are held.
    pub count: usize,
    pub side: usize,
    /// Of the two inputs.
    pub names: Vec<String>,
    /// For the interference that each place causes.
    pub colours: Shades,
    /// Which of the points held is trained at to begin with.
    pub source: usize,
}

/// Written as little-endian bytes in base 64.
pub(super) struct Floats(pub Vec<f32>);

impl Serialize for Floats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let words = Vec::from_iter(self.0.iter().map(|value| value.to_le_bytes()));
        serializer.serialize_str(&STANDARD.encode(words.as_flattened()))
    }
}

pub(super) fn data_url(png: &[u8]) -> String {
    format!("data:image/png;base64,{}", STANDARD.encode(png))
}

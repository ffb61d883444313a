//! The three ways to compare two points' gradients.

use crate::network::Selection;

/// What a map shows for the pair x′ (trained at) and x″ (felt at), whose gradients are g′ and g″.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// g′·g″ / |g′|²: the change at x″ for each unit of change at x′
    #[default]
    Interference,
    /// g′·g″: the empirical neural tangent kernel
    Kernel,
    /// g′·g″ / (|g′| |g″|)
    Cosine,
}

impl Measure {
    /// What a map shows unless it is told: interference, or the cosine if the gradients are a loss's.
    pub fn usual(selection: &Selection) -> Self {
        if selection.targets.is_some() { Self::Cosine } else { Self::Interference }
    }

    /// What a cosine is multiplied by on account of a point with a gradient of this length: as the
    /// point trained at, and as the point felt at. Both are 0 if it has no gradient.
    pub(crate) fn scale(self, length: f64) -> [f64; 2] {
        match self {
            _ if length == 0.0 => [0.0; 2],
            Self::Interference => [length.recip(), length],
            Self::Kernel => [length; 2],
            Self::Cosine => [1.0; 2],
        }
    }

    /// The value for two gradients of these lengths, at this cosine.
    pub(crate) fn value(self, cosine: f64, trained: f64, felt: f64) -> f64 {
        match self {
            _ if trained == 0.0 || felt == 0.0 => 0.0,
            Self::Interference => cosine * felt / trained,
            Self::Kernel => cosine * (felt * trained),
            Self::Cosine => cosine,
        }
    }
}

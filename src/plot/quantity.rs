//! The title and the colours of each quantity that a map's picture can show.

use super::colours::Colours;
use crate::engine::Measure;

/// What the colours of a map's picture stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    /// A measure, for each pair of points.
    Pairs(Measure),
    /// The root mean square of the interference that training at each place causes.
    Caused,
    /// Each place's entry in one of the kernel's eigenvectors.
    Eigenvector,
}

impl Quantity {
    /// The picture's title.
    pub fn title(self) -> &'static str {
        match self {
            Self::Pairs(Measure::Interference) => "Interference",
            Self::Pairs(Measure::Kernel) => "The tangent kernel",
            Self::Pairs(Measure::Cosine) => "Gradient cosines",
            Self::Caused => "Interference caused by training at each place",
            Self::Eigenvector => "An eigenvector of the kernel",
        }
    }

    /// The colours for a picture of these values.
    pub fn colours(self, values: impl IntoIterator<Item = f64>) -> Colours {
        match self {
            Self::Pairs(Measure::Interference) => Colours::unit("I(x′, x″): change at x″ per unit change at x′"),
            Self::Pairs(Measure::Kernel) => Colours::fitting("K(x′, x″) = g(x′) · g(x″)", values),
            Self::Pairs(Measure::Cosine) => {
                Colours { bounded: true, ..Colours::unit("cosine between g(x′) and g(x″)") }
            }
            Self::Eigenvector => Colours::fitting("entry of the eigenvector", values),
            Self::Caused => {
                // Whatever causes more than 1 is risky, so the scale goes no further.
                let sizes = values.into_iter().map(|size| size.min(1.0));
                Colours { signed: false, ..Colours::fitting("root mean square of I(x′, ·)", sizes) }
            }
        }
    }
}

//! What turns a device's cosines into a measure, within the range of f32.

use super::measure::Measure;
use crate::device::pair::Scale;
use crate::error::{Error, Result};

/// The greatest ratio of two gradients' lengths. A cosine that f32 rounds to 0 then stands for an
/// interference below 10⁻⁷.
const MAX_SPREAD: f64 = 1e30;

/// The least and the greatest of some lengths that are not 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extremes {
    pub least: f64,
    pub greatest: f64,
}

impl Extremes {
    pub fn of<'a>(lengths: impl IntoIterator<Item = &'a f64>) -> Self {
        let ends = lengths.into_iter().filter(|&&length| length > 0.0).map(|&length| (length, length));
        let (least, greatest) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0));
        Self { least, greatest }
    }

    pub fn check(self) -> Result<()> {
        let Self { least, greatest } = self;
        if greatest / least > MAX_SPREAD {
            return Err(Error::Range(format!(
                "the gradients' lengths run from {least:.1e} to {greatest:.1e}, so their interference is beyond float32"
            )));
        }
        Ok(())
    }

    /// What lengths are divided by, for the point trained at and for the point felt at. Both lie in
    /// the middle of all, unless the greatest scale's square would then overflow.
    pub(crate) fn units(self) -> [f64; 2] {
        let middle = self.least.sqrt() * self.greatest.sqrt();
        [middle.min(self.least * MAX_SPREAD.sqrt()), middle.max(self.greatest / MAX_SPREAD.sqrt())]
    }
}

/// The scales of points whose gradients have these lengths, in these units.
pub(crate) fn scales(lengths: &[f64], measure: Measure, units: [f64; 2]) -> Vec<Scale> {
    let scale = |length: &f64| Scale {
        trained: measure.scale(length / units[0])[0] as f32,
        felt: measure.scale(length / units[1])[1] as f32,
    };
    lengths.iter().map(scale).collect()
}

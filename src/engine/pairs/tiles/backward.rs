//! The backward pass from the sum of I² over all pairs to each point's factors.

use std::ops::Range;

use super::batches::{TRUSTED_LENGTHS, Tiles};
use crate::device::Device;
use crate::device::pair::{Pair, Place, Side};
use crate::engine::pairs::measure::Measure;
use crate::engine::pairs::scales::Extremes;
use crate::error::{Error, Result};

impl<D: Device> Tiles<'_, D> {
    /// Visits each batch of a set against itself, with what [`Device::gram_backward`] gives it from all the batches.
    pub fn each_factor_gradient(&self, mut visit: impl FnMut(Range<usize>, &D::Batch) -> Result<()>) -> Result<()> {
        let Extremes { least, greatest } = self.extremes();
        if !(TRUSTED_LENGTHS.contains(&least) && TRUSTED_LENGTHS.contains(&greatest)) {
            return Err(Error::Range("some gradients are too faint or too large to differentiate in float32".into()));
        }
        let (scales, lineup) = (self.scales(Measure::Interference)?.remove(0), &self.lineups[0]);
        for own in &lineup.slots {
            let own_batch = self.batch(lineup, own)?;
            let mut gradients = self.device.zeros(own.places.len(), self.factors.depth())?;
            for other in &lineup.slots {
                self.job.watch.check()?;
                let other_batch = self.batch(lineup, other)?;
                let sides =
                    [Side::new(&*other_batch, other.places.clone()), Side::new(&*own_batch, own.places.clone())];
                let place = if other.places == own.places { Place::Diagonal } else { Place::Across };
                let pair = Pair { blocks: &self.factors.blocks, sides, place };
                self.device.gram_backward(&pair.with([&scales[..]; 2]), &mut gradients)?;
            }
            visit(own.places.clone(), &gradients)?;
        }
        Ok(())
    }
}

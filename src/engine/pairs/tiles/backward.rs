//! The backward pass from the sum of I² over all pairs to each point's factors.

use super::batches::Tiles;
use super::factors::TRUSTED_LENGTHS;
use crate::device::Device;
use crate::device::pair::Place;
use crate::engine::pairs::scales::Extremes;
use crate::error::{Error, Result};

impl<D: Device> Tiles<'_, D> {
    /// For each batch of a set against itself, what [`Device::gram_backward`] gives it from all the batches.
    pub fn factor_gradients(&self) -> Result<impl Iterator<Item = Result<D::Batch>>> {
        let Extremes { least, greatest } = self.extremes();
        if !(TRUSTED_LENGTHS.contains(&least) && TRUSTED_LENGTHS.contains(&greatest)) {
            return Err(Error::Range("some gradients are too faint or too large to differentiate in float32".into()));
        }
        self.extremes().check()?;
        let lineup = &self.lineups[0];
        Ok(lineup.slots.iter().map(move |slot| {
            let own = self.side(lineup, slot)?;
            let mut gradients = self.device.zeros(own.points.len(), self.factors.program.results)?;
            for other in &lineup.slots {
                self.job.watch.check()?;
                let place = if other.places == own.points { Place::Diagonal } else { Place::Across };
                let pair = self.pair([self.side(lineup, other)?, own.clone()], place)?;
                self.device.gram_backward(&pair, &mut gradients)?;
            }
            Ok(gradients)
        }))
    }
}

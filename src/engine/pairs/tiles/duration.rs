//! Says so when a job will take long.

use super::batches::Tiles;
use crate::compile::step::MOVE;
use crate::device::Device;
use crate::error::Result;
use crate::setting::Setting::{MemoryLimit, OneOutput, Sketch};

/// About the multiply-adds that one core does in a second.
const RATE: f64 = 3.5e10;

const LONG_MINUTES: f64 = 10.0;

/// The numbers in a small network's gradients.
const SMALL: usize = 1000;

impl<D: Device> Tiles<'_, D> {
    /// Tells the watch, if making the factors and going through the pairs once will take long.
    pub fn announce_duration(&self) -> Result<()> {
        let (pairs, points) = (self.job.pairs(), self.job.each_set().map(|set| set.points.len() as f64).sum::<f64>());
        let (making, expanding) =
            (self.factors.program.work as f64, self.factors.expansions.iter().map(|own| own.program.work as f64));
        // Each band makes the columns' factors again unless they are kept, and each tile writes out both sides' slices.
        let not_kept = (1.0 - self.room_to_keep()? as f64 / points).max(0.0);
        let for_a_side = not_kept * making / self.band as f64 + 2.0 * expanding.sum::<f64>();
        let for_a_pair = (self.factors.pair_costs().sum::<usize>() + MOVE) as f64 + for_a_side / self.size as f64;
        let rate = RATE * rayon::current_num_threads() as f64 * self.device.speed();
        let minutes = (points * making + pairs * for_a_pair) / rate / 60.0;
        // A small network's summary needs no pairs, and neither a sketch nor one output would help its other views.
        if minutes > LONG_MINUTES && self.job.gradient_size() > SMALL {
            let time =
                if minutes < 120.0 { format!("{minutes:.0} minutes") } else { format!("{:.0} hours", minutes / 60.0) };
            let task = if self.job.linear.is_some() { "making the gradients" } else { "going through all pairs" };
            let more_room = if not_kept > 0.0 && self.job.linear.is_none() {
                format!(". So does a higher {MemoryLimit}")
            } else {
                String::new()
            };
            self.job.watch.announce(format!(
                "{task} will take about {time}; {Sketch} makes a large network's pairs cheaper, and so does one output, with {OneOutput}{more_room}"
            ));
        }
        Ok(())
    }
}

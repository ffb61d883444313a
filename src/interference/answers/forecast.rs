//! What a step on new data will do to the loss on old data, to first order.
//!
//! A step of rate η down the new points' mean loss changes the weights by −η ḡ, where ḡ is their mean gradient. It
//! changes the loss at an old point by −η g · ḡ.

use std::iter::zip;

use serde::Serialize;

use super::work::{Answer, Work};
use crate::engine::Engine;
use crate::engine::pairs::job::Linear;
use crate::error::{Result, ensure};
use crate::interference::map::MapOptions;
use crate::network::Network;
use crate::points::Points;

/// The effect of one step on the points trained at, on each point felt at.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// Each point's loss before the step.
    pub losses: Vec<f64>,
    /// Its change for each unit of learning rate. Above 0, the point is being forgotten.
    pub changes: Vec<f64>,
    /// The same in a few numbers.
    pub report: ForecastReport,
}

/// A forecast in a few numbers. Serialized, it is one flat object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ForecastReport {
    /// What it is of.
    #[serde(flatten)]
    pub work: Work,
    /// Between the two sets' loss gradients, over all their pairs. The lower it is, the more the sets conflict.
    pub mean_cosine: f64,
    /// Over the points felt at.
    pub mean_loss: f64,
    /// Of their losses, for each unit of learning rate.
    pub mean_change: f64,
    /// Of those points, the ones whose loss rises.
    pub share_harmed: f64,
}

impl Engine {
    /// What a step down the mean loss of the `new` points does to the loss at each point of [`MapOptions::against`].
    /// The selection must have targets for both sets. It takes time linear in the points.
    pub fn forecast<'p>(
        &self,
        network: &Network,
        new: impl Into<Points<'p>>,
        options: &MapOptions,
    ) -> Result<Forecast> {
        ensure!(
            options.selection.targets.is_some(),
            "a forecast is of a loss, and so needs targets for both sets of points"
        );
        let Answer { measured, rows, work } =
            self.linear(Linear::Means, network, new.into().reborrow(), &options.reborrow())?;
        let changes = zip(rows.column(0), &measured.pairs.lengths()[1]).map(|(product, length)| 0.0 - product * length);
        let (changes, losses, count) = (Vec::from_iter(changes), measured.losses, rows.nrows() as f64);
        let report = ForecastReport {
            work,
            mean_cosine: rows.column(1).sum() / count,
            mean_loss: losses.iter().sum::<f64>() / count,
            mean_change: changes.iter().sum::<f64>() / count,
            share_harmed: changes.iter().filter(|&&change| change > 0.0).count() as f64 / count,
        };
        Ok(Forecast { losses, changes, report })
    }
}

//! Each point against its own partner: how far does an update at (s, a) move its own target at s′?

use std::iter::zip;

use serde::Serialize;

use super::work::{Answer, Work};
use crate::engine::pairs::job::Linear;
use crate::engine::{Engine, Measure};
use crate::error::{Result, ensure};
use crate::interference::map::MapOptions;
use crate::interference::summary::median;
use crate::network::Network;
use crate::points::Points;

/// The diagonal of a map between two sets of equal length.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Paired {
    /// The cosine between each pair's gradients.
    pub cosines: Vec<f64>,
    /// |g| at each point trained at, and at each point felt at.
    pub gradient_norms: [Vec<f64>; 2],
    /// What it is of.
    pub work: Work,
}

/// The pairs in a few numbers. Serialized, it is one flat object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the means and medians are over the pairs")]
pub struct PairedReport {
    #[serde(flatten)]
    pub work: Work,
    pub mean_interference: f64,
    pub median_interference: f64,
    pub mean_kernel: f64,
    pub mean_cosine: f64,
    /// Of the pairs, those whose partner moves the other way.
    pub share_below_zero: f64,
    /// Those whose partner moves further than the point itself.
    pub share_above_one: f64,
}

impl Engine {
    /// Compares point i with point i of [`MapOptions::against`], and with no other. It takes time linear in the points.
    pub fn paired<'p>(&self, network: &Network, points: impl Into<Points<'p>>, options: &MapOptions) -> Result<Paired> {
        let points = points.into().reborrow();
        let (rows, others) = (points.len(), options.against.map_or(points.len(), |against| against.len()));
        ensure!(rows == others, "paired rows need two sets of equal length, and these have {rows} and {others} points");
        let Answer { measured, rows, work } = self.linear(Linear::Paired, network, points, &options.reborrow())?;
        let gradient_norms = [0, 1].map(|set| measured.pairs.lengths()[set].clone());
        Ok(Paired { cosines: rows.iter().map(|cosine| cosine.clamp(-1.0, 1.0)).collect(), gradient_norms, work })
    }
}

impl Paired {
    /// The measure for each pair.
    pub fn values(&self, measure: Measure) -> Vec<f64> {
        let [trained, felt] = &self.gradient_norms;
        zip(&self.cosines, zip(trained, felt))
            .map(|(&cosine, (&own, &other))| measure.value(cosine, own, other))
            .collect()
    }

    /// What the command prints of them.
    pub fn report(&self) -> PairedReport {
        let (mut interference, count) = (self.values(Measure::Interference), self.cosines.len() as f64);
        let mean = |measure| self.values(measure).iter().sum::<f64>() / count;
        let share =
            |counts: fn(f64) -> bool| interference.iter().filter(|&&value| counts(value)).count() as f64 / count;
        PairedReport {
            work: self.work.clone(),
            mean_interference: mean(Measure::Interference),
            mean_kernel: mean(Measure::Kernel),
            mean_cosine: mean(Measure::Cosine),
            share_below_zero: share(|value| value < 0.0),
            share_above_one: share(|value| value > 1.0),
            median_interference: median(&mut interference),
        }
    }
}

//! Interference maps and what is read from them.

mod grid;
mod order;
mod summary;

use ndarray::{Array2, Axis};

pub use self::grid::Grid;
pub use self::summary::{PointSummary, Spread, Summary, Survey};
use crate::engine::pairs::Pairs;
use crate::engine::{Engine, Matrix, Measure, Ran};
use crate::error::Result;
use crate::network::{Network, Outputs, Selection};
use crate::points::Points;

/// Which map of a network and its points is meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MapOptions<'a> {
    /// The points x″ where training is felt, if they are not the points x′ where it is done.
    pub against: Option<Points<'a>>,
    /// Which gradients are compared.
    pub selection: Selection,
}

/// A network's gradients at some points, ready to be compared pair by pair.
///
/// Making one takes time and memory in proportion to the number of points. Its methods then go
/// through the pairs tile by tile.
pub struct Map<'a> {
    pairs: Box<dyn Pairs + 'a>,
    ran: Ran,
}

impl Map<'_> {
    /// The device that holds the map.
    pub fn ran(&self) -> &Ran {
        &self.ran
    }

    /// |g| at each point trained at: the square root of the kernel's diagonal.
    pub fn gradient_norms(&self) -> &[f64] {
        &self.pairs.lengths()[0]
    }

    /// The measure for every pair. Row = x′, where training is done; column = x″, where it is felt.
    pub fn matrix(&self, measure: Measure) -> Result<Matrix> {
        self.pairs.matrix(measure)
    }

    /// Computes the matrix into the device's memory and waits for it, but reads nothing back.
    /// Benchmarks use this to tell the cost of the shaders from that of the bus.
    pub fn rehearse(&self, measure: Measure) -> Result<()> {
        self.pairs.rehearse(measure)
    }

    /// The summary and each point's figures.
    pub fn survey(&self) -> Result<Survey> {
        Ok(Survey::new(self.pairs.lengths(), self.pairs.survey(None)?))
    }

    /// A survey with a picture of the measure, at most `pixels` on a side.
    pub fn survey_with_picture(&self, measure: Measure, pixels: usize) -> Result<Survey> {
        Ok(Survey::new(self.pairs.lengths(), self.pairs.survey(Some((measure, pixels)))?))
    }
}

impl Engine {
    /// Measures the network's gradients at the points.
    pub fn map<'a, 'p: 'a, 'o: 'a>(
        &'a self,
        network: &'a Network,
        points: impl Into<Points<'p>>,
        options: &MapOptions<'o>,
    ) -> Result<Map<'a>> {
        let points = points.into().reborrow();
        let own_outputs = matches!(options.selection.outputs, Outputs::PerPoint(_));
        let against = options.against.map(Points::reborrow).filter(|&against| own_outputs || against != points);
        let sets: Vec<_> = [points].into_iter().chain(against).collect();
        let (pairs, ran) = self.pairs(network, &sets, &options.selection)?;
        Ok(Map { pairs, ran })
    }

    /// I(x′, x″) for every pair of points, summed over the outputs. Row = x′.
    pub fn interference<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<Array2<f32>> {
        Ok(self.map(network, points, &MapOptions::default())?.matrix(Measure::Interference)?.into_f32())
    }

    /// The network's localization over the points: 1 / the mean of I².
    pub fn localization<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<f64> {
        Ok(self.map(network, points, &MapOptions::default())?.survey()?.summary.localization)
    }

    /// The kernel between every output at every point. With O outputs, entry `[i O + a, j O + b]`
    /// is the dot product of output a's gradient at point i and output b's at point j.
    pub fn output_kernel<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<Matrix> {
        let (points, outputs) = (points.into(), network.outputs());
        let (rows, picks): (Vec<_>, _) =
            (0..points.len() * outputs).map(|index| (index / outputs, index % outputs)).unzip();
        let repeated = points.to_f64().select(Axis(0), &rows);
        let selection = Selection { outputs: Outputs::PerPoint(picks), ..Selection::default() };
        self.map(network, &repeated, &MapOptions { against: None, selection })?.matrix(Measure::Kernel)
    }
}

//! Interference maps and what is read from them.

mod averages;
mod grid;
mod order;
mod products;
mod spectrum;
mod summary;

use ndarray::{Array2, Axis};

pub use self::averages::Averages;
pub use self::grid::Grid;
pub use self::summary::{PointSummary, Spread, Summary, Survey};
use crate::engine::pairs::{Extremes, Pairs, Reduced, Sums, sides};
use crate::engine::{Engine, Matrix, Measure, Ran, Replaceable, moments, pieces};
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
    held: Replaceable<'a, (Box<dyn Pairs + 'a>, Ran)>,
}

/// A point that training at another moves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affected {
    /// Its place among the points felt at.
    pub other: usize,
    /// The measure.
    pub value: f64,
    /// The cosine between the two gradients.
    pub cosine: f64,
}

impl Map<'_> {
    fn pairs(&self) -> &dyn Pairs {
        &*self.held.current().0
    }

    /// Goes through the pairs, again if a GPU fails under it.
    fn run<T>(&self, job: impl Fn(&dyn Pairs) -> Result<T>) -> Result<T> {
        self.held.with(|(pairs, _)| job(&**pairs))
    }

    /// The device that holds the map.
    pub fn ran(&self) -> &Ran {
        &self.held.current().1
    }

    /// |g| at each point trained at: the square root of the kernel's diagonal.
    pub fn gradient_norms(&self) -> &[f64] {
        &self.pairs().lengths()[0]
    }

    /// The measure for every pair. Row = x′, where training is done; column = x″, where it is felt.
    pub fn matrix(&self, measure: Measure) -> Result<Matrix> {
        self.run(|pairs| pairs.matrix(measure))
    }

    /// Hands over the matrix from top to bottom, in strips of rows that fit the memory limit.
    pub fn strips(&self, measure: Measure, mut take: impl FnMut(&Matrix) -> Result<()>) -> Result<()> {
        match (self.gradient_norms().len(), self.pairs().strip()) {
            (rows, strip) if rows <= strip => take(&self.matrix(measure)?),
            (rows, strip) => {
                pieces(0..rows, strip).try_for_each(|rows| take(&self.run(|pairs| pairs.rows(measure, rows.clone()))?))
            }
        }
    }

    /// For each point, up to `count` others that its training moves most, by the measure's size.
    pub fn top(&self, measure: Measure, count: usize) -> Result<Vec<Vec<Affected>>> {
        let [trained, felt] = sides(self.pairs().lengths());
        let affected = |(top, &own): (Vec<(usize, f64)>, &f64)| {
            let moved = top.into_iter().filter(|_| own > 0.0);
            moved
                .map(|(other, cosine)| Affected { other, value: measure.value(cosine, own, felt[other]), cosine })
                .collect()
        };
        Ok(self.run(|pairs| pairs.top(measure, count))?.into_iter().zip(trained).map(affected).collect())
    }

    /// The summary without the mean of |I|. With many points and few parameters, it takes time linear in the points.
    pub fn summary(&self) -> Result<Summary> {
        let (pairs, lengths) = (self.pairs(), self.gradient_norms());
        let extremes = Extremes::of(lengths);
        let reduced = if self.is_quicker_by_moments() {
            let weights: Vec<_> = lengths.iter().map(|length| (length / extremes.greatest).powi(2)).collect();
            let sums =
                |(sum, &own): (f64, &f64)| Sums { caused: if own > 0.0 { sum / own } else { 0.0 }, ..Sums::default() };
            Reduced {
                sums: vec![
                    self.run(|pairs| moments::weighted_squares(pairs, &weights))?
                        .into_iter()
                        .zip(&weights)
                        .map(sums)
                        .collect(),
                ],
                picture: None,
            }
        } else {
            self.run(|pairs| pairs.survey(Measure::Interference, None))?
        };
        Ok(Summary { mean_abs_interference: None, ..Survey::new(pairs.lengths(), reduced).summary })
    }

    /// Whether sums of squares over all pairs take less time in the parameters' space, and fit there.
    fn is_quicker_by_moments(&self) -> bool {
        let (pairs, lengths) = (self.pairs(), self.gradient_norms());
        let size = moments::gradient_size(pairs) as f64;
        let quicker = 2.0 * moments::SLOWNESS * size * size < 0.5 * lengths.len() as f64 * pairs.pair_cost();
        let fits = 32.0 * size * size < pairs.limits().memory as f64;
        quicker && fits && pairs.lengths().len() == 1 && Extremes::of(lengths).check().is_ok()
    }

    /// Computes the matrix into the device's memory and waits for it, but reads nothing back.
    /// Benchmarks use this to tell the cost of the shaders from that of the bus.
    pub fn rehearse(&self, measure: Measure) -> Result<()> {
        self.run(|pairs| pairs.rehearse(measure))
    }

    /// The summary and each point's figures.
    pub fn survey(&self) -> Result<Survey> {
        Ok(Survey::new(self.pairs().lengths(), self.run(|pairs| pairs.survey(Measure::Interference, None))?))
    }

    /// A survey with a picture of the measure, at most `pixels` on a side.
    pub fn survey_with_picture(&self, measure: Measure, pixels: usize) -> Result<Survey> {
        Ok(Survey::new(
            self.pairs().lengths(),
            self.run(|pairs| pairs.survey(Measure::Interference, Some((measure, pixels))))?,
        ))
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
        let against = options
            .against
            .map(Points::reborrow)
            .filter(|&against| options.selection.is_per_point() || against != points);
        let sets: Vec<_> = [points].into_iter().chain(against).collect();
        let selection = options.selection.clone();
        Ok(Map { held: Replaceable::new(self, move || self.pairs(network, &sets, &selection))? })
    }

    /// I(x′, x″) for every pair of points, summed over the outputs. Row = x′.
    pub fn interference<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<Array2<f32>> {
        Ok(self.map(network, points, &MapOptions::default())?.matrix(Measure::Interference)?.into_f32())
    }

    /// The network's localization over the points: 1 / the mean of I².
    pub fn localization<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<f64> {
        Ok(self.map(network, points, &MapOptions::default())?.summary()?.localization)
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

//! A map in a few numbers.

use std::iter::zip;

use ndarray::Array2;
use serde::Serialize;

use crate::engine::pairs::job::sides;
use crate::engine::pairs::view::Sums;

/// One point's part in a map.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PointSummary {
    /// The root mean square of the interference that training here causes at the other side's points.
    pub caused: f64,
    /// The root mean square of the interference that training at them causes here.
    pub received: f64,
    /// |g|.
    pub gradient_norm: f64,
}

/// The least, the median and the greatest of some numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub greatest: f64,
}

/// Figures over all pairs. A few points can dominate Ī, so robust figures stand beside it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Ī: the mean of I² over all pairs, each point with itself included.
    pub mean_squared_interference: f64,
    /// The mean of |I|, which only a [`Survey`] has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_abs_interference: Option<f64>,
    /// 1 / Ī, Weaver, Baird and Polycarpou's Definition 2.
    pub localization: f64,
    /// The same without each point's pair with itself. Only for a set against itself.
    pub localization_without_diagonal: Option<f64>,
    /// tr(K)² / |K|². Only for a set against itself.
    pub effective_rank: Option<f64>,
    /// The median, over the points trained at, of the mean of I².
    pub median_point_mean_squared_interference: f64,
    /// The share of Ī that comes from training at the worst 1% of the points, or the worst one.
    pub worst_percent_share: f64,
    /// |g|² at the points trained at.
    pub squared_gradient_norm: Spread,
    /// The points trained at whose gradient is 0. Their rows of I are 0.
    pub zero_gradient_points: usize,
    /// If a [sketch](crate::Engine::sketched) was compared: the root mean square error of its cosines, at a sample of
    /// exact pairs. The figures above are then free of the sketch's bias, and one that it cannot resolve is NaN or `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sketch_error: Option<f64>,
    /// The least and the greatest localization that such a sketch allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub localization_interval: Option<[f64; 2]>,
}

/// All that is learned in one pass over a map's pairs, with no N × N array.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Survey {
    /// Figures over all pairs.
    pub summary: Summary,
    /// Figures for each point trained at.
    pub points: Vec<PointSummary>,
    /// Figures for each point felt at, if those are other points.
    pub against: Option<Vec<PointSummary>>,
    /// The picture, if one was asked for. Each value is the mean over a block of pairs.
    pub picture: Option<Array2<f64>>,
}

impl Summary {
    /// Whether most of Ī comes from a few points, so that it says little about the others.
    pub fn is_dominated(&self) -> bool {
        self.worst_percent_share > 0.5
            && self.mean_squared_interference > 10.0 * self.median_point_mean_squared_interference
    }
}

impl Survey {
    pub(super) fn new(lengths: &[Vec<f64>], sums: &[Vec<Sums>]) -> Self {
        let (mut sums, same) = (sums.to_vec(), lengths.len() == 1);
        let [rows, columns] = sides(lengths).map(|set| set.len() as f64);
        let off_diagonal: f64 = sums[0].iter().map(|sums| sums.caused).sum();
        for (sums, _) in zip(&mut sums[0], &lengths[0]).filter(|(_, length)| same && **length > 0.0) {
            *sums += Sums { caused: 1.0, absolute: 1.0, received: 1.0 };
        }

        let mut caused = Vec::from_iter(sums[0].iter().map(|sums| sums.caused / columns));
        let (mean, first_worst) = (caused.iter().sum::<f64>() / rows, caused.len() - caused.len().div_ceil(100));
        caused.select_nth_unstable_by(first_worst, f64::total_cmp);
        let worst: f64 = caused[first_worst..].iter().sum();
        let mut squares = Vec::from_iter(lengths[0].iter().map(|length| length * length));
        let summary = Summary {
            mean_squared_interference: mean,
            mean_abs_interference: Some(sums[0].iter().map(|sums| sums.absolute).sum::<f64>() / (rows * columns)),
            localization: mean.recip(),
            localization_without_diagonal: same.then(|| rows * (rows - 1.0) / off_diagonal),
            effective_rank: same.then(|| effective_rank(&lengths[0], &sums[0])),
            median_point_mean_squared_interference: median(&mut caused),
            worst_percent_share: worst / (mean * rows),
            squared_gradient_norm: Spread {
                least: squares.iter().copied().fold(f64::INFINITY, f64::min),
                median: median(&mut squares),
                greatest: squares.iter().copied().fold(0.0, f64::max),
            },
            zero_gradient_points: lengths[0].iter().filter(|&&length| length == 0.0).count(),
            sketch_error: None,
            localization_interval: None,
        };

        // Less a sketch's bias, a sum may be below 0.
        let root = |mean: f64| if mean < 0.0 { 0.0 } else { mean.sqrt() };
        let each = |set: usize, others: f64| {
            let point = |(sums, &gradient_norm): (&Sums, _)| PointSummary {
                caused: root(sums.caused / others),
                received: root(sums.received / others),
                gradient_norm,
            };
            zip(&sums[set], &lengths[set]).map(point).collect()
        };
        Self { summary, points: each(0, columns), against: (!same).then(|| each(1, rows)), picture: None }
    }
}

/// A row of K is its row of I times |g|².
fn effective_rank(lengths: &[f64], sums: &[Sums]) -> f64 {
    let longest = lengths.iter().copied().fold(0.0, f64::max);
    let own = lengths.iter().map(|length| (length / longest).powi(2));
    let squares = zip(own.clone(), sums).filter(|(own, _)| own * own > 0.0).map(|(own, sums)| own * own * sums.caused);
    own.sum::<f64>().powi(2) / squares.sum::<f64>()
}

/// It reorders the values.
pub(super) fn median(values: &mut [f64]) -> f64 {
    let is_odd = values.len() % 2 == 1;
    let (below, &mut middle, _) = values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
    if is_odd { middle } else { middle.midpoint(below.iter().copied().fold(f64::MIN, f64::max)) }
}

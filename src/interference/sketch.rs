//! Takes a sketch's bias out of a map's figures, and leaves out those that its noise hides.
//!
//! A sketch's cosines are right on average, but their squares are too large by about 1/K. On nearly orthogonal
//! gradients that is most of the mean of I². The excess is measured at a sample of exact pairs, each weighted as it is in the
//! figure. The jackknife, which leaves out one point of the sample at a time, says how well.

use std::iter::zip;

use super::summary::Survey;
use crate::engine::Measure;
use crate::engine::pairs::job::sides;
use crate::engine::pairs::scales::Extremes;
use crate::engine::pairs::trial::Trial;
use crate::engine::pairs::view::Sums;

/// An interval reaches so many standard errors to each side.
const REACH: f64 = 2.5;

/// A figure is resolved if its interval's ends are within this ratio.
const RESOLVED: f64 = 2.0;

/// A sketch's trial, and the lengths of all the gradients of its map.
#[derive(Clone, Copy)]
pub(super) struct Sketch<'a> {
    pub trial: &'a Trial,
    pub lengths: &'a [Vec<f64>],
}

/// What a sketch adds to the sum of |measure| to some power, over all pairs of two different points.
struct Excess {
    /// For each point trained at, what it adds to that point's row; and for each felt at, to its column.
    of_rows: Vec<f64>,
    of_columns: Vec<f64>,
    /// How far the sum of either may be from the truth.
    doubt: f64,
}

impl Sketch<'_> {
    /// The pairs of the sample whose cosines are not known beforehand: their rows and columns, and both cosines.
    fn pairs(self) -> impl Iterator<Item = ([usize; 2], f64, f64)> {
        let (Trial { points, sketched, exact }, lengths) = (self.trial, sides(self.lengths));
        let counts = move |at: &[usize; 2]| {
            (points.len() > 1 || at[0] != at[1])
                && (0..2).all(|side| lengths[side][sides(points)[side][at[side]]] > 0.0)
        };
        zip(sketched.indexed_iter(), exact)
            .map(|((at, &own), &exact)| (at.into(), own, exact))
            .filter(move |pair| counts(&pair.0))
    }

    /// The root mean square error of the cosines.
    pub fn error(self) -> f64 {
        let squares: f64 = self.pairs().map(|(_, sketched, exact)| (sketched - exact).powi(2)).sum();
        (squares / self.pairs().count().max(1) as f64).sqrt()
    }

    /// The gradients' lengths count in this `unit`.
    fn excess(self, measure: Measure, power: i32, unit: f64) -> Excess {
        let weight = |side: usize| move |&length: &f64| measure.scale(length / unit)[side].powi(power);
        let weights = [0, 1].map(|side| Vec::from_iter(sides(self.lengths)[side].iter().map(weight(side))));
        let (sample, is_one_set) = (sides(&self.trial.points), self.lengths.len() == 1);

        // For each side's points of the sample: their pairs' weighted excess and weight, and the same unweighted.
        let mut sums = sample.map(|points| vec![[0.0; 4]; points.len()]);
        for (at, sketched, exact) in self.pairs() {
            let weight = weights[0][sample[0][at[0]]] * weights[1][sample[1][at[1]]];
            let excess = sketched.abs().powi(power) - exact.abs().powi(power);
            for side in 0..2 {
                zip(&mut sums[side][at[side]], [weight * excess, weight, excess, 1.0])
                    .for_each(|(sum, term)| *sum += term);
            }
        }
        let [excess, weight] = [0, 1].map(|part| sums[0].iter().map(|own| own[part]).sum::<f64>());
        let mean = if weight > 0.0 { excess / weight } else { 0.0 };

        // Each point's pairs weigh this much in the whole map.
        let totals = weights.each_ref().map(|own| own.iter().sum::<f64>());
        let [of_rows, of_columns] = [0, 1].map(|side| {
            let others = |point: usize| totals[1 - side] - if is_one_set { weights[1 - side][point] } else { 0.0 };
            Vec::from_iter(weights[side].iter().enumerate().map(|(point, own)| own * others(point).max(0.0)))
        });
        let whole: f64 = of_rows.iter().sum();
        let mut variance = 0.0;
        for (side, shares) in [&of_rows, &of_columns].into_iter().enumerate() {
            let (count, unseen) = (sample[side].len() as f64, 1.0 - sample[side].len() as f64 / shares.len() as f64);
            if side == 0 || !is_one_set {
                // In one set, a point's column goes with its row.
                let gone =
                    |at: usize, part: usize| sums[side][at][part] + if is_one_set { sums[1][at][part] } else { 0.0 };
                let without = (0..sample[side].len()).map(|at| (excess - gone(at, 0)) / (weight - gone(at, 1)));
                variance += unseen * (count - 1.0) * variance_of(without) * whole * whole;
            }
            // A few points outside the sample may outweigh the rest, and each has an excess of its own.
            let of_points = variance_of(sums[side].iter().map(|own| own[2] / own[3]));
            let outside = (0..shares.len()).filter(|point| !sample[side].contains(point));
            variance += of_points * outside.map(|point| shares[point].powi(2)).sum::<f64>();
        }
        let scaled = |shares: Vec<f64>| shares.into_iter().map(|share| share * mean).collect();
        Excess { of_rows: scaled(of_rows), of_columns: scaled(of_columns), doubt: REACH * variance.sqrt() }
    }

    /// The survey of a map with these sums of interference.
    pub fn survey(self, sums: &[Vec<Sums>]) -> Survey {
        let unit = Extremes::of(self.lengths.iter().flatten()).greatest;
        let [squares, sizes] = [2, 1].map(|power| self.excess(Measure::Interference, power, unit));
        let mut unbiased = sums.to_vec();
        for (sums, (square, size)) in zip(&mut unbiased[0], zip(&squares.of_rows, &sizes.of_rows)) {
            (sums.caused, sums.absolute) = (sums.caused - square, sums.absolute - size);
        }
        zip(&mut unbiased[sums.len() - 1], &squares.of_columns).for_each(|(sums, square)| sums.received -= square);

        let (mut survey, pairs) =
            (Survey::new(self.lengths, &unbiased), sides(self.lengths).map(|set| set.len() as f64));
        let (summary, pairs) = (&mut survey.summary, pairs[0] * pairs[1]);
        let (mean, doubt) = (summary.mean_squared_interference, squares.doubt / pairs);
        let off_diagonal = unbiased[0].iter().map(|sums| sums.caused).sum::<f64>() / pairs;
        // The pairs of each point with itself are exact, and the others add at least 0.
        let least = mean - off_diagonal;
        let ends = [mean + doubt, mean - doubt].map(|end| end.max(least).max(0.0));
        (summary.sketch_error, summary.localization_interval) = (Some(self.error()), Some(ends.map(f64::recip)));
        summary.localization_without_diagonal.take_if(|_| !is_resolved(off_diagonal, doubt));
        summary.mean_abs_interference.take_if(|mean| !is_resolved(*mean, sizes.doubt / pairs));
        summary.effective_rank = Survey::new(self.lengths, sums).summary.effective_rank.and_then(|rank| {
            let (kernel, trace) =
                (self.excess(Measure::Kernel, 2, unit), self.lengths[0].iter().map(|own| (own / unit).powi(2)));
            let square = trace.sum::<f64>().powi(2);
            let squares = square / rank - kernel.of_rows.iter().sum::<f64>();
            is_resolved(squares, kernel.doubt).then(|| square / squares)
        });
        if ends[0] <= RESOLVED * ends[1] {
            summary.mean_squared_interference = mean.max(least);
            summary.localization = mean.max(least).recip();
        } else {
            (summary.mean_squared_interference, summary.localization) = (f64::NAN, f64::NAN);
            (summary.median_point_mean_squared_interference, summary.worst_percent_share) = (f64::NAN, f64::NAN);
            for point in survey.points.iter_mut().chain(survey.against.iter_mut().flatten()) {
                (point.caused, point.received) = (f64::NAN, f64::NAN);
            }
        }
        survey
    }

    /// A measure's mean square over all pairs, without the excess. It is NaN if it is not resolved.
    pub fn mean_squared(self, measure: Measure, sketched: f64) -> f64 {
        let (excess, pairs) = (self.excess(measure, 2, 1.0), sides(self.lengths).map(|set| set.len() as f64));
        let mean = sketched - excess.of_rows.iter().sum::<f64>() / (pairs[0] * pairs[1]);
        if is_resolved(mean, excess.doubt / (pairs[0] * pairs[1])) { mean } else { f64::NAN }
    }

    /// Noise adds about the kernel's trace times the square of the error to each eigenvalue. This is ten times that.
    pub fn least_eigenvalue(self) -> f64 {
        10.0 * self.error().powi(2) * self.lengths[0].iter().map(|length| length * length).sum::<f64>()
    }
}

fn is_resolved(value: f64, doubt: f64) -> bool {
    value + doubt <= RESOLVED * (value - doubt)
}

/// Of those values that are finite.
fn variance_of(values: impl Iterator<Item = f64>) -> f64 {
    let values = ndarray::Array1::from_iter(values.filter(|value| value.is_finite()));
    if values.is_empty() { 0.0 } else { values.var(0.0) }
}

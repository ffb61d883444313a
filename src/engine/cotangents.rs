//! The mixture of the outputs that each point is differentiated for.

use std::iter::zip;

use ndarray::{Array2, ArrayView1, Axis, aview1, concatenate};
use rayon::prelude::*;

use super::backend::Backend;
use super::engine::Engine;
use super::predict::check_output;
use crate::compile::cotangent::Cotangent;
use crate::error::{Result, ensure, invalid};
use crate::network::{Goals, Network, Outputs, Selection};
use crate::points::Points;
use crate::pointwise::Pointwise;
use crate::probabilities::{largest, softmax};

/// Where the backward passes start.
pub(super) struct Seeds {
    pub cotangent: Cotangent,
    /// If that is [`Cotangent::Given`], a row for each point of each set.
    pub cotangents: Option<Array2<f64>>,
    /// Those points' losses, if they are wanted.
    pub losses: Vec<f64>,
}

impl Engine {
    pub(super) fn seeds(
        &self,
        network: &Network,
        sets: &[Points],
        selection: &Selection,
        with_losses: bool,
    ) -> Result<Seeds> {
        let plain = |cotangent| Seeds { cotangent, cotangents: None, losses: Vec::new() };
        match (&selection.outputs, &selection.targets) {
            (Outputs::All, None) => return Ok(plain(Cotangent::EachOutput)),
            (Outputs::Largest, None) => return Ok(plain(Cotangent::Largest)),
            (&Outputs::One(output), None) => {
                return check_output(network, output).map(|()| plain(Cotangent::Output(output)));
            }
            _ => {}
        }
        let shape = (sets.iter().map(Points::len).sum(), network.outputs());
        let picked = match &selection.outputs {
            Outputs::All => None,
            outputs => Some(one_hot(network, &self.picks(network, sets, outputs)?, shape)?),
        };
        let (mut losses, Some(targets)) = (Vec::new(), &selection.targets) else {
            return Ok(Seeds { cotangents: picked, ..plain(Cotangent::Given) });
        };
        let mut logits = self.logits(network, sets)?;
        let cotangents = match targets {
            Goals::Values(values) => {
                if self.backend != Backend::Reference && !network.ends_in_softmax() {
                    let rough = misses(&logits, values, picked.as_ref())?;
                    refine_near_hits(network, sets, &rough, &mut logits);
                }
                let outputs = if network.ends_in_softmax() { softmax(logits) } else { logits };
                let misses = misses(&outputs, values, picked.as_ref())?;
                losses.extend(misses.rows().into_iter().filter(|_| with_losses).map(|row| 0.5 * row.dot(&row)));
                match network.ends_in_softmax() {
                    true => through_softmax(&outputs, misses, |probability, miss| probability * miss),
                    false => misses,
                }
            }
            Goals::Classes(classes) => {
                ensure!(picked.is_none() && shape.1 > 1, "cross-entropy needs all of two or more outputs");
                let targets = one_hot(network, classes, shape)?;
                losses.extend(zip(logits.rows(), classes).filter(|_| with_losses).map(cross_entropy));
                through_softmax(&softmax(logits), targets, |_, target| -target)
            }
        };
        Ok(Seeds { cotangent: Cotangent::Given, cotangents: Some(cotangents), losses })
    }

    /// The one output of each point of these sets.
    fn picks(&self, network: &Network, sets: &[Points], outputs: &Outputs) -> Result<Vec<usize>> {
        let count = sets.iter().map(Points::len).sum();
        Ok(match outputs {
            Outputs::All if network.outputs() == 1 => vec![0; count],
            Outputs::All => {
                let outputs = network.outputs();
                return Err(invalid!(
                    "one side has one output chosen, so the other cannot have all {outputs}; choose one there too"
                ));
            }
            Outputs::Pairs => (0..count).map(|row| row % network.outputs()).collect(),
            &Outputs::One(output) => vec![output; count],
            Outputs::Largest => self.logits(network, sets)?.rows().into_iter().map(largest).collect(),
            Outputs::PerPoint(picks) => {
                ensure!(picks.len() == count, "{} outputs were chosen for {count} points", picks.len());
                picks.clone()
            }
            Outputs::Sides(sides) => {
                ensure!(sets.len() == 2, "an output for each side needs points that are felt at");
                ensure!(!sides.contains(&Outputs::Pairs), "pairs of outputs are for both sides or for neither");
                let of_side = |side: usize| self.picks(network, &sets[side..=side], &sides[side]);
                [of_side(0)?, of_side(1)?].concat()
            }
        })
    }

    fn logits(&self, network: &Network, sets: &[Points]) -> Result<Array2<f64>> {
        let of_set = |&points: &Points| Ok(self.evaluate(network, network.logits, points)?.0.into_f64());
        let parts = sets.iter().map(of_set).collect::<Result<Vec<_>>>()?;
        Ok(concatenate(Axis(0), &Vec::from_iter(parts.iter().map(|part| part.view())))
            .expect("the sets have the same outputs"))
    }
}

/// Where an output is within a hundredth of its target, f32's rounding is too much of the miss. Those
/// points' outputs are worked out again in f64.
fn refine_near_hits(network: &Network, sets: &[Points], misses: &Array2<f64>, outputs: &mut Array2<f64>) {
    let size = |row: ArrayView1<f64>| row.fold(0.0, |size: f64, x| size.max(x.abs()));
    let points = sets.iter().flat_map(|set| (0..set.len()).map(move |point| (set, point)));
    let rows = zip(points, zip(outputs.rows_mut(), misses.rows()));
    let near: Vec<_> =
        rows.filter(|(_, (outputs, misses))| size(misses.view()) < 0.01 * size(outputs.view())).collect();
    near.into_par_iter().for_each_init(
        || Pointwise::new(network),
        |pointwise, ((set, point), (mut outputs, _))| {
            outputs.assign(&aview1(pointwise.forward(network, &set.point(point))))
        },
    );
}

fn one_hot(network: &Network, picks: &[usize], shape: (usize, usize)) -> Result<Array2<f64>> {
    ensure!(picks.len() == shape.0, "{} outputs or classes were chosen for {} points", picks.len(), shape.0);
    picks.iter().try_for_each(|&output| check_output(network, output))?;
    Ok(Array2::from_shape_fn(shape, |(point, output)| f64::from(picks[point] == output)))
}

/// Each output less its target, or 0 if it is not the one `picked`.
fn misses(outputs: &Array2<f64>, targets: &Array2<f64>, picked: Option<&Array2<f64>>) -> Result<Array2<f64>> {
    let wanted = (outputs.nrows(), if picked.is_some() { 1 } else { outputs.ncols() });
    ensure!(targets.dim() == wanted, "the targets' shape is {:?}, and must be {wanted:?}", targets.dim());
    ensure!(targets.iter().all(|target| target.is_finite()), "every target must be finite");
    Ok(picked.into_iter().fold(outputs.clone() - targets, |misses, picked| misses * picked))
}

/// −ln p of the class, with all its digits even where p is nearly 1.
fn cross_entropy((logits, &class): (ArrayView1<f64>, &usize)) -> f64 {
    let likeliest = largest(logits);
    let others = (0..logits.len()).filter(|&other| other != likeliest);
    let odds: f64 = others.map(|other| (logits[other] - logits[likeliest]).exp()).sum();
    odds.ln_1p() + (logits[likeliest] - logits[class])
}

/// A loss's slopes by the logits. `by_logarithm` gives its slope by ln p, from p and what is `given`.
fn through_softmax(
    probabilities: &Array2<f64>,
    mut given: Array2<f64>,
    by_logarithm: impl Fn(f64, f64) -> f64,
) -> Array2<f64> {
    for (mut slopes, probabilities) in given.rows_mut().into_iter().zip(probabilities.rows()) {
        slopes.zip_mut_with(&probabilities, |slope, &probability| *slope = by_logarithm(probability, *slope));
        let total = slopes.sum();
        slopes.scaled_add(-total, &probabilities);
        // The slopes add up to 0, which gives the likeliest class's where 1 − p has no digits left.
        let likeliest = largest(probabilities);
        slopes[likeliest] = 0.0;
        slopes[likeliest] = -slopes.sum();
    }
    given
}

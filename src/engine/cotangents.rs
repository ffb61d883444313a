//! The mixture of the outputs that each point is differentiated for.

use std::iter::zip;

use ndarray::{Array2, ArrayView1, Axis, aview1, concatenate};
use rayon::prelude::*;

use super::backend::Backend;
use super::engine::Engine;
use super::predict::check_output;
use crate::compile::cotangent::Cotangent;
use crate::error::{Result, ensure};
use crate::network::{Goals, Network, Outputs, Selection};
use crate::points::Points;
use crate::pointwise::Pointwise;
use crate::probabilities::{largest, softmax};

impl Engine {
    /// Where the backward passes start and, if that is [`Cotangent::Given`], a row for each point of each set.
    pub(super) fn cotangents(
        &self,
        network: &Network,
        sets: &[Points],
        selection: &Selection,
    ) -> Result<(Cotangent, Option<Array2<f64>>)> {
        match (&selection.outputs, &selection.targets) {
            (Outputs::All, None) => return Ok((Cotangent::EachOutput, None)),
            (Outputs::Largest, None) => return Ok((Cotangent::Largest, None)),
            (&Outputs::One(output), None) => {
                return check_output(network, output).map(|()| (Cotangent::Output(output), None));
            }
            _ => {}
        }
        let shape = (sets.iter().map(Points::len).sum(), network.outputs());
        let mut logits = if selection.targets.is_some() { self.logits(network, sets)? } else { Array2::zeros((0, 0)) };
        let picked = match &selection.outputs {
            Outputs::All => None,
            Outputs::Pairs => Some(one_hot(network, &Vec::from_iter((0..shape.0).map(|row| row % shape.1)), shape)?),
            &Outputs::One(output) => Some(one_hot(network, &vec![output; shape.0], shape)?),
            Outputs::Largest => Some(one_hot(network, &Vec::from_iter(logits.rows().into_iter().map(largest)), shape)?),
            Outputs::PerPoint(picks) => Some(one_hot(network, picks, shape)?),
        };
        let cotangents = match (&selection.targets, picked) {
            (None, picked) => picked,
            (Some(Goals::Values(values)), picked) => {
                let rough = squared_error(network, logits.clone(), values, picked.clone())?;
                if self.backend != Backend::Reference && !network.ends_in_softmax() {
                    refine_near_hits(network, sets, &rough, &mut logits);
                }
                Some(squared_error(network, logits, values, picked)?)
            }
            (Some(Goals::Classes(classes)), picked) => {
                ensure!(picked.is_none() && shape.1 > 1, "cross-entropy needs all of two or more outputs");
                Some(through_softmax(&softmax(logits), one_hot(network, classes, shape)?, |_, target| -target))
            }
        };
        Ok((Cotangent::Given, cotangents))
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

fn squared_error(
    network: &Network,
    logits: Array2<f64>,
    targets: &Array2<f64>,
    picked: Option<Array2<f64>>,
) -> Result<Array2<f64>> {
    let wanted = (logits.nrows(), if picked.is_some() { 1 } else { logits.ncols() });
    ensure!(targets.dim() == wanted, "the targets' shape is {:?}, and must be {wanted:?}", targets.dim());
    ensure!(targets.iter().all(|target| target.is_finite()), "every target must be finite");
    let misses = |outputs: Array2<f64>| picked.iter().fold(outputs - targets, |misses, picked| misses * picked);
    if !network.ends_in_softmax() {
        return Ok(misses(logits));
    }
    let probabilities = softmax(logits);
    Ok(through_softmax(&probabilities, misses(probabilities.clone()), |probability, miss| probability * miss))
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

//! The multilayer perceptron that decides a class from features.

use std::f64::consts::PI;
use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::features::Features;
use super::recipe::Unit;
use crate::engine::Engine;
use crate::error::Result;
use crate::network::{Builder, Function, Init, Network, Value};
use crate::probabilities::softmax;

/// A unit is silent when the sum of its squared weights is below this share of what it was at first.
const SILENT: f64 = 1e-3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Perceptron {
    /// From the features to the classes' logits or, if there are output units, to their scores.
    pub core: Network,
    pub unit: Unit,
    pub output: Option<Unit>,
}

impl Perceptron {
    /// With random weights. `sizes` runs from the features to the classes.
    pub fn new(sizes: &[usize], unit: Unit, output: Option<Unit>, init: Init, seed: u64) -> Result<Self> {
        let mut perceptron = Self { core: Network::mlp(sizes, Function::Sin, init, seed)?, unit, output };
        let (mut builder, features) = Builder::new(sizes[0])?;
        let outputs = perceptron.layers(&mut builder, features)?;
        perceptron.core = builder.finish(outputs)?;
        Ok(perceptron)
    }

    /// Where each layer's biases lie among the parameters.
    pub fn biases(&self) -> Vec<Range<usize>> {
        self.core.tensors().iter().skip(1).step_by(2).map(|tensor| tensor.range.clone()).collect()
    }

    /// Spreads each hidden layer's biases evenly over half a period. With small biases, a network of
    /// sines is nearly an odd function.
    pub fn spread_phases(&mut self) {
        for biases in self.biases().into_iter().rev().skip(1) {
            let step = PI / self.unit.gain / biases.len() as f64;
            let middle = (biases.len() - 1) as f64 / 2.0;
            for (unit, bias) in self.core.parameters_mut()[biases].iter_mut().enumerate() {
                *bias = step * (unit as f64 - middle);
            }
        }
    }

    /// Gives their `first` weights, in and out, back to hidden units that regularization has
    /// silenced. Such a unit has no gradient, and would stay silent at any factor.
    pub fn revive(&mut self, first: &[f64]) {
        let matrices: Vec<_> = self.core.tensors().iter().step_by(2).cloned().collect();
        let weights = self.core.parameters_mut();
        for (into, out_of) in matrices.iter().zip(&matrices[1..]) {
            for (unit, start) in into.range.clone().step_by(into.shape[1]).enumerate() {
                let own = start..start + into.shape[1];
                if size(&weights[own.clone()]) < SILENT * size(&first[own.clone()]) {
                    let outgoing = out_of.range.clone().skip(unit).step_by(out_of.shape[1]);
                    own.chain(outgoing).for_each(|index| weights[index] = first[index]);
                }
            }
        }
    }

    fn layers(&self, builder: &mut Builder, mut value: Value) -> Result<Value> {
        let layers = self.core.tensors().as_chunks::<2>().0;
        for (index, [weight, bias]) in layers.iter().enumerate() {
            let [weight, bias] = [weight, bias].map(|tensor| builder.tensor(&tensor.name, self.core.values(tensor)));
            value = builder.linear(value, weight?, Some(bias?))?;
            if let Some(Unit { function, gain }) = if index + 1 < layers.len() { Some(self.unit) } else { self.output }
            {
                value = if gain == 1.0 { value } else { builder.graph.scale(value, gain)? };
                value = function.map_or(Ok(value), |function| builder.apply(function, value))?;
            }
        }
        Ok(value)
    }

    /// The whole network, from the user's inputs to the classes' scores.
    pub fn network(&self, features: &Features) -> Result<Network> {
        let (mut builder, inputs) = Builder::new(features.scale.len())?;
        let mut value = features.build(&mut builder, inputs)?;
        value = self.layers(&mut builder, value)?;
        if self.output.is_none() {
            value = builder.softmax(value)?;
        }
        builder.finish(value)
    }

    /// The softmax is taken in f64, where confident answers can still be told apart.
    pub fn scores(&self, engine: &Engine, features: ArrayView2<f64>) -> Result<Array2<f64>> {
        let outputs = engine.predict(&self.core, features)?.0.into_f64();
        Ok(if self.output.is_none() { softmax(outputs) } else { outputs })
    }
}

/// The sum of the squares.
fn size(weights: &[f64]) -> f64 {
    weights.iter().map(|weight| weight * weight).sum()
}

//! What a network is: a graph of primitives and its parameters.

mod activation;
mod builder;
mod derived;
mod function;
pub(crate) mod graph;
mod layers;
pub(crate) mod nest;
mod normalization;
mod primitives;
mod selection;
mod shaped;
mod tokens;
pub(crate) mod window;

use ndarray::{Array1, Array2, ArrayViewD};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub use self::activation::Activation;
pub use self::builder::Builder;
pub use self::function::Function;
use self::graph::{Graph, Op};
pub use self::graph::{Tensor, TensorId, Value};
pub use self::layers::Layer;
pub(crate) use self::selection::Rate;
pub use self::selection::{Goals, Outputs, Selection};
#[cfg(feature = "formats")]
pub(crate) use self::shaped::VAST;
pub use self::shaped::{Attention, Convolution, Pool};
pub use self::window::Window;
use crate::error::{Result, ensure, invalid};

/// A feed-forward network with its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub(crate) graph: Graph,
    parameters: Vec<f64>,
    pub(crate) output: Value,
    /// The output before a final softmax. Gradients are taken here.
    pub(crate) logits: Value,
    pub(crate) altered: Option<String>,
}

/// How a new network's weights and biases are drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    /// Uniformly within ±1/√(the layer's inputs), as in PyTorch.
    FanIn,
    /// Uniformly within ± this bound.
    Uniform(f64),
}

impl Network {
    /// A multilayer perceptron with random weights and a linear output. `sizes` runs from the
    /// inputs to the outputs. Tensors are named as in the matching PyTorch `nn.Sequential`.
    pub fn mlp(sizes: &[usize], activation: Function, init: Init, seed: u64) -> Result<Self> {
        ensure!(sizes.len() >= 2, "a network needs at least an input size and an output size");
        ensure!(!sizes.contains(&0), "the layers' sizes are {sizes:?}; each must be at least 1");
        ensure!(sizes.iter().all(|&size| size <= 1 << 24), "the layers' sizes are {sizes:?}; the limit is {}", 1 << 24);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut builder, mut value) = Builder::new(sizes[0])?;
        for (layer, pair) in sizes.windows(2).enumerate() {
            let (inputs, outputs) = (pair[0], pair[1]);
            ensure!(inputs.saturating_mul(outputs) <= 1 << 28, "a layer of {inputs} × {outputs} weights is too large");
            let bound = match init {
                Init::FanIn => (inputs as f64).sqrt().recip(),
                Init::Uniform(bound) => bound,
            };
            let mut draw = || bound * rng.random_range(-1.0..1.0);
            let weight = Array2::from_shape_simple_fn((outputs, inputs), &mut draw);
            let bias = Array1::from_shape_simple_fn(outputs, &mut draw);
            if layer > 0 {
                value = builder.apply(activation, value)?;
            }
            value = builder.dense(&(2 * layer).to_string(), value, &weight, Some(&bias))?;
        }
        builder.finish(value)
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.graph.width(Value(0))
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.graph.width(self.output)
    }

    /// Whether the network ends in a softmax, before which gradients are taken.
    pub fn ends_in_softmax(&self) -> bool {
        self.logits != self.output
    }

    /// Why its parameters are not those that were trained, if its file shows that. It then only predicts.
    pub fn altered(&self) -> Option<&str> {
        self.altered.as_deref()
    }

    /// θ: every tensor's values, end to end.
    pub fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// θ, to be changed.
    pub fn parameters_mut(&mut self) -> &mut [f64] {
        &mut self.parameters
    }

    /// The tensors, in the order in which they make up θ.
    pub fn tensors(&self) -> &[Tensor] {
        &self.graph.tensors
    }

    /// One of those tensors' values.
    pub fn values(&self, tensor: &Tensor) -> ArrayViewD<'_, f64> {
        ArrayViewD::from_shape(&tensor.shape[..], &self.parameters[tensor.range.clone()])
            .expect("a tensor fills its range")
    }

    /// The same network between two fixed scalings, each given as shifts and scales: it is fed
    /// (x + shift) ∘ scale, and its output y becomes y ∘ scale + shift.
    pub(crate) fn scaled(&self, before: (Vec<f64>, Vec<f64>), after: (Vec<f64>, Vec<f64>)) -> Result<Self> {
        let mut graph = self.graph.emptied();
        let input = graph.push(self.graph.nodes[0].op.clone())?;
        let (shift, scale) = (graph.constant(before.0)?, graph.constant(before.1)?);
        let shifted = graph.add(input, shift)?;
        let offset = graph.multiply(shifted, scale)?.0;
        let moved = |value: Value| Value(value.0 + offset);
        for node in &self.graph.nodes[1..] {
            graph.push(node.op.with_operands(moved))?;
        }
        let (shift, scale) = (graph.constant(after.0)?, graph.constant(after.1)?);
        let scaled = graph.multiply(moved(self.output), scale)?;
        let output = graph.add(scaled, shift)?;
        let logits = if self.ends_in_softmax() { moved(self.logits) } else { output };
        Ok(Self { graph, output, logits, parameters: self.parameters.clone(), altered: self.altered.clone() })
    }

    /// Whether the input is first shifted, scaled or projected by fixed numbers.
    pub(crate) fn scales_its_inputs(&self) -> bool {
        let is_scaling = |op: &Op| match op {
            Op::Add(pair) | Op::Multiply(pair) | Op::Contract { operands: pair, .. } => {
                pair.contains(&Value(0))
                    && pair.iter().any(|&other| matches!(self.graph.node(other).op, Op::Constant(_)))
            }
            _ => false,
        };
        self.graph.nodes.iter().any(|node| is_scaling(&node.op))
    }

    /// The same network, without the nodes that its output does not need.
    pub(crate) fn pruned(self) -> Self {
        let kept = self.graph.ancestors(&[Value(0), self.output]);
        Self {
            graph: self.graph.only(&kept),
            output: self.output.among(&kept),
            logits: self.logits.among(&kept),
            ..self
        }
    }

    /// Checks that its gradients can be taken, and mean what they did in training.
    pub(crate) fn check(&self) -> Result<()> {
        self.altered.as_ref().map_or_else(|| self.check_finite(), |reason| Err(invalid!("{reason}")))
    }

    /// Checks that every parameter is finite.
    pub(crate) fn check_finite(&self) -> Result<()> {
        // A sum is finite only if all of its terms are, and is far quicker to take than a search.
        if ndarray::aview1(&self.parameters).sum().is_finite() {
            return Ok(());
        }
        for Tensor { name, range, .. } in self.tensors() {
            let values = &self.parameters[range.clone()];
            if let Some(index) = values.iter().position(|x| !x.is_finite()) {
                return Err(invalid!(
                    "tensor {name} holds {} at index {index}; every weight must be finite",
                    values[index]
                ));
            }
        }
        Ok(())
    }
}

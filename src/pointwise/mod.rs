//! The calculus for one point at a time, in f64 and plain loops: the reference that the engine is
//! checked against, and the inner loop of online learning.

mod functions;
mod number;
mod tape;

use std::iter::zip;

use self::number::Dual;
pub(crate) use self::tape::{Tape, length};
use crate::network::Network;

/// Values, gradients and Hessian-vector products at single points.
///
/// It holds the working memory for networks of one architecture, so no method allocates.
/// Derivatives are those of `seed · f`, where f is the output before a final softmax: a seed of
/// `[1.0]` gives a single output's gradient, and the errors as the seed give backprop's.
///
/// # Panics
///
/// If a slice's length or the network's architecture is not the one expected.
#[derive(Clone, Debug)]
pub struct Pointwise {
    plain: Tape<f64>,
    dual: Tape<Dual>,
    dual_parameters: Vec<Dual>,
    dual_gradient: Vec<Dual>,
}

impl Pointwise {
    /// Makes room for `network`, and for any other that differs only in its weights.
    pub fn new(network: &Network) -> Self {
        let duals = || vec![Dual::from(0.0); network.parameters().len()];
        Self { plain: Tape::new(&network.graph), dual: Tape::new(&network.graph), dual_parameters: duals(), dual_gradient: duals() }
    }

    /// The network's outputs at `x`.
    pub fn forward(&mut self, network: &Network, x: &[f64]) -> &[f64] {
        assert_eq!(x.len(), network.inputs(), "the point's width");
        self.plain.forward(&network.graph, network.parameters(), &[x]);
        self.plain.value(&network.graph, network.output)
    }

    /// Writes the gradient at the point of the last [`forward`](Self::forward).
    pub fn backward(&mut self, network: &Network, seed: &[f64], gradient: &mut [f64]) {
        assert_eq!((seed.len(), gradient.len()), (network.outputs(), network.parameters().len()));
        gradient.fill(0.0);
        self.plain.backward(&network.graph, network.parameters(), network.logits, seed, gradient);
    }

    /// Writes the gradient at `x`.
    pub fn gradient(&mut self, network: &Network, x: &[f64], seed: &[f64], gradient: &mut [f64]) {
        self.forward(network, x);
        self.backward(network, seed, gradient);
    }

    /// Writes the Hessian at `x` times `direction`, exactly: the gradient at θ + ε `direction`, in
    /// dual numbers, has it as its ε part.
    pub fn hessian_product(&mut self, network: &Network, x: &[f64], seed: &[f64], direction: &[f64], product: &mut [f64]) {
        let (graph, count) = (&network.graph, network.parameters().len());
        assert_eq!((x.len(), seed.len()), (network.inputs(), network.outputs()));
        assert_eq!((direction.len(), product.len()), (count, count));
        for (dual, (&real, &tangent)) in zip(&mut self.dual_parameters, zip(network.parameters(), direction)) {
            *dual = Dual { real, tangent };
        }
        self.dual_gradient.fill(Dual::from(0.0));
        self.dual.forward(graph, &self.dual_parameters, &[x]);
        self.dual.backward(graph, &self.dual_parameters, network.logits, seed, &mut self.dual_gradient);
        zip(product, &self.dual_gradient).for_each(|(product, dual)| *product = dual.tangent);
    }
}

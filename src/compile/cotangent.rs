//! Which outputs a gradient is taken of.

use super::backward::{Contribution, Derivation};
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::Op;
use crate::pointwise::pick;

/// Where the backward passes start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cotangent {
    /// One pass from each output.
    EachOutput,
    /// One pass from this output.
    Output(usize),
    /// One pass from a mixture of the outputs, which a second input gives for each point.
    Given,
}

impl Cotangent {
    /// One list of contributions for each pass.
    pub fn sweep(self, derivation: &mut Derivation, logits: Value) -> Result<Vec<Vec<Contribution>>> {
        let width = derivation.graph.width(logits);
        let ops = match self {
            Self::EachOutput => (0..width).map(|output| Op::Constant(one_hot(output, width))).collect(),
            Self::Output(output) => vec![Op::Constant(one_hot(output, width))],
            Self::Given => vec![Op::Input { index: 1, width }],
        };
        let sweep = |op| {
            let cotangent = derivation.graph.push(op)?;
            derivation.backward(&[(logits, cotangent)])
        };
        ops.into_iter().map(sweep).collect()
    }
}

pub(crate) fn one_hot(index: usize, width: usize) -> Vec<f64> {
    pick(index).take(width).collect()
}

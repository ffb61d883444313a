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
    /// One pass from each point's largest output.
    Largest,
    /// One pass from a mixture of the outputs, which a second input gives for each point.
    Given,
}

impl Cotangent {
    /// The number of passes, for so many outputs.
    pub fn passes(self, outputs: usize) -> usize {
        if self == Self::EachOutput { outputs } else { 1 }
    }

    /// The contributions of one of the passes.
    pub fn sweep(self, derivation: &mut Derivation, logits: Value, pass: usize) -> Result<Vec<Contribution>> {
        let (width, graph) = (derivation.graph.width(logits), &mut derivation.graph);
        let cotangent = match self {
            Self::EachOutput => graph.constant(one_hot(pass, width))?,
            Self::Output(output) => graph.constant(one_hot(output, width))?,
            Self::Largest => {
                let largest = graph.first_largest(logits, &graph.whole(logits))?;
                let one = graph.constant(vec![1.0])?;
                graph.push(Op::Scatter { operands: [one, largest], columns: 1, rows: width })?
            }
            Self::Given => graph.push(Op::Input { index: 1, range: 0..width })?,
        };
        derivation.backward(&[(logits, cotangent)])
    }
}

pub(crate) fn one_hot(index: usize, width: usize) -> Vec<f64> {
    pick(index).take(width).collect()
}

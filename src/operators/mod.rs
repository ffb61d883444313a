//! Graphs of ONNX's operators, and the networks that they lower to.
//!
//! The ONNX reader makes such a graph, and so can anything else that traces a model:
//!
//! ```
//! use gradgram::operators::OperatorGraph;
//!
//! let graph: OperatorGraph = serde_json::from_str(r#"{
//!     "inputs": [{"name": "x", "shape": [null, 2]}],
//!     "constants": {"w": {"shape": [2, 3], "values": [1, 2, 3, 4, 5, 6]}},
//!     "nodes": [
//!         {"operator": "MatMul", "inputs": ["x", "w"], "outputs": ["z"]},
//!         {"operator": "LeakyRelu", "inputs": ["z"], "outputs": ["y"], "attributes": {"alpha": 0.2}}
//!     ],
//!     "outputs": ["y"]
//! }"#).unwrap();
//! assert_eq!(graph.lower(None)?.network.parameters().len(), 6);
//! # Ok::<(), gradgram::Error>(())
//! ```

mod branches;
mod call;
mod cells;
mod dense;
mod elementwise;
mod endings;
mod fold;
mod lanes;
mod layout;
mod lowering;
mod outputs;
mod roles;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;

pub(crate) use self::elementwise::activate;
use self::lowering::Lowering;
pub(crate) use self::roles::is_layers_own;
use crate::error::Result;
use crate::network::Network;

/// An attribute of `Min`, `Max` and `Clip` beyond ONNX's: the share of the derivative that flows to
/// the first operand in a tie. As in PyTorch, the default is ½, and 0 at the bounds of a `Clip`.
pub const TIE: &str = "tie";

/// An attribute of `ReduceMin` and `ReduceMax` beyond ONNX's: whether the first of several equal
/// elements takes the whole derivative. By default they share it.
pub const FIRST: &str = "first";

/// A feed-forward graph of operators, with ONNX's names and meanings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OperatorGraph {
    /// The version of ONNX's operator set. The default is the latest.
    pub opset: Option<i64>,
    /// A point holds these inputs' values end to end.
    pub inputs: Vec<Input>,
    /// Weights and other stored arrays, by name.
    pub constants: BTreeMap<String, Array>,
    /// The constants that are parameters. By default they are the matrices of `MatMul`, `Gemm` and
    /// `Conv`, their biases, normalization layers' gains and biases, and any named `….weight` or `….bias`.
    pub trainable: Option<BTreeSet<String>>,
    /// In an order in which they can be evaluated.
    pub nodes: Vec<Node>,
    /// The names of the results.
    pub outputs: Vec<String>,
}

/// An array that the caller gives.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Input {
    /// What the nodes call it.
    pub name: String,
    /// Each axis's length, or `None` if it is free. The first of several counts the points.
    pub shape: Vec<Option<usize>>,
}

/// A constant array.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Array {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Row by row.
    pub values: Vec<f64>,
    /// Whether its type is an integer's, which `Div` rounds toward 0.
    #[serde(default)]
    pub integer: bool,
}

/// One use of an operator.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Node {
    /// For messages.
    pub name: String,
    /// Such as `Gemm`.
    pub operator: String,
    /// The operands' names. An empty one leaves an optional operand out.
    pub inputs: Vec<String>,
    /// The results' names.
    pub outputs: Vec<String>,
    /// The operator's settings.
    pub attributes: BTreeMap<String, Attribute>,
}

/// One of an operator's settings.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Attribute {
    /// An integer or a real number.
    Number(f64),
    /// A list of either.
    Numbers(Vec<f64>),
    /// A word.
    Text(String),
    /// A tensor.
    Array(Array),
}

/// A graph, as a network.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lowered {
    /// The network. Its tensors have their constants' names, and matrices are `[outputs, inputs]`.
    pub network: Network,
    /// What was assumed or left out, for the user to check.
    pub notes: Vec<String>,
    /// The outputs that could have been chosen.
    pub parts: Vec<String>,
}

impl OperatorGraph {
    /// The network that computes `part`, which may be any node's result. The default is the one
    /// output that depends on the input, and is neither random nor a class's index.
    pub fn lower(&self, part: Option<&str>) -> Result<Lowered> {
        let parts = self.smooth_outputs();
        let output = &*self.choose_output(part)?;
        let lower = |batched| Lowering::run(self, output, batched);
        // A column is most often a batch of points with one input each, but may be one point.
        let is_column = self.inputs.iter().all(|input| matches!(input.shape[..], [Some(2..), Some(1)]));
        let (network, mut notes) = match lower(true) {
            Err(error) if is_column => lower(false).map_err(|_| error),
            lowered => lowered,
        }?;
        if part.is_none() && self.outputs.len() > 1 {
            notes.push(format!("of the outputs {}, only {output} is used", self.outputs.join(", ")));
        }
        Ok(Lowered { network, notes, parts })
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.outputs.first().filter(|_| self.name.is_empty()) {
            Some(output) => write!(f, "the {} node that gives '{output}'", self.operator),
            None => write!(f, "the {} node '{}'", self.operator, self.name),
        }
    }
}

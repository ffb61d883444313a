//! A graph of operators, as a reader or a tracer describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;

/// An attribute of `Min`, `Max` and `Clip` beyond ONNX's: the share of the derivative that flows to
/// the first operand in a tie. As in PyTorch, the default is ½, and 0 at the bounds of a `Clip`.
pub const TIE: &str = "tie";

/// An attribute of `ReduceMin` and `ReduceMax` beyond ONNX's: whether the first of several equal
/// elements takes the whole derivative. By default they share it.
pub const FIRST: &str = "first";

/// An attribute of `Gather` beyond ONNX's: the index of a row that is not trained, like `padding_idx` in PyTorch.
pub const PADDING: &str = "padding";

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
    /// `Conv`, their biases, normalization layers' gains and biases, embeddings, what is added to or joined with a
    /// sequence of tokens, and any named `….weight` or `….bias`.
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

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.outputs.first().filter(|_| self.name.is_empty()) {
            Some(output) => write!(f, "the {} node that gives '{output}'", self.operator),
            None => write!(f, "the {} node '{}'", self.operator, self.name),
        }
    }
}

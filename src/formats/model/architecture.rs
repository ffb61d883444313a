//! A network's graph, as version 1 of the model format writes it.
//!
//! These types are the format. The graph's own may change, as long as they can be converted.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, invalid};
use crate::formats::arrays::safetensors::Tensors;
use crate::network::graph::{Op, Reduction};
use crate::network::{Builder, Function, Network, TensorId, Value};

/// An empty tensor beside those of a network that scales its inputs. PyTorch's `load_state_dict` then
/// objects, where it would otherwise fill a plain module that computes something else.
pub(super) const SCALING_MARK: &str = "scaling_is_in_the_metadata";

/// Nodes and tensors are referred to by their places in these lists.
#[derive(Serialize, Deserialize)]
pub(super) struct Architecture {
    tensors: Vec<String>,
    nodes: Vec<SavedNode>,
    output: usize,
    logits: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SavedNode {
    Input { index: usize, width: usize },
    Constant(Vec<f64>),
    Parameter(usize),
    Dense { input: usize, weight: usize, bias: Option<usize>, transposed: bool },
    Project { input: usize, matrix: Vec<f64> },
    Apply { input: usize, function: Function, order: u8 },
    Add([usize; 2]),
    Multiply([usize; 2]),
    Reduce { input: usize, reduction: SavedReduction },
    Slice { input: usize, range: Range<usize> },
    Concat(Vec<usize>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SavedReduction {
    Sum,
    Max,
    Length,
}

impl Architecture {
    pub fn of(network: &Network) -> Self {
        Self {
            tensors: network.tensors().iter().map(|tensor| tensor.name.clone()).collect(),
            nodes: network.graph.nodes.iter().map(|node| node.op.clone().into()).collect(),
            output: network.output.0,
            logits: network.logits.0,
        }
    }

    pub fn build(self, tensors: &Tensors) -> Result<Network> {
        let Some(&SavedNode::Input { index: 0, width }) = self.nodes.first() else {
            return Err(invalid!("the model has no input"));
        };
        let (mut builder, _) = Builder::new(width)?;
        for name in &self.tensors {
            builder.tensor(name, tensors.get(name).ok_or_else(|| invalid!("tensor {name} is missing"))?.view())?;
        }
        if let Some(stray) = tensors.keys().find(|name| !self.tensors.contains(name) && *name != SCALING_MARK) {
            return Err(invalid!("the architecture does not use tensor {stray}"));
        }
        for op in self.nodes.into_iter().skip(1).map(Op::from) {
            let derived =
                matches!(op, Op::Input { .. } | Op::Apply { order: 1.., .. } | Op::Dense { transposed: true, .. });
            ensure!(!derived, "the model's architecture is damaged: it has a node that no network has");
            builder.graph.push(op)?;
        }
        builder.finish_with_logits(Value(self.output), Value(self.logits))
    }
}

impl From<Op> for SavedNode {
    fn from(op: Op) -> Self {
        match op {
            Op::Input { index, width } => Self::Input { index, width },
            Op::Constant(numbers) => Self::Constant(numbers),
            Op::Parameter(tensor) => Self::Parameter(tensor.0),
            Op::Dense { input, weight, bias, transposed } => {
                Self::Dense { input: input.0, weight: weight.0, bias: bias.map(|bias| bias.0), transposed }
            }
            Op::Project { input, matrix } => Self::Project { input: input.0, matrix },
            Op::Apply { input, function, order } => Self::Apply { input: input.0, function, order },
            Op::Add(pair) => Self::Add(pair.map(|value| value.0)),
            Op::Multiply(pair) => Self::Multiply(pair.map(|value| value.0)),
            Op::Reduce { input, reduction } => {
                let reduction = match reduction {
                    Reduction::Sum => SavedReduction::Sum,
                    Reduction::Max => SavedReduction::Max,
                    Reduction::Length => SavedReduction::Length,
                };
                Self::Reduce { input: input.0, reduction }
            }
            Op::Slice { input, range } => Self::Slice { input: input.0, range },
            Op::Concat(parts) => Self::Concat(parts.into_iter().map(|value| value.0).collect()),
        }
    }
}

impl From<SavedNode> for Op {
    fn from(node: SavedNode) -> Self {
        match node {
            SavedNode::Input { index, width } => Self::Input { index, width },
            SavedNode::Constant(numbers) => Self::Constant(numbers),
            SavedNode::Parameter(tensor) => Self::Parameter(TensorId(tensor)),
            SavedNode::Dense { input, weight, bias, transposed } => {
                Self::Dense { input: Value(input), weight: TensorId(weight), bias: bias.map(TensorId), transposed }
            }
            SavedNode::Project { input, matrix } => Self::Project { input: Value(input), matrix },
            SavedNode::Apply { input, function, order } => Self::Apply { input: Value(input), function, order },
            SavedNode::Add(pair) => Self::Add(pair.map(Value)),
            SavedNode::Multiply(pair) => Self::Multiply(pair.map(Value)),
            SavedNode::Reduce { input, reduction } => {
                let reduction = match reduction {
                    SavedReduction::Sum => Reduction::Sum,
                    SavedReduction::Max => Reduction::Max,
                    SavedReduction::Length => Reduction::Length,
                };
                Self::Reduce { input: Value(input), reduction }
            }
            SavedNode::Slice { input, range } => Self::Slice { input: Value(input), range },
            SavedNode::Concat(parts) => Self::Concat(parts.into_iter().map(Value).collect()),
        }
    }
}

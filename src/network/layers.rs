//! A network's nodes, as users know them.

use super::graph::{Op, Reduction};
use super::nest::{LEFT, RESULT};
use super::{Network, Tensor, TensorId, Value};

/// One line of a network's description.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// What the layer does.
    pub kind: String,
    /// The number of values that it gives.
    pub width: usize,
    /// The tensors that it uses.
    pub tensors: Vec<Tensor>,
}

impl Network {
    /// The network's steps from input to output. A final softmax counts as one.
    pub fn layers(&self) -> Vec<Layer> {
        let graph = &self.graph;
        let layer = |kind: String, value, ids: &[Option<TensorId>]| Layer {
            kind,
            width: graph.width(value),
            tensors: ids.iter().flatten().map(|&id| graph.tensor(id).clone()).collect(),
        };
        let steps = graph.ancestors(&[self.logits]).into_iter().filter_map(|value| match graph.node(value).op {
            Op::Linear { weight, bias, .. } => Some(layer(self.kind_of(value)?, value, &[Some(weight), bias])),
            Op::Parameter(id) => Some(layer("parameter".into(), value, &[Some(id)])),
            _ => Some(layer(self.kind_of(value).filter(|_| graph.node(value).varies)?, value, &[])),
        });
        steps.chain(self.ends_in_softmax().then(|| layer("softmax".into(), self.output, &[]))).collect()
    }

    /// `None` for a node that is only a part of the next.
    fn kind_of(&self, value: Value) -> Option<String> {
        let graph = &self.graph;
        let is_winner = |value| matches!(graph.node(value).op, Op::Reduce { reduction: Reduction::Winner, .. });
        let kind = match &graph.node(value).op {
            Op::Linear { weight, nest, .. } => {
                let is_shared = nest.turns() > nest.sizes()[LEFT];
                if graph.tensor(*weight).shape.len() > 2 && is_shared { "convolution" } else { "dense" }
            }
            Op::Contract { operands, .. } if operands.iter().all(|&operand| graph.node(operand).varies) => "product",
            Op::Contract { operands, .. }
                if operands.iter().all(|&own| !graph.node(own).trainable || graph.node(own).varies) =>
            {
                "fixed matrix"
            }
            Op::Contract { .. } => "dense",
            Op::Apply { function, .. } => return Some(function.to_string()),
            Op::Reduce { .. } if is_winner(value) => return None,
            Op::Reduce { nest, .. } if nest.as_spread().is_some() => return None,
            Op::Reduce { reduction: Reduction::Sum, nest, .. } if nest.turns() <= nest.sizes()[RESULT] => "rearrange",
            Op::Reduce { reduction, .. } => return Some(format!("{reduction:?}").to_lowercase()),
            Op::Lookup { operands: [_, numbers], .. } if is_winner(*numbers) => "max pool",
            Op::Lookup { operands: [table, _], .. } if graph.node(*table).varies => "select",
            Op::Lookup { .. } | Op::Scatter { .. } => "embedding",
            Op::Input { .. } | Op::Constant(_) | Op::Parameter(_) => "input",
            Op::Add(_) => "add",
            Op::Multiply(_) => "multiply",
            Op::Slice { input, range } if range.len() == graph.width(*input) => return None,
            Op::Slice { .. } => "slice",
            Op::Concat(_) => "concatenate",
        };
        Some(kind.into())
    }

    /// The layer of each tensor: its name without the last part. A layer's weights and bias go
    /// together, under the bias's name if the weights' says nothing, as after some exporters.
    pub(super) fn layer_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self
            .tensors()
            .iter()
            .map(|Tensor { name, .. }| name.rsplit_once(['.', '/']).map_or(name.as_str(), |parts| parts.0))
            .collect();
        for node in &self.graph.nodes {
            if let Op::Linear { weight, bias: Some(bias), .. } = node.op {
                names[weight.0] =
                    if self.tensors()[weight.0].name == names[weight.0] { names[bias.0] } else { names[weight.0] };
                names[bias.0] = names[weight.0];
            }
        }
        names
    }
}

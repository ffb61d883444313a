//! A network's graph, as the model format writes it.
//!
//! These types are the format. The graph's own may change, as long as they can be converted.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, invalid};
use crate::formats::arrays::safetensors::Tensors;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::nest::{Axis, LEFT, Nest, RESULT, RIGHT};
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
    Input {
        index: usize,
        width: usize,
    },
    Constant(Vec<f64>),
    Parameter(usize),
    /// A matrix times one vector: the commonest `Linear`, which needs no nest.
    Dense {
        input: usize,
        weight: usize,
        bias: Option<usize>,
        transposed: bool,
    },
    /// Version 1's fixed matrix.
    Project {
        input: usize,
        matrix: Vec<f64>,
    },
    Apply {
        input: usize,
        function: Function,
        order: u8,
    },
    Add([usize; 2]),
    Multiply([usize; 2]),
    /// Without a nest, it is of all the elements.
    Reduce {
        input: usize,
        reduction: SavedReduction,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        nest: Option<SavedNest>,
    },
    Slice {
        input: usize,
        range: Range<usize>,
    },
    Concat(Vec<usize>),
    Linear {
        input: usize,
        weight: usize,
        bias: Option<usize>,
        nest: SavedNest,
    },
    Contract {
        operands: [usize; 2],
        nest: SavedNest,
    },
    Lookup {
        table: usize,
        numbers: usize,
        columns: usize,
        rows: usize,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SavedReduction {
    Sum,
    Max,
    Length,
    Winner,
}

#[derive(Serialize, Deserialize)]
struct SavedNest {
    sizes: [u32; 3],
    start: [u32; 3],
    axes: Vec<SavedAxis>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SavedAxis {
    Even { length: u32, strides: [u32; 3] },
    Listed(Vec<[u32; 3]>),
}

/// The most axes in a nest, and the most terms that may meet at one element of any of its arrays.
const MAX_AXES: usize = 32;
const MAX_TERMS: usize = 1 << 28;

const DAMAGED: &str = "the model's architecture is damaged";

impl Architecture {
    pub fn of(network: &Network) -> Self {
        Self {
            tensors: network.tensors().iter().map(|tensor| tensor.name.clone()).collect(),
            nodes: network.graph.nodes.iter().map(|node| SavedNode::of(&network.graph, &node.op)).collect(),
            output: network.output.0,
            logits: network.logits.0,
        }
    }

    pub fn build(self, tensors: &Tensors) -> Result<Network> {
        let Some(&SavedNode::Input { index: 0, width }) = self.nodes.first() else {
            return Err(invalid!("the model has no input"));
        };
        let (mut builder, input) = Builder::new(width)?;
        for name in &self.tensors {
            builder.tensor(name, tensors.get(name).ok_or_else(|| invalid!("tensor {name} is missing"))?.view())?;
        }
        if let Some(stray) = tensors.keys().find(|name| !self.tensors.contains(name) && *name != SCALING_MARK) {
            return Err(invalid!("the architecture does not use tensor {stray}"));
        }
        // A saved node may become several.
        let mut values = vec![input];
        for node in self.nodes.into_iter().skip(1) {
            values.push(node.build(&mut builder, &values)?);
        }
        builder.finish_with_logits(value(&values, self.output)?, value(&values, self.logits)?)
    }
}

fn value(values: &[Value], index: usize) -> Result<Value> {
    values.get(index).copied().ok_or_else(|| invalid!("a node uses a value of another network"))
}

impl SavedNode {
    fn of(graph: &Graph, op: &Op) -> Self {
        let places = |pair: &[Value; 2]| pair.map(|value| value.0);
        match op {
            Op::Input { index, range } => Self::Input { index: *index, width: range.len() },
            Op::Constant(numbers) => Self::Constant(numbers.to_vec()),
            Op::Parameter(tensor) => Self::Parameter(tensor.0),
            Op::Linear { input, weight, bias, nest } => {
                let ([_, columns, rows], shape) = (nest.sizes(), &graph.tensor(*weight).shape);
                let (input, weight, bias) = (input.0, weight.0, bias.map(|bias| bias.0));
                if nest.is_matrix() && *shape == [rows, columns] {
                    Self::Dense { input, weight, bias, transposed: false }
                } else {
                    Self::Linear { input, weight, bias, nest: nest.into() }
                }
            }
            Op::Contract { operands, nest } => Self::Contract { operands: places(operands), nest: nest.into() },
            &Op::Apply { input, function, order } => Self::Apply { input: input.0, function, order },
            Op::Add(pair) => Self::Add(places(pair)),
            Op::Multiply(pair) => Self::Multiply(places(pair)),
            Op::Reduce { input, reduction, nest } => {
                let reduction = match reduction {
                    Reduction::Sum => SavedReduction::Sum,
                    Reduction::Max => SavedReduction::Max,
                    Reduction::Length => SavedReduction::Length,
                    Reduction::Winner => SavedReduction::Winner,
                };
                Self::Reduce { input: input.0, reduction, nest: (*nest != graph.whole(*input)).then(|| nest.into()) }
            }
            &Op::Lookup { operands: [table, numbers], columns, rows } => {
                Self::Lookup { table: table.0, numbers: numbers.0, columns, rows }
            }
            Op::Scatter { .. } => unreachable!("only a backward pass scatters"),
            Op::Slice { input, range } => Self::Slice { input: input.0, range: range.clone() },
            Op::Concat(parts) => Self::Concat(parts.iter().map(|value| value.0).collect()),
        }
    }

    /// `values` has what the earlier nodes became.
    fn build(self, builder: &mut Builder, values: &[Value]) -> Result<Value> {
        let (of, graph) = (|index: usize| value(values, index), &mut builder.graph);
        let op = match self {
            Self::Input { .. } | Self::Apply { order: 1.., .. } | Self::Dense { transposed: true, .. } => {
                return Err(invalid!("{DAMAGED}: it has a node that no network has"));
            }
            Self::Constant(numbers) => Op::Constant(numbers.into()),
            Self::Parameter(tensor) => Op::Parameter(TensorId(tensor)),
            Self::Dense { input, weight, bias, .. } => {
                return builder.linear(of(input)?, TensorId(weight), bias.map(TensorId));
            }
            Self::Project { input, matrix } => {
                let (length, fed) = (matrix.len(), graph.width(of(input)?));
                ensure!(length % fed == 0, "a fixed matrix of {length} values cannot take {fed} inputs");
                Op::Contract {
                    operands: [graph.constant(matrix)?, of(input)?],
                    nest: Nest::matrix(length / fed, fed, 1),
                }
            }
            Self::Linear { input, weight, bias, nest } => Op::Linear {
                input: of(input)?,
                weight: TensorId(weight),
                bias: bias.map(TensorId),
                nest: nest.build(&[LEFT, RIGHT, RESULT])?,
            },
            Self::Contract { operands: [a, b], nest } => {
                Op::Contract { operands: [of(a)?, of(b)?], nest: nest.build(&[LEFT, RIGHT, RESULT])? }
            }
            Self::Apply { input, function, order } => Op::Apply { input: of(input)?, function, order },
            Self::Add([a, b]) => Op::Add([of(a)?, of(b)?]),
            Self::Multiply([a, b]) => Op::Multiply([of(a)?, of(b)?]),
            Self::Reduce { input, reduction, nest } => {
                let reduction = match reduction {
                    SavedReduction::Sum => Reduction::Sum,
                    SavedReduction::Max => Reduction::Max,
                    SavedReduction::Length => Reduction::Length,
                    SavedReduction::Winner => Reduction::Winner,
                };
                let nest = nest.map_or(Ok(graph.whole(of(input)?)), |nest| nest.build(&[RIGHT, RESULT]))?;
                Op::Reduce { input: of(input)?, reduction, nest }
            }
            Self::Lookup { table, numbers, columns, rows } => {
                Op::Lookup { operands: [of(table)?, of(numbers)?], columns, rows }
            }
            Self::Slice { input, range } => Op::Slice { input: of(input)?, range },
            Self::Concat(parts) => Op::Concat(parts.into_iter().map(of).collect::<Result<_>>()?),
        };
        graph.push(op)
    }
}

impl From<&Nest> for SavedNest {
    fn from(nest: &Nest) -> Self {
        let narrow = |offsets: [usize; 3]| offsets.map(|offset| offset as u32);
        let axis = |axis: &Axis| match axis {
            &Axis::Even { length, strides } => SavedAxis::Even { length: length as u32, strides: narrow(strides) },
            Axis::Listed(turns) => SavedAxis::Listed(turns.to_vec()),
        };
        Self { sizes: narrow(nest.sizes()), start: narrow(nest.start()), axes: nest.axes().iter().map(axis).collect() }
    }
}

impl SavedNest {
    /// A device shares a result out among its threads, so those of the `arrays` that a pass may write must be unambiguous.
    fn build(self, arrays: &[usize]) -> Result<Nest> {
        ensure!(self.axes.len() <= MAX_AXES, "{DAMAGED}: a layer has {} loops", self.axes.len());
        let widen = |offsets: [u32; 3]| offsets.map(|offset| offset as usize);
        let axis = |axis| match axis {
            SavedAxis::Even { length, strides } => Axis::even(length as usize, widen(strides)),
            SavedAxis::Listed(turns) => Axis::Listed(turns.into()),
        };
        let nest = Nest::new(widen(self.sizes), widen(self.start), self.axes.into_iter().map(axis));
        nest.check()?;
        let is_sound =
            |&array: &usize| nest.is_unambiguous(array) && nest.turns() / nest.span(array).len() <= MAX_TERMS;
        ensure!(arrays.iter().all(is_sound), "{DAMAGED}: a layer's loops overlap");
        Ok(nest)
    }
}

//! An acyclic graph of a few primitives. Layers lower to it, and so do their derivatives.

use std::ops::Range;
use std::sync::Arc;

use super::Function;
use super::nest::{LEFT, Nest, RESULT, RIGHT};
use crate::error::{Result, ensure, invalid};

/// The most values that one node may hold for each point.
const MAX_WIDTH: usize = 1 << 28;

/// The most rows in a table. Their numbers must be exact in f32.
const MAX_ROWS: usize = 1 << 24;

/// A node of a graph: some numbers for each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(crate) usize);

impl Value {
    /// Its place in a list that is in order.
    pub(crate) fn among(self, values: &[Self]) -> Self {
        Self(values.partition_point(|&earlier| earlier < self))
    }
}

/// Refers to one of a network's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(pub(crate) usize);

/// A named, trainable array. Matrices are stored as `[outputs, inputs]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The name, as in a PyTorch state dict.
    pub name: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Where it lies, row by row, among the network's parameters.
    pub range: Range<usize>,
}

/// How several numbers become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    /// The largest element. It serves shifts that cancel, so no derivative flows through it.
    Max,
    /// The Euclidean length, safe from overflow. It serves scalings that cancel, so no derivative
    /// flows through it.
    Length,
    /// The nest's left offset at the first largest element: its number in a table, say. No derivative flows through it.
    Winner,
}

/// A primitive. Values are flat, and their shapes are in the [`Nest`]s of the primitives that use them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    /// These elements of the caller's `index`th array. The points are the first.
    Input {
        index: usize,
        range: Range<usize>,
    },
    Constant(Arc<[f64]>),
    /// A tensor, as a vector.
    Parameter(TensorId),
    /// Weights times values: a dense layer, a convolution, or the backward pass of either. The tensor is the
    /// nest's left array. The bias is repeated along the result.
    Linear {
        input: Value,
        weight: TensorId,
        bias: Option<TensorId>,
        nest: Nest,
    },
    /// Values times values, as in attention, or in one point's gradient by a layer's weights.
    Contract {
        operands: [Value; 2],
        nest: Nest,
    },
    /// The function's derivative of this order, where 0 is the function itself.
    Apply {
        input: Value,
        function: Function,
        order: u8,
    },
    /// An operand of width 1 is repeated to match the other.
    Add([Value; 2]),
    /// An operand of width 1 is repeated to match the other.
    Multiply([Value; 2]),
    /// The input is the nest's right array. A sum also serves to transpose, to repeat and to pad with zeros.
    Reduce {
        input: Value,
        reduction: Reduction,
        nest: Nest,
    },
    /// Rows of a table, and then their numbers: one for each row of the result, or one for each of its elements.
    /// A number that is not a row's gives NaN.
    Lookup {
        operands: [Value; 2],
        columns: usize,
        rows: usize,
    },
    /// The reverse: adds rows of values to those of an empty table. A number that is not a row's adds nothing.
    Scatter {
        operands: [Value; 2],
        columns: usize,
        rows: usize,
    },
    Slice {
        input: Value,
        range: Range<usize>,
    },
    Concat(Vec<Value>),
}

impl Op {
    pub fn operands(&self) -> &[Value] {
        match self {
            Self::Input { .. } | Self::Constant(_) | Self::Parameter(_) => &[],
            Self::Linear { input, .. }
            | Self::Apply { input, .. }
            | Self::Reduce { input, .. }
            | Self::Slice { input, .. } => std::slice::from_ref(input),
            Self::Add(pair)
            | Self::Multiply(pair)
            | Self::Contract { operands: pair, .. }
            | Self::Lookup { operands: pair, .. }
            | Self::Scatter { operands: pair, .. } => pair,
            Self::Concat(parts) => parts,
        }
    }

    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Apply { .. } | Self::Add(_) | Self::Multiply(_))
    }

    pub fn operands_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Input { .. } | Self::Constant(_) | Self::Parameter(_) => &mut [],
            Self::Linear { input, .. }
            | Self::Apply { input, .. }
            | Self::Reduce { input, .. }
            | Self::Slice { input, .. } => std::slice::from_mut(input),
            Self::Add(pair)
            | Self::Multiply(pair)
            | Self::Contract { operands: pair, .. }
            | Self::Lookup { operands: pair, .. }
            | Self::Scatter { operands: pair, .. } => pair,
            Self::Concat(parts) => parts,
        }
    }

    /// The same operation on other operands.
    pub fn with_operands(&self, replace: impl Fn(Value) -> Value) -> Self {
        let mut op = self.clone();
        op.operands_mut().iter_mut().for_each(|operand| *operand = replace(*operand));
        op
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub op: Op,
    /// Where the node lies when all nodes' vectors are laid end to end.
    pub span: Range<usize>,
    /// Whether it depends on an input. If not, it is the same for every point.
    pub varies: bool,
    /// Whether a derivative by some tensor flows through it.
    pub trainable: bool,
}

/// Nodes in an order in which they can be evaluated, and the tensors that they use.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub tensors: Vec<Tensor>,
}

impl Graph {
    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }

    pub fn width(&self, value: Value) -> usize {
        self.node(value).span.len()
    }

    pub fn span(&self, value: Value) -> Range<usize> {
        self.node(value).span.clone()
    }

    /// Where a tensor lies in θ.
    pub fn range(&self, id: TensorId) -> Range<usize> {
        self.tensor(id).range.clone()
    }

    pub fn tensor(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }

    /// The widths of all nodes together.
    pub fn total_width(&self) -> usize {
        self.nodes.last().map_or(0, |node| node.span.end)
    }

    /// The nodes that `outputs` depend on, themselves included, in order of evaluation.
    pub fn ancestors(&self, outputs: &[Value]) -> Vec<Value> {
        let mut needed = vec![false; self.nodes.len()];
        outputs.iter().for_each(|output| needed[output.0] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if needed[index] {
                node.op.operands().iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        (0..needed.len()).filter(|&index| needed[index]).map(Value).collect()
    }

    /// A graph of the same tensors, with no nodes yet.
    pub fn emptied(&self) -> Self {
        Self { nodes: Vec::new(), tensors: self.tensors.clone() }
    }

    /// A graph of only these nodes, which are in order and include their own operands. Each moves to its place in the list.
    pub fn only(&self, kept: &[Value]) -> Self {
        let mut graph = self.emptied();
        for node in kept.iter().map(|&value| self.node(value)) {
            let (op, start) = (node.op.with_operands(|operand| operand.among(kept)), graph.total_width());
            graph.nodes.push(Node { op, span: start..start + node.span.len(), ..*node });
        }
        graph
    }

    /// Adds a node, if its operands exist and their shapes agree.
    pub fn push(&mut self, op: Op) -> Result<Value> {
        let operands = op.operands();
        ensure!(operands.iter().all(|operand| operand.0 < self.nodes.len()), "a node uses a value of another network");
        let width = self.width_of(&op)?;
        ensure!((1..=MAX_WIDTH).contains(&width), "a layer is {width} wide; the limits are 1 and {MAX_WIDTH}");
        let varies = matches!(op, Op::Input { .. }) || operands.iter().any(|&operand| self.node(operand).varies);
        let trainable = match op {
            Op::Parameter(_) | Op::Linear { .. } => true,
            Op::Reduce { reduction: Reduction::Max | Reduction::Length | Reduction::Winner, .. } => false,
            Op::Apply { function: Function::Step | Function::Trunc, .. } => false,
            Op::Apply { function: Function::Relu | Function::LeakyRelu(_), order: 1.., .. } => false,
            Op::Lookup { operands: [values, _], .. } | Op::Scatter { operands: [values, _], .. } => {
                self.node(values).trainable
            }
            _ => operands.iter().any(|&operand| self.node(operand).trainable),
        };
        let start = self.total_width();
        self.nodes.push(Node { op, span: start..start + width, varies, trainable });
        Ok(Value(self.nodes.len() - 1))
    }

    fn width_of(&self, op: &Op) -> Result<usize> {
        let tensor = |id: &TensorId| self.tensors.get(id.0).ok_or_else(|| invalid!("a node uses an unknown tensor"));
        Ok(match op {
            Op::Input { range, .. } => range.len(),
            Op::Constant(values) => {
                ensure!(values.iter().all(|x| x.is_finite()), "a fixed scale or shift is not finite");
                values.len()
            }
            Op::Parameter(id) => tensor(id)?.range.len(),
            Op::Linear { input, weight, bias, nest } => {
                let (Tensor { name, range, .. }, [weights, takes, gives]) = (tensor(weight)?, nest.sizes());
                let fed = self.width(*input);
                ensure!(fed == takes, "{name} takes {takes} inputs, but is fed {fed}");
                ensure!(range.len() == weights, "{name} has {} values, but its layer needs {weights}", range.len());
                if let Some(bias) = bias.as_ref().map(tensor).transpose()? {
                    let length = bias.range.len();
                    ensure!(
                        if nest.is_matrix() { length == gives } else { gives % length == 0 },
                        "{} has {length} values, but {name} gives {gives}",
                        bias.name
                    );
                }
                nest.check().map(|()| gives)?
            }
            Op::Contract { operands, nest } => {
                let widths = operands.map(|operand| self.width(operand));
                ensure!(widths == nest.sizes()[..RESULT], "values of widths {widths:?} do not fit their product");
                nest.check().map(|()| nest.sizes()[RESULT])?
            }
            Op::Apply { input, .. } => self.width(*input),
            Op::Add(pair) | Op::Multiply(pair) => {
                let [a, b] = pair.map(|value| self.width(value));
                ensure!(a == b || a == 1 || b == 1, "values of widths {a} and {b} cannot be combined");
                a.max(b)
            }
            Op::Reduce { input, nest, .. } => {
                ensure!(self.width(*input) == nest.sizes()[RIGHT], "a value does not fit its reduction");
                ensure!(nest.sizes()[LEFT] <= MAX_ROWS, "the largest of over {MAX_ROWS} values is asked for");
                nest.check().map(|()| nest.sizes()[RESULT])?
            }
            &Op::Lookup { operands: [values, numbers], columns, rows }
            | &Op::Scatter { operands: [values, numbers], columns, rows } => {
                let (given, made) = (self.width(values), rows.saturating_mul(columns));
                let (table, picked) = if matches!(op, Op::Lookup { .. }) { (given, made) } else { (made, given) };
                let fits =
                    columns > 0 && given % columns == 0 && [picked, picked / columns].contains(&self.width(numbers));
                ensure!(fits, "a table's rows do not fit their numbers");
                ensure!(table / columns <= MAX_ROWS, "a table has {} rows; the limit is {MAX_ROWS}", table / columns);
                made
            }
            Op::Slice { input, range } => {
                let width = self.width(*input);
                ensure!(range.end <= width, "the slice {range:?} does not fit in {width} values");
                range.len()
            }
            Op::Concat(parts) => parts.iter().map(|&part| self.width(part)).sum(),
        })
    }
}

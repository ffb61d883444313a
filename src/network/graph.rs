//! An acyclic graph of a few primitives. Layers lower to it, and so do their derivatives.

use std::ops::Range;

use super::Function;
use crate::error::{Result, ensure, invalid};

/// The most values that one node may hold for each point.
const MAX_WIDTH: usize = 1 << 26;

/// A node of a graph: one vector for each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(crate) usize);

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

/// How a vector becomes one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    /// The largest element. It serves shifts that cancel, so no derivative flows through it.
    Max,
    /// The Euclidean length, safe from overflow. It serves scalings that cancel, so no derivative
    /// flows through it.
    Length,
}

/// A primitive.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    /// The caller's `index`th array. The points are the first.
    Input {
        index: usize,
        width: usize,
    },
    Constant(Vec<f64>),
    /// A tensor, as a vector.
    Parameter(TensorId),
    /// W x + b. Backward passes also have Wᵀ x.
    Dense {
        input: Value,
        weight: TensorId,
        bias: Option<TensorId>,
        transposed: bool,
    },
    /// M x, where M is fixed and lies row by row.
    Project {
        input: Value,
        matrix: Vec<f64>,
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
    Reduce {
        input: Value,
        reduction: Reduction,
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
            Self::Dense { input, .. }
            | Self::Project { input, .. }
            | Self::Apply { input, .. }
            | Self::Reduce { input, .. }
            | Self::Slice { input, .. } => std::slice::from_ref(input),
            Self::Add(pair) | Self::Multiply(pair) => pair,
            Self::Concat(parts) => parts,
        }
    }

    /// The same operation on other operands.
    pub fn with_operands(&self, replace: impl Fn(Value) -> Value) -> Self {
        let mut op = self.clone();
        match &mut op {
            Self::Input { .. } | Self::Constant(_) | Self::Parameter(_) => {}
            Self::Dense { input, .. }
            | Self::Project { input, .. }
            | Self::Apply { input, .. }
            | Self::Reduce { input, .. }
            | Self::Slice { input, .. } => *input = replace(*input),
            Self::Add(pair) | Self::Multiply(pair) => *pair = pair.map(replace),
            Self::Concat(parts) => parts.iter_mut().for_each(|part| *part = replace(*part)),
        }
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

    /// Adds a node, if its operands exist and their shapes agree.
    pub fn push(&mut self, op: Op) -> Result<Value> {
        let operands = op.operands();
        ensure!(operands.iter().all(|operand| operand.0 < self.nodes.len()), "a node uses a value of another network");
        let width = self.width_of(&op)?;
        ensure!((1..=MAX_WIDTH).contains(&width), "a layer is {width} wide; the limits are 1 and {MAX_WIDTH}");
        let varies = matches!(op, Op::Input { .. }) || operands.iter().any(|&operand| self.node(operand).varies);
        let trainable = match op {
            Op::Parameter(_) | Op::Dense { .. } => true,
            Op::Reduce { reduction: Reduction::Max | Reduction::Length, .. } => false,
            Op::Apply { function: Function::Step, .. } => false,
            _ => operands.iter().any(|&operand| self.node(operand).trainable),
        };
        let start = self.total_width();
        self.nodes.push(Node { op, span: start..start + width, varies, trainable });
        Ok(Value(self.nodes.len() - 1))
    }

    fn width_of(&self, op: &Op) -> Result<usize> {
        let tensor = |id: &TensorId| self.tensors.get(id.0).ok_or_else(|| invalid!("a node uses an unknown tensor"));
        Ok(match op {
            Op::Input { width, .. } => *width,
            Op::Constant(values) => {
                ensure!(values.iter().all(|x| x.is_finite()), "a fixed scale or shift is not finite");
                values.len()
            }
            Op::Parameter(id) => tensor(id)?.range.len(),
            Op::Dense { input, weight, bias, transposed } => {
                let Tensor { name, shape, .. } = tensor(weight)?;
                let &[rows, columns] = shape.as_slice() else {
                    return Err(invalid!("{name} has shape {shape:?}, but a dense layer needs a matrix"));
                };
                let (takes, gives) = if *transposed { (rows, columns) } else { (columns, rows) };
                let fed = self.width(*input);
                ensure!(fed == takes, "{name} takes {takes} inputs, but is fed {fed}");
                if let Some(bias) = bias.as_ref().map(tensor).transpose()? {
                    let length = bias.range.len();
                    ensure!(length == gives, "{} has {length} values, but {name} gives {gives}", bias.name);
                }
                gives
            }
            Op::Project { input, matrix } => {
                let (length, fed) = (matrix.len(), self.width(*input));
                ensure!(length % fed == 0, "a fixed matrix of {length} values cannot take {fed} inputs");
                ensure!(matrix.iter().all(|x| x.is_finite()), "a fixed matrix is not finite");
                length / fed
            }
            Op::Apply { input, .. } => self.width(*input),
            Op::Add(pair) | Op::Multiply(pair) => {
                let [a, b] = pair.map(|value| self.width(value));
                ensure!(a == b || a == 1 || b == 1, "values of widths {a} and {b} cannot be combined");
                a.max(b)
            }
            Op::Reduce { .. } => 1,
            Op::Slice { input, range } => {
                let width = self.width(*input);
                ensure!(range.end <= width, "the slice {range:?} does not fit in {width} values");
                range.len()
            }
            Op::Concat(parts) => parts.iter().map(|&part| self.width(part)).sum(),
        })
    }
}

/// Shorthand for the primitives, and the arithmetic that they add up to.
impl Graph {
    pub fn constant(&mut self, values: Vec<f64>) -> Result<Value> {
        self.push(Op::Constant(values))
    }

    pub fn apply(&mut self, function: Function, input: Value) -> Result<Value> {
        self.push(Op::Apply { input, function, order: 0 })
    }

    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.push(Op::Add([a, b]))
    }

    pub fn multiply(&mut self, a: Value, b: Value) -> Result<Value> {
        self.push(Op::Multiply([a, b]))
    }

    pub fn scale(&mut self, input: Value, factor: f64) -> Result<Value> {
        let factor = self.constant(vec![factor])?;
        self.multiply(input, factor)
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Result<Value> {
        let negated = self.scale(b, -1.0)?;
        self.add(a, negated)
    }

    pub fn divide(&mut self, a: Value, b: Value) -> Result<Value> {
        let reciprocal = self.apply(Function::Reciprocal, b)?;
        self.multiply(a, reciprocal)
    }

    pub fn reduce(&mut self, reduction: Reduction, input: Value) -> Result<Value> {
        self.push(Op::Reduce { input, reduction })
    }

    pub fn slice(&mut self, input: Value, range: Range<usize>) -> Result<Value> {
        self.push(Op::Slice { input, range })
    }

    pub fn concat(&mut self, parts: Vec<Value>) -> Result<Value> {
        match parts[..] {
            [only] => Ok(only),
            _ => self.push(Op::Concat(parts)),
        }
    }

    pub fn softmax(&mut self, logits: Value) -> Result<Value> {
        let [_, odds, total] = self.odds(logits)?;
        self.divide(odds, total)
    }

    pub fn log_softmax(&mut self, logits: Value) -> Result<Value> {
        let [shifted, _, total] = self.odds(logits)?;
        let offset = self.apply(Function::Log, total)?;
        self.subtract(shifted, offset)
    }

    /// The logits less their largest, the exponentials of those, and their sum.
    fn odds(&mut self, logits: Value) -> Result<[Value; 3]> {
        let largest = self.reduce(Reduction::Max, logits)?;
        let shifted = self.subtract(logits, largest)?;
        let odds = self.apply(Function::Exp, shifted)?;
        Ok([shifted, odds, self.reduce(Reduction::Sum, odds)?])
    }

    /// Adds `term` to a sum that may not have begun.
    pub fn accumulate(&mut self, sum: &mut Option<Value>, term: Value) -> Result<Value> {
        let total = sum.map_or(Ok(term), |sum| self.add(sum, term))?;
        *sum = Some(total);
        Ok(total)
    }
}

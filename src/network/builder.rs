//! Layers, lowered to the graph's primitives.

use std::collections::HashMap;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView, ArrayView2, Dimension};

use super::graph::{Graph, Op};
use super::nest::{Axis, Nest};
use super::{Function, Network, Tensor, TensorId, Value};
use crate::error::{Result, ensure, invalid};

/// Builds a [`Network`] layer by layer.
///
/// ```
/// use gradgram::ndarray::array;
/// use gradgram::{Builder, Function};
///
/// let (mut builder, x) = Builder::new(2)?;
/// let z = builder.dense("0", x, &array![[1.0, -1.0], [0.5, 2.0]], Some(&array![0.0, 0.1]))?;
/// let hidden = builder.apply(Function::Tanh, z)?;
/// let y = builder.dense("2", hidden, &array![[1.0, 1.0]], None)?;
/// assert_eq!(builder.finish(y)?.parameters().len(), 8);
/// # Ok::<(), gradgram::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    pub(crate) graph: Graph,
    parameters: Vec<f64>,
    /// Each softmax, and its logits.
    softmaxes: Vec<(Value, Value)>,
    /// Of the values that are not plain vectors.
    shapes: HashMap<Value, Vec<usize>>,
}

impl Builder {
    /// Starts a network, and returns its input beside the builder.
    pub fn new(inputs: usize) -> Result<(Self, Value)> {
        let mut graph = Graph::default();
        let input = graph.push(Op::Input { index: 0, range: 0..inputs })?;
        Ok((Self { graph, parameters: Vec::new(), softmaxes: Vec::new(), shapes: HashMap::new() }, input))
    }

    /// The number of values that `value` has for each point.
    pub fn width(&self, value: Value) -> usize {
        self.graph.width(value)
    }

    /// The lengths of its axes. The input is a vector until it is [reshaped](Self::reshape).
    pub fn shape(&self, value: Value) -> Vec<usize> {
        let mut source = value;
        // An elementwise result has the shape of its first operand that is not repeated.
        while !self.shapes.is_empty() && !self.shapes.contains_key(&source) {
            let op = &self.graph.node(source).op;
            match op.operands().iter().find(|&&operand| op.is_elementwise() && self.width(operand) == self.width(value))
            {
                Some(&operand) => source = operand,
                None => break,
            }
        }
        self.shapes.get(&source).cloned().unwrap_or_else(|| vec![self.width(value)])
    }

    pub(super) fn shaped(&mut self, value: Value, shape: Vec<usize>) -> Value {
        self.shapes.insert(value, shape);
        value
    }

    /// The lanes along a value's last axis.
    pub(crate) fn lanes(&self, value: Value) -> Nest {
        let (grid, channels) = self.grid(value);
        Nest::onto_middle(1, grid.iter().product(), channels)
    }

    pub(super) fn known(&self, id: TensorId) -> Result<&Tensor> {
        self.graph.tensors.get(id.0).ok_or_else(|| invalid!("a node uses an unknown tensor"))
    }

    pub(super) fn check_bias(&self, bias: Option<TensorId>, weight: &str, gives: usize) -> Result<()> {
        let Some(Tensor { name, range, .. }) = bias.map(|bias| self.known(bias)).transpose()? else { return Ok(()) };
        ensure!(range.len() == gives, "{name} has {} values, but {weight} gives {gives}", range.len());
        Ok(())
    }

    /// Adds a trainable array, which any number of layers may then use.
    pub fn tensor<D: Dimension>(&mut self, name: &str, values: ArrayView<f64, D>) -> Result<TensorId> {
        ensure!(self.graph.tensors.iter().all(|tensor| tensor.name != name), "two tensors are named {name}");
        ensure!(!values.is_empty(), "tensor {name} is empty");
        let start = self.parameters.len();
        self.parameters.extend(values.iter());
        let range = start..self.parameters.len();
        self.graph.tensors.push(Tensor { name: name.to_owned(), shape: values.shape().to_vec(), range });
        Ok(TensorId(self.graph.tensors.len() - 1))
    }

    /// A new trainable vector, the same for every point.
    pub fn parameter(&mut self, name: &str, values: &Array1<f64>) -> Result<Value> {
        let tensor = self.tensor(name, values.view())?;
        self.graph.push(Op::Parameter(tensor))
    }

    /// W x + b along the last axis, with new tensors `name.weight`, as `[outputs, inputs]`, and `name.bias`.
    pub fn dense(
        &mut self,
        name: &str,
        input: Value,
        weight: &Array2<f64>,
        bias: Option<&Array1<f64>>,
    ) -> Result<Value> {
        let weight = self.tensor(&format!("{name}.weight"), weight.view())?;
        let bias = bias.map(|bias| self.tensor(&format!("{name}.bias"), bias.view())).transpose()?;
        self.linear(input, weight, bias)
    }

    /// The same, with tensors that exist already.
    ///
    /// Weights of shape `[members, outputs, inputs]`, with biases of `[members, outputs]`, make an ensemble. Its
    /// members take one vector together, or each its own row of a matrix, and give `[members, outputs]`.
    pub fn linear(&mut self, input: Value, weight: TensorId, bias: Option<TensorId>) -> Result<Value> {
        ensure!(input.0 < self.graph.nodes.len(), "a node uses a value of another network");
        let (Tensor { name, shape, range }, (mut grid, fed)) = (self.known(weight)?, self.grid(input));
        let (members, rows, columns) = match shape[..] {
            [rows, columns] => (None, rows, columns),
            [members, rows, columns] if grid.is_empty() || grid == [members] => (Some(members), rows, columns),
            _ => {
                return Err(invalid!(
                    "{name} has shape {shape:?}, but a dense layer needs a matrix, or one for each member"
                ));
            }
        };
        ensure!(fed == columns, "{name} takes {columns} inputs, but is fed {fed}");
        self.check_bias(bias, name, members.unwrap_or(1) * rows)?;
        let mut nest = Nest::matrix(rows, columns, grid.iter().product());
        if let Some(members) = members {
            let each = Axis::even(members, [rows * columns, if grid.is_empty() { 0 } else { columns }, rows]);
            let axes = Nest::matrix(rows, columns, 1).axes().iter().cloned().chain([each]).collect::<Vec<_>>();
            (nest, grid) = (Nest::new([range.len(), self.width(input), members * rows], [0; 3], axes), vec![members]);
        }
        let result = self.graph.push(Op::Linear { input, weight, bias, nest })?;
        Ok(if grid.is_empty() { result } else { self.shaped(result, [grid, vec![rows]].concat()) })
    }

    /// M x, where M is fixed and given as `[outputs, inputs]`.
    pub fn project(&mut self, input: Value, matrix: ArrayView2<f64>) -> Result<Value> {
        let ((gives, takes), fed) = (matrix.dim(), self.width(input));
        ensure!(takes == fed, "a fixed matrix takes {takes} inputs, but is fed {fed}");
        ensure!(matrix.iter().all(|x| x.is_finite()), "a fixed matrix is not finite");
        let matrix = self.graph.constant(matrix.iter().copied().collect())?;
        self.graph.contract(matrix, input, Nest::matrix(gives, takes, 1))
    }

    /// An elementwise function.
    pub fn apply(&mut self, function: Function, input: Value) -> Result<Value> {
        self.graph.apply(function, input)
    }

    /// x ∘ `scale` + `shift`, both fixed. Each has one value, or one for each element.
    pub fn affine(&mut self, input: Value, scale: &[f64], shift: &[f64]) -> Result<Value> {
        let scale = self.graph.constant(scale.to_vec())?;
        let shift = self.graph.constant(shift.to_vec())?;
        let scaled = self.graph.multiply(input, scale)?;
        self.graph.add(scaled, shift)
    }

    /// The elementwise sum. An operand of width 1 is repeated.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.graph.add(a, b)
    }

    /// The elementwise product. An operand of width 1 is repeated.
    pub fn multiply(&mut self, a: Value, b: Value) -> Result<Value> {
        self.graph.multiply(a, b)
    }

    /// Some consecutive elements.
    pub fn slice(&mut self, input: Value, range: Range<usize>) -> Result<Value> {
        self.graph.slice(input, range)
    }

    /// Several values end to end.
    pub fn concat(&mut self, parts: &[Value]) -> Result<Value> {
        self.graph.concat(parts.to_vec())
    }

    /// Softmax along the last axis. If the network ends in that of a vector, maps are taken before it.
    pub fn softmax(&mut self, input: Value) -> Result<Value> {
        self.softmax_along(input, &self.lanes(input), Graph::softmax)
    }

    /// `layer` is the softmax, or its logarithm.
    pub(crate) fn softmax_along(
        &mut self,
        input: Value,
        lanes: &Nest,
        layer: fn(&mut Graph, Value, &Nest) -> Result<Value>,
    ) -> Result<Value> {
        let output = layer(&mut self.graph, input, lanes)?;
        self.softmaxes.extend((*lanes == self.graph.whole(input)).then_some((output, input)));
        Ok(output)
    }

    /// Two classes' probabilities from the second's logit: 1 − sigmoid(z), then sigmoid(z). It is a
    /// softmax whose first logit is 0, so maps of a network that ends in it are taken at z.
    pub fn two_classes(&mut self, logit: Value) -> Result<Value> {
        let zero = self.graph.constant(vec![0.0])?;
        let logits = self.concat(&[zero, logit])?;
        self.softmax(logits)
    }

    /// The logarithm of softmax. If the network ends in it, maps are taken before it.
    pub fn log_softmax(&mut self, input: Value) -> Result<Value> {
        self.softmax_along(input, &self.lanes(input), Graph::log_softmax)
    }

    /// Radial basis functions exp(−(b |x − c|)²), the units of Weaver, Baird and Polycarpou's
    /// Eq. 13. The new tensors are `name.centres`, as `[units, inputs]`, and `name.sharpness` (b).
    pub fn radial_basis(
        &mut self,
        name: &str,
        input: Value,
        centres: &Array2<f64>,
        sharpness: &Array1<f64>,
    ) -> Result<Value> {
        let (units, inputs) = centres.dim();
        let fed = self.width(input);
        ensure!(inputs == fed, "{name}.centres has {inputs} columns, but is fed {fed} inputs");
        ensure!(sharpness.len() == units, "{name}.sharpness has {} values for {units} centres", sharpness.len());
        let centres = self.tensor(&format!("{name}.centres"), centres.view())?;
        let sharpness = self.parameter(&format!("{name}.sharpness"), sharpness)?;
        let graph = &mut self.graph;
        let centres = graph.push(Op::Parameter(centres))?;
        let repeated = graph.repeat(input, units * inputs)?;
        let offsets = graph.subtract(repeated, centres)?;
        let squares = graph.multiply(offsets, offsets)?;
        let distances = graph.send(squares, &Nest::onto_middle(1, units, inputs))?;
        let squared = graph.multiply(sharpness, sharpness)?;
        let rates = graph.scale(squared, -1.0)?;
        let exponents = graph.multiply(distances, rates)?;
        graph.apply(Function::Exp, exponents)
    }

    /// The network that ends in `output`.
    pub fn finish(self, output: Value) -> Result<Network> {
        let softmax = self.softmaxes.iter().find(|(softmax, _)| *softmax == output);
        let logits = softmax.map_or(output, |&(_, logits)| logits);
        self.finish_with_logits(output, logits)
    }

    pub(crate) fn finish_with_logits(self, output: Value, logits: Value) -> Result<Network> {
        let Self { graph, parameters, .. } = self;
        ensure!(output.0 < graph.nodes.len() && logits <= output, "the output is a value of another network");
        ensure!(graph.width(logits) == graph.width(output), "the logits and the outputs differ in number");
        ensure!(graph.node(logits).trainable, "the network's output depends on no parameter");
        let network = Network { graph, parameters, output, logits, altered: None };
        network.check()?;
        Ok(network)
    }
}

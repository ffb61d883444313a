//! Layers, lowered to the graph's primitives.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView, ArrayView2, Dimension};

use super::graph::{Graph, Op, Reduction};
use super::{Function, Network, Tensor, TensorId, Value};
use crate::error::{Result, ensure};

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
}

impl Builder {
    /// Starts a network, and returns its input beside the builder.
    pub fn new(inputs: usize) -> Result<(Self, Value)> {
        let mut graph = Graph::default();
        let input = graph.push(Op::Input { index: 0, width: inputs })?;
        Ok((Self { graph, parameters: Vec::new(), softmaxes: Vec::new() }, input))
    }

    /// The number of values that `value` has for each point.
    pub fn width(&self, value: Value) -> usize {
        self.graph.width(value)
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

    /// W x + b, with new tensors `name.weight`, as `[outputs, inputs]`, and `name.bias`.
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

    /// W x + b, with tensors that exist already.
    pub fn linear(&mut self, input: Value, weight: TensorId, bias: Option<TensorId>) -> Result<Value> {
        self.graph.push(Op::Dense { input, weight, bias, transposed: false })
    }

    /// M x, where M is fixed and given as `[outputs, inputs]`.
    pub fn project(&mut self, input: Value, matrix: ArrayView2<f64>) -> Result<Value> {
        let (takes, fed) = (matrix.ncols(), self.width(input));
        ensure!(takes == fed, "a fixed matrix takes {takes} inputs, but is fed {fed}");
        self.graph.push(Op::Project { input, matrix: matrix.iter().copied().collect() })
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

    /// Softmax. If the network ends in it, maps are taken before it.
    pub fn softmax(&mut self, input: Value) -> Result<Value> {
        let output = self.graph.softmax(input)?;
        self.softmaxes.push((output, input));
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
        let output = self.graph.log_softmax(input)?;
        self.softmaxes.push((output, input));
        Ok(output)
    }

    /// Layer normalization, with new tensors `name.weight` (the gain) and `name.bias`.
    pub fn layer_norm(
        &mut self,
        name: &str,
        input: Value,
        gain: &Array1<f64>,
        bias: &Array1<f64>,
        epsilon: f64,
    ) -> Result<Value> {
        let gain = self.parameter(&format!("{name}.weight"), gain)?;
        let bias = self.parameter(&format!("{name}.bias"), bias)?;
        let normalized = self.standardize(input, epsilon)?;
        let scaled = self.multiply(normalized, gain)?;
        self.add(scaled, bias)
    }

    /// (x − mean) / √(variance + ε), over each point's elements.
    pub(crate) fn standardize(&mut self, input: Value, epsilon: f64) -> Result<Value> {
        let centre = self.graph.mean(input)?;
        let centred = self.graph.subtract(input, centre)?;
        self.normalize_size(centred, epsilon)
    }

    /// x / √(mean of x² + ε), over each point's elements.
    pub(crate) fn normalize_size(&mut self, input: Value, epsilon: f64) -> Result<Value> {
        let graph = &mut self.graph;
        let squares = graph.multiply(input, input)?;
        let mean = graph.mean(squares)?;
        let padded = graph.shift(mean, epsilon)?;
        let size = graph.apply(Function::Sqrt, padded)?;
        graph.divide(input, size)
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
        let repeated = graph.concat(vec![input; if inputs == 1 { 1 } else { units }])?;
        let offsets = graph.subtract(repeated, centres)?;
        let mut distances = graph.multiply(offsets, offsets)?;
        if inputs > 1 {
            let sums = (0..units).map(|unit| {
                let squares = graph.slice(distances, unit * inputs..(unit + 1) * inputs)?;
                graph.reduce(Reduction::Sum, squares)
            });
            let sums = sums.collect::<Result<_>>()?;
            distances = graph.concat(sums)?;
        }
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

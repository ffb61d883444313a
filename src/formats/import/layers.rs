//! A network as a list of calls of PyTorch's functions. Every reader but ONNX's describes one so.

use std::collections::HashMap;

use ndarray::{ArrayView2, ArrayViewD};

use super::weight::Weight;
use crate::error::{Result, ensure, invalid};
use crate::formats::LoadOptions;
use crate::network::graph::Op;
use crate::network::{Activation, Builder, Convolution, Function, Network, TensorId, Value};
use crate::operators::{Attribute, Node, activate};
use crate::setting::Setting::{HiddenActivation, OutputActivation};

#[derive(Clone, Debug)]
pub(super) enum Argument<'a> {
    /// The network's input.
    Input,
    /// What an earlier call gave.
    Result(usize),
    Weight(&'a Weight),
    /// A matrix that is stored as `[inputs, outputs]`.
    Transposed(&'a Weight),
    Number(f64),
    /// Lengths, places or axes of one point's array.
    Axes(Vec<usize>),
    Text(String),
    List(Vec<Argument<'a>>),
    /// `None`, and settings that change no value, such as `inplace`.
    Nothing,
}

/// A function of `torch.nn.functional`, with the arguments that follow its input.
#[derive(Clone, Debug)]
pub(super) enum Layer<'a> {
    Torch(String, Vec<Argument<'a>>),
    /// What the user said that it is.
    Given(Activation),
}

#[derive(Default)]
pub(super) struct Layers<'a> {
    /// The numbers in a point, unless that is what the first dense layer takes.
    pub inputs: Option<usize>,
    calls: Vec<(Layer<'a>, Argument<'a>)>,
}

/// The functions that change no value of a point that is a vector, once training is over.
const UNCHANGED: [&str; 8] =
    ["identity", "flatten", "dropout", "alpha_dropout", "contiguous", "clone", "squeeze", "unsqueeze"];

const ARITHMETIC: [&str; 9] = ["add", "sub", "mul", "div", "cat", "narrow", "reshape", "permute", "conv2d"];
const NORMALIZATIONS: [&str; 3] = ["layer_norm", "rms_norm", "batch_norm"];

impl<'a> Layer<'a> {
    pub fn torch(function: &str, arguments: impl Into<Vec<Argument<'a>>>) -> Self {
        Self::Torch(function.into(), arguments.into())
    }

    pub fn is_linear(&self) -> bool {
        matches!(self, Self::Torch(function, _) if function == "linear")
    }

    pub fn changes_nothing(&self) -> bool {
        self.activation() == Some(Activation::Identity)
    }

    /// The same layer by the name that a user would give it, if it has one.
    pub fn activation(&self) -> Option<Activation> {
        let (function, arguments) = match self {
            Self::Given(activation) => return Some(*activation),
            Self::Torch(function, arguments) => (function.as_str(), arguments),
        };
        Some(Activation::Function(match function {
            _ if UNCHANGED.contains(&function) => return Some(Activation::Identity),
            "softmax" | "log_softmax" if number(arguments, 0).is_some_and(|axis| axis.abs() != 1.0) => return None,
            "softmax" => return Some(Activation::Softmax),
            "log_softmax" => return Some(Activation::LogSoftmax),
            "leaky_relu" => Function::LeakyRelu(number(arguments, 0).unwrap_or(0.01)),
            "elu" if number(arguments, 1).is_none() => Function::Elu(number(arguments, 0).unwrap_or(1.0)),
            "gelu" if matches!(&arguments[..], [Argument::Text(kind)] if kind == "tanh") => Function::GeluTanh,
            "softplus" if softplus_sharpness(arguments) == Some(1.0) => Function::Softplus,
            "exp" => Function::Exp,
            "relu" | "tanh" | "sigmoid" | "gelu" | "silu" | "sin" => function.parse().ok()?,
            _ => return None,
        }))
    }

    /// For messages.
    pub fn name(&self) -> String {
        match (self.activation(), self) {
            (None, Self::Torch(function, _)) => function.clone(),
            (activation, _) => activation.unwrap_or(Activation::Identity).to_string(),
        }
    }
}

fn number(arguments: &[Argument], place: usize) -> Option<f64> {
    if let Some(Argument::Number(number)) = arguments.get(place) { Some(*number) } else { None }
}

/// β. From a threshold of 15 up, torch's turn to a straight line is within float32's rounding.
fn softplus_sharpness(arguments: &[Argument]) -> Option<f64> {
    number(arguments, 1).is_none_or(|threshold| threshold >= 15.0).then(|| number(arguments, 0).unwrap_or(1.0))
}

impl<'a> Layers<'a> {
    /// Applies a layer to any earlier result.
    pub fn call(&mut self, layer: Layer<'a>, input: Argument<'a>) -> Argument<'a> {
        self.calls.push((layer, input));
        self.last()
    }

    /// Applies a layer to the last result.
    pub fn push(&mut self, layer: Layer<'a>) {
        self.call(layer, self.last());
    }

    pub fn last(&self) -> Argument<'a> {
        self.calls.len().checked_sub(1).map_or(Argument::Input, Argument::Result)
    }

    /// For a file that names its own layers: refuses options that say otherwise.
    pub fn check_against(&self, options: &LoadOptions) -> Result<()> {
        let layers: Vec<_> = self.calls.iter().map(|call| &call.0).collect();
        let (hidden, after) = layers.split_at(layers.iter().rposition(|layer| layer.is_linear()).unwrap_or(0));
        let is_activation = |layer: &&&Layer| {
            let is_other = |name: &str| ARITHMETIC.contains(&name) || NORMALIZATIONS.contains(&name);
            !layer.is_linear() && !layer.changes_nothing() && !is_other(&layer.name())
        };
        if let Some(given) = options.activation {
            let mut hidden = hidden.iter().filter(is_activation);
            if let Some(own) = hidden.find(|layer| layer.activation() != Some(Activation::Function(given))) {
                let own = own.name();
                return Err(invalid!(
                    "the file has {own} between its layers, not {given}; leave out {HiddenActivation}"
                ));
            }
        }
        if let Some(given) = options.output_activation {
            let own = after.iter().rfind(is_activation).copied().unwrap_or(&Layer::Given(Activation::Identity));
            ensure!(
                own.activation() == Some(given),
                "the file's network ends in {}, not {given}; leave out {OutputActivation}",
                own.name()
            );
        }
        Ok(())
    }

    /// The network that ends in the last call.
    pub fn build(&self) -> Result<Network> {
        let inputs = self.calls.iter().find_map(|(layer, _)| match layer {
            Layer::Torch(_, arguments) if layer.is_linear() => {
                Some(matrix(arguments.first()?).map(|own| own.1.ncols()))
            }
            _ => None,
        });
        let (builder, input) =
            Builder::new(self.inputs.map(Ok).or(inputs).ok_or_else(|| invalid!("there is no dense layer"))??)?;
        let mut assembly = Assembly { builder, input, results: Vec::new(), tensors: HashMap::new() };
        for (layer, input) in &self.calls {
            let result = assembly.layer(layer, input)?;
            assembly.results.push(result);
        }
        let output = assembly.value(&self.last())?;
        assembly.builder.finish(output)
    }
}

/// A dense layer's matrix, as `[outputs, inputs]`.
fn matrix<'a>(argument: &Argument<'a>) -> Result<(&'a Weight, ArrayView2<'a, f64>)> {
    let (Argument::Weight(weight) | Argument::Transposed(weight)) = *argument else {
        return Err(invalid!("a dense layer's matrix is missing, or is computed from other tensors"));
    };
    let matrix = weight.matrix()?;
    Ok((weight, if matches!(argument, Argument::Transposed(_)) { matrix.reversed_axes() } else { matrix }))
}

struct Assembly<'a> {
    builder: Builder,
    input: Value,
    results: Vec<Value>,
    /// By each tensor's first name, so that one under two names is one parameter.
    tensors: HashMap<&'a str, TensorId>,
}

impl<'a> Assembly<'a> {
    fn tensor(&mut self, weight: &'a Weight, values: ArrayViewD<f64>) -> Result<TensorId> {
        let first_name = weight.tied_to.as_ref().unwrap_or(&weight.name);
        if !self.tensors.contains_key(first_name.as_str()) {
            self.tensors.insert(first_name, self.builder.tensor(&weight.name, values)?);
        }
        Ok(self.tensors[first_name.as_str()])
    }

    fn value(&mut self, argument: &Argument<'a>) -> Result<Value> {
        match *argument {
            Argument::Input => Ok(self.input),
            Argument::Result(call) => Ok(self.results[call]),
            Argument::Number(number) => self.builder.graph.constant(vec![number]),
            Argument::Weight(weight) => {
                let is_vector = weight.values.ndim() == 0 || weight.values.shape().last() == Some(&weight.values.len());
                ensure!(
                    is_vector,
                    "tensor {} has shape {:?}, where a vector is needed",
                    weight.name,
                    weight.values.shape()
                );
                if weight.frozen {
                    return self.builder.graph.constant(weight.values.iter().copied().collect());
                }
                let tensor = self.tensor(weight, weight.values.view())?;
                self.builder.graph.push(Op::Parameter(tensor))
            }
            _ => Err(invalid!("a layer lacks one of its tensors")),
        }
    }

    fn optional(&mut self, argument: Option<&Argument<'a>>) -> Result<Option<Value>> {
        argument.filter(|argument| !matches!(argument, Argument::Nothing)).map(|own| self.value(own)).transpose()
    }

    fn layer(&mut self, layer: &Layer<'a>, input: &Argument<'a>) -> Result<Value> {
        let (function, arguments) = match (layer, layer.activation()) {
            (Layer::Torch(function, arguments), None) => (function.as_str(), &arguments[..]),
            (_, activation) => {
                let x = self.value(input)?;
                return self.builder.activate(activation.unwrap_or(Activation::Identity), x);
            }
        };
        if let ("cat", Argument::List(parts), Some(1.0 | -1.0)) = (function, input, number(arguments, 0)) {
            let parts = parts.iter().map(|part| self.value(part)).collect::<Result<Vec<_>>>()?;
            return self.builder.concat(&parts);
        }
        let x = self.value(input)?;
        match (function, arguments) {
            ("linear", [weight, bias @ ..]) => self.linear(x, weight, bias.first()),
            ("add" | "sub" | "mul" | "div" | "prelu", [other]) => {
                let (other, graph) = (self.value(other)?, &mut self.builder.graph);
                match function {
                    "add" => graph.add(x, other),
                    "sub" => graph.subtract(x, other),
                    "mul" => graph.multiply(x, other),
                    "div" => graph.divide(x, other),
                    _ => graph.leak(x, other),
                }
            }
            // Only the reader of Stable-Baselines3's policies writes these, for one point and with its channels last.
            ("narrow", [Argument::Axes(range)]) => self.builder.slice(x, range[0]..range[1]),
            ("reshape", [Argument::Axes(shape)]) if shape.is_empty() => {
                self.builder.reshape(x, &[self.builder.width(x)])
            }
            ("reshape", [Argument::Axes(shape)]) => self.builder.reshape(x, shape),
            ("permute", [Argument::Axes(order)]) => self.builder.transpose(x, order),
            ("conv2d", &[Argument::Weight(weight), Argument::Weight(bias), Argument::Axes(ref stride)]) => {
                let (weight, bias) =
                    (self.tensor(weight, weight.values.view())?, self.tensor(bias, bias.values.view())?);
                self.builder.convolve(
                    x,
                    weight,
                    Some(bias),
                    Convolution { stride: stride[0], ..Convolution::default() },
                )
            }
            _ if NORMALIZATIONS.contains(&function) => self.normalization(function, x, arguments),
            _ => self.function(function, x, arguments),
        }
    }

    fn linear(&mut self, x: Value, weight: &Argument<'a>, bias: Option<&Argument<'a>>) -> Result<Value> {
        let (weight, values) = matrix(weight)?;
        let product = match bias {
            _ if weight.frozen => self.builder.project(x, values)?,
            Some(&Argument::Weight(bias)) if !bias.frozen => {
                let (weight, bias) = (self.tensor(weight, values.into_dyn())?, self.tensor(bias, bias.values.view())?);
                return self.builder.linear(x, weight, Some(bias));
            }
            _ => self.tensor(weight, values.into_dyn()).and_then(|weight| self.builder.linear(x, weight, None))?,
        };
        self.optional(bias)?.map_or(Ok(product), |bias| self.builder.add(product, bias))
    }

    fn normalization(&mut self, function: &str, x: Value, arguments: &[Argument<'a>]) -> Result<Value> {
        let (width, lanes) = (self.builder.width(x) as f64, self.builder.graph.whole(x));
        let covers_all =
            matches!(arguments, [Argument::List(shape), ..] if shape.len() == 1 && number(shape, 0) == Some(width));
        let (plain, gain, bias) = match (function, arguments) {
            ("layer_norm", [_, rest @ ..]) if covers_all => {
                (self.builder.graph.standardize(x, &lanes, number(rest, 2).unwrap_or(1e-5))?, rest.first(), rest.get(1))
            }
            ("rms_norm", [_, rest @ ..]) if covers_all => (
                self.builder.graph.normalize_size(x, &lanes, number(rest, 1).unwrap_or(f32::EPSILON.into()))?,
                rest.first(),
                None,
            ),
            ("batch_norm", [gain, bias, mean @ Argument::Weight(_), variance, _, _, Argument::Number(epsilon), ..]) => {
                let (mean, variance, graph) = (self.value(mean)?, self.value(variance)?, &mut self.builder.graph);
                let (centred, padded) = (graph.subtract(x, mean)?, graph.shift(variance, *epsilon)?);
                let deviation = graph.apply(Function::Sqrt, padded)?;
                (graph.divide(centred, deviation)?, Some(gain), Some(bias))
            }
            _ => return Err(invalid!("{function} is supported only on a vector, and with stored statistics")),
        };
        let scaled = self.optional(gain)?.map_or(Ok(plain), |gain| self.builder.multiply(plain, gain))?;
        self.optional(bias)?.map_or(Ok(scaled), |bias| self.builder.add(scaled, bias))
    }

    /// The activations that take several of a network's primitives.
    fn function(&mut self, function: &str, x: Value, arguments: &[Argument]) -> Result<Value> {
        let or = |place, default| number(arguments, place).unwrap_or(default);
        let (operator, alpha) = match (function, softplus_sharpness(arguments)) {
            ("relu6", _) => return self.builder.clip(x, &[0.0], &[6.0]),
            ("hardtanh", _) => return self.builder.clip(x, &[or(0, -1.0)], &[or(1, 1.0)]),
            ("clamp", _) if arguments.iter().all(|bound| matches!(bound, Argument::Number(_) | Argument::Nothing)) => {
                return self.builder.clip(x, &[or(0, -1e30)], &[or(1, 1e30)]);
            }
            ("softplus", Some(sharpness)) => return self.softplus(x, sharpness),
            ("log_sigmoid", _) => return self.softplus(x, -1.0),
            ("celu", _) => ("Celu", Some(or(0, 1.0))),
            ("hardsigmoid", _) => ("HardSigmoid", Some(1.0 / 6.0)),
            ("hardswish", _) => ("HardSwish", None),
            ("mish", _) => ("Mish", None),
            ("selu", _) => ("Selu", None),
            ("softsign", _) => ("Softsign", None),
            ("cos", _) => ("Cos", None),
            ("abs", _) => ("Abs", None),
            ("neg", _) => ("Neg", None),
            _ => return Err(invalid!("{function} is not supported here, or not with these arguments")),
        };
        let attributes = alpha.map(|alpha| ("alpha".into(), Attribute::Number(alpha))).into_iter().collect();
        activate(&mut self.builder.graph, &Node { operator: operator.into(), attributes, ..Node::default() }, x)
    }

    /// ln(1 + exp(βx)) / β.
    fn softplus(&mut self, x: Value, sharpness: f64) -> Result<Value> {
        let graph = &mut self.builder.graph;
        let steep = graph.scale(x, sharpness)?;
        graph.apply(Function::Softplus, steep).and_then(|curve| graph.scale(curve, sharpness.recip()))
    }
}

//! From a network's graph to ONNX's, node by node. A value stays a flat vector for each point.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::patterns::{Softmax, frozen_row, max_pooling, softmax_from};
use super::precision::{Precision, fixed_values};
use super::writer::{Array, Attribute, Element, Writer};
use crate::error::{Error, Result, invalid};
use crate::formats::import::onnx::proto;
use crate::network::graph::{Op, Reduction};
use crate::network::{Network, Tensor, Value};

pub(super) struct Translated {
    pub graph: proto::Graph,
    /// The names of its arrays that are trained.
    pub parameters: Vec<String>,
    /// The row that is not trained, by the name of the `Gather` node that looks it up.
    pub padding: BTreeMap<String, usize>,
}

struct Translation<'a> {
    network: &'a Network,
    precision: &'a Precision,
    writer: Writer,
    /// The network's tensors, in its order.
    tensors: Vec<Array>,
    /// What each node has become.
    arrays: HashMap<Value, Array>,
}

pub(super) fn translate(network: &Network, precision: &Precision) -> Result<Translated> {
    let mut writer = Writer::new(network.inputs(), precision.element(Value(0)));
    let store =
        |Tensor { name, shape, range }: &Tensor| writer.tensor(name, shape, &network.parameters()[range.clone()]);
    let tensors = network.tensors().iter().map(store).map(|tensor| tensor.flat()).collect();
    let mut translation = Translation { network, precision, writer, tensors, arrays: HashMap::new() };

    let (graph, mut padding) = (&network.graph, BTreeMap::new());
    for value in graph.ancestors(&[network.output]) {
        if let Some(softmax) = softmax_from(graph, value) {
            translation.softmax(softmax)?;
        }
        if let Some((embedding, row)) = frozen_row(graph, value) {
            padding.extend(translation.arrays[&embedding].name().map(|name| (name.to_owned(), row)));
        }
        // A max pooling finds its own winners.
        let is_winner = matches!(graph.node(value).op, Op::Reduce { reduction: Reduction::Winner, .. });
        if !is_winner && !translation.arrays.contains_key(&value) {
            let array = translation.primitive(value)?;
            translation.arrays.insert(value, array.flat());
        }
    }

    let output = translation.operand(network.output, precision.element(network.output))?;
    let graph = translation.writer.finish(&output);
    let stored = HashSet::<&str>::from_iter(graph.initializer.iter().map(|tensor| &*tensor.name));
    let names = translation.tensors.iter().filter_map(Array::name);
    let parameters = names.filter(|name| stored.contains(name)).map(String::from).collect();
    Ok(Translated { graph, parameters, padding })
}

impl Translation<'_> {
    fn primitive(&mut self, value: Value) -> Result<Array> {
        let (graph, element) = (&self.network.graph, self.precision.element(value));
        if let Some((input, nest)) = max_pooling(graph, value) {
            let input = self.operand(input, element)?;
            return self.writer.first_largest(&input, nest);
        }
        let op = &graph.node(value).op;
        let operands = op.operands().iter().map(|&operand| self.operand(operand, element));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let (writer, tensors, width) = (&mut self.writer, &self.tensors, graph.width(value));
        Ok(match (op, &operands[..]) {
            (Op::Input { index: 0, range }, _) => writer.slice(&writer.input.clone(), 0, range.start, range.end),
            (Op::Constant(numbers), _) => Array::fixed(numbers.clone(), element),
            (Op::Parameter(tensor), _) => tensors[tensor.0].clone(),
            (Op::Linear { weight, bias, nest, .. }, [x]) => {
                writer.product(&tensors[weight.0], x, bias.map(|bias| &tensors[bias.0]), nest)?
            }
            (Op::Contract { nest, .. }, [left, right]) => writer.product(left, right, None, nest)?,
            (Op::Apply { function, order: 0, .. }, [z]) => writer.apply(*function, z),
            (Op::Add(_), [a, b]) => combine(writer, "Add", 0.0, a, b),
            (Op::Multiply(_), [a, b]) => combine(writer, "Mul", 1.0, a, b),
            (Op::Reduce { reduction: Reduction::Sum, nest, .. }, [x]) => writer.reduce("ReduceSum", x, nest)?,
            (Op::Reduce { reduction: Reduction::Max, nest, .. }, [x]) => writer.reduce("ReduceMax", x, nest)?,
            (Op::Reduce { reduction: Reduction::Length, nest, .. }, [x]) => writer.reduce("ReduceL2", x, nest)?,
            (&Op::Lookup { columns, rows, .. }, [table, numbers]) if numbers.len() == rows => {
                lookup(writer, &table.reshaped([table.len() / columns, columns]), numbers)
            }
            (Op::Slice { range, .. }, [x]) => writer.slice(x, 0, range.start, range.end),
            (Op::Concat(_), parts) if graph.node(value).varies => {
                let parts = Vec::from_iter(parts.iter().map(|part| writer.batched(part)));
                writer.node("Concat", &Vec::from_iter(&parts), &[("axis", Attribute::Integer(1))], [width])
            }
            (Op::Concat(_), parts) => {
                writer.node("Concat", &Vec::from_iter(parts), &[("axis", Attribute::Integer(0))], [width])
            }
            _ => return Err(no_layer(value)),
        })
    }

    /// Its primitives are written too, and are left out at the end unless something else uses them.
    fn softmax(&mut self, Softmax { operator, logits, shape, result }: Softmax) -> Result<()> {
        let logits = self.operand(logits, Element::Float)?;
        let rows = if shape[0] == 1 { logits } else { logits.reshaped(shape) };
        self.arrays.insert(result, self.writer.elementwise(operator, &[&rows]).flat());
        Ok(())
    }

    /// An earlier node, in the type in which it is needed.
    fn operand(&mut self, value: Value, element: Element) -> Result<Array> {
        if element == Element::Double
            && let Some(numbers) = fixed_values(self.network, value)
        {
            return Ok(Array::fixed(numbers, element));
        }
        let array = self.arrays.get(&value).ok_or_else(|| no_layer(value))?;
        if let Some(number) = array.numbers().into_iter().flatten().find(|&&number| (number as f32).is_infinite()) {
            return Err(invalid!(
                "the fixed number {number:e} is too large for float32; save the model as .safetensors"
            ));
        }
        Ok(self.writer.cast(array, element))
    }
}

/// A sum or a product. It takes no node if one operand holds nothing but the number that changes nothing.
fn combine(writer: &mut Writer, operator: &str, neutral: f64, a: &Array, b: &Array) -> Array {
    let is_neutral = b.len() <= a.len() && b.numbers().is_some_and(|numbers| numbers.iter().all(|&x| x == neutral));
    if is_neutral { a.clone() } else { writer.elementwise(operator, &[a, b]) }
}

/// The rows of a table that have these numbers.
fn lookup(writer: &mut Writer, table: &Array, numbers: &Array) -> Array {
    let indices = writer.cast(numbers, Element::Int64);
    if table.is_batched {
        return writer.gather_own(table, &indices);
    }
    writer.node("Gather", &[table, &indices], &[], [numbers.len(), table.shape[1]])
}

fn no_layer(value: Value) -> Error {
    invalid!("node {} belongs to no layer that ONNX can express; save the model as .safetensors", value.0)
}

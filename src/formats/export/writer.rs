//! An ONNX graph while it is being written: its nodes, its stored arrays, and their names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use prost::bytes::Bytes;

use crate::formats::import::onnx::proto;

const INPUT: &str = "input";
const OUTPUT: &str = "output";

/// The type of an array's numbers, by ONNX's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Element {
    Float = 1,
    Int32 = 6,
    Int64 = 7,
    Double = 11,
}

/// An array of the graph. Reshaping it costs no node until it is used.
#[derive(Clone)]
pub(super) struct Array {
    source: Source,
    /// Without the batch's axis.
    pub shape: Vec<usize>,
    /// Whether it has a first axis that counts points. Without one, it is broadcast to all of them.
    pub is_batched: bool,
    pub element: Element,
}

#[derive(Clone)]
enum Source {
    /// What the graph has under this name, in this shape.
    Named(String, Vec<usize>),
    /// Numbers that will be stored in the shape and the type in which they are used.
    Fixed(Arc<[f64]>),
}

impl Array {
    pub fn fixed(values: impl Into<Arc<[f64]>>, element: Element) -> Self {
        let values = values.into();
        Self { shape: vec![values.len()], source: Source::Fixed(values), is_batched: false, element }
    }

    /// Whole numbers, such as a shape or a list of axes.
    pub fn integers(values: impl IntoIterator<Item = usize>) -> Self {
        Self::fixed(Vec::from_iter(values.into_iter().map(|value| value as f64)), Element::Int64)
    }

    /// One number, of this array's type.
    pub fn scalar(&self, value: f64) -> Self {
        Self::fixed([value], self.element).reshaped([])
    }

    /// The numbers that it has for each point.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Self {
        let reshaped = Self { shape: shape.into(), ..self.clone() };
        assert_eq!(reshaped.len(), self.len(), "reshaping keeps an array's size");
        reshaped
    }

    pub fn flat(&self) -> Self {
        self.reshaped([self.len()])
    }

    /// ONNX's number for an axis of `shape`.
    pub fn axis(&self, axis: usize) -> usize {
        axis + usize::from(self.is_batched)
    }

    /// `None` unless they are fixed.
    pub fn numbers(&self) -> Option<&[f64]> {
        if let Source::Fixed(numbers) = &self.source { Some(numbers) } else { None }
    }

    /// `None` for fixed numbers.
    pub fn name(&self) -> Option<&str> {
        if let Source::Named(name, _) = &self.source { Some(name) } else { None }
    }
}

/// The value of one of an operator's attributes.
pub(super) enum Attribute {
    Real(f64),
    Integer(i64),
    Integers(Vec<usize>),
    Text(&'static str),
}

impl Attribute {
    fn named(&self, name: &str) -> proto::Attribute {
        let empty = proto::Attribute { name: name.into(), ..Default::default() };
        match self {
            Self::Real(number) => proto::Attribute { r#type: 1, f: Some(*number as f32), ..empty },
            Self::Integer(number) => proto::Attribute { r#type: 2, i: Some(*number), ..empty },
            Self::Text(text) => proto::Attribute { r#type: 3, s: Some(text.as_bytes().into()), ..empty },
            Self::Integers(list) => {
                proto::Attribute { r#type: 7, ints: list.iter().map(|&number| number as i64).collect(), ..empty }
            }
        }
    }
}

pub(super) struct Writer {
    pub input: Array,
    nodes: Vec<proto::Node>,
    initializers: Vec<proto::Tensor>,
    /// The names of the fixed arrays, by their contents, so that equal ones are stored once.
    fixed: HashMap<(Element, Vec<usize>, Bytes), String>,
    names: HashSet<String>,
}

impl Writer {
    pub fn new(inputs: usize, element: Element) -> Self {
        let source = Source::Named(INPUT.into(), vec![inputs]);
        Self {
            input: Array { source, shape: vec![inputs], is_batched: true, element },
            nodes: Vec::new(),
            initializers: Vec::new(),
            fixed: HashMap::new(),
            // An empty name stands for an operand that is left out.
            names: [INPUT, OUTPUT, ""].map(String::from).into(),
        }
    }

    /// Stores a trained tensor in float32, under its own name if that is free.
    pub fn tensor(&mut self, name: &str, shape: &[usize], values: &[f64]) -> Array {
        let element = Element::Float;
        let source = Source::Named(self.store(name.into(), element, shape, bytes(values, element)), shape.into());
        Array { source, shape: shape.into(), is_batched: false, element }
    }

    /// Adds a node whose result has this shape, and the type of its first operand.
    pub fn node(
        &mut self,
        operator: &str,
        operands: &[&Array],
        attributes: &[(&str, Attribute)],
        shape: impl Into<Vec<usize>>,
    ) -> Array {
        let inputs = operands.iter().map(|operand| self.operand(operand)).collect();
        let (name, shape) = (self.push(operator, inputs, attributes), shape.into());
        let is_batched = operands.iter().any(|operand| operand.is_batched);
        Array { source: Source::Named(name, shape.clone()), shape, is_batched, element: operands[0].element }
    }

    /// The same for an operator that works element by element, on operands that are broadcast to one shape.
    pub fn elementwise(&mut self, operator: &str, operands: &[&Array]) -> Array {
        let mut shape = vec![1; operands.iter().map(|operand| operand.shape.len()).max().unwrap_or(0)];
        for operand in operands {
            for (length, &own) in shape.iter_mut().rev().zip(operand.shape.iter().rev()) {
                *length = own.max(*length);
            }
        }
        self.node(operator, operands, &[], shape)
    }

    pub fn cast(&mut self, x: &Array, element: Element) -> Array {
        match x.source {
            Source::Named(..) if x.element != element => self.converted(x, element),
            _ => Array { element, ..x.clone() },
        }
    }

    /// 1 where a comparison such as `Greater` holds, and 0 elsewhere.
    pub fn test(&mut self, comparison: &str, a: &Array, b: &Array) -> Array {
        let truths = self.elementwise(comparison, &[a, b]);
        self.converted(&truths, a.element)
    }

    /// The same vector with a batch's axis, along which it is repeated if it had none.
    pub fn batched(&mut self, vector: &Array) -> Array {
        if vector.is_batched {
            return vector.clone();
        }
        let points = self.batch_size();
        let width = self.operand(&Array::integers([vector.len()]));
        let shape = self.push("Concat", vec![points, width], &[("axis", Attribute::Integer(0))]);
        let inputs = vec![self.operand(vector), shape];
        let source = Source::Named(self.push("Expand", inputs, &[]), vector.shape.clone());
        Array { source, is_batched: true, ..vector.clone() }
    }

    /// Rows of each point's own table. The tables are put end to end, and each point's indices are moved to its own.
    pub fn gather_own(&mut self, table: &Array, indices: &Array) -> Array {
        let (rows, columns, size) = (table.shape[0], table.shape[1], self.batch_size());
        let [zero, one, rows] = [0.0, 1.0, rows as f64].map(|number| self.operand(&indices.scalar(number)));
        let count = self.push("Squeeze", vec![size], &[]);
        let points = self.push("Range", vec![zero, count, one], &[]);
        let starts = self.push("Mul", vec![points, rows], &[]);
        let (starts, tables) = (self.as_rows(starts, 1), self.operand(&table.flat()));
        let inputs = vec![self.operand(indices), starts];
        let inputs = vec![self.as_rows(tables, columns), self.push("Add", inputs, &[])];
        let shape = vec![indices.len(), columns];
        Array { source: Source::Named(self.push("Gather", inputs, &[]), shape.clone()), shape, ..table.clone() }
    }

    /// The graph that gives this vector, without the nodes and arrays that it does not need.
    pub fn finish(mut self, output: &Array) -> proto::Graph {
        let output = self.batched(output);
        let mut last = self.operand(&output);
        if last == INPUT {
            last = self.push("Identity", vec![last], &[]);
        }
        let (mut needed, mut nodes) = (HashSet::from([last]), Vec::new());
        for node in self.nodes.into_iter().rev() {
            if needed.contains(&node.output[0]) {
                needed.extend(node.input.iter().cloned());
                nodes.push(node);
            }
        }
        nodes[0].output = vec![OUTPUT.into()];
        nodes.reverse();
        self.initializers.retain(|tensor| needed.contains(&tensor.name));
        proto::Graph {
            name: "network".into(),
            node: nodes,
            initializer: self.initializers,
            input: vec![rows(INPUT, &self.input)],
            output: vec![rows(OUTPUT, &output)],
            ..Default::default()
        }
    }

    /// The `Cast` node itself.
    pub fn converted(&mut self, x: &Array, element: Element) -> Array {
        Array { element, ..self.node("Cast", &[x], &[("to", Attribute::Integer(element as i64))], x.shape.clone()) }
    }

    /// The name of a vector that holds the number of points.
    fn batch_size(&mut self) -> String {
        self.push("Shape", vec![INPUT.into()], &[("end", Attribute::Integer(1))])
    }

    /// The name of a matrix that has all of an array's numbers, in as many rows of this length as they fill.
    fn as_rows(&mut self, name: String, length: usize) -> String {
        let shape = self.operand(&Array::fixed([-1.0, length as f64], Element::Int64));
        self.push("Reshape", vec![name, shape], &[])
    }

    /// The name of the array in its present shape.
    fn operand(&mut self, x: &Array) -> String {
        match &x.source {
            Source::Named(name, shape) if *shape == x.shape => name.clone(),
            Source::Named(name, _) => {
                // A length of 0 keeps the operand's own.
                let lengths = x.is_batched.then_some(0).into_iter().chain(x.shape.iter().copied());
                let inputs = vec![name.clone(), self.operand(&Array::integers(lengths))];
                self.push("Reshape", inputs, &[])
            }
            Source::Fixed(values) => {
                let contents = (x.element, x.shape.clone(), bytes(values, x.element));
                if let Some(name) = self.fixed.get(&contents) {
                    return name.clone();
                }
                let name = self.store(format!("fixed_{}", self.fixed.len()), x.element, &x.shape, contents.2.clone());
                self.fixed.insert(contents, name.clone());
                name
            }
        }
    }

    /// Adds a node, and returns its result's name.
    fn push(&mut self, operator: &str, input: Vec<String>, attributes: &[(&str, Attribute)]) -> String {
        let name = self.claim(format!("{operator}_{}", self.nodes.len()));
        self.nodes.push(proto::Node {
            name: name.clone(),
            op_type: operator.into(),
            input,
            output: vec![name.clone()],
            attribute: attributes.iter().map(|(name, value)| value.named(name)).collect(),
            ..Default::default()
        });
        name
    }

    fn store(&mut self, name: String, element: Element, shape: &[usize], raw_data: Bytes) -> String {
        let (name, dims) = (self.claim(name), shape.iter().map(|&length| length as i64).collect());
        let tensor =
            proto::Tensor { name: name.clone(), dims, data_type: element as i32, raw_data, ..Default::default() };
        self.initializers.push(tensor);
        name
    }

    /// The name, with as many underscores after it as make it new.
    fn claim(&mut self, mut name: String) -> String {
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

fn bytes(values: &[f64], element: Element) -> Bytes {
    let values = values.iter();
    match element {
        Element::Float => values.flat_map(|&x| (x as f32).to_le_bytes()).collect(),
        Element::Double => values.flat_map(|&x| x.to_le_bytes()).collect(),
        Element::Int32 => values.flat_map(|&x| (x as i32).to_le_bytes()).collect(),
        Element::Int64 => values.flat_map(|&x| (x as i64).to_le_bytes()).collect(),
    }
}

/// Declares a matrix that has this vector for each of any number of points.
fn rows(name: &str, vector: &Array) -> proto::ValueInfo {
    let dim = vec![
        proto::Dimension { dim_param: "batch".into(), ..Default::default() },
        proto::Dimension { dim_value: vector.len() as i64, ..Default::default() },
    ];
    let tensor_type = Some(proto::TensorType { elem_type: vector.element as i32, shape: Some(proto::Shape { dim }) });
    proto::ValueInfo { name: name.into(), r#type: Some(proto::Type { tensor_type }), ..Default::default() }
}

//! Writes ONNX files.

use gradgram::Network;
use gradgram::ndarray::{ArrayD, ArrayViewD};

fn varint(number: u64) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}

pub fn integer(field: u64, number: i64) -> Vec<u8> {
    [varint(field << 3), varint(number as u64)].concat()
}

pub fn bytes(field: u64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(contents.as_ref().len() as u64), contents.as_ref()].concat()
}

/// One of a network's tensors.
pub fn tensor_of(network: &Network, index: usize) -> ArrayD<f64> {
    let tensor = &network.tensors()[index];
    ArrayD::from_shape_vec(&*tensor.shape, network.parameters()[tensor.range.clone()].to_vec()).unwrap()
}

/// A graph's fields.
#[derive(Clone, Default)]
pub struct Onnx(Vec<u8>);

impl Onnx {
    fn with(self, field: u64, parts: &[Vec<u8>]) -> Self {
        Self([self.0, bytes(field, parts.concat())].concat())
    }

    /// A length of 0 is free.
    pub fn input(self, name: &str, shape: &[i64]) -> Self {
        let axis = |&length: &i64| bytes(1, if length == 0 { bytes(2, "N") } else { integer(1, length) });
        let shape: Vec<_> = shape.iter().flat_map(axis).collect();
        self.with(11, &[bytes(1, name), bytes(2, bytes(1, [integer(1, 1), bytes(2, shape)].concat()))])
    }

    /// `data` holds the fields that give the numbers.
    pub fn typed(self, name: &str, shape: &[i64], data_type: i64, data: Vec<u8>) -> Self {
        let shape = shape.iter().flat_map(|&length| integer(1, length)).collect();
        self.with(5, &[shape, integer(2, data_type), bytes(8, name), data])
    }

    pub fn floats(self, name: &str, shape: &[i64], values: impl IntoIterator<Item = f64>) -> Self {
        let raw: Vec<_> = values.into_iter().flat_map(|value| (value as f32).to_le_bytes()).collect();
        self.typed(name, shape, 1, bytes(9, raw))
    }

    pub fn array(self, name: &str, array: ArrayViewD<f64>) -> Self {
        let shape: Vec<_> = array.shape().iter().map(|&length| length as i64).collect();
        self.floats(name, &shape, array.iter().copied())
    }

    pub fn integers(self, name: &str, values: &[i64]) -> Self {
        self.typed(name, &[values.len() as i64], 7, values.iter().flat_map(|&value| integer(7, value)).collect())
    }

    /// Each tensor under its own name.
    pub fn weights(self, network: &Network) -> Self {
        let tensors = network.tensors().iter().enumerate();
        tensors.fold(self, |graph, (index, tensor)| graph.array(&tensor.name, tensor_of(network, index).view()))
    }

    /// One node to a line, as in `y = Gemm x w b transB:1 alpha:0.5 perm:1,0`.
    pub fn nodes(self, lines: &str) -> Self {
        lines.lines().filter_map(|line| line.split_once(" = ")).fold(self, |graph, (outputs, call)| {
            let mut words = call.split_whitespace();
            let mut fields = vec![bytes(4, words.next().unwrap()), bytes(3, format!("node {}", outputs.trim()))];
            fields.extend(outputs.split_whitespace().map(|output| bytes(2, output)));
            fields.extend(words.map(|word| word.split_once(':').map_or(bytes(1, word), attribute)));
            graph.with(1, &fields)
        })
    }

    pub fn file(self, opset: i64, outputs: &str) -> Vec<u8> {
        let graph = outputs.split(' ').fold(self, |graph, name| graph.with(12, &[bytes(1, name)]));
        [integer(1, 8), bytes(7, graph.0), bytes(8, integer(2, opset))].concat()
    }
}

fn attribute((name, value): (&str, &str)) -> Vec<u8> {
    let (kind, value) = match value.parse() {
        Ok(whole) => (2, integer(3, whole)),
        Err(_) if value.contains('.') => {
            (1, [&[2 << 3 | 5], &value.parse::<f32>().unwrap().to_le_bytes()[..]].concat())
        }
        Err(_) => (7, value.split_terminator(',').flat_map(|each| integer(8, each.parse().unwrap())).collect()),
    };
    bytes(5, [bytes(1, name), value, integer(20, kind)].concat())
}

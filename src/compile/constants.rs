//! The numbers that a program needs and that are the same for every point.

use std::collections::BTreeMap;
use std::iter::zip;

use rayon::prelude::*;

use crate::memory::WORTH_SHARING;
use crate::network::graph::{Graph, Op};
use crate::network::{TensorId, Value};
use crate::pointwise::Tape;

/// A dense layer's outputs are computed this many at a time.
pub(crate) const GROUP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    Value(Value),
    Matrix(Matrix),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Matrix {
    Trained {
        weight: TensorId,
        bias: Option<TensorId>,
        transposed: bool,
    },
    /// That of this node.
    Fixed(Value),
}

impl Matrix {
    /// Its numbers of outputs and of inputs.
    fn shape(self, graph: &Graph) -> (usize, usize) {
        match self {
            Self::Trained { weight, transposed, .. } => {
                let shape = &graph.tensor(weight).shape;
                if transposed { (shape[1], shape[0]) } else { (shape[0], shape[1]) }
            }
            Self::Fixed(node) => (graph.width(node), graph.width(graph.node(node).op.operands()[0])),
        }
    }

    /// Its values, its biases, and whether the values lie column by column.
    fn values<'a>(self, graph: &'a Graph, parameters: &'a [f64]) -> (&'a [f64], Option<&'a [f64]>, bool) {
        match self {
            Self::Trained { weight, bias, transposed } => {
                (&parameters[graph.range(weight)], bias.map(|bias| &parameters[graph.range(bias)]), transposed)
            }
            Self::Fixed(node) => match &graph.node(node).op {
                Op::Project { matrix, .. } => (matrix, None, false),
                _ => unreachable!("only a projection has a fixed matrix"),
            },
        }
    }
}

/// Where each entry lies. The contents follow from the weights.
#[derive(Clone, Debug, Default)]
pub(crate) struct Constants {
    starts: BTreeMap<Entry, usize>,
    pub length: usize,
}

/// The constants' numbers, and the room to work them out again for other weights.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    pub numbers: Vec<f32>,
    nodes: Vec<Value>,
    tape: Tape,
}

impl Constants {
    /// Where a node that does not vary lies.
    pub fn value(&mut self, graph: &Graph, value: Value) -> usize {
        self.reserve(Entry::Value(value), graph.width(value))
    }

    /// Where a dense layer lies, as `[outputs / GROUP][1 + inputs][GROUP]`: for each group of
    /// outputs, their biases and then their weights for each input in turn.
    pub fn dense(&mut self, graph: &Graph, weight: TensorId, bias: Option<TensorId>, transposed: bool) -> usize {
        self.matrix(graph, Matrix::Trained { weight, bias, transposed })
    }

    /// Where a projection's matrix lies, in the same layout.
    pub fn fixed(&mut self, graph: &Graph, node: Value) -> usize {
        self.matrix(graph, Matrix::Fixed(node))
    }

    fn matrix(&mut self, graph: &Graph, matrix: Matrix) -> usize {
        let (outputs, inputs) = matrix.shape(graph);
        self.reserve(Entry::Matrix(matrix), outputs.next_multiple_of(GROUP) * (1 + inputs))
    }

    fn reserve(&mut self, entry: Entry, length: usize) -> usize {
        *self.starts.entry(entry).or_insert_with(|| {
            let start = self.length;
            self.length += length.next_multiple_of(GROUP);
            start
        })
    }

    /// Room for the contents.
    pub fn contents(&self, graph: &Graph) -> Contents {
        let wanted =
            self.starts.keys().filter_map(|entry| if let Entry::Value(value) = entry { Some(*value) } else { None });
        Contents {
            numbers: vec![0.0; self.length.max(GROUP)],
            nodes: graph.ancestors(&wanted.collect::<Vec<_>>()),
            tape: Tape::new(graph),
        }
    }

    /// With `shared`, large layers are shared among the threads.
    pub fn fill(&self, graph: &Graph, parameters: &[f64], contents: &mut Contents, shared: bool) {
        let Contents { numbers, nodes, tape } = contents;
        nodes.iter().for_each(|&value| tape.evaluate(graph, graph.node(value), parameters, &[]));
        for (&entry, &start) in &self.starts {
            let matrix = match entry {
                Entry::Matrix(matrix) => matrix,
                Entry::Value(value) => {
                    narrow(&mut numbers[start..], tape.value(graph, value));
                    continue;
                }
            };
            let (outputs, inputs) = matrix.shape(graph);
            let (weights, bias, transposed) = matrix.values(graph, parameters);
            let pack = |(index, group): (usize, &mut [[f32; GROUP]])| {
                let own = index * GROUP..outputs.min((index + 1) * GROUP);
                narrow(&mut group[0], bias.map_or(&[], |bias| &bias[own.clone()]));
                if transposed {
                    zip(&mut group[1..], weights.chunks(outputs)).for_each(|(out, row)| narrow(out, &row[own.clone()]));
                } else {
                    interleave(&mut group[1..], &weights[own.start * inputs..own.end * inputs]);
                }
            };
            let groups = &mut numbers[start..].as_chunks_mut().0[..outputs.div_ceil(GROUP) * (1 + inputs)];
            if shared && weights.len() >= WORTH_SHARING {
                groups.par_chunks_mut(1 + inputs).enumerate().for_each(pack);
            } else {
                groups.chunks_mut(1 + inputs).enumerate().for_each(pack);
            }
        }
    }
}

fn narrow(out: &mut [f32], values: &[f64]) {
    zip(out, values).for_each(|(out, &value)| *out = value as f32);
}

/// Writes up to [`GROUP`] rows as columns. The last stands in for any that are missing.
fn interleave(out: &mut [[f32; GROUP]], rows: &[f64]) {
    let width = out.len();
    let rows: [_; GROUP] = std::array::from_fn(|row| &rows[(row * width).min(rows.len() - width)..][..width]);
    for (input, out) in out.iter_mut().enumerate() {
        for (out, row) in zip(out, rows) {
            *out = row[input] as f32;
        }
    }
}

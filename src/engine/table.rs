//! The numbers that a program needs and that are the same for every point.

use std::collections::BTreeMap;
use std::iter::zip;

use crate::network::graph::Graph;
use crate::network::{TensorId, Value};
use crate::pointwise::Tape;

/// A dense layer's outputs are computed this many at a time.
pub(super) const GROUP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    Value(Value),
    Dense { weight: TensorId, bias: Option<TensorId>, transposed: bool },
}

/// Where each entry lies. The contents follow from the weights.
#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    starts: BTreeMap<Entry, usize>,
    pub length: usize,
}

/// A table's numbers, and the room to work them out again for other weights.
#[derive(Clone, Debug)]
pub(super) struct Contents {
    pub numbers: Vec<f32>,
    nodes: Vec<Value>,
    tape: Tape,
}

impl Table {
    /// Where a node that does not vary lies.
    pub fn value(&mut self, graph: &Graph, value: Value) -> usize {
        self.reserve(Entry::Value(value), graph.width(value))
    }

    /// Where a dense layer lies, as `[outputs / GROUP][1 + inputs][GROUP]`: for each group of
    /// outputs, their biases and then their weights for each input in turn.
    pub fn dense(&mut self, graph: &Graph, weight: TensorId, bias: Option<TensorId>, transposed: bool) -> usize {
        let (outputs, inputs) = shape(graph, weight, transposed);
        self.reserve(Entry::Dense { weight, bias, transposed }, outputs.next_multiple_of(GROUP) * (1 + inputs))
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

    pub fn fill(&self, graph: &Graph, parameters: &[f64], Contents { numbers: table, nodes, tape }: &mut Contents) {
        nodes.iter().for_each(|&value| tape.evaluate(graph, graph.node(value), parameters, &[]));
        let tensor = |id| &parameters[graph.tensor(id).range.clone()];
        for (&entry, &start) in &self.starts {
            match entry {
                Entry::Value(value) => narrow(&mut table[start..], tape.value(graph, value)),
                Entry::Dense { weight, bias, transposed } => {
                    let shape = shape(graph, weight, transposed);
                    pack(table[start..].as_chunks_mut().0, tensor(weight), bias.map(tensor), shape, transposed);
                }
            }
        }
    }
}

/// A dense layer's numbers of outputs and of inputs.
fn shape(graph: &Graph, weight: TensorId, transposed: bool) -> (usize, usize) {
    let shape = &graph.tensor(weight).shape;
    if transposed { (shape[1], shape[0]) } else { (shape[0], shape[1]) }
}

fn narrow(out: &mut [f32], values: &[f64]) {
    zip(out, values).for_each(|(out, &value)| *out = value as f32);
}

fn pack(
    out: &mut [[f32; GROUP]],
    weights: &[f64],
    bias: Option<&[f64]>,
    (outputs, inputs): (usize, usize),
    transposed: bool,
) {
    for (first, group) in zip((0..outputs).step_by(GROUP), out.chunks_exact_mut(1 + inputs)) {
        let (biases, group) = group.split_at_mut(1);
        narrow(&mut biases[0], bias.map_or(&[], |bias| &bias[first..]));
        if transposed {
            zip(group, weights.chunks_exact(outputs)).for_each(|(out, row)| narrow(out, &row[first..]));
        } else {
            for (lane, row) in zip(0..GROUP, weights[first * inputs..].chunks_exact(inputs)) {
                zip(&mut *group, row).for_each(|(out, &weight)| out[lane] = weight as f32);
            }
        }
    }
}

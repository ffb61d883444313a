//! The backward pass, written once for both devices as more nodes of the same graph.
//!
//! Its result can be differentiated again, which is how second derivatives are had.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::Result;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{TensorId, Value};

/// What one use of a tensor adds to its gradient at each point: `sensitivities` ⊗ `inputs` for a
/// dense layer's matrix, and `sensitivities` alone for anything else.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contribution {
    pub tensor: TensorId,
    pub sensitivities: Value,
    pub inputs: Option<Value>,
}

/// Extends a graph with backward passes, which share the slopes that they have in common.
pub(crate) struct Derivation {
    pub graph: Graph,
    slopes: HashMap<Value, Value>,
}

/// A term of a node's sensitivities, and the element at which it starts.
type Piece = (usize, Value);

impl Derivation {
    pub fn new(graph: &Graph) -> Self {
        Self { graph: graph.clone(), slopes: HashMap::new() }
    }

    /// The gradient of Σ `cotangent` · `output`, over the `(output, cotangent)` pairs. The contributions come in an
    /// order that depends on the outputs alone.
    pub fn backward(&mut self, given: &[(Value, Value)]) -> Result<Vec<Contribution>> {
        let count = given.iter().map(|(output, _)| output.0 + 1).max().unwrap_or(0);
        let mut pending: Vec<Vec<Piece>> = vec![Vec::new(); count];
        given.iter().for_each(|&(output, cotangent)| pending[output.0].push((0, cotangent)));
        let mut contributions = Vec::new();
        for value in (0..count).rev().map(Value) {
            let pieces = std::mem::take(&mut pending[value.0]);
            if !self.graph.node(value).trainable {
                continue;
            }
            let Some(own) = self.assemble(pieces, self.graph.width(value))? else { continue };
            let graph = &mut self.graph;
            let mut pass = |operand: Value, start, term| pending[operand.0].push((start, term));
            match graph.node(value).op.clone() {
                Op::Parameter(tensor) => contributions.push(Contribution { tensor, sensitivities: own, inputs: None }),
                Op::Dense { input, weight, bias, transposed } => {
                    let (sensitivities, inputs) = if transposed { (input, own) } else { (own, input) };
                    contributions.push(Contribution { tensor: weight, sensitivities, inputs: Some(inputs) });
                    contributions.extend(bias.map(|tensor| Contribution { tensor, sensitivities: own, inputs: None }));
                    pass(input, 0, graph.push(Op::Dense { input: own, weight, bias: None, transposed: !transposed })?);
                }
                Op::Project { input, matrix } => {
                    let fed = graph.width(input);
                    let matrix = (0..fed).flat_map(|column| matrix[column..].iter().step_by(fed)).copied().collect();
                    pass(input, 0, graph.push(Op::Project { input: own, matrix })?);
                }
                Op::Apply { input, function, order } => {
                    let slope = match self.slopes.get(&value) {
                        Some(&slope) => slope,
                        None => graph.push(Op::Apply { input, function, order: order + 1 })?,
                    };
                    self.slopes.insert(value, slope);
                    pass(input, 0, graph.multiply(own, slope)?);
                }
                Op::Add(pair) => {
                    for operand in pair {
                        pass(operand, 0, narrow(graph, own, operand)?);
                    }
                }
                Op::Multiply([a, b]) => {
                    for (operand, other) in [(a, b), (b, a)] {
                        let term = graph.multiply(own, other)?;
                        pass(operand, 0, narrow(graph, term, operand)?);
                    }
                }
                Op::Reduce { input, reduction: Reduction::Sum } => {
                    let ones = graph.constant(vec![1.0; graph.width(input)])?;
                    pass(input, 0, graph.multiply(own, ones)?);
                }
                Op::Slice { input, range } => pass(input, range.start, own),
                Op::Concat(parts) => {
                    for (&part, range) in parts.iter().zip(spans(graph, &parts)) {
                        pass(part, 0, graph.slice(own, range)?);
                    }
                }
                Op::Input { .. } | Op::Constant(_) | Op::Reduce { .. } => {}
            }
        }
        Ok(contributions)
    }

    /// The sum of the pieces. Those that do not overlap are laid side by side, so that many narrow
    /// slices cost no more than the value that they were cut from.
    fn assemble(&mut self, mut pieces: Vec<Piece>, width: usize) -> Result<Option<Value>> {
        let graph = &mut self.graph;
        pieces.sort();
        let mut sum = None;
        while !pieces.is_empty() {
            let (mut parts, mut end) = (Vec::new(), 0);
            for (start, piece) in std::mem::take(&mut pieces) {
                if start < end {
                    pieces.push((start, piece));
                    continue;
                }
                if start > end {
                    parts.push(graph.constant(vec![0.0; start - end])?);
                }
                parts.push(piece);
                end = start + graph.width(piece);
            }
            if end < width {
                parts.push(graph.constant(vec![0.0; width - end])?);
            }
            let term = graph.concat(parts)?;
            graph.accumulate(&mut sum, term)?;
        }
        Ok(sum)
    }
}

/// Sums a term if the operand that it belongs to was repeated on the way forward.
fn narrow(graph: &mut Graph, term: Value, operand: Value) -> Result<Value> {
    if graph.width(term) > graph.width(operand) { graph.reduce(Reduction::Sum, term) } else { Ok(term) }
}

/// Where these values lie when laid end to end.
pub(crate) fn spans(graph: &Graph, values: &[Value]) -> Vec<Range<usize>> {
    values.iter().scan(0, |end, &value| Some(std::mem::replace(end, *end + graph.width(value))..*end)).collect()
}

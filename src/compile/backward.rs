//! The backward pass, written once for both devices as more nodes of the same graph.
//!
//! Its result can be differentiated again, which is how second derivatives are had.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::Result;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::nest::{LEFT, Nest, RESULT, RIGHT};
use crate::network::{Function, TensorId, Value};

/// What one use of a tensor adds to its gradient at each point, from the element `start` on.
///
/// For a layer's weights it is a product of the layer's sensitivities and inputs. That node costs nothing
/// unless a program needs it, and most use its two factors instead.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contribution {
    pub tensor: TensorId,
    pub start: usize,
    pub gradient: Value,
}

impl Contribution {
    /// The tensor's elements that it is for.
    pub fn range(self, graph: &Graph) -> Range<usize> {
        self.start..self.start + graph.width(self.gradient)
    }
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
            let mut pieces = std::mem::take(&mut pending[value.0]);
            if !self.graph.node(value).trainable || pieces.is_empty() {
                continue;
            }
            let op = self.graph.node(value).op.clone();
            if let Op::Parameter(tensor) = op {
                // Most of a table of positions is never used, and needs no zeros.
                let start = pieces.iter().map(|piece| piece.0).min().unwrap_or(0);
                pieces.iter_mut().for_each(|piece| piece.0 -= start);
                let width = pieces.iter().map(|&(first, piece)| first + self.graph.width(piece)).max().unwrap_or(0);
                contributions.push(Contribution { tensor, start, gradient: self.assemble(pieces, width)? });
                continue;
            }
            let own = self.assemble(pieces, self.graph.width(value))?;
            let graph = &mut self.graph;
            let mut pass = |operand: Value, start, term| pending[operand.0].push((start, term));
            match op {
                Op::Linear { input, weight, bias, nest } => {
                    let (by_weights, reached) = (nest.exchanged(LEFT, RESULT), nest.span(LEFT));
                    let gradient = graph.contract(own, input, by_weights.within(RESULT, &reached))?;
                    contributions.push(Contribution { tensor: weight, start: reached.start, gradient });
                    if let Some(tensor) = bias {
                        let length = graph.range(tensor).len();
                        let gradient = graph.send(own, &Nest::onto_middle(graph.width(own) / length, length, 1))?;
                        contributions.push(Contribution { tensor, start: 0, gradient });
                    }
                    if graph.node(input).trainable {
                        let nest = nest.exchanged(RIGHT, RESULT);
                        pass(input, 0, graph.push(Op::Linear { input: own, weight, bias: None, nest })?);
                    }
                }
                Op::Contract { operands: [left, right], nest } => {
                    if graph.node(left).trainable {
                        pass(left, 0, graph.contract(own, right, nest.exchanged(LEFT, RESULT))?);
                    }
                    pass(right, 0, graph.contract(left, own, nest.exchanged(RIGHT, RESULT))?);
                }
                Op::Apply { input, function, order } => {
                    // A ReLU's output has its input's sign, and is kept for the next layer anyway.
                    let at = if function == Function::Relu { value } else { input };
                    let slope = match self.slopes.get(&value) {
                        Some(&slope) => slope,
                        None => graph.push(Op::Apply { input: at, function, order: order + 1 })?,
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
                Op::Reduce { input, reduction: Reduction::Sum, nest } => {
                    pass(input, 0, graph.send(own, &nest.exchanged(RIGHT, RESULT))?)
                }
                Op::Lookup { operands: [values, numbers], columns, .. } => {
                    let rows = graph.width(values) / columns;
                    pass(values, 0, graph.push(Op::Scatter { operands: [own, numbers], columns, rows })?);
                }
                Op::Scatter { operands: [values, numbers], columns, .. } => {
                    let rows = graph.width(values) / columns;
                    pass(values, 0, graph.push(Op::Lookup { operands: [own, numbers], columns, rows })?);
                }
                Op::Slice { input, range } => pass(input, range.start, own),
                Op::Concat(parts) => {
                    for (&part, range) in parts.iter().zip(spans(graph, &parts)) {
                        pass(part, 0, graph.slice(own, range)?);
                    }
                }
                Op::Input { .. } | Op::Constant(_) | Op::Parameter(_) | Op::Reduce { .. } => {}
            }
        }
        Ok(contributions)
    }

    /// The sum of the pieces. Those that do not overlap are laid side by side, so that many narrow
    /// slices cost no more than the value that they were cut from.
    fn assemble(&mut self, mut pieces: Vec<Piece>, width: usize) -> Result<Value> {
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
                    parts.push(graph.zeros(start - end)?);
                }
                parts.push(piece);
                end = start + graph.width(piece);
            }
            if end < width {
                parts.push(graph.zeros(width - end)?);
            }
            let term = graph.concat(parts)?;
            graph.accumulate(&mut sum, term)?;
        }
        sum.map_or_else(|| graph.zeros(width), Ok)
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

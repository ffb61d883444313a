//! The groups of primitives that must be written as one operator, for the file to have the same map as the network.

use crate::network::Value;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::nest::{Nest, RESULT, RIGHT};

/// A softmax, or its logarithm, of each row of a matrix.
pub(super) struct Softmax {
    pub operator: &'static str,
    pub logits: Value,
    /// The rows, and their length.
    pub shape: [usize; 2],
    pub result: Value,
}

/// The softmax whose first node this is. It is recognised by building one, and comparing the nodes.
pub(super) fn softmax_from(graph: &Graph, first: Value) -> Option<Softmax> {
    let &Op::Reduce { input: logits, reduction: Reduction::Max, ref nest } = &graph.node(first).op else { return None };
    let (width, rows) = (nest.sizes()[RIGHT], nest.sizes()[RESULT]);
    if *nest != Nest::onto_middle(1, rows, width / rows) {
        return None;
    }
    ["Softmax", "LogSoftmax"].into_iter().find_map(|operator| {
        let mut model = Graph::default();
        let input = model.push(Op::Input { index: 0, range: 0..width }).ok()?;
        let result = if operator == "Softmax" { model.softmax(input, nest) } else { model.log_softmax(input, nest) };
        let moved = |value: Value| if value == input { logits } else { Value(first.0 + value.0 - 1) };
        let expected = model.nodes[1..].iter().map(|node| node.op.with_operands(moved));
        let found = graph.nodes[first.0..].iter().take(expected.len()).map(|node| node.op.clone());
        found.eq(expected).then_some(Softmax {
            operator,
            logits,
            shape: [rows, width / rows],
            result: moved(result.ok()?),
        })
    })
}

/// The value and the nest of a max pooling, if the node is one: it looks each result up where its largest term lies.
pub(super) fn max_pooling(graph: &Graph, value: Value) -> Option<(Value, &Nest)> {
    let Op::Lookup { operands: [table, numbers], .. } = graph.node(value).op else { return None };
    let Op::Reduce { input, reduction: Reduction::Winner, nest } = &graph.node(numbers).op else { return None };
    (*input == table && graph.width(numbers) == graph.width(value)).then_some((table, nest))
}

/// An embedding's result and its untrained row for padding, if this node starts the group that freezes that row.
///
/// The group is the maximum of each value alone, which only stops the derivative, and then the row's number.
pub(super) fn frozen_row(graph: &Graph, value: Value) -> Option<(Value, usize)> {
    let Op::Reduce { input, reduction: Reduction::Max, nest } = &graph.node(value).op else { return None };
    let Op::Constant(row) = &graph.nodes.get(value.0 + 1)?.op else { return None };
    let is_embedding = matches!(graph.node(*input).op, Op::Lookup { .. });
    (is_embedding && nest.is_identity() && row.len() == 1 && row[0] >= 0.0).then(|| (*input, row[0] as usize))
}

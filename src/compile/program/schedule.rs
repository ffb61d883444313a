//! The order in which a graph's nodes are computed.

use crate::network::Value;
use crate::network::graph::{Graph, Op, Reduction};

/// The most nodes in a chain. All of their rows are in use at once.
const LONGEST_CHAIN: usize = 6;

/// Nodes that read or write this many values take their turns one by one, so that few of them are held at once.
const LARGE: usize = 2048;

pub(super) struct Schedule {
    /// The varying nodes that the outputs need, chain after chain.
    pub levels: Vec<Vec<Value>>,
    /// For each node, the first of its chain.
    pub leaders: Vec<Value>,
    /// For each node, the last level that reads its rows.
    pub last_use: Vec<usize>,
    /// For each node, whether it only repeats its operand, which its users can then read in its place.
    pub is_spread: Vec<bool>,
    /// For each node, whether only its own chain reads it.
    pub is_fleeting: Vec<bool>,
}

/// Puts each node one level after its operands, unless it can join their chain.
///
/// A chain is a product or an elementwise node, followed by elementwise nodes that read only the
/// same row of what the chain has made. So whoever computes some rows of a layer can go straight on to
/// their activations and slopes. A slice or a spread is a view of its operand's rows, and takes no time.
pub(super) fn schedule(graph: &Graph, outputs: &[Value]) -> Schedule {
    let (count, order) = (graph.nodes.len(), in_order(graph, outputs));
    let is_spread = spreads(graph, &order, outputs);
    let (mut level, mut last_use, mut chain_length) = (vec![0; count], vec![0; count], vec![1; count]);
    let (mut owner, mut last_large) = (Vec::from_iter(0..count), 0);
    let (mut levels, mut leaders) = (Vec::<Vec<Value>>::new(), Vec::from_iter((0..count).map(Value)));
    let mut is_fleeting = Vec::from_iter(graph.nodes.iter().map(|node| node.op.is_elementwise()));
    for value in order {
        let op = &graph.node(value).op;
        let operands = || op.operands().iter().copied().filter(|&operand| graph.node(operand).varies);
        if is_spread[value.0] || matches!(op, Op::Slice { .. }) {
            let input = op.operands()[0];
            (level[value.0], owner[value.0], leaders[value.0]) = (level[input.0], owner[input.0], leaders[input.0]);
        } else if let Some(latest) = operands().max_by_key(|operand| level[operand.0]) {
            let (leader, is_large) =
                (leaders[latest.0], operands().chain([value]).any(|own| graph.width(own) >= LARGE));
            let is_in_step = |operand: Value| {
                leaders[operand.0] == leader
                    && can_lead(&graph.node(operand).op)
                    && graph.width(operand) == graph.width(value)
            };
            let is_ready = |operand: Value| level[operand.0] < level[latest.0] || is_in_step(operand);
            let may_follow = op.is_elementwise() && !(is_large && waits_its_turn(op));
            if may_follow && chain_length[leader.0] < LONGEST_CHAIN && operands().all(is_ready) {
                (level[value.0], leaders[value.0]) = (level[latest.0], leader);
                chain_length[leader.0] += 1;
            } else if is_large {
                last_large = last_large.max(level[latest.0]) + 1;
                level[value.0] = last_large;
            } else {
                level[value.0] = level[latest.0] + 1;
            }
        }
        operands().for_each(|used| is_fleeting[used.0] &= op.is_elementwise() && leaders[used.0] == leaders[value.0]);
        for used in op.operands().iter().chain([&value]) {
            last_use[owner[used.0]] = last_use[owner[used.0]].max(level[value.0]);
        }
        levels.resize(levels.len().max(level[value.0] + 1), Vec::new());
        levels[level[value.0]].push(value);
    }
    levels.iter_mut().for_each(|values| values.sort_by_key(|value| leaders[value.0]));
    Schedule { levels, leaders, last_use, is_spread, is_fleeting }
}

/// The varying nodes that the outputs need. Most come as soon as their operands have, while those are in the cache.
fn in_order(graph: &Graph, outputs: &[Value]) -> Vec<Value> {
    let (mut order, mut turns) = (graph.ancestors(outputs), vec![0; graph.nodes.len()]);
    order.retain(|&value| graph.node(value).varies);
    for &value in &order {
        let op = &graph.node(value).op;
        let earliest = op.operands().iter().map(|operand| turns[operand.0]).max().unwrap_or(0);
        turns[value.0] = if waits_its_turn(op) { value.0 } else { earliest };
    }
    order.sort_by_key(|value| turns[value.0]);
    order
}

/// Layers keep the graph's order, so that one backward pass ends before the next begins. So do slopes, which
/// would otherwise be held from the forward pass on.
fn waits_its_turn(op: &Op) -> bool {
    matches!(op, Op::Linear { .. } | Op::Apply { order: 1.., .. })
}

fn spreads(graph: &Graph, order: &[Value], outputs: &[Value]) -> Vec<bool> {
    let repeats =
        |op: &Op| matches!(op, Op::Reduce { reduction: Reduction::Sum, nest, .. } if nest.as_spread().is_some());
    let mut is_spread = Vec::from_iter(graph.nodes.iter().map(|node| repeats(&node.op)));
    let users =
        order.iter().map(|&value| &graph.node(value).op).filter(|op| !matches!(op, Op::Add(_) | Op::Multiply(_)));
    for value in users.flat_map(Op::operands).chain(outputs).filter(|&&value| graph.node(value).varies) {
        is_spread[value.0] = false;
    }
    is_spread
}

fn can_lead(op: &Op) -> bool {
    op.is_elementwise() || matches!(op, Op::Linear { .. } | Op::Contract { .. })
}

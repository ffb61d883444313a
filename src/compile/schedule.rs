//! The order in which a graph's nodes are computed.

use crate::network::Value;
use crate::network::graph::{Graph, Op};

/// The most nodes in a chain. All of their rows are in use at once.
const LONGEST_CHAIN: usize = 6;

pub(super) struct Schedule {
    /// The varying nodes that the outputs need, chain after chain.
    pub levels: Vec<Vec<Value>>,
    /// For each node, the first of its chain.
    pub leaders: Vec<Value>,
    /// For each node, the last level that reads its rows.
    pub last_use: Vec<usize>,
}

/// Puts each node one level after its operands, unless it can join their chain.
///
/// A chain is a dense layer or an elementwise node, followed by elementwise nodes that read only the
/// same row of what the chain has made. So whoever computes some rows of a layer can go straight on to
/// their activations and slopes. A slice is a view of its operand's rows, and takes no time.
pub(super) fn schedule(graph: &Graph, outputs: &[Value]) -> Schedule {
    let count = graph.nodes.len();
    let (mut level, mut last_use, mut chain_length) = (vec![0; count], vec![0; count], vec![1; count]);
    let mut owner = Vec::from_iter(0..count);
    let (mut levels, mut leaders) = (Vec::<Vec<Value>>::new(), Vec::from_iter((0..count).map(Value)));
    for value in graph.ancestors(outputs).into_iter().filter(|&value| graph.node(value).varies) {
        let op = &graph.node(value).op;
        let operands = || op.operands().iter().copied().filter(|&operand| graph.node(operand).varies);
        if let Op::Slice { input, .. } = op {
            (level[value.0], owner[value.0], leaders[value.0]) = (level[input.0], owner[input.0], leaders[input.0]);
        } else if let Some(latest) = operands().max_by_key(|operand| level[operand.0]) {
            let leader = leaders[latest.0];
            let is_in_step = |operand: Value| {
                leaders[operand.0] == leader
                    && can_lead(&graph.node(operand).op)
                    && graph.width(operand) == graph.width(value)
            };
            let is_ready = |operand: Value| level[operand.0] < level[latest.0] || is_in_step(operand);
            if is_elementwise(op) && chain_length[leader.0] < LONGEST_CHAIN && operands().all(is_ready) {
                (level[value.0], leaders[value.0]) = (level[latest.0], leader);
                chain_length[leader.0] += 1;
            } else {
                level[value.0] = level[latest.0] + 1;
            }
        }
        for used in op.operands().iter().chain([&value]) {
            last_use[owner[used.0]] = last_use[owner[used.0]].max(level[value.0]);
        }
        levels.resize(levels.len().max(level[value.0] + 1), Vec::new());
        levels[level[value.0]].push(value);
    }
    levels.iter_mut().for_each(|values| values.sort_by_key(|value| leaders[value.0]));
    Schedule { levels, leaders, last_use }
}

fn is_elementwise(op: &Op) -> bool {
    matches!(op, Op::Apply { .. } | Op::Add(_) | Op::Multiply(_))
}

fn can_lead(op: &Op) -> bool {
    is_elementwise(op) || matches!(op, Op::Dense { .. } | Op::Project { .. })
}

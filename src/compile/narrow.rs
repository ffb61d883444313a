//! Leaves out the positions that do not reach the output.
//!
//! A transformer that is read at one token needs its last block's other tokens only as keys and values. Positions lie
//! outermost in a value, so what is needed of a node is one range of its elements.

use std::iter::zip;
use std::ops::Range;

use super::backward::spans;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op};
use crate::network::nest::{LEFT, Nest, RESULT, RIGHT};

/// A node that makes only some of another's elements.
struct Narrowed {
    /// With the old operands.
    op: Op,
    gives: Range<usize>,
    /// What it reads of each operand.
    reads: Vec<Range<usize>>,
}

/// A node with the same values, which computes no more than they need. The nodes that had to change are added to the graph.
pub(crate) fn narrowed(graph: &mut Graph, output: Value) -> Result<Value> {
    if !graph.nodes.iter().any(|node| matches!(&node.op, Op::Linear { nest, .. } if !nest.is_matrix())) {
        return Ok(output);
    }
    let (mut needs, mut changes) = (vec![None; output.0 + 1], Vec::new());
    needs[output.0] = Some(0..graph.width(output));
    for value in (0..=output.0).rev().map(Value) {
        let Some(need) = needs[value.0].clone() else { continue };
        let change = narrow(graph, value, need);
        for (operand, read) in zip(change.op.operands(), &change.reads) {
            let known = needs[operand.0].get_or_insert(read.clone());
            *known = known.start.min(read.start)..known.end.max(read.end);
        }
        changes.push((value, change));
    }

    // For each old node, the new one and the first element that it gives.
    let mut made = vec![(output, 0); output.0 + 1];
    for (value, Narrowed { mut op, gives, reads }) in changes.into_iter().rev() {
        for (operand, read) in zip(op.operands_mut(), reads) {
            let (new, first) = made[operand.0];
            *operand = graph.part(new, read.start - first..read.end - first)?;
        }
        made[value.0] = match op {
            _ if op == graph.node(value).op => (value, 0),
            Op::Concat(parts) => (graph.concat(parts)?, gives.start),
            op => (graph.push(op)?, gives.start),
        };
    }
    Ok(made[output.0].0)
}

fn narrow(graph: &Graph, value: Value, need: Range<usize>) -> Narrowed {
    let (op, whole) = (&graph.node(value).op, |value: Value| 0..graph.width(value));
    let unchanged = || Narrowed {
        op: op.clone(),
        gives: whole(value),
        reads: op.operands().iter().map(|&own| whole(own)).collect(),
    };
    let narrowed = |op, gives, reads| Narrowed { op, gives, reads };
    match op.clone() {
        Op::Slice { input, range } => {
            let of_input = range.start + need.start..range.start + need.end;
            narrowed(Op::Concat(vec![input]), need.clone(), vec![of_input])
        }
        _ if need == whole(value) => unchanged(),
        _ if op.is_elementwise() => {
            let read = |&operand: &Value| if graph.width(operand) == 1 { 0..1 } else { need.clone() };
            narrowed(op.clone(), need.clone(), op.operands().iter().map(read).collect())
        }
        Op::Concat(parts) => {
            let overlap = |(&part, span): (&Value, Range<usize>)| {
                let shared = span.start.max(need.start)..span.end.min(need.end);
                (!shared.is_empty()).then(|| (part, shared.start - span.start..shared.end - span.start))
            };
            let (parts, reads) = zip(&parts, spans(graph, &parts)).filter_map(overlap).unzip();
            narrowed(Op::Concat(parts), need, reads)
        }
        Op::Linear { input, weight, bias, nest } => {
            let period = bias.map_or(1, |bias| graph.range(bias).len());
            let Some((nest, gives)) = shortened(&nest, need, period, true) else { return unchanged() };
            let read = nest.span(RIGHT);
            narrowed(Op::Linear { input, weight, bias, nest: nest.within(RIGHT, &read) }, gives, vec![read])
        }
        Op::Contract { operands, nest } => {
            let Some((nest, gives)) = shortened(&nest, need, 1, false) else { return unchanged() };
            let [left, right] = [LEFT, RIGHT].map(|array| nest.span(array));
            let nest = nest.within(LEFT, &left).within(RIGHT, &right);
            narrowed(Op::Contract { operands, nest }, gives, vec![left, right])
        }
        Op::Reduce { input, reduction, nest } => {
            let Some((nest, gives)) = shortened(&nest, need, 1, false) else { return unchanged() };
            let read = nest.span(RIGHT);
            narrowed(Op::Reduce { input, reduction, nest: nest.within(RIGHT, &read) }, gives, vec![read])
        }
        _ => unchanged(),
    }
}

/// The turns that are needed, and what they give. That starts and ends on a multiple of `period`.
/// A layer that `keeps_weights` loses only positions.
fn shortened(nest: &Nest, need: Range<usize>, period: usize, keeps_weights: bool) -> Option<(Nest, Range<usize>)> {
    let nest = nest.reaching(&need, |axis| !(keeps_weights && axis.moves(LEFT)))?;
    let span = nest.span(RESULT);
    let gives = span.start.min(need.start) / period * period..span.end.max(need.end).next_multiple_of(period);
    Some((nest.within(RESULT, &gives), gives))
}

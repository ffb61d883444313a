//! Takes a network's fixed input offsets out of its f32 arithmetic.
//!
//! Ten minutes of Unix times are six distinct numbers in f32, and subtracting their mean afterwards
//! is too late. So where a graph first shifts an input by a constant, the host moves the points'
//! origin there in f64, and the devices add nothing.

use std::collections::BTreeMap;
use std::iter::zip;

use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op, Reduction};
use crate::pointwise::values_of;

/// A number that is one of the point's inputs times a fixed scale.
#[derive(Clone, Copy)]
struct Multiple {
    input: usize,
    scale: f64,
}

/// A node that adds fixed offsets to such numbers.
struct Shift {
    operand: Value,
    terms: Vec<(Multiple, f64)>,
}

/// Where one input's origin may be put.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Anywhere,
    At(f64),
}

/// A graph that computes the same outputs from points less `origin`.
pub(crate) struct Recentred {
    pub graph: Graph,
    pub outputs: Vec<Value>,
    pub origin: Vec<f64>,
}

/// `None` if no input has an offset. One that is also used as it is, or under two offsets, has none.
pub(crate) fn recentre(graph: &Graph, outputs: &[Value]) -> Result<Option<Recentred>> {
    let is_offset = |op: &Op| matches!(op, Op::Add(pair) if pair.iter().any(|&term| !graph.node(term).varies));
    if !graph.nodes.iter().any(|node| node.varies && is_offset(&node.op)) {
        return Ok(None);
    }
    let (shifts, origin) = find_shifts(graph, outputs);
    if origin.iter().all(|&at| at == 0.0) {
        return Ok(None);
    }

    let (mut moved, mut places) = (graph.emptied(), Vec::<Value>::new());
    for (index, node) in graph.nodes.iter().enumerate() {
        let value = match shifts.get(&Value(index)) {
            Some(Shift { operand, terms }) => {
                let rest = terms.iter().map(|(own, offset)| offset + own.scale * origin[own.input]).collect();
                moved.constant(rest).and_then(|rest| moved.add(places[operand.0], rest))?
            }
            None => moved.push(node.op.with_operands(|operand| places[operand.0]))?,
        };
        places.push(value);
    }
    Ok(Some(Recentred { graph: moved, outputs: outputs.iter().map(|output| places[output.0]).collect(), origin }))
}

/// The nodes that first shift the inputs, and the origin at which they add nothing.
fn find_shifts(graph: &Graph, outputs: &[Value]) -> (BTreeMap<Value, Shift>, Vec<f64>) {
    let (mut multiples, mut shifts, mut places) =
        (BTreeMap::<Value, Vec<Multiple>>::new(), BTreeMap::new(), Vec::new());
    // An input that two uses want at different places stays at 0.
    let ask = |places: &mut Vec<Place>, own: &Multiple, at: f64| {
        let agrees = at.is_finite() && [Place::Anywhere, Place::At(at)].contains(&places[own.input]);
        places[own.input] = Place::At(if agrees { at } else { 0.0 });
    };
    for value in graph.ancestors(outputs) {
        let op = &graph.node(value).op;
        let beside_fixed = |[a, b]: [Value; 2]| {
            let (own, other) = if multiples.contains_key(&a) { (a, b) } else { (b, a) };
            let pairs = zip(multiples.get(&own)?.iter().copied().cycle(), fixed(graph, other)?.into_iter().cycle());
            Some((own, pairs.take(graph.width(value)).collect::<Vec<_>>()))
        };
        let found = match *op {
            Op::Input { index: 0, ref range } => {
                places = vec![Place::Anywhere; range.end];
                Some(range.clone().map(|input| Multiple { input, scale: 1.0 }).collect())
            }
            Op::Reduce { input, reduction: Reduction::Sum, ref nest } if nest.turns() == graph.width(value) => {
                multiples.get(&input).and_then(|given| nest.moved(given).into_iter().collect())
            }
            Op::Slice { input, ref range } => multiples.get(&input).map(|whole| whole[range.clone()].to_vec()),
            Op::Concat(ref parts) => parts
                .iter()
                .map(|part| multiples.get(part).cloned())
                .collect::<Option<Vec<_>>>()
                .map(|all| all.concat()),
            Op::Multiply(pair) => beside_fixed(pair).map(|(_, terms)| {
                terms.into_iter().map(|(own, factor)| Multiple { scale: own.scale * factor, ..own }).collect()
            }),
            _ => None,
        };
        if let Some(found) = found {
            multiples.insert(value, found);
        } else if let Op::Add(pair) = *op
            && let Some((operand, terms)) = beside_fixed(pair)
        {
            for (own, offset) in terms.iter().filter(|(own, _)| own.scale != 0.0) {
                ask(&mut places, own, -offset / own.scale);
            }
            shifts.insert(value, Shift { operand, terms });
        } else {
            let used = op.operands().iter().filter_map(|operand| multiples.get(operand));
            used.flatten().for_each(|own| ask(&mut places, own, 0.0));
        }
    }
    outputs.iter().filter_map(|output| multiples.get(output)).flatten().for_each(|own| ask(&mut places, own, 0.0));
    (shifts, places.into_iter().map(|place| if let Place::At(at) = place { at } else { 0.0 }).collect())
}

/// A node's numbers, if they depend on neither the point nor the weights.
fn fixed(graph: &Graph, value: Value) -> Option<Vec<f64>> {
    match &graph.node(value).op {
        Op::Constant(numbers) => return Some(numbers.to_vec()),
        _ if graph.node(value).varies || graph.node(value).trainable => return None,
        _ => {}
    }
    let has_weights = |&step: &Value| matches!(graph.node(step).op, Op::Parameter(_) | Op::Linear { .. });
    (!graph.ancestors(&[value]).iter().any(has_weights)).then(|| values_of(graph, &[value], &[], &[]))
}

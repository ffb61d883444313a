//! Finds where float32 is too coarse for a network's units.
//!
//! Near 10⁶, float32 moves in steps of 0.06, so inputs of 10⁶ ± 0.01 are all one number before any graph sees them.
//! Such an end of the network is given in float64, and is scaled in float64. The layers stay in float32.

use std::collections::BTreeSet;
use std::iter::zip;
use std::ops::Range;

use super::writer::Element;
use crate::error::{Result, ensure};
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{Function, Network, Value};
use crate::pointwise::values_of;

/// The offsets that need float64, in the units of the layers beside them. The least takes half of float32's 24 bits.
/// One beyond the greatest would leave no digit even of float64, and is a mask's stand-in for ∞.
const LARGE_OFFSETS: Range<f64> = 4096.0..1e15;

#[derive(Default)]
pub(super) struct Precision {
    /// The nodes that are worked out in float64.
    doubles: BTreeSet<Value>,
    /// What the user must know of that, and of any weights that float32 rounds coarsely.
    pub notes: Vec<String>,
}

impl Precision {
    pub fn of(network: &Network) -> Result<Self> {
        let mut precision = Self::default();
        for (end, (nodes, offset)) in [("input", input_scaling(network)), ("output", output_scaling(network))] {
            let reason = if offset > 0.0 {
                format!("an {end} lies {offset:.1e} of the network's units from 0, and float32 would blur it")
            } else if !is_within_range(network, &nodes) {
                format!("an {end}'s scale lies outside float32's range")
            } else {
                continue;
            };
            precision.notes.push(format!("the {end} is float64, because {reason}"));
            precision.doubles.extend(nodes);
        }
        for tensor in network.tensors() {
            let (name, weights) = (&tensor.name, network.values(tensor));
            let error = weights.fold(0.0, |most: f64, &weight| most.max((weight - f64::from(weight as f32)).abs()));
            ensure!(error.is_finite(), "tensor {name} is too large for float32; scale the data, and train again");
            precision.notes.extend((error > LARGE_OFFSETS.start.recip()).then(|| {
                format!(
                    "float32 rounds tensor {name} by up to {error:.1e}; compare the outputs, or train on scaled data"
                )
            }));
        }
        Ok(precision)
    }

    pub fn element(&self, value: Value) -> Element {
        if self.doubles.contains(&value) { Element::Double } else { Element::Float }
    }
}

/// A node's numbers, if neither the point nor training changes them.
pub(super) fn fixed_values(network: &Network, value: Value) -> Option<Vec<f64>> {
    let graph = &network.graph;
    let is_fixed = |own: &Value| !graph.node(*own).varies && !graph.node(*own).trainable;
    (is_fixed(&value) && graph.ancestors(&[value]).iter().all(is_fixed)).then(|| values_of(graph, &[value], &[], &[]))
}

/// The nodes that only move, shift and scale the inputs, and the greatest large offset that they add.
fn input_scaling(network: &Network) -> (BTreeSet<Value>, f64) {
    let graph = &network.graph;
    let (mut scaling, mut results) = (BTreeSet::new(), BTreeSet::new());
    for value in graph.ancestors(&[Value(0), network.output]).into_iter().filter(|&value| graph.node(value).varies) {
        let op = &graph.node(value).op;
        let varying = Vec::from_iter(op.operands().iter().copied().filter(|&operand| graph.node(operand).varies));
        if is_scaling(graph, value, varying.len()) && varying.iter().all(|operand| scaling.contains(operand)) {
            scaling.insert(value);
        // A comparison with a far bound loses nothing, and nor does adding a mask to attention's scores.
        } else if !matches!(op, Op::Apply { function: Function::Step, .. } | Op::Add(_)) {
            results.extend(varying.into_iter().filter(|operand| scaling.contains(operand)));
        }
    }
    let offsets = values_of(graph, &Vec::from_iter(results), network.parameters(), &[&vec![0.0; network.inputs()]]);
    (scaling, greatest_large(offsets))
}

/// Whether a node with so many operands that depend on the point only moves, shifts or scales those.
fn is_scaling(graph: &Graph, value: Value, varying: usize) -> bool {
    match &graph.node(value).op {
        Op::Input { .. } | Op::Slice { .. } | Op::Concat(_) => true,
        Op::Add(_) | Op::Multiply(_) => varying == 1,
        Op::Reduce { reduction: Reduction::Sum, nest, .. } => nest.turns() <= graph.width(value),
        _ => false,
    }
}

/// The last nodes, which shift and scale the outputs by fixed numbers, and the greatest large offset that they add.
fn output_scaling(network: &Network) -> (BTreeSet<Value>, f64) {
    let (mut scaling, mut value) = (BTreeSet::new(), network.output);
    // Each output is its scale × `value` + its offset.
    let (mut scales, mut offsets) = (vec![1.0; network.outputs()], vec![0.0; network.outputs()]);
    while let op @ &(Op::Add([a, b]) | Op::Multiply([a, b])) = &network.graph.node(value).op
        && let Some((operand, numbers)) =
            [(a, b), (b, a)].into_iter().find_map(|(own, other)| Some((own, fixed_values(network, other)?)))
    {
        for ((scale, offset), number) in zip(zip(&mut scales, &mut offsets), numbers.iter().cycle()) {
            if matches!(op, Op::Add(_)) { *offset += *scale * number } else { *scale *= number }
        }
        scaling.insert(value);
        value = operand;
    }
    (scaling, greatest_large(zip(offsets, scales).map(|(offset, scale)| offset / scale)))
}

/// 0 if none is large.
fn greatest_large(offsets: impl IntoIterator<Item = f64>) -> f64 {
    offsets.into_iter().map(f64::abs).filter(|size| LARGE_OFFSETS.contains(size)).fold(0.0, f64::max)
}

/// Whether float32 can hold all the fixed numbers that these nodes use.
fn is_within_range(network: &Network, nodes: &BTreeSet<Value>) -> bool {
    let operands = nodes.iter().flat_map(|&value| network.graph.node(value).op.operands());
    let mut numbers = operands.filter_map(|&operand| fixed_values(network, operand)).flatten();
    numbers.all(|number| number == 0.0 || (number as f32).is_normal())
}

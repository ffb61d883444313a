//! Exact Hessian-vector products: the rate at which both passes change as θ moves in a direction.
//!
//! These are the ε parts of the passes in dual numbers. The real parts are on the tape already.

use std::iter::zip;

use super::number::Number;
use super::tape::{Tape, add, at, hand_back, project, rows, rows_mut, set};
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{Network, Value};

#[derive(Clone, Debug)]
pub(super) struct Tangents<T> {
    values: Vec<T>,
    sensitivities: Vec<T>,
}

impl<T: Number> Tangents<T> {
    pub fn new(graph: &Graph) -> Self {
        let zeros = vec![T::from(0.0); graph.total_width()];
        Self { values: zeros.clone(), sensitivities: zeros }
    }

    /// Adds the Hessian times `direction` to `product`, for the point and the seed of the tape's last passes.
    pub fn add_hessian_product(&mut self, network: &Network, tape: &Tape<T>, direction: &[T], product: &mut [T]) {
        self.forward(network, tape, direction);
        self.backward(network, tape, direction, product);
    }

    fn forward(&mut self, network: &Network, tape: &Tape<T>, direction: &[T]) {
        let graph = &network.graph;
        // The other nodes' rates stay 0.
        for node in graph.nodes[..=network.logits.0].iter().filter(|node| node.trainable) {
            let (earlier, out) = self.values[..node.span.end].split_at_mut(node.span.start);
            let (rate, value) = (|of: &Value| &earlier[graph.span(*of)], |of: &Value| tape.value(graph, *of));
            match &node.op {
                Op::Parameter(id) => out.copy_from_slice(&direction[graph.range(*id)]),
                Op::Dense { input, weight, bias, .. } => {
                    let (fed, rates) = (value(input), rate(input));
                    let matrices = zip(
                        rows(&network.parameters()[graph.range(*weight)], fed.len()),
                        rows(&direction[graph.range(*weight)], fed.len()),
                    );
                    for (index, (out, (weights, moves))) in zip(out, matrices).enumerate() {
                        let start = bias.map_or(0.0.into(), |bias| direction[graph.range(bias)][index]);
                        *out = zip(zip(weights, moves), zip(fed, rates))
                            .fold(start, |sum, ((&w, &v), (&x, &rate))| sum + (v * x + rate * w));
                    }
                }
                Op::Project { input, matrix } => project(out, matrix, rate(input)),
                Op::Apply { input, .. } => {
                    set(out, zip(rate(input), &tape.bends[node.span.clone()]).map(|(&rate, &[slope, _])| rate * slope))
                }
                Op::Add([a, b]) => set(out, (0..).map(|i| at(rate(a), i) + at(rate(b), i))),
                Op::Multiply([a, b]) => {
                    set(out, (0..).map(|i| at(rate(a), i) * at(value(b), i) + at(value(a), i) * at(rate(b), i)))
                }
                Op::Reduce { input, reduction: Reduction::Sum } => out[0] = T::fold(rate(input), 0.0, |sum, x| sum + x),
                Op::Slice { input, range } => out.copy_from_slice(&rate(input)[range.clone()]),
                Op::Concat(parts) => set(out, parts.iter().flat_map(rate).copied()),
                Op::Input { .. } | Op::Constant(_) | Op::Reduce { .. } => {}
            }
        }
    }

    fn backward(&mut self, network: &Network, tape: &Tape<T>, direction: &[T], product: &mut [T]) {
        let graph = &network.graph;
        self.sensitivities.fill(T::from(0.0));
        for node in graph.nodes[..=network.logits.0].iter().rev().filter(|node| node.trainable) {
            let (earlier, own_rates) = self.sensitivities[..node.span.end].split_at_mut(node.span.start);
            let own = || zip(&tape.sensitivities[node.span.clone()], &*own_rates);
            let (rate, value) = (|of| &self.values[graph.span(of)], |of| tape.value(graph, of));
            match node.op {
                Op::Dense { input, weight, bias, .. } => {
                    let (fed, rates, range) = (value(input), rate(input), graph.range(weight));
                    for (row, (&d, &d_rate)) in zip(rows_mut(&mut product[range.clone()], fed.len()), own()) {
                        zip(row, zip(fed, rates)).for_each(|(sum, (&x, &rate))| *sum += d_rate * x + d * rate);
                    }
                    if let Some(bias) = bias {
                        add(&mut product[graph.range(bias)], own_rates.iter().copied());
                    }
                    if graph.node(input).trainable {
                        let (upstream, weights) =
                            (&mut earlier[graph.span(input)], rows(&network.parameters()[range.clone()], fed.len()));
                        for ((weights, moves), (&d, &d_rate)) in
                            zip(zip(weights, rows(&direction[range], fed.len())), own())
                        {
                            zip(&mut *upstream, zip(weights, moves))
                                .for_each(|(sum, (&w, &v))| *sum += d_rate * w + d * v);
                        }
                    }
                }
                Op::Apply { input, .. } => {
                    let terms = zip(own(), zip(&tape.bends[node.span.clone()], rate(input)));
                    add(
                        &mut earlier[graph.span(input)],
                        terms
                            .map(|((&d, &d_rate), (&[slope, curvature], &rate))| d_rate * slope + d * curvature * rate),
                    );
                }
                Op::Multiply([a, b]) => {
                    for (operand, other) in [(a, b), (b, a)] {
                        let terms = own()
                            .enumerate()
                            .map(|(i, (&d, &d_rate))| d_rate * at(value(other), i) + d * at(rate(other), i));
                        add(&mut earlier[graph.span(operand)], terms);
                    }
                }
                _ => hand_back(graph, &node.op, own_rates, earlier, product),
            }
        }
    }
}

//! Exact Hessian-vector products: the rate at which both passes change as θ moves in a direction.
//!
//! These are the ε parts of the passes in dual numbers. The real parts are on the tape already.

use std::iter::zip;

use super::evaluate::{at, evaluate, lookup, rows, set};
use super::number::Number;
use super::tape::{Tape, add, add_periodic, hand_back, rows_mut};
use crate::network::graph::{Graph, Op};
use crate::network::nest::RESULT;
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
                Op::Linear { input, weight, bias, nest } if nest.is_matrix() => {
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
                Op::Linear { input, weight, bias, nest } => {
                    let (weights, moves) =
                        (&network.parameters()[graph.range(*weight)], &direction[graph.range(*weight)]);
                    let (fed, rates, zero) = (value(input), rate(input), [0.0.into()]);
                    set(out, bias.map_or(&zero[..], |bias| &direction[graph.range(bias)]).iter().copied().cycle());
                    nest.visit(|[i, j, k]| out[k] += moves[i] * fed[j] + rates[j] * weights[i]);
                }
                Op::Contract { operands: [a, b], nest } => {
                    let [a, b, a_rate, b_rate] = [value(a), value(b), rate(a), rate(b)];
                    out.fill(0.0.into());
                    nest.visit(|[i, j, k]| out[k] += a_rate[i] * b[j] + a[i] * b_rate[j]);
                }
                Op::Lookup { operands: [table, numbers], columns, .. } => {
                    lookup(out, rate(table), value(numbers), *columns)
                }
                Op::Apply { input, .. } => {
                    set(out, zip(rate(input), &tape.bends[node.span.clone()]).map(|(&rate, &[slope, _])| rate * slope))
                }
                Op::Add([a, b]) => set(out, (0..).map(|i| at(rate(a), i) + at(rate(b), i))),
                Op::Multiply([a, b]) => {
                    set(out, (0..).map(|i| at(rate(a), i) * at(value(b), i) + at(value(a), i) * at(rate(b), i)))
                }
                // The others only move and add their operands, and so do the same to their rates.
                op => evaluate(op, out, rate, |_| &[], &[]),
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
                Op::Linear { input, weight, bias, ref nest } if nest.is_matrix() => {
                    let (fed, rates, range) = (value(input), rate(input), graph.range(weight));
                    for (row, (&d, &d_rate)) in zip(rows_mut(&mut product[range.clone()], fed.len()), own()) {
                        zip(row, zip(fed, rates)).for_each(|(sum, (&x, &rate))| *sum += d_rate * x + d * rate);
                    }
                    if let Some(bias) = bias {
                        add_periodic(&mut product[graph.range(bias)], own_rates);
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
                Op::Linear { input, weight, bias, ref nest } => {
                    let (weights, moves) =
                        (&network.parameters()[graph.range(weight)], &direction[graph.range(weight)]);
                    let (fed, rates, own) = (value(input), rate(input), &tape.sensitivities[node.span.clone()]);
                    let (sums, upstream) = (&mut product[graph.range(weight)], &mut earlier[graph.span(input)]);
                    nest.visit(|[i, j, k]| {
                        sums[i] += own_rates[k] * fed[j] + own[k] * rates[j];
                        upstream[j] += own_rates[k] * weights[i] + own[k] * moves[i];
                    });
                    if let Some(bias) = bias {
                        add_periodic(&mut product[graph.range(bias)], own_rates);
                    }
                }
                Op::Contract { operands, ref nest } => {
                    let own = &tape.sensitivities[node.span.clone()];
                    for (side, operand) in operands.into_iter().enumerate() {
                        let (other, upstream) = (operands[1 - side], &mut earlier[graph.span(operand)]);
                        let (values, rates) = (value(other), rate(other));
                        nest.visit(|at| {
                            let (k, other) = (at[RESULT], at[1 - side]);
                            upstream[at[side]] += own_rates[k] * values[other] + own[k] * rates[other];
                        });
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
                _ => hand_back(graph, &node.op, &tape.values, own_rates, earlier, product),
            }
        }
    }
}

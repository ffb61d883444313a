//! The forward and backward passes for one point.

use std::iter::zip;

use super::evaluate::{at, evaluate, rows, scatter, set};
use super::functions::derivatives;
use super::number::Number;
use crate::network::Value;
use crate::network::graph::{Graph, Node, Op, Reduction};
use crate::network::nest::{LEFT, RIGHT};

/// Every node's value at one point, and its sensitivities after a backward pass.
#[derive(Clone, Debug)]
pub(crate) struct Tape<T = f64> {
    pub(super) values: Vec<T>,
    /// For an elementwise function's node, its slope and its curvature.
    pub(super) bends: Vec<[T; 2]>,
    pub(super) sensitivities: Vec<T>,
}

impl<T: Number> Tape<T> {
    pub fn new(graph: &Graph) -> Self {
        let (zero, length) = (T::from(0.0), graph.total_width());
        Self { values: vec![zero; length], bends: vec![[zero; 2]; length], sensitivities: vec![zero; length] }
    }

    pub fn value(&self, graph: &Graph, value: Value) -> &[T] {
        &self.values[graph.span(value)]
    }

    pub fn forward(&mut self, graph: &Graph, parameters: &[f64], inputs: &[&[T]]) {
        for node in &graph.nodes {
            self.evaluate(graph, node, parameters, inputs);
        }
    }

    /// Evaluates one node, whose operands have been evaluated.
    #[inline(always)]
    fn evaluate(&mut self, graph: &Graph, node: &Node, parameters: &[f64], inputs: &[&[T]]) {
        let (earlier, out) = self.values[..node.span.end].split_at_mut(node.span.start);
        let of = |value: &Value| &earlier[graph.span(*value)];
        let Op::Apply { input, function, order: 0 } = &node.op else {
            return evaluate(&node.op, out, of, |id| &parameters[graph.range(id)], inputs);
        };
        for ((out, bend), &z) in zip(zip(out, &mut self.bends[node.span.clone()]), of(input)) {
            let [value, slope, curvature] = z.spread(
                #[inline(always)]
                |z| derivatives(*function, z),
            );
            (*out, *bend) = (value, [slope, curvature]);
        }
    }

    /// Adds ∇θ (`seed` · `output`) to `gradient`, at the point of the last forward pass.
    pub fn backward(
        &mut self,
        graph: &Graph,
        parameters: &[f64],
        output: Value,
        seed: impl Iterator<Item = f64>,
        gradient: &mut [T],
    ) {
        self.sensitivities.fill(T::from(0.0));
        set(&mut self.sensitivities[graph.span(output)], seed.map(T::from));
        for node in graph.nodes[..=output.0].iter().rev().filter(|node| node.trainable) {
            let (earlier, own) = self.sensitivities[..node.span.end].split_at_mut(node.span.start);
            let own = &*own;
            match node.op {
                Op::Linear { input, weight, bias, ref nest } if nest.is_matrix() => {
                    let fed = &self.values[graph.span(input)];
                    for (row, &d) in zip(rows_mut(&mut gradient[graph.range(weight)], fed.len()), own) {
                        zip(row, fed).for_each(|(sum, &x)| *sum += d * x);
                    }
                    if let Some(bias) = bias {
                        add_periodic(&mut gradient[graph.range(bias)], own);
                    }
                    if graph.node(input).trainable {
                        add_transposed(&mut earlier[graph.span(input)], &parameters[graph.range(weight)], own);
                    }
                }
                Op::Linear { input, weight, bias, ref nest } => {
                    let (weights, fed) = (&parameters[graph.range(weight)], &self.values[graph.span(input)]);
                    let slopes = &mut gradient[graph.range(weight)];
                    nest.accumulate::<LEFT, _>(slopes, |[_, j, k]| own[k] * fed[j]);
                    if let Some(bias) = bias {
                        add_periodic(&mut gradient[graph.range(bias)], own);
                    }
                    if graph.node(input).trainable {
                        let upstream = &mut earlier[graph.span(input)];
                        nest.accumulate::<RIGHT, _>(upstream, |[i, _, k]| own[k] * weights[i]);
                    }
                }
                Op::Contract { operands: [left, right], ref nest } => {
                    let [a, b] = [left, right].map(|operand| &self.values[graph.span(operand)]);
                    if graph.node(left).trainable {
                        nest.accumulate::<LEFT, _>(&mut earlier[graph.span(left)], |[_, j, k]| own[k] * b[j]);
                    }
                    if graph.node(right).trainable {
                        nest.accumulate::<RIGHT, _>(&mut earlier[graph.span(right)], |[i, _, k]| own[k] * a[i]);
                    }
                }
                Op::Apply { input, .. } => {
                    add(
                        &mut earlier[graph.span(input)],
                        zip(own, &self.bends[node.span.clone()]).map(|(&d, &[slope, _])| d * slope),
                    );
                }
                Op::Multiply([a, b]) => {
                    for (operand, other) in [(a, b), (b, a)] {
                        let other = &self.values[graph.span(other)];
                        add(&mut earlier[graph.span(operand)], own.iter().enumerate().map(|(i, &d)| d * at(other, i)));
                    }
                }
                _ => hand_back(graph, &node.op, &self.values, own, earlier, gradient),
            }
        }
    }
}

/// The backward step of a node that is linear, with fixed coefficients. `values` are all the nodes'.
pub(super) fn hand_back<T: Number>(
    graph: &Graph,
    op: &Op,
    values: &[T],
    own: &[T],
    earlier: &mut [T],
    gradient: &mut [T],
) {
    let terms = || own.iter().copied();
    match op {
        Op::Parameter(id) => add(&mut gradient[graph.range(*id)], terms()),
        Op::Lookup { operands: [table, numbers], columns, .. } => {
            scatter(&mut earlier[graph.span(*table)], own, &values[graph.span(*numbers)], *columns)
        }
        Op::Add(pair) => pair.iter().for_each(|&operand| add(&mut earlier[graph.span(operand)], terms())),
        Op::Reduce { input, reduction: Reduction::Sum, nest } => {
            let upstream = &mut earlier[graph.span(*input)];
            nest.accumulate::<RIGHT, _>(upstream, |[_, _, k]| own[k]);
        }
        Op::Slice { input, range } => add(&mut earlier[graph.span(*input)][range.clone()], terms()),
        Op::Concat(parts) => {
            zip(parts.iter().flat_map(|&part| graph.span(part)), terms()).for_each(|(i, d)| earlier[i] += d)
        }
        _ => {}
    }
}

/// Adds terms to a vector. One of width 1 was repeated on the way forward, so it takes them all.
#[inline(always)]
pub(super) fn add<T: Number>(sums: &mut [T], terms: impl Iterator<Item = T>) {
    match sums {
        [sum] => terms.for_each(|term| *sum += term),
        _ => zip(sums, terms).for_each(|(sum, term)| *sum += term),
    }
}

/// Adds terms to a vector that was repeated end to end on the way forward.
#[inline(always)]
pub(super) fn add_periodic<T: Number>(sums: &mut [T], terms: &[T]) {
    rows(terms, sums.len()).for_each(|terms| zip(&mut *sums, terms).for_each(|(sum, &term)| *sum += term));
}

#[inline(always)]
pub(super) fn rows_mut<T>(mut matrix: &mut [T], width: usize) -> impl Iterator<Item = &mut [T]> {
    std::iter::from_fn(move || matrix.split_off_mut(..width))
}

/// `out` += Wᵀ x.
#[inline(always)]
fn add_transposed<T: Number>(out: &mut [T], weights: &[f64], x: &[T]) {
    for (row, &x) in zip(rows(weights, out.len()), x) {
        zip(&mut *out, row).for_each(|(out, &w)| *out += x * w);
    }
}

//! The forward and backward passes for one point.

use std::iter::zip;

use super::functions::derivatives;
use super::number::Number;
use crate::network::Value;
use crate::network::graph::{Graph, Node, Op, Reduction};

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
    pub fn evaluate(&mut self, graph: &Graph, node: &Node, parameters: &[f64], inputs: &[&[T]]) {
        let (earlier, out) = self.values[..node.span.end].split_at_mut(node.span.start);
        let of = |value: &Value| &earlier[graph.span(*value)];
        let tensor = |id| &parameters[graph.range(id)];
        match &node.op {
            Op::Input { index, .. } => set(out, inputs[*index].iter().copied()),
            Op::Constant(values) => set(out, values.iter().map(|&x| x.into())),
            Op::Parameter(id) => set(out, tensor(*id).iter().map(|&x| x.into())),
            Op::Dense { input, weight, bias, transposed } => {
                let (fed, weights) = (of(input), tensor(*weight));
                let start = |index: usize| bias.map_or(0.0, |bias| tensor(bias)[index]).into();
                if *transposed {
                    set(out, (0..).map(start));
                    add_transposed(out, weights, fed);
                } else {
                    let sum = |(index, row): (usize, &[f64])| {
                        zip(row, fed).fold(start(index), |sum: T, (&w, &x)| sum + x * w)
                    };
                    set(out, rows(weights, fed.len()).enumerate().map(sum));
                }
            }
            Op::Project { input, matrix } => project(out, matrix, of(input)),
            Op::Apply { input, function, order } => {
                for ((out, bend), &z) in zip(zip(out, &mut self.bends[node.span.clone()]), of(input)) {
                    let [value, slope, curvature] = z.spread(
                        #[inline(always)]
                        |z| derivatives(*function, z),
                    );
                    // Only a network's own nodes, which are of order 0, are differentiated here.
                    (*out, *bend) = (
                        if *order == 0 { value } else { [slope, curvature][usize::from(order - 1)] },
                        [slope, curvature],
                    );
                }
            }
            Op::Add([a, b]) => set(out, (0..).map(|i| at(of(a), i) + at(of(b), i))),
            Op::Multiply([a, b]) => set(out, (0..).map(|i| at(of(a), i) * at(of(b), i))),
            Op::Reduce { input, reduction: Reduction::Sum } => out[0] = T::fold(of(input), 0.0, |sum, x| sum + x),
            Op::Reduce { input, reduction: Reduction::Max } => out[0] = T::fold(of(input), f64::MIN, f64::max),
            Op::Reduce { input, reduction: Reduction::Length } => out[0] = T::fold(of(input), 0.0, f64::hypot),
            Op::Slice { input, range } => out.copy_from_slice(&of(input)[range.clone()]),
            Op::Concat(parts) => set(out, parts.iter().flat_map(of).copied()),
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
                Op::Dense { input, weight, bias, .. } => {
                    let fed = &self.values[graph.span(input)];
                    for (row, &d) in zip(rows_mut(&mut gradient[graph.range(weight)], fed.len()), own) {
                        zip(row, fed).for_each(|(sum, &x)| *sum += d * x);
                    }
                    if let Some(bias) = bias {
                        add(&mut gradient[graph.range(bias)], own.iter().copied());
                    }
                    if graph.node(input).trainable {
                        add_transposed(&mut earlier[graph.span(input)], &parameters[graph.range(weight)], own);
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
                _ => hand_back(graph, &node.op, own, earlier, gradient),
            }
        }
    }
}

/// The backward step of a node that is linear, with fixed coefficients.
pub(super) fn hand_back<T: Number>(graph: &Graph, op: &Op, own: &[T], earlier: &mut [T], gradient: &mut [T]) {
    let terms = || own.iter().copied();
    match op {
        Op::Parameter(id) => add(&mut gradient[graph.range(*id)], terms()),
        Op::Project { input, matrix } => add_transposed(&mut earlier[graph.span(*input)], matrix, own),
        Op::Add(pair) => pair.iter().for_each(|&operand| add(&mut earlier[graph.span(operand)], terms())),
        Op::Reduce { input, reduction: Reduction::Sum } => {
            earlier[graph.span(*input)].iter_mut().for_each(|d| *d += own[0])
        }
        Op::Slice { input, range } => add(&mut earlier[graph.span(*input)][range.clone()], terms()),
        Op::Concat(parts) => {
            zip(parts.iter().flat_map(|&part| graph.span(part)), terms()).for_each(|(i, d)| earlier[i] += d)
        }
        _ => {}
    }
}

/// Element `index` of a vector that is repeated if its width is 1.
#[inline(always)]
pub(super) fn at<T: Copy>(vector: &[T], index: usize) -> T {
    vector[index.min(vector.len() - 1)]
}

#[inline(always)]
pub(super) fn set<T>(out: &mut [T], values: impl Iterator<Item = T>) {
    for (out, value) in zip(out, values) {
        *out = value;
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

/// A matrix's rows. `chunks_exact` would spend a division, which takes as long as a short row.
#[inline(always)]
pub(super) fn rows<T>(mut matrix: &[T], width: usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || matrix.split_off(..width))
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

/// `out` = M x.
pub(super) fn project<T: Number>(out: &mut [T], matrix: &[f64], x: &[T]) {
    set(out, rows(matrix, x.len()).map(|row| zip(row, x).fold(0.0.into(), |sum: T, (&m, &x)| sum + x * m)));
}

//! The forward and backward passes for one point.

use std::iter::zip;

use super::functions::derivatives;
use super::number::Number;
use crate::network::Value;
use crate::network::graph::{Graph, Node, Op, Reduction};

/// Every node's value at one point, and the room for a backward pass over them.
#[derive(Clone, Debug)]
pub(crate) struct Tape<T> {
    values: Vec<T>,
    /// For an elementwise function's node, its slope.
    slopes: Vec<T>,
    sensitivities: Vec<T>,
}

impl<T: Number> Tape<T> {
    pub fn new(graph: &Graph) -> Self {
        let zeros = || vec![T::from(0.0); graph.total_width()];
        Self { values: zeros(), slopes: zeros(), sensitivities: zeros() }
    }

    pub fn value(&self, graph: &Graph, value: Value) -> &[T] {
        &self.values[graph.node(value).span.clone()]
    }

    pub fn forward(&mut self, graph: &Graph, parameters: &[T], inputs: &[&[f64]]) {
        graph.nodes.iter().for_each(|node| self.evaluate(graph, node, parameters, inputs));
    }

    /// Evaluates one node, whose operands have been evaluated.
    #[inline(always)]
    pub fn evaluate(&mut self, graph: &Graph, node: &Node, parameters: &[T], inputs: &[&[f64]]) {
        let (earlier, out) = self.values[..node.span.end].split_at_mut(node.span.start);
        let of = |value: &Value| &earlier[graph.node(*value).span.clone()];
        let tensor = |id| &parameters[graph.tensor(id).range.clone()];
        match &node.op {
            Op::Input { index, .. } => zip(out, inputs[*index]).for_each(|(out, &x)| *out = x.into()),
            Op::Constant(values) => zip(out, values).for_each(|(out, &x)| *out = x.into()),
            Op::Parameter(id) => out.copy_from_slice(tensor(*id)),
            Op::Dense { input, weight, bias, transposed } => {
                match bias {
                    Some(bias) => out.copy_from_slice(tensor(*bias)),
                    None => out.fill(T::from(0.0)),
                }
                add_product(out, tensor(*weight), of(input), *transposed);
            }
            Op::Apply { input, function, order } => {
                for ((out, slope), &z) in zip(zip(out, &mut self.slopes[node.span.clone()]), of(input)) {
                    let known = derivatives(*function, z.real());
                    let nth = |n: u8| known.get(usize::from(order + n)).copied().unwrap_or(f64::NAN);
                    (*out, *slope) = (z.chain(nth(0), nth(1)), z.chain(nth(1), nth(2)));
                }
            }
            Op::Add([a, b]) => out.iter_mut().enumerate().for_each(|(i, out)| *out = at(of(a), i) + at(of(b), i)),
            Op::Multiply([a, b]) => out.iter_mut().enumerate().for_each(|(i, out)| *out = at(of(a), i) * at(of(b), i)),
            Op::Reduce { input, reduction } => {
                let reals = of(input).iter().map(|x| x.real());
                out[0] = match reduction {
                    Reduction::Sum => of(input).iter().fold(T::from(0.0), |sum, &x| sum + x),
                    Reduction::Max => reals.fold(f64::MIN, f64::max).into(),
                    Reduction::Length => length(reals).into(),
                };
            }
            Op::Slice { input, range } => out.copy_from_slice(&of(input)[range.clone()]),
            Op::Concat(parts) => zip(out, parts.iter().flat_map(of)).for_each(|(out, &x)| *out = x),
        }
    }

    /// Adds ∇θ (`seed` · `output`) to `gradient`, at the point of the last forward pass.
    pub fn backward(&mut self, graph: &Graph, parameters: &[T], output: Value, seed: &[f64], gradient: &mut [T]) {
        let span = |value: &Value| graph.node(*value).span.clone();
        let range = |id| graph.tensor(id).range.clone();
        self.sensitivities.fill(T::from(0.0));
        zip(&mut self.sensitivities[span(&output)], seed).for_each(|(own, &seed)| *own = seed.into());
        for node in graph.nodes[..=output.0].iter().rev().filter(|node| node.trainable) {
            let (earlier, own) = self.sensitivities[..node.span.end].split_at_mut(node.span.start);
            let own = &*own;
            match &node.op {
                Op::Parameter(id) => add(&mut gradient[range(*id)], own.iter().copied()),
                Op::Dense { input, weight, bias, transposed } => {
                    let fed = &self.values[span(input)];
                    let (left, right) = if *transposed { (fed, own) } else { (own, fed) };
                    for (row, &left) in zip(gradient[range(*weight)].chunks_exact_mut(right.len()), left) {
                        zip(row, right).for_each(|(sum, &right)| *sum += left * right);
                    }
                    if let Some(bias) = bias {
                        add(&mut gradient[range(*bias)], own.iter().copied());
                    }
                    if graph.node(*input).trainable {
                        add_product(&mut earlier[span(input)], &parameters[range(*weight)], own, !transposed);
                    }
                }
                Op::Apply { input, .. } => {
                    add(&mut earlier[span(input)], zip(own, &self.slopes[node.span.clone()]).map(|(&d, &slope)| d * slope));
                }
                Op::Add(pair) => pair.iter().for_each(|operand| add(&mut earlier[span(operand)], own.iter().copied())),
                Op::Multiply([a, b]) => {
                    for (operand, other) in [(a, b), (b, a)] {
                        let other = &self.values[span(other)];
                        add(&mut earlier[span(operand)], own.iter().enumerate().map(|(i, &d)| d * at(other, i)));
                    }
                }
                Op::Reduce { input, reduction: Reduction::Sum } => earlier[span(input)].iter_mut().for_each(|d| *d += own[0]),
                Op::Slice { input, range } => add(&mut earlier[span(input)][range.clone()], own.iter().copied()),
                Op::Concat(parts) => zip(parts.iter().flat_map(span), own).for_each(|(i, &d)| earlier[i] += d),
                Op::Input { .. } | Op::Constant(_) | Op::Reduce { .. } => {}
            }
        }
    }
}

/// Element `index` of a vector that is repeated if its width is 1.
#[inline(always)]
fn at<T: Copy>(vector: &[T], index: usize) -> T {
    vector[index.min(vector.len() - 1)]
}

/// Adds terms to a vector. One of width 1 was repeated on the way forward, so it takes them all.
#[inline(always)]
fn add<T: Number>(sums: &mut [T], terms: impl Iterator<Item = T>) {
    match sums {
        [sum] => terms.for_each(|term| *sum += term),
        _ => zip(sums, terms).for_each(|(sum, term)| *sum += term),
    }
}

/// `out` += W x, or Wᵀ x.
#[inline(always)]
fn add_product<T: Number>(out: &mut [T], weights: &[T], x: &[T], transposed: bool) {
    if transposed {
        for (row, &x) in zip(weights.chunks_exact(out.len()), x) {
            zip(&mut *out, row).for_each(|(out, &w)| *out += w * x);
        }
    } else {
        for (out, row) in zip(out, weights.chunks_exact(x.len())) {
            *out = zip(row, x).fold(*out, |sum, (&w, &x)| sum + w * x);
        }
    }
}

/// The Euclidean length, also where the squares would overflow or vanish.
pub(crate) fn length(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = values.clone().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let scale = largest.recip();
    largest * values.map(|x| (x * scale).powi(2)).sum::<f64>().sqrt()
}

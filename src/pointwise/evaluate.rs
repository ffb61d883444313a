//! What each primitive computes.

use std::iter::zip;

use super::functions::derivatives;
use super::number::Number;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::nest::{Nest, RESULT};
use crate::network::{TensorId, Value};

/// Writes a node's values. `of` gives its operands'.
#[inline(always)]
pub(super) fn evaluate<'a, T: Number + 'a>(
    op: &Op,
    out: &mut [T],
    of: impl Fn(&Value) -> &'a [T],
    tensor: impl Fn(TensorId) -> &'a [f64],
    inputs: &[&[T]],
) {
    match op {
        Op::Input { index, range } => set(out, inputs[*index][range.clone()].iter().copied()),
        Op::Constant(values) => set(out, values.iter().map(|&x| x.into())),
        Op::Parameter(id) => set(out, tensor(*id).iter().map(|&x| x.into())),
        // The online learners spend their time here, so a plain matrix has a loop of its own.
        Op::Linear { input, weight, bias, nest } if nest.is_matrix() => {
            let (fed, start) = (of(input), |index: usize| bias.map_or(0.0, |bias| tensor(bias)[index]).into());
            let sum = |(index, row): (usize, &[f64])| zip(row, fed).fold(start(index), |sum: T, (&w, &x)| sum + x * w);
            set(out, rows(tensor(*weight), fed.len()).enumerate().map(sum));
        }
        Op::Linear { input, weight, bias, nest } => {
            let (weights, fed) = (tensor(*weight), of(input));
            set(out, bias.map_or(&[0.0][..], &tensor).iter().map(|&x| x.into()).cycle());
            nest.accumulate::<RESULT, _>(out, |[i, j, _]| fed[j] * weights[i]);
        }
        Op::Contract { operands: [a, b], nest } => {
            let (a, b) = (of(a), of(b));
            out.fill(0.0.into());
            nest.accumulate::<RESULT, _>(out, |[i, j, _]| a[i] * b[j]);
        }
        Op::Apply { input, function, order } => {
            set(out, of(input).iter().map(|z| z.spread(|z| derivatives(*function, z))[usize::from(*order)]))
        }
        Op::Add([a, b]) => set(out, (0..).map(|i| at(of(a), i) + at(of(b), i))),
        Op::Multiply([a, b]) => set(out, (0..).map(|i| at(of(a), i) * at(of(b), i))),
        Op::Reduce { input, reduction, nest } => reduce(out, *reduction, of(input), nest),
        Op::Lookup { operands: [table, numbers], columns, .. } => lookup(out, of(table), of(numbers), *columns),
        Op::Scatter { operands: [values, numbers], columns, .. } => {
            out.fill(0.0.into());
            scatter(out, of(values), of(numbers), *columns);
        }
        Op::Slice { input, range } => out.copy_from_slice(&of(input)[range.clone()]),
        Op::Concat(parts) => set(out, parts.iter().flat_map(of).copied()),
    }
}

/// Some nodes' values at one point, end to end. Unlike a tape, it keeps a value only until its last use.
pub(crate) fn values_of(graph: &Graph, outputs: &[Value], parameters: &[f64], inputs: &[&[f64]]) -> Vec<f64> {
    let (nodes, mut last_use) = (graph.ancestors(outputs), vec![None; graph.nodes.len()]);
    for &value in &nodes {
        graph.node(value).op.operands().iter().for_each(|operand| last_use[operand.0] = Some(value));
    }
    outputs.iter().for_each(|output| last_use[output.0] = None);
    let mut values = vec![Vec::new(); graph.nodes.len()];
    for value in nodes {
        let (op, mut out) = (&graph.node(value).op, vec![0.0; graph.width(value)]);
        evaluate(op, &mut out, |operand| &values[operand.0], |id| &parameters[graph.range(id)], inputs);
        values[value.0] = out;
        op.operands()
            .iter()
            .filter(|used| last_use[used.0] == Some(value))
            .for_each(|used| values[used.0] = Vec::new());
    }
    Vec::from_iter(outputs.iter().map(|output| &values[output.0][..])).concat()
}

fn reduce<T: Number>(out: &mut [T], reduction: Reduction, input: &[T], nest: &Nest) {
    let fold = |out: &mut [T], start: f64, fold: fn(f64, f64) -> f64| {
        out.fill(start.into());
        nest.visit(|[_, j, k]| out[k] = T::of_points(|point| fold(out[k].at(point), input[j].at(point))));
    };
    match reduction {
        Reduction::Sum => {
            out.fill(0.0.into());
            nest.accumulate::<RESULT, _>(out, |[_, j, _]| input[j]);
        }
        Reduction::Max => fold(out, f64::MIN, f64::max),
        Reduction::Length => {
            // In units of the largest, no square overflows or vanishes.
            let mut units = out.to_vec();
            fold(&mut units, f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
            let scales = Vec::from_iter(units.iter().map(|unit| T::of_points(|point| unit.at(point).recip())));
            out.fill(0.0.into());
            nest.accumulate::<RESULT, _>(out, |[_, j, k]| (input[j] * scales[k]) * (input[j] * scales[k]));
            zip(out, units).for_each(|(out, unit)| *out = unit * T::of_points(|point| out.at(point).sqrt()));
        }
        Reduction::Winner => {
            let mut largest = out.to_vec();
            fold(&mut largest, f64::MIN, f64::max);
            out.fill(f64::MAX.into());
            nest.visit(|[number, j, k]| {
                let is_beaten = |point| input[j].at(point) < largest[k].at(point);
                out[k] =
                    T::of_points(|point| out[k].at(point).min(if is_beaten(point) { f64::MAX } else { number as f64 }));
            });
        }
    }
}

/// Where in a table of `length` values element `index` of the picked rows lies, at one point.
fn place<T: Number>(numbers: &[T], [picked, length, columns]: [usize; 3], index: usize, point: usize) -> Option<usize> {
    let number = numbers[if numbers.len() == picked { index } else { index / columns }].at(point);
    let row = number as usize;
    (row as f64 == number && row < length / columns).then(|| row * columns + index % columns)
}

pub(super) fn lookup<T: Number>(out: &mut [T], table: &[T], numbers: &[T], columns: usize) {
    let sizes = [out.len(), table.len(), columns];
    for (index, out) in out.iter_mut().enumerate() {
        *out = T::of_points(|point| place(numbers, sizes, index, point).map_or(f64::NAN, |at| table[at].at(point)));
    }
}

pub(super) fn scatter<T: Number>(table: &mut [T], values: &[T], numbers: &[T], columns: usize) {
    let sizes = [values.len(), table.len(), columns];
    for (index, value) in values.iter().enumerate() {
        for point in 0..T::POINTS {
            if let Some(at) = place(numbers, sizes, index, point) {
                table[at] += T::of_points(|own| if own == point { value.at(point) } else { 0.0 });
            }
        }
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

/// A matrix's rows. `chunks_exact` would spend a division, which takes as long as a short row.
#[inline(always)]
pub(super) fn rows<T>(mut matrix: &[T], width: usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || matrix.split_off(..width))
}

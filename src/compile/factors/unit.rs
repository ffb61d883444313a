//! Scales a gradient's terms so that the whole has length 1.

use std::iter::zip;

use super::term::Term;
use crate::error::Result;
use crate::network::graph::{Graph, Reduction};
use crate::network::nest::{Axis, Nest};
use crate::network::{Function, Value};

/// A gradient, scaled to length 1.
pub(super) struct UnitGradient {
    pub terms: Vec<Term>,
    /// For each term, each group's product of its factors' lengths.
    pub shares: Vec<Value>,
    /// The gradient's true length.
    pub length: Value,
}

/// A term's lengths, each with a value for each group.
struct Lengths {
    sensitivities: Value,
    /// The inputs, with length 1.
    unit_inputs: Option<Value>,
    /// Of the two factors' lengths.
    product: Value,
    /// Of the gradient itself. With several positions, or step sizes, it is less than that product.
    gradient: Value,
}

/// What takes each element of one of a term's factors to its group.
fn groups(graph: &Graph, term: &Term, factor: Value) -> Nest {
    Nest::onto_middle(1, term.groups, graph.width(factor) / term.groups)
}

fn measure(graph: &mut Graph, term: &Term) -> Result<Lengths> {
    let own_groups = groups(graph, term, term.sensitivities);
    let sensitivities = graph.reduce_along(Reduction::Length, term.sensitivities, &own_groups)?;
    let (mut unit_inputs, mut product) = (term.inputs, sensitivities);
    if let Some(inputs) = term.inputs.filter(|_| !term.has_tokens) {
        let groups = groups(graph, term, inputs);
        let lengths = graph.reduce_along(Reduction::Length, inputs, &groups)?;
        (unit_inputs, product) =
            (Some(graph.divide_each(inputs, lengths, &groups)?), graph.multiply(sensitivities, lengths)?);
    }
    let mut gradient = product;
    if let Some((inputs, sizes)) = unit_inputs.zip(term.step_sizes.as_ref()) {
        let (columns, squares) = (graph.width(inputs), graph.multiply(inputs, inputs)?);
        let (rows, sizes) = (sizes.len() / columns, graph.constant(sizes.iter().map(|&size| size.into()).collect())?);
        let of_rows = graph.contract(sizes, squares, Nest::matrix(rows, columns, 1))?;
        let (of_rows, lanes) =
            (graph.apply(Function::Sqrt, of_rows)?, Nest::onto_middle(1, rows, graph.width(term.sensitivities) / rows));
        let weighted = graph.multiply_each(term.sensitivities, of_rows, &lanes)?;
        let share = graph.reduce(Reduction::Length, weighted).and_then(|own| graph.divide(own, sensitivities))?;
        gradient = graph.multiply(product, share)?;
    } else if let Some(inputs) = unit_inputs.filter(|_| term.positions > 1) {
        let unit = graph.divide_each(term.sensitivities, sensitivities, &own_groups)?;
        let shape = [term.groups, term.positions];
        let first = meetings(graph, [unit; 2], shape, false)?;
        let second = meetings(graph, [inputs; 2], shape, term.has_tokens)?;
        let terms = graph.multiply(first, second)?;
        let square = graph.send(terms, &groups(graph, term, terms))?;
        let share = graph.apply(Function::Relu, square).and_then(|square| graph.apply(Function::Sqrt, square))?;
        gradient = graph.multiply(product, share)?;
    }
    Ok(Lengths { sensitivities, unit_inputs, product, gradient })
}

/// The dot products between each position of one factor and each of another, as `[groups, positions, positions]`.
pub(super) fn meetings(
    graph: &mut Graph,
    [first, second]: [Value; 2],
    [groups, count]: [usize; 2],
    has_tokens: bool,
) -> Result<Value> {
    let width = graph.width(first);
    if has_tokens {
        let (down, along) =
            (graph.spread(first, &Nest::onto_middle(1, count, count))?, graph.repeat(second, count * count)?);
        return graph.equals(down, along);
    }
    let length = width / groups / count;
    let axes = [
        Axis::even(groups, [count * length, count * length, count * count]),
        Axis::even(count, [length, 0, count]),
        Axis::even(count, [0, length, 1]),
        Axis::even(length, [1, 1, 0]),
    ];
    graph.contract(first, second, Nest::new([width, width, groups * count * count], [0; 3], axes))
}

/// `others` are the lengths of the gradient's other parts, if these terms are not all of it.
pub(super) fn normalize(graph: &mut Graph, terms: &[Term], others: &[Value]) -> Result<UnitGradient> {
    let measured = terms.iter().map(|term| measure(graph, term)).collect::<Result<Vec<_>>>()?;
    let parts =
        graph.concat(measured.iter().map(|lengths| lengths.gradient).chain(others.iter().copied()).collect())?;
    let length = graph.reduce(Reduction::Length, parts)?;

    let mut unit = UnitGradient { terms: Vec::new(), shares: Vec::new(), length };
    for (term, lengths) in zip(terms, measured) {
        // In this order nothing overflows, since a share is near 1 at most.
        let share = graph.divide(lengths.product, length)?;
        let scale = graph.divide(share, lengths.sensitivities)?;
        let sensitivities = graph.multiply_each(term.sensitivities, scale, &groups(graph, term, term.sensitivities))?;
        unit.terms.push(Term { sensitivities, inputs: lengths.unit_inputs, ..term.clone() });
        unit.shares.push(share);
    }
    Ok(unit)
}

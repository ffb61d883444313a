//! The terms that are kept whole for each point.

use std::collections::BTreeMap;

use super::piece::{Form, Piece};
use super::term::Term;
use crate::error::Result;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{Function, Rate, Value};

/// A gradient that is written out joins the other short ones, unless it has this many elements.
pub(super) const LONG: usize = 1024;

/// The fewest and shortest terms that give the same dot products as the pieces' gradients. There is at least one.
pub(super) fn terms(graph: &mut Graph, pieces: &[(Piece, Form)]) -> Result<Vec<Term>> {
    // Tensors with the same sensitivities, such as a matrix and its bias, pool their inputs.
    let one = graph.constant(vec![1.0])?;
    let mut pools = BTreeMap::<Vec<Value>, Vec<Value>>::new();
    let (mut terms, mut written) = (Vec::new(), Vec::new());
    for (piece, form) in pieces {
        match form {
            Form::Outer(sweeps) if is_once(form) => {
                let sensitivities = sweeps.iter().map(|uses| uses[0].gathered(graph, 0)).collect::<Result<_>>()?;
                let inputs = sweeps[0][0].gathered(graph, 1)?;
                pools.entry(sensitivities).or_default().push(piece.rated(graph, inputs, 0..0)?);
            }
            Form::Outer(sweeps) => terms.push(piece.outer_term(graph, sweeps)?),
            Form::Rows(sweeps) => terms.extend(piece.rows_term(graph, sweeps)?),
            Form::Written if is_vector(graph, piece) => {
                let sensitivities = piece.sweeps.iter().map(|uses| uses[0].gradient).collect();
                pools.entry(sensitivities).or_default().push(piece.rated(graph, one, 0..0)?);
            }
            Form::Written => {
                for pass in 0..piece.sweeps.len() {
                    written.push(piece.written(graph, pass, &piece.range)?);
                }
            }
        }
    }
    for (sensitivities, inputs) in pools {
        let (sensitivities, inputs) = (stack(graph, sensitivities)?, graph.concat(inputs)?);
        if inputs == one {
            written.push(sensitivities);
        } else if graph.width(sensitivities) == 1 || graph.width(inputs) == 1 {
            written.push(graph.multiply(sensitivities, inputs)?);
        } else {
            terms.push(Term::plain(sensitivities, Some(inputs)));
        }
    }
    let (long, mut short): (Vec<_>, Vec<_>) = written.into_iter().partition(|&own| graph.width(own) >= LONG);
    terms.extend(long.into_iter().map(|own| Term::plain(own, None)));
    short.extend((terms.is_empty() && short.is_empty()).then(|| graph.zeros(1)).transpose()?);
    terms.extend((!short.is_empty()).then(|| graph.concat(short)).transpose()?.map(|own| Term::plain(own, None)));
    Ok(terms)
}

/// Whether it is one outer product.
fn is_once(form: &Form) -> bool {
    let Form::Outer(sweeps) = form else { return false };
    matches!(&sweeps[0][..], [only] if only.positions == 1 && only.layout.groups.len() == 1 && !only.layout.has_tokens)
}

/// Whether its gradient is one node's sensitivities, as a bias's is.
fn is_vector(graph: &Graph, piece: &Piece) -> bool {
    let is_product = |gradient| matches!(graph.node(gradient).op, Op::Contract { .. } | Op::Scatter { .. });
    matches!((&piece.rate, &piece.sweeps[0][..]), (Rate::Uniform(_), [only]) if !is_product(only.gradient))
}

/// One vector whose dot products are the sums of those of each sweep's sensitivities.
///
/// That is their concatenation, but near a linear output it can be far shorter. If sweep o gives
/// cₒ, the same at every point, √Σ|cₒ|² serves. If it gives cₒ ∘ s, then √(Σcₒ²) ∘ s does.
fn stack(graph: &mut Graph, sweeps: Vec<Value>) -> Result<Value> {
    let split = |&value: &Value| match graph.node(value).op {
        _ if !graph.node(value).varies => Some((value, None)),
        Op::Multiply([fixed, slopes]) if !graph.node(fixed).varies => Some((fixed, Some(slopes))),
        _ => None,
    };
    let parts: Option<Vec<_>> = sweeps.iter().map(split).collect();
    let Some(parts) = parts.filter(|parts| parts.iter().all(|part| part.1 == parts[0].1)) else {
        return graph.concat(sweeps);
    };
    let (mut squares, slopes) = (None, parts[0].1);
    let mut total = parts[0].0;
    for (fixed, _) in parts {
        let square = graph.multiply(fixed, fixed)?;
        total = graph.accumulate(&mut squares, square)?;
    }
    if slopes.is_none() {
        total = graph.reduce(Reduction::Sum, total)?;
    }
    let weights = graph.apply(Function::Sqrt, total)?;
    slopes.map_or(Ok(weights), |slopes| graph.multiply(weights, slopes))
}

//! Outputs that are a softmax in another spelling, and so are mapped before it.

use crate::error::Result;
use crate::network::graph::{Graph, Op};
use crate::network::{Builder, Function, Value};

/// The same output, but as a softmax if it is a sigmoid's p beside 1 − p. That is how two classes'
/// probabilities are written, and a saturated p has almost no gradient.
pub(super) fn as_softmax(builder: &mut Builder, output: Value) -> Result<Value> {
    let graph = &mut builder.graph;
    let &[first, second] = graph.node(output).op.operands() else { return Ok(output) };
    if !matches!(graph.node(output).op, Op::Concat(_)) || graph.width(output) != 2 {
        return Ok(output);
    }
    for (probability, rest, sign) in [(second, first, 1.0), (first, second, -1.0)] {
        if let Op::Apply { function: Function::Sigmoid, input, .. } = graph.node(probability).op
            && complement_of(graph, rest) == Some(probability)
        {
            let logit = graph.scale(input, sign)?;
            return builder.two_classes(logit);
        }
    }
    Ok(output)
}

/// x, if the value is 1 − x.
fn complement_of(graph: &Graph, value: Value) -> Option<Value> {
    let beside = |[a, b]: [Value; 2], number: f64| {
        let is_number = |value| graph.node(value).op == Op::Constant([number].into());
        is_number(a).then_some(b).or(is_number(b).then_some(a))
    };
    let Op::Add(terms) = graph.node(value).op else { return None };
    let Op::Multiply(factors) = graph.node(beside(terms, 1.0)?).op else { return None };
    beside(factors, -1.0)
}

//! A program that gives the factors of each point's gradient as they are, and where they belong in θ.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::backward::{Contribution, spans};
use super::program::Program;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op};
use crate::network::nest::{LEFT, RESULT, RIGHT};

/// An outer product of two ranges of a program's result rows.
#[derive(Clone, Debug)]
pub(crate) struct OuterProduct {
    pub left: Range<usize>,
    pub right: Range<usize>,
    /// Where in θ its first element is added. The others follow, row by row.
    pub target: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct OuterProducts {
    pub program: Arc<Program>,
    pub outers: Vec<OuterProduct>,
    /// The rows of the other values that were asked for.
    pub extras: Vec<Range<usize>>,
}

impl OuterProducts {
    /// A `cost`, if there is one, is treated as the gradient of one more parameter after the last.
    pub fn new(
        mut graph: Graph,
        contributions: &[Contribution],
        cost: Option<Value>,
        extras: &[Value],
    ) -> Result<Self> {
        let one = graph.constant(vec![1.0])?;
        let mut wanted = Vec::new();
        for &Contribution { tensor, start, gradient } in contributions {
            let [left, right] = match &graph.node(gradient).op {
                Op::Contract { operands, nest } if nest.exchanged(LEFT, RESULT).is_matrix() => *operands,
                Op::Contract { operands: [a, b], nest }
                    if nest.exchanged(LEFT, RIGHT).exchanged(LEFT, RESULT).is_matrix() =>
                {
                    [*b, *a]
                }
                _ => [gradient, one],
            };
            wanted.push(Wanted { left, right, target: graph.tensor(tensor).range.start + start });
        }
        let end = graph.tensors.last().map_or(0, |tensor| tensor.range.end);
        wanted.extend(cost.map(|cost| Wanted { left: cost, right: one, target: end }));

        let mut outputs = [extras, &[one]].concat();
        outputs.extend(wanted.iter().flat_map(|product| [product.left, product.right]));
        outputs.sort();
        outputs.dedup();
        let rows: HashMap<_, _> = outputs.iter().copied().zip(spans(&graph, &outputs)).collect();
        let placed = |Wanted { left, right, target }| OuterProduct {
            left: rows[&left].clone(),
            right: rows[&right].clone(),
            target,
        };
        Ok(Self {
            outers: wanted.into_iter().map(placed).collect(),
            extras: extras.iter().map(|extra| rows[extra].clone()).collect(),
            program: Program::new(graph, &outputs)?.into(),
        })
    }
}

/// An [`OuterProduct`] whose factors have no rows yet.
struct Wanted {
    left: Value,
    right: Value,
    target: usize,
}

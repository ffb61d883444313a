//! The inputs that number an embedding's rows, and so must be whole numbers within its table.

use super::graph::{Graph, Op, Reduction};
use super::nest::RESULT;
use super::{Function, Network, Value};
use crate::error::{Result, ensure};
use crate::points::Points;

/// An input that is a token's number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Token {
    pub input: usize,
    /// The rows of its table.
    pub vocabulary: usize,
    /// Whether the network itself makes a whole number of it.
    is_rounded: bool,
}

impl Network {
    pub(crate) fn tokens(&self) -> Vec<Token> {
        let mut tokens = Vec::new();
        for node in &self.graph.nodes {
            if let Op::Lookup { operands: [table, numbers], columns, .. } = node.op {
                let vocabulary = self.graph.width(table) / columns;
                let found = sources(&self.graph, numbers, 8).unwrap_or_default().into_iter().flatten();
                tokens.extend(found.map(|(input, is_rounded)| Token { input, vocabulary, is_rounded }));
            }
        }
        tokens
    }

    /// Checks that there are points, and that the network takes each of them.
    pub(crate) fn check_points(&self, points: Points) -> Result<()> {
        points.check(self.inputs())?;
        let tokens = self.tokens();
        for row in if tokens.is_empty() { 0..0 } else { 0..points.len() } {
            let point = points.point(row);
            for &Token { input, vocabulary, is_rounded } in &tokens {
                let (x, last) = (point[input], vocabulary - 1);
                ensure!(
                    (0.0..=last as f64).contains(&x.trunc()) && (is_rounded || x == x.trunc()),
                    "row {row}, column {input} (counted from 0) is {x}, but is a token: a whole number from 0 to {last}"
                );
            }
        }
        Ok(())
    }
}

/// For each of a value's elements, the input that it is a copy of, and whether that was rounded on the way.
/// It looks back through so many nodes.
fn sources(graph: &Graph, value: Value, depth: usize) -> Option<Vec<Option<(usize, bool)>>> {
    let of = |operand: &Value| sources(graph, *operand, depth.checked_sub(1)?);
    match &graph.node(value).op {
        Op::Input { index: 0, range } => Some(range.clone().map(|input| Some((input, false))).collect()),
        Op::Slice { input, range } => Some(of(input)?[range.clone()].to_vec()),
        Op::Apply { input, function: Function::Trunc, .. } => {
            Some(of(input)?.into_iter().map(|source| Some((source?.0, true))).collect())
        }
        Op::Reduce { input, reduction: Reduction::Sum, nest } if nest.turns() == nest.sizes()[RESULT] => {
            Some(nest.moved(&of(input)?).into_iter().map(Option::flatten).collect())
        }
        _ => None,
    }
}

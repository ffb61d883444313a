//! Shorthand for the primitives, and the arithmetic that they add up to.

use std::ops::Range;

use super::graph::{Graph, Op, Reduction};
use super::nest::{Nest, RESULT, RIGHT};
use super::{Function, Value};
use crate::error::Result;

impl Graph {
    pub fn constant(&mut self, values: Vec<f64>) -> Result<Value> {
        self.push(Op::Constant(values.into()))
    }

    pub fn apply(&mut self, function: Function, input: Value) -> Result<Value> {
        self.elementwise(Op::Apply { input, function, order: 0 })
    }

    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.elementwise(Op::Add([a, b]))
    }

    pub fn multiply(&mut self, a: Value, b: Value) -> Result<Value> {
        self.elementwise(Op::Multiply([a, b]))
    }

    /// If all the operands repeat shorter values in the same way, it is done to those, and its result is repeated.
    fn elementwise(&mut self, op: Op) -> Result<Value> {
        let repeated = |operand: Value| match &self.nodes.get(operand.0)?.op {
            Op::Reduce { input, reduction: Reduction::Sum, nest } => nest.as_spread().map(|_| (*input, nest)),
            _ => None,
        };
        let mut wide =
            op.operands().iter().filter(|operand| self.nodes.get(operand.0).is_none_or(|node| node.span.len() > 1));
        let nest = wide.next().and_then(|&first| Some(repeated(first)?.1));
        match nest.filter(|&nest| wide.all(|&other| repeated(other).is_some_and(|own| own.1 == nest))).cloned() {
            Some(nest) => {
                let shorter = |operand| repeated(operand).filter(|own| *own.1 == nest).map_or(operand, |own| own.0);
                let result = self.push(op.with_operands(shorter))?;
                self.send(result, &nest)
            }
            None => self.push(op),
        }
    }

    pub fn scale(&mut self, input: Value, factor: f64) -> Result<Value> {
        let factor = self.constant(vec![factor])?;
        self.multiply(input, factor)
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Result<Value> {
        let negated = self.scale(b, -1.0)?;
        self.add(a, negated)
    }

    pub fn divide(&mut self, a: Value, b: Value) -> Result<Value> {
        let reciprocal = self.apply(Function::Reciprocal, b)?;
        self.multiply(a, reciprocal)
    }

    /// Of all its elements.
    pub fn reduce(&mut self, reduction: Reduction, input: Value) -> Result<Value> {
        self.reduce_along(reduction, input, &self.whole(input))
    }

    /// The nest that takes all of a value's elements to one.
    pub fn whole(&self, input: Value) -> Nest {
        Nest::onto_middle(1, 1, self.width(input))
    }

    pub fn reduce_along(&mut self, reduction: Reduction, input: Value, nest: &Nest) -> Result<Value> {
        self.push(Op::Reduce { input, reduction, nest: nest.clone() })
    }

    /// Adds each element of the input to the places where the nest takes it.
    pub fn send(&mut self, input: Value, nest: &Nest) -> Result<Value> {
        if nest.is_identity() { Ok(input) } else { self.reduce_along(Reduction::Sum, input, nest) }
    }

    /// The results of a reduction along `nest`, as an operand beside what was reduced.
    pub fn spread(&mut self, results: Value, nest: &Nest) -> Result<Value> {
        if self.width(results) == 1 { Ok(results) } else { self.send(results, &nest.exchanged(RIGHT, RESULT)) }
    }

    /// The input, repeated end to end, as an operand beside one of this width.
    pub fn repeat(&mut self, input: Value, width: usize) -> Result<Value> {
        let period = self.width(input);
        self.spread(input, &Nest::onto_middle(width / period, period, 1))
    }

    pub fn contract(&mut self, left: Value, right: Value, nest: Nest) -> Result<Value> {
        self.push(Op::Contract { operands: [left, right], nest })
    }

    /// Some of a value's elements, or the value itself if they are all.
    pub fn part(&mut self, input: Value, range: Range<usize>) -> Result<Value> {
        if range == (0..self.width(input)) { Ok(input) } else { self.slice(input, range) }
    }

    /// The value with zeros around it, so that it starts at `start` of `width` elements.
    pub fn pad(&mut self, input: Value, start: usize, width: usize) -> Result<Value> {
        let after = width - start - self.width(input);
        let [before, after] = [start, after].map(|count| (count > 0).then(|| self.zeros(count)).transpose());
        self.concat([before?, Some(input), after?].into_iter().flatten().collect())
    }

    pub fn zeros(&mut self, count: usize) -> Result<Value> {
        let zero = self.constant(vec![0.0])?;
        self.send(zero, &Nest::onto_middle(1, 1, count).exchanged(RIGHT, RESULT))
    }

    pub fn slice(&mut self, input: Value, range: Range<usize>) -> Result<Value> {
        self.push(Op::Slice { input, range })
    }

    pub fn concat(&mut self, parts: Vec<Value>) -> Result<Value> {
        match parts[..] {
            [only] => Ok(only),
            _ => self.push(Op::Concat(parts)),
        }
    }

    /// Adds `term` to a sum that may not have begun.
    pub fn accumulate(&mut self, sum: &mut Option<Value>, term: Value) -> Result<Value> {
        let total = sum.map_or(Ok(term), |sum| self.add(sum, term))?;
        *sum = Some(total);
        Ok(total)
    }
}

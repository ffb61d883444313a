//! Layers without parameters, which the primitives add up to.

use std::f64::consts::FRAC_PI_2;

use ndarray::Array2;

use super::graph::{Graph, Op, Reduction};
use super::nest::{Axis, Nest, RESULT, RIGHT};
use super::{Builder, Function, Value};
use crate::error::Result;

impl Builder {
    /// Holds each element between two bounds. Each has one value, or one for each element.
    /// The slope at a bound is 0, as in PyTorch.
    pub fn clip(&mut self, input: Value, low: &[f64], high: &[f64]) -> Result<Value> {
        let graph = &mut self.graph;
        let (low, high) = (graph.constant(low.to_vec())?, graph.constant(high.to_vec())?);
        let raised = graph.maximum(input, low, 0.0)?;
        graph.minimum(raised, high, 0.0)
    }

    /// sin Bx and then cos Bx, for fixed angular frequencies B, as `[features, inputs]`.
    pub fn fourier_features(&mut self, input: Value, frequencies: &Array2<f64>) -> Result<Value> {
        let phases = self.project(input, frequencies.view())?;
        let graph = &mut self.graph;
        let waves = vec![graph.apply(Function::Sin, phases)?, graph.cosine(phases)?];
        graph.concat(waves)
    }
}

impl Graph {
    pub fn shift(&mut self, input: Value, offset: f64) -> Result<Value> {
        let offset = self.constant(vec![offset])?;
        self.add(input, offset)
    }

    pub fn cosine(&mut self, input: Value) -> Result<Value> {
        let ahead = self.shift(input, FRAC_PI_2)?;
        self.apply(Function::Sin, ahead)
    }

    /// |x|, whose slope at 0 is 0.
    pub fn magnitude(&mut self, input: Value) -> Result<Value> {
        let sign = self.sign(input)?;
        self.multiply(input, sign)
    }

    pub fn sign(&mut self, input: Value) -> Result<Value> {
        let negated = self.scale(input, -1.0)?;
        let (above, below) = (self.apply(Function::Step, input)?, self.apply(Function::Step, negated)?);
        self.subtract(above, below)
    }

    /// 1 where a > b, and otherwise 0.
    pub fn exceeds(&mut self, a: Value, b: Value) -> Result<Value> {
        let excess = self.subtract(a, b)?;
        self.apply(Function::Step, excess)
    }

    /// 1 − x.
    pub fn complement(&mut self, input: Value) -> Result<Value> {
        let negated = self.scale(input, -1.0)?;
        self.shift(negated, 1.0)
    }

    /// `yes` where the condition is 1, and `no` where it is 0. Unlike a sum of ReLUs, this loses no
    /// digits when the two differ greatly in size.
    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Result<Value> {
        let otherwise = self.complement(condition)?;
        let (yes, no) = (self.multiply(yes, condition)?, self.multiply(no, otherwise)?);
        self.add(yes, no)
    }

    /// x above 0, and `slope` times x elsewhere.
    pub fn leak(&mut self, input: Value, slope: Value) -> Result<Value> {
        let (is_positive, leaked) = (self.apply(Function::Step, input)?, self.multiply(input, slope)?);
        self.select(is_positive, input, leaked)
    }

    /// 1 where x is not 0, and otherwise 0.
    pub fn is_nonzero(&mut self, input: Value) -> Result<Value> {
        let sign = self.sign(input)?;
        self.multiply(sign, sign)
    }

    /// In a tie, the share `tie` of the derivative flows to `a`, and the rest to `b`.
    pub fn maximum(&mut self, a: Value, b: Value, tie: f64) -> Result<Value> {
        let wins = self.beats(a, b, tie)?;
        self.select(wins, a, b)
    }

    /// In a tie, the share `tie` of the derivative flows to `a`, and the rest to `b`.
    pub fn minimum(&mut self, a: Value, b: Value, tie: f64) -> Result<Value> {
        let wins = self.beats(b, a, tie)?;
        self.select(wins, a, b)
    }

    /// 1 where a > b, 0 where a < b, and `tie` where they are equal.
    fn beats(&mut self, a: Value, b: Value, tie: f64) -> Result<Value> {
        let above = self.exceeds(a, b)?;
        if tie == 0.0 {
            return Ok(above);
        }
        let below = self.exceeds(b, a)?;
        let (gain, loss) = (self.scale(above, 1.0 - tie)?, self.scale(below, -tie)?);
        let change = self.add(gain, loss)?;
        self.shift(change, tie)
    }

    /// 1 where a and b are equal, and otherwise 0.
    pub fn equals(&mut self, a: Value, b: Value) -> Result<Value> {
        let difference = self.subtract(a, b)?;
        let differs = self.is_nonzero(difference)?;
        self.complement(differs)
    }
}

/// Layers that work on each lane of a value. `lanes` takes each element to the number of its lane, and they are of one length.
impl Graph {
    pub fn mean(&mut self, input: Value, lanes: &Nest) -> Result<Value> {
        let sums = self.reduce_along(Reduction::Sum, input, lanes)?;
        self.scale(sums, lanes.sizes()[RESULT] as f64 / lanes.sizes()[RIGHT] as f64)
    }

    /// Each element less its lane's value.
    pub fn subtract_each(&mut self, input: Value, of_lanes: Value, lanes: &Nest) -> Result<Value> {
        let negated = self.scale(of_lanes, -1.0)?;
        let negated = self.spread(negated, lanes)?;
        self.add(input, negated)
    }

    /// Each element times its lane's value.
    pub fn multiply_each(&mut self, input: Value, of_lanes: Value, lanes: &Nest) -> Result<Value> {
        let factors = self.spread(of_lanes, lanes)?;
        self.multiply(input, factors)
    }

    /// Each element over its lane's value.
    pub fn divide_each(&mut self, input: Value, of_lanes: Value, lanes: &Nest) -> Result<Value> {
        let reciprocals = self.apply(Function::Reciprocal, of_lanes)?;
        self.multiply_each(input, reciprocals, lanes)
    }

    pub fn softmax(&mut self, logits: Value, lanes: &Nest) -> Result<Value> {
        let [_, _, odds, totals] = self.odds(logits, lanes)?;
        self.divide_each(odds, totals, lanes)
    }

    pub fn log_softmax(&mut self, logits: Value, lanes: &Nest) -> Result<Value> {
        let [_, shifted, _, totals] = self.odds(logits, lanes)?;
        let offsets = self.apply(Function::Log, totals)?;
        self.subtract_each(shifted, offsets, lanes)
    }

    pub fn log_sum_exp(&mut self, logits: Value, lanes: &Nest) -> Result<Value> {
        let [largest, _, _, totals] = self.odds(logits, lanes)?;
        let offsets = self.apply(Function::Log, totals)?;
        self.add(largest, offsets)
    }

    /// Each lane's largest logit, the logits less that, the exponentials of those, and each lane's sum of them.
    fn odds(&mut self, logits: Value, lanes: &Nest) -> Result<[Value; 4]> {
        let largest = self.reduce_along(Reduction::Max, logits, lanes)?;
        let shifted = self.subtract_each(logits, largest, lanes)?;
        let odds = self.apply(Function::Exp, shifted)?;
        Ok([largest, shifted, odds, self.reduce_along(Reduction::Sum, odds, lanes)?])
    }

    /// (x − mean) / √(variance + ε).
    pub fn standardize(&mut self, input: Value, lanes: &Nest, epsilon: f64) -> Result<Value> {
        let centres = self.mean(input, lanes)?;
        let centred = self.subtract_each(input, centres, lanes)?;
        self.normalize_size(centred, lanes, epsilon)
    }

    /// x / √(mean of x² + ε).
    pub fn normalize_size(&mut self, input: Value, lanes: &Nest, epsilon: f64) -> Result<Value> {
        let squares = self.multiply(input, input)?;
        let means = self.mean(squares, lanes)?;
        let padded = self.shift(means, epsilon)?;
        let sizes = self.apply(Function::Sqrt, padded)?;
        self.divide_each(input, sizes, lanes)
    }

    /// Each lane's largest element. Equal ones share the derivative, unless it all goes to the `first`.
    pub fn largest(&mut self, input: Value, lanes: &Nest, first: bool) -> Result<Value> {
        if first {
            let numbers = self.first_largest(input, lanes)?;
            return self.lookup(input, numbers, 1);
        }
        let largest = self.reduce_along(Reduction::Max, input, lanes)?;
        let largest = self.spread(largest, lanes)?;
        let beaten = self.exceeds(largest, input)?;
        let chosen = self.complement(beaten)?;
        let counts = self.reduce_along(Reduction::Sum, chosen, lanes)?;
        let shares = self.divide_each(chosen, counts, lanes)?;
        let terms = self.multiply(input, shares)?;
        self.reduce_along(Reduction::Sum, terms, lanes)
    }

    /// Where in the input each lane's first largest element lies.
    pub fn first_largest(&mut self, input: Value, lanes: &Nest) -> Result<Value> {
        let numbered = |[_, place, lane]: [usize; 3]| [place, place, lane];
        let axes = lanes.axes().iter().map(|axis| Axis::listed(axis.turns().map(numbered)));
        self.reduce_along(Reduction::Winner, input, &Nest::new(numbered(lanes.sizes()), numbered(lanes.start()), axes))
    }

    /// The table's rows that have these numbers.
    pub fn lookup(&mut self, table: Value, numbers: Value, columns: usize) -> Result<Value> {
        self.push(Op::Lookup { operands: [table, numbers], columns, rows: self.width(numbers) })
    }
}

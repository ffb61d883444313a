//! Layers without parameters, which the primitives add up to.

use std::f64::consts::FRAC_PI_2;

use ndarray::Array2;

use super::graph::{Graph, Reduction};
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

    pub fn mean(&mut self, input: Value) -> Result<Value> {
        let sum = self.reduce(Reduction::Sum, input)?;
        self.scale(sum, 1.0 / self.width(input) as f64)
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

    /// A vector's largest element. Equal ones share the derivative, unless it all goes to the `first`.
    pub fn largest(&mut self, input: Value, first: bool) -> Result<Value> {
        let mut chosen = self.is_largest(input)?;
        if first {
            let ranks = self.constant((1..=self.width(input)).rev().map(|rank| rank as f64).collect())?;
            let ranked = self.multiply(chosen, ranks)?;
            chosen = self.is_largest(ranked)?;
        }
        let count = self.reduce(Reduction::Sum, chosen)?;
        let shares = self.divide(chosen, count)?;
        let terms = self.multiply(input, shares)?;
        self.reduce(Reduction::Sum, terms)
    }

    /// 1 where an element equals the vector's largest, and otherwise 0.
    fn is_largest(&mut self, input: Value) -> Result<Value> {
        let largest = self.reduce(Reduction::Max, input)?;
        let beaten = self.exceeds(largest, input)?;
        self.complement(beaten)
    }
}

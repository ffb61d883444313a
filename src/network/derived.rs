//! Layers without parameters, which the primitives add up to.

use std::f64::consts::FRAC_PI_2;

use ndarray::Array2;

use super::graph::Graph;
use super::{Builder, Function, Value};
use crate::error::Result;

impl Builder {
    /// Holds each element between two bounds. Each has one value, or one for each element.
    pub fn clip(&mut self, input: Value, low: &[f64], high: &[f64]) -> Result<Value> {
        let graph = &mut self.graph;
        let (low, high) = (graph.constant(low.to_vec())?, graph.constant(high.to_vec())?);
        let raised = graph.maximum(input, low)?;
        graph.minimum(raised, high)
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

    /// In a tie, the derivative flows to `a`.
    pub fn maximum(&mut self, a: Value, b: Value) -> Result<Value> {
        let beaten = self.exceeds(b, a)?;
        self.select(beaten, b, a)
    }

    /// In a tie, the derivative flows to `a`.
    pub fn minimum(&mut self, a: Value, b: Value) -> Result<Value> {
        let beaten = self.exceeds(a, b)?;
        self.select(beaten, b, a)
    }
}

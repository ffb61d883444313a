//! The primitives that run along a nest. Each unfolds its operands, applies one operator, and folds the result.

use super::loops::{Filler, Loop, Loops};
use super::writer::{Array, Attribute, Writer};
use crate::error::Result;
use crate::network::nest::{LEFT, Nest, RESULT, RIGHT};

impl Writer {
    /// The sums of left × right along a nest, and a bias that is repeated along them.
    pub fn product(&mut self, left: &Array, right: &Array, bias: Option<&Array>, nest: &Nest) -> Result<Array> {
        let [_, takes, gives] = nest.sizes();
        if nest.is_matrix() && right.is_batched && !left.is_batched {
            let matrix = left.reshaped([gives, takes]);
            let operands = Vec::from_iter([right, &matrix].into_iter().chain(bias));
            return Ok(self.node("Gemm", &operands, &[("transB", Attribute::Integer(1))], [gives]));
        }
        let sums = self.stacked_products(left, right, &Loops::of(nest, Filler::Zero)?)?;
        let Some(bias) = bias else { return Ok(sums) };
        Ok(self.elementwise("Add", &[&sums.reshaped([gives / bias.len(), bias.len()]), bias]).flat())
    }

    /// `[stack, rows, depth]` of the right array times `[stack, depth, columns]` of the left.
    fn stacked_products(&mut self, left: &Array, right: &Array, loops: &Loops) -> Result<Array> {
        let (in_left, in_right) = (loops.through(LEFT), loops.through(RIGHT));
        let (shared, columns): (Vec<Loop>, Vec<Loop>) =
            loops.through(RESULT).into_iter().partition(|each| in_right.contains(each));
        let (stack, rows): (Vec<Loop>, Vec<Loop>) = shared.into_iter().partition(|each| in_left.contains(each));
        let depth = loops.summed(LEFT);

        // Runtimes are faster with a plain matrix than with a stack of one.
        let first = usize::from(stack.is_empty());
        let vectors = self.unfold(right, loops, RIGHT, &[&stack[..], &rows, &depth][first..])?;
        let matrices = self.unfold(left, loops, LEFT, &[&stack[..], &depth, &columns][first..])?;
        let shape = [&stack, &rows, &columns].map(|group| loops.turns(group));
        let products = self.node("MatMul", &[&vectors, &matrices], &[], &shape[first..]);
        self.fold(&products, loops, &[stack, rows, columns].concat())
    }

    /// Applies an operator such as `ReduceSum` to each result's terms.
    pub fn reduce(&mut self, operator: &str, input: &Array, nest: &Nest) -> Result<Array> {
        let loops = Loops::of(nest, if operator == "ReduceMax" { Filler::Repeat } else { Filler::Zero })?;
        let mut x = self.terms(input, &loops)?;
        // A sum of one term only moves it.
        if x.shape[1] > 1 || operator == "ReduceL2" {
            x = self.node(operator, &[&x, &Array::integers([x.axis(1)])], &[], [x.shape[0], 1]);
        }
        self.fold(&x, &loops, &loops.through(RESULT))
    }

    /// Each result's largest term. Unlike `ReduceMax`, this gives the whole derivative to the first of equal ones.
    pub fn first_largest(&mut self, input: &Array, nest: &Nest) -> Result<Array> {
        let loops = Loops::of(nest, Filler::Repeat)?;
        let terms = self.terms(input, &loops)?;
        let (results, count) = (terms.shape[0], terms.shape[1]);
        // The operator always takes a batch's axis.
        let terms = if terms.is_batched { terms } else { terms.reshaped([1, results, count]) };
        let (window, shape) =
            (Attribute::Integers(vec![count]), [&terms.shape[..terms.shape.len() - 1], &[1]].concat());
        let largest = self.node("MaxPool", &[&terms], &[("kernel_shape", window)], shape);
        self.fold(&largest, &loops, &loops.through(RESULT))
    }

    /// The right array as `[results, terms]`.
    fn terms(&mut self, input: &Array, loops: &Loops) -> Result<Array> {
        self.unfold(input, loops, RIGHT, &[&loops.through(RESULT), &loops.summed(RIGHT)])
    }
}

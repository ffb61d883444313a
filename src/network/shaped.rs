//! Layers for values that have several axes: images, and sequences of tokens.
//!
//! Channels lie last. An image's shape is `[height, width, channels]`, and a sequence's `[tokens, channels]`.

use std::iter::zip;

use ndarray::{Array1, ArrayView, Dimension};

use super::graph::Op;
use super::nest::{Axis, Nest};
use super::window::{Filters, Slide, Window};
use super::{Builder, TensorId, Value};
use crate::error::{Result, ensure, invalid};

/// What a network holds for ∞, as in a mask before a softmax. It is finite, so that 0 times it is 0,
/// and leaves room in f32 for a temperature to divide it.
pub(crate) const VAST: f64 = 1e30;

/// How a convolution's filters meet its input. Their own shape gives the windows' sizes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convolution {
    /// How far a window moves for each output, along each axis.
    pub stride: usize,
    /// The zeros at both ends of each axis.
    pub padding: usize,
    /// The distance between the positions that a window takes in.
    pub dilation: usize,
    /// The channels are cut into this many groups, each with filters of its own.
    pub groups: usize,
    /// Whether each input is spread over a window of outputs instead.
    pub transposed: bool,
}

impl Default for Convolution {
    fn default() -> Self {
        Self { stride: 1, padding: 0, dilation: 1, groups: 1, transposed: false }
    }
}

/// What a pooling keeps of each window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// The largest value.
    Max,
    /// The mean, in which padding counts as zeros.
    Average,
}

/// Which keys each query attends to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The channels are cut into this many heads.
    pub heads: usize,
    /// Whether a query sees only the keys up to its own place.
    pub causal: bool,
    /// A value with a 1 for each key that may be seen, and a 0 for each that is padding.
    pub mask: Option<Value>,
}

impl Default for Attention {
    fn default() -> Self {
        Self { heads: 1, causal: false, mask: None }
    }
}

impl Builder {
    /// The same numbers in the same order, with another shape.
    pub fn reshape(&mut self, input: Value, shape: &[usize]) -> Result<Value> {
        let width = self.width(input);
        let fits = !shape.is_empty() && shape.iter().copied().fold(1, usize::saturating_mul) == width;
        ensure!(fits, "{width} values cannot take the shape {shape:?}");
        let same = self.graph.slice(input, 0..width)?;
        Ok(self.shaped(same, shape.to_vec()))
    }

    /// The same array with its axes in this order. `[1, 2, 0]` puts a PyTorch image's channels last.
    pub fn transpose(&mut self, input: Value, order: &[usize]) -> Result<Value> {
        let shape = self.shape(input);
        let is_order = order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis));
        ensure!(is_order, "{order:?} is not an order of the axes of {shape:?}");
        let moved = Vec::from_iter(order.iter().map(|&axis| shape[axis]));
        let stride = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product();
        let axes = (0..order.len()).map(|to| Axis::even(moved[to], [0, stride(&shape, order[to]), stride(&moved, to)]));
        let nest = Nest::new([1, self.width(input), self.width(input)], [0; 3], axes);
        let result = self.graph.send(input, &nest)?;
        self.reshape(result, &moved)
    }

    /// A convolution along all but the last axis, with new tensors `name.weight` and `name.bias`. As in
    /// PyTorch, the filters are `[outputs, inputs / groups, taps…]`, or `[inputs, outputs / groups, taps…]` if it is transposed.
    pub fn convolution<D: Dimension>(
        &mut self,
        name: &str,
        input: Value,
        filters: ArrayView<f64, D>,
        bias: Option<&Array1<f64>>,
        options: Convolution,
    ) -> Result<Value> {
        let weight = self.tensor(&format!("{name}.weight"), filters)?;
        let bias = bias.map(|bias| self.tensor(&format!("{name}.bias"), bias.view())).transpose()?;
        self.convolve(input, weight, bias, options)
    }

    /// The same, with tensors that exist already.
    pub fn convolve(
        &mut self,
        input: Value,
        weight: TensorId,
        bias: Option<TensorId>,
        options: Convolution,
    ) -> Result<Value> {
        let Convolution { stride, padding, dilation, groups, transposed } = options;
        let (tensor, (grid, channels)) = (self.known(weight)?.clone(), self.grid(input));
        let filters = Filters::new(&tensor.shape, groups, transposed)?;
        let fits = grid.len() + 2 == tensor.shape.len() && channels == groups * filters.inputs;
        ensure!(fits, "{} has shape {:?}, but is fed {:?}", tensor.name, tensor.shape, self.shape(input));
        self.check_bias(bias, &tensor.name, groups * filters.outputs)?;
        let window = |&size: &usize| Window { size, stride, padding: [padding; 2], dilation };
        let windows = Vec::from_iter(tensor.shape[2..].iter().map(window));
        let (input, nest, grid) = self.graph.convolution(input, &grid, filters, &windows, &[])?;
        let result = self.graph.push(Op::Linear { input, weight, bias, nest })?;
        Ok(self.shaped(result, [grid, vec![groups * filters.outputs]].concat()))
    }

    /// Pools each channel over the same window along every other axis.
    pub fn pool(&mut self, input: Value, pool: Pool, window: Window) -> Result<Value> {
        let slides = self.grid(input).0.into_iter().map(|length| Slide::new(window, length, false));
        self.pool_over(input, pool, &slides.collect::<Result<Vec<_>>>()?, |slide| vec![window.size; slide.outputs])
    }

    /// Pools each channel down to a grid of these lengths. `&[1, 1]` is an image's global pooling.
    pub fn adaptive_pool(&mut self, input: Value, pool: Pool, lengths: &[usize]) -> Result<Value> {
        let (grid, _) = self.grid(input);
        ensure!(grid.len() == lengths.len(), "a grid of {grid:?} cannot be pooled to {lengths:?}");
        let slides = zip(grid, lengths).map(|(inputs, &outputs)| Slide::adaptive(inputs, outputs));
        self.pool_over(input, pool, &slides.collect::<Result<Vec<_>>>()?, Slide::counts)
    }

    fn pool_over(
        &mut self,
        input: Value,
        pool: Pool,
        slides: &[Slide],
        counts: impl Fn(&Slide) -> Vec<usize>,
    ) -> Result<Value> {
        let (_, channels) = self.grid(input);
        let result = match pool {
            Pool::Max => self.graph.max_pool(input, channels, slides)?,
            Pool::Average => {
                self.graph.average_pool(input, channels, slides, &Vec::from_iter(slides.iter().map(counts)))?
            }
        };
        Ok(self.shaped(result, slides.iter().map(|slide| slide.outputs).chain([channels]).collect()))
    }

    /// The rows of a `[tokens, channels]` tensor whose numbers are in `tokens`. To tie an output layer to it,
    /// give the same tensor to [`linear`](Self::linear).
    pub fn embedding(&mut self, table: TensorId, tokens: Value) -> Result<Value> {
        let tensor = self.known(table)?;
        let &[_, channels] = &tensor.shape[..] else { return Err(invalid!("{} is not a matrix", tensor.name)) };
        let table = self.graph.push(Op::Parameter(table))?;
        let rows = self.graph.lookup(table, tokens, channels)?;
        Ok(self.shaped(rows, [self.shape(tokens), vec![channels]].concat()))
    }

    /// Scaled dot-product attention. All three are `[tokens, channels]`.
    pub fn attention(&mut self, [queries, keys, values]: [Value; 3], options: Attention) -> Result<Value> {
        let Attention { heads, causal, mask } = options;
        let shapes = [queries, keys, values].map(|value| self.shape(value));
        let misfit = || invalid!("queries, keys and values of shapes {shapes:?} do not make {heads} heads");
        let [&[asking, width], &[seen, key_width], &[held, given]] = shapes.each_ref().map(Vec::as_slice) else {
            return Err(misfit());
        };
        if width != key_width || seen != held || !width.is_multiple_of(heads) || !given.is_multiple_of(heads) {
            return Err(misfit());
        }
        ensure!(mask.is_none_or(|mask| self.width(mask) == seen), "the mask needs a value for each of {seen} keys");

        // The scores are `[queries, heads, keys]`. Both products run over them, and over one head's channels.
        let count = asking * heads * seen;
        let product = |width: usize| {
            let axes = [
                Axis::even(asking, [width, 0, heads * seen]),
                Axis::even(heads, [width / heads, width / heads, seen]),
                Axis::even(seen, [0, width, 1]),
                Axis::even(width / heads, [1, 1, 0]),
            ];
            Nest::new([asking * width, seen * width, count], [0; 3], axes)
        };
        let graph = &mut self.graph;
        let scores = graph.contract(queries, keys, product(width))?;
        let mut scores = graph.scale(scores, ((width / heads) as f64).sqrt().recip())?;
        if causal {
            let is_later = |at: usize| at % seen > at / (heads * seen);
            let penalties = graph.constant((0..count).map(|at| if is_later(at) { -VAST } else { 0.0 }).collect())?;
            scores = graph.add(scores, penalties)?;
        }
        if let Some(mask) = mask {
            let hidden = graph.complement(mask)?;
            let penalties = graph.scale(hidden, -VAST)?;
            let penalties = graph.repeat(penalties, count)?;
            scores = graph.add(scores, penalties)?;
        }
        let shares = graph.softmax(scores, &Nest::onto_middle(1, asking * heads, seen))?;
        let mixed = graph.contract(shares, values, product(given).exchanged(0, 2))?;
        Ok(self.shaped(mixed, vec![asking, given]))
    }

    /// The lengths of all but the last axis, and that of the last.
    pub(super) fn grid(&self, value: Value) -> (Vec<usize>, usize) {
        let mut shape = self.shape(value);
        let channels = shape.pop().unwrap_or(1);
        (shape, channels)
    }
}

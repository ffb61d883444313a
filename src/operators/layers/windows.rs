//! Convolutions and pooling. Their operands are `[batch, channels, grid…]`.

use std::iter::zip;

use super::fold::lengths;
use super::lanes::by_channel;
use crate::error::{Result, ensure};
use crate::network::Value;
use crate::network::window::{Filters, Slide, Window};
use crate::operators::call::Call;
use crate::operators::cells::Cells;
use crate::operators::lowering::Lowering;

impl<'a> Lowering<'a> {
    pub fn windows(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        let is_pooling = ["MaxPool", "AveragePool", "AdaptiveMaxPool", "AdaptiveAveragePool", "GlobalMaxPool"]
            .contains(&call.operator());
        if !is_pooling && !matches!(call.operator(), "Conv" | "ConvTranspose") {
            return Ok(None);
        }
        let x = call.operand(0)?;
        ensure!(
            x.shape.len() > 2 && x.len() > 0,
            "its operand has shape {:?}, and needs a batch, channels and a grid",
            x.shape
        );
        if is_pooling { self.pooling(call, x) } else { self.convolution(call, x, call.operand(1)?) }.map(Some)
    }

    fn convolution(&mut self, call: &Call, x: &Cells, weights: &Cells) -> Result<Cells> {
        let is_transposed = call.operator() == "ConvTranspose";
        let filters = Filters::new(&weights.shape, call.integer("group").unwrap_or(1).max(0) as usize, is_transposed)?;
        let fits =
            weights.len() > 0 && weights.shape.len() == x.shape.len() && x.shape[1] == filters.groups * filters.inputs;
        ensure!(fits, "filters of shape {:?} do not fit an input of shape {:?}", weights.shape, x.shape);
        let extra = self.each_axis(call, "output_padding", 0, x.shape.len() - 2)?;
        let windows = self.windows_of(call, &x.shape[2..], &weights.shape[2..], &extra)?;
        let covers_once = |(window, &length): (&Window, &usize)| {
            window.size == length && window.extent() == length && window.padding == [0; 2]
        };
        let result = if !is_transposed && filters.groups == 1 && zip(&windows, &x.shape[2..]).all(covers_once) {
            // That is how MATLAB writes a dense layer.
            let product = self.rows_times_rows(x, weights)?;
            product.reshaped([product.shape.clone(), vec![1; windows.len()]].concat())?
        } else {
            self.adopt_weights(weights, x)?;
            let (input, grid) = (self.channels_last(x)?, [&x.shape[..1], &x.shape[2..]].concat());
            let (windows, extra) = ([&[Window::new(1)], &windows[..]].concat(), [&[0], &extra[..]].concat());
            let (input, nest, grid) = self.builder.graph.convolution(input, &grid, filters, &windows, &extra)?;
            let weights = self.vector(&weights.cells)?;
            let (product, channels) = (self.product(weights, input, nest)?, filters.groups * filters.outputs);
            self.products.insert(product, channels);
            self.channels_first(product, grid, channels)?
        };
        let bias = call.optional(2).map(|bias| by_channel(bias, x.shape.len() - 2)).transpose()?;
        self.with_bias(call, result, bias, 1.0)
    }

    fn pooling(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let (grid, channels) = (&x.shape[2..], x.shape[1]);
        let mut slides = vec![Slide::new(Window::new(1), x.shape[0], false)?];
        let mut counts = vec![slides[0].counts()];
        if matches!(call.operator(), "MaxPool" | "AveragePool") {
            let sizes = self.each_axis(call, "kernel_shape", 0, grid.len())?;
            for (window, &length) in zip(self.windows_of(call, grid, &sizes, &[])?, grid) {
                let slide = Slide::new(window, length, call.flag("ceil_mode"))?;
                // What overhangs the padding never counts.
                let padded = length + window.padding[0] + window.padding[1];
                let with_padding =
                    |output: usize| (padded - output * window.stride).div_ceil(window.dilation).min(window.size);
                counts.push(if call.flag("count_include_pad") {
                    (0..slide.outputs).map(with_padding).collect()
                } else {
                    slide.counts()
                });
                slides.push(slide);
            }
        } else {
            for (&inputs, outputs) in zip(grid, self.each_axis(call, "output_shape", 1, grid.len())?) {
                slides.push(Slide::adaptive(inputs, outputs)?);
                counts.extend(slides.last().map(Slide::counts));
            }
        }
        let (input, grid) = (self.channels_last(x)?, Vec::from_iter(slides.iter().map(|slide| slide.outputs)));
        self.afford(&[&grid[..], &[channels]].concat())?;
        let pooled = match call.operator().contains("Max") {
            true => self.builder.graph.max_pool(input, channels, &slides)?,
            false => self.builder.graph.average_pool(input, channels, &slides, &counts)?,
        };
        self.channels_first(pooled, grid, channels)
    }

    /// An attribute that has so many numbers, or else its default for each.
    fn each_axis(&self, call: &Call, name: &str, default: usize, count: usize) -> Result<Vec<usize>> {
        let given = self.integers(call, name, usize::MAX)?.filter(|given| !given.is_empty());
        let numbers = given.map_or(Ok(vec![default; count]), |given| lengths(&given))?;
        ensure!(numbers.len() == count, "its {name} has {} numbers, and needs {count}", numbers.len());
        ensure!(numbers.iter().all(|&number| number < 1 << 24), "its {name} is too large");
        Ok(numbers)
    }

    fn windows_of(&self, call: &Call, grid: &[usize], sizes: &[usize], extra: &[usize]) -> Result<Vec<Window>> {
        let count = grid.len();
        let (strides, dilations) =
            (self.each_axis(call, "strides", 1, count)?, self.each_axis(call, "dilations", 1, count)?);
        let (pads, wanted) =
            (self.each_axis(call, "pads", 0, 2 * count)?, self.each_axis(call, "output_shape", 0, count)?);
        let automatic = call.text("auto_pad").unwrap_or("NOTSET");
        let window = |axis: usize| {
            let (length, stride) = (grid[axis], strides[axis].max(1));
            let window =
                Window { size: sizes[axis], stride: strides[axis], padding: [0; 2], dilation: dilations[axis] };
            let total = match call.operator() {
                _ if automatic == "VALID" => 0,
                _ if automatic == "NOTSET" && wanted[axis] == 0 => {
                    return Window { padding: [pads[axis], pads[count + axis]], ..window };
                }
                "ConvTranspose" => {
                    let wanted = if wanted[axis] > 0 { wanted[axis] } else { length * stride };
                    ((length - 1) * stride + window.extent() + extra[axis]).saturating_sub(wanted)
                }
                _ => ((length.div_ceil(stride) - 1) * stride + window.extent()).saturating_sub(length),
            };
            let before = if automatic == "SAME_UPPER" { total / 2 } else { total - total / 2 };
            Window { padding: [before, total - before], ..window }
        };
        Ok((0..count).map(window).collect())
    }

    fn channels_last(&mut self, x: &Cells) -> Result<Value> {
        let order = Vec::from_iter([0].into_iter().chain(2..x.shape.len()).chain([1]));
        let moved = self.transpose(x, &order)?;
        self.vector(&moved.cells)
    }

    /// `grid` starts with the batch.
    fn channels_first(&mut self, node: Value, grid: Vec<usize>, channels: usize) -> Result<Cells> {
        let order = Vec::from_iter([0, grid.len()].into_iter().chain(1..grid.len()));
        let lying = self.of_layer([grid, vec![channels]].concat(), node)?;
        self.transpose(&lying, &order)
    }
}

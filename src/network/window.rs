//! Windows that slide over a grid of positions: convolutions and pooling.
//!
//! The grid's channels lie last, so that each position's are side by side in memory.

use std::iter::zip;

use super::Value;
use super::graph::{Graph, Op, Reduction};
use super::nest::{Axis, Nest, RESULT};
use crate::error::{Result, ensure};

/// The most places in which a window may meet one axis of its input.
const MAX_LINKS: usize = 1 << 22;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// The number of positions that it takes in.
    pub size: usize,
    /// How far it moves for each output.
    pub stride: usize,
    /// The positions that are added before the input, and after it. In a transposed convolution they are
    /// taken from the output instead.
    pub padding: [usize; 2],
    /// The distance between the positions that it takes in.
    pub dilation: usize,
}

impl Window {
    /// A window of this size that moves one position at a time, with no padding.
    pub fn new(size: usize) -> Self {
        Self { size, stride: 1, padding: [0; 2], dilation: 1 }
    }

    /// The same, with this stride.
    pub fn strided(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// The same, with this padding at both ends.
    pub fn padded(self, padding: usize) -> Self {
        Self { padding: [padding; 2], ..self }
    }

    /// From its first position to its last.
    pub(crate) fn extent(self) -> usize {
        self.size.saturating_sub(1).saturating_mul(self.dilation).saturating_add(1)
    }

    fn check(self) -> Result<()> {
        let is_sound = |number: usize| (1..=MAX_LINKS).contains(&number);
        let has_sound_padding = self.padding.iter().all(|&padding| padding <= MAX_LINKS);
        ensure!(
            [self.size, self.stride, self.dilation].into_iter().all(is_sound) && has_sound_padding,
            "a window's size, stride and dilation must be from 1 to {MAX_LINKS}, and its padding no more"
        );
        Ok(())
    }
}

/// Which positions along one axis each output takes in.
#[derive(Clone, Debug)]
pub(crate) struct Slide {
    pub taps: usize,
    pub inputs: usize,
    pub outputs: usize,
    /// Each is a place in the window, the input that it lies on, and the output that it serves.
    pub links: Vec<[usize; 3]>,
}

impl Slide {
    /// With `overhangs`, a last window that reaches beyond the padding counts too.
    pub fn new(window: Window, inputs: usize, overhangs: bool) -> Result<Self> {
        window.check()?;
        let Window { stride, padding: [before, after], .. } = window;
        let (padded, extent) = (before + inputs + after, window.extent());
        ensure!(
            extent <= padded + if overhangs { stride - 1 } else { 0 },
            "a window of {extent} does not fit in {padded} positions"
        );
        let outputs = match overhangs {
            true => ((padded + stride - 1 - extent) / stride + 1).min((before + inputs).div_ceil(stride)),
            false => (padded - extent) / stride + 1,
        };
        Self::between(window, inputs, outputs)
    }

    /// That of a transposed convolution, which has `extra` outputs after its last window.
    pub fn transposed(window: Window, inputs: usize, extra: usize) -> Result<Self> {
        window.check()?;
        let whole = (inputs.max(1) - 1).saturating_mul(window.stride).saturating_add(window.extent() + extra);
        let outputs = whole.saturating_sub(window.padding[0] + window.padding[1]);
        ensure!((1..=MAX_LINKS).contains(&outputs), "a transposed convolution would give {outputs} positions");
        let links = Self::between(window, outputs, inputs)?.links.into_iter().map(|[tap, to, from]| [tap, from, to]);
        Ok(Self { taps: window.size, inputs, outputs, links: links.collect() })
    }

    /// So many windows that cover the input as evenly as they can, as in PyTorch's adaptive pooling.
    pub fn adaptive(inputs: usize, outputs: usize) -> Result<Self> {
        ensure!((1..=MAX_LINKS).contains(&outputs), "a pooling cannot give {outputs} positions");
        let window = |output: usize| output * inputs / outputs..((output + 1) * inputs).div_ceil(outputs);
        let links = (0..outputs).flat_map(|output| window(output).map(move |input| [0, input, output]));
        Ok(Self { taps: 1, inputs, outputs, links: links.collect() })
    }

    fn between(window: Window, inputs: usize, outputs: usize) -> Result<Self> {
        ensure!(outputs.saturating_mul(window.size) <= MAX_LINKS, "{outputs} windows of {} are too large", window.size);
        let link = |output: usize, tap: usize| {
            let input = (output * window.stride + tap * window.dilation).checked_sub(window.padding[0])?;
            (input < inputs).then_some([tap, input, output])
        };
        let links = (0..outputs).flat_map(|output| (0..window.size).filter_map(move |tap| link(output, tap)));
        Ok(Self { taps: window.size, inputs, outputs, links: links.collect() })
    }

    /// The number of inputs that each output takes in.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.outputs];
        self.links.iter().for_each(|link| counts[link[RESULT]] += 1);
        counts
    }
}

/// An axis for each slide, the last of which moves by `strides`, and the distances that they cover together.
fn axes(slides: &[Slide], mut strides: [usize; 3]) -> Result<(Vec<Axis>, [usize; 3])> {
    let mut axes = Vec::new();
    for slide in slides.iter().rev() {
        let (own, lengths) = (strides, [slide.taps, slide.inputs, slide.outputs]);
        strides = [0, 1, 2].map(|array| own[array].saturating_mul(lengths[array]));
        ensure!(strides.iter().all(|&size| size <= u32::MAX as usize), "a convolution or a pooling is too large");
        axes.push(Axis::listed(slide.links.iter().map(|link| [0, 1, 2].map(|array| link[array] * own[array]))));
    }
    Ok((axes, strides))
}

/// A convolution's filters, whose shape is `[groups × outputs, inputs, taps…]` as in PyTorch and ONNX, or
/// `[groups × inputs, outputs, taps…]` if it is transposed.
#[derive(Clone, Copy)]
pub(crate) struct Filters {
    pub groups: usize,
    /// The channels of one group.
    pub inputs: usize,
    pub outputs: usize,
    pub is_transposed: bool,
}

impl Filters {
    pub fn new(shape: &[usize], groups: usize, is_transposed: bool) -> Result<Self> {
        let fits = shape.len() > 2 && groups > 0 && shape[0].is_multiple_of(groups);
        ensure!(fits, "filters of shape {shape:?} do not make {groups} groups");
        let [first, second] = [shape[0] / groups, shape[1]];
        let (inputs, outputs) = if is_transposed { (first, second) } else { (second, first) };
        Ok(Self { groups, inputs, outputs, is_transposed })
    }
}

/// With fewer channels than this, the edges of a padded input are too short to be worth treating apart.
const FEW_CHANNELS: usize = 8;

impl Graph {
    /// What a convolution multiplies its filters with, the nest of that product, and the lengths of its output's grid.
    /// A transposed one has `extra` outputs after its last windows.
    pub fn convolution(
        &mut self,
        mut input: Value,
        grid: &[usize],
        filters: Filters,
        windows: &[Window],
        extra: &[usize],
    ) -> Result<(Value, Nest, Vec<usize>)> {
        let Filters { groups, inputs, outputs, is_transposed } = filters;
        let slide = |(axis, (&window, &length))| match is_transposed {
            true => Slide::transposed(window, length, extra.get(axis).copied().unwrap_or(0)),
            false => Slide::new(window, length, false),
        };
        let mut slides = zip(windows, grid).enumerate().map(slide).collect::<Result<Vec<_>>>()?;
        let is_padded = windows.iter().any(|window| window.padding != [0; 2]);
        if is_padded && !is_transposed && inputs < FEW_CHANNELS {
            let mut margins = Vec::new();
            for (slide, &window) in zip(&mut slides, windows) {
                let margin = Slide::new(Window { padding: window.padding, ..Window::new(1) }, slide.inputs, false)?;
                *slide = Slide::new(Window { padding: [0; 2], ..window }, margin.outputs, false)?;
                margins.push(margin);
            }
            input = self.window_sums(input, groups * inputs, &margins)?;
        }

        let (mut axes, [taps, takes, gives]) = axes(&slides, [1, groups * inputs, groups * outputs])?;
        let [by_input, by_output] = if is_transposed { [outputs * taps, taps] } else { [taps, inputs * taps] };
        axes.push(Axis::even(groups, [inputs * outputs * taps, inputs, outputs]));
        axes.extend([Axis::even(outputs, [by_output, 0, 1]), Axis::even(inputs, [by_input, 1, 0])]);
        let nest = Nest::new([groups * inputs * outputs * taps, takes, gives], [0; 3], axes);
        Ok((input, nest, slides.iter().map(|slide| slide.outputs).collect()))
    }

    /// Each channel's sum over each window.
    fn window_sums(&mut self, input: Value, channels: usize, slides: &[Slide]) -> Result<Value> {
        let (mut axes, [_, takes, gives]) = axes(slides, [0, channels, channels])?;
        axes.push(Axis::even(channels, [0, 1, 1]));
        self.send(input, &Nest::new([1, takes, gives], [0; 3], axes))
    }

    /// Each channel's mean over each window. For each axis, `counts` has what each window's sum is divided by.
    pub fn average_pool(
        &mut self,
        input: Value,
        channels: usize,
        slides: &[Slide],
        counts: &[Vec<usize>],
    ) -> Result<Value> {
        let sums = self.window_sums(input, channels, slides)?;
        let mut shares = vec![1.0];
        for counts in counts {
            shares =
                shares.iter().flat_map(|share| counts.iter().map(move |&count| share / count.max(1) as f64)).collect();
        }
        if shares.iter().all(|&share| share == shares[0]) {
            return self.scale(sums, shares[0]);
        }
        let positions = Nest::onto_middle(1, shares.len(), channels);
        let shares = self.constant(shares)?;
        self.multiply_each(sums, shares, &positions)
    }

    /// Each channel's largest value in each window. Of equal ones the first takes the derivative, as in PyTorch.
    pub fn max_pool(&mut self, input: Value, channels: usize, slides: &[Slide]) -> Result<Value> {
        ensure!(
            slides.iter().all(|slide| !slide.counts().contains(&0)),
            "a pooling's window lies wholly in its padding"
        );
        let numbered = |slide: &Slide| {
            let links = slide.links.iter().map(|&[_, input, output]| [input, input, output]).collect();
            Slide { taps: slide.inputs, links, ..*slide }
        };
        let (mut axes, sizes) = axes(&Vec::from_iter(slides.iter().map(numbered)), [1, channels, channels])?;
        axes.push(Axis::even(channels, [0, 1, 1]));
        let positions = self.reduce_along(Reduction::Winner, input, &Nest::new(sizes, [0; 3], axes))?;
        self.push(Op::Lookup { operands: [input, positions], columns: channels, rows: sizes[RESULT] / channels })
    }
}

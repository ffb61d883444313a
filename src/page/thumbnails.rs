//! Points that are images, as small PNG files.

use std::ops::Range;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use ndarray::{Array3, ArrayView3, Axis, s};

use crate::error::{Result, ensure};

/// The most pixels on a side of a thumbnail.
const SIDE: usize = 32;

/// The fewest pixels on a side of an image, and the most channels.
const LEAST_SIDE: usize = 4;
const MOST_CHANNELS: usize = 16;

/// How a point's numbers lie in an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Image {
    shape: [usize; 3],
    has_channels_last: bool,
}

impl Image {
    /// For a point of shape `[height, width]`, or with a shorter axis of channels before or after those.
    /// `None` if that is no image's shape.
    pub fn of_shape(shape: &[usize]) -> Option<Self> {
        let (shape, has_channels_last) = match *shape {
            [height, width] => ([height, width, 1], true),
            [first, middle, last] => ([first, middle, last], last < first),
            _ => return None,
        };
        let [height, width, channels] = if has_channels_last { shape } else { [shape[1], shape[2], shape[0]] };
        let is_image = height.min(width) >= LEAST_SIDE && (1..=MOST_CHANNELS).contains(&channels);
        is_image.then_some(Self { shape, has_channels_last })
    }

    /// Fails unless it has as many numbers as a network has `inputs`.
    pub fn check(self, inputs: usize) -> Result<()> {
        let size = self.shape.iter().fold(1, |size, &length| length.saturating_mul(size));
        ensure!(size == inputs, "an image of that shape has {size} numbers, and a point has {inputs}");
        Ok(())
    }

    /// A point as `[height, width, channels]`, at a thumbnail's size. Three channels are red, green and blue. Of any
    /// other number, such as stacked frames, it takes the mean.
    pub(super) fn shrunk(self, point: &[f64]) -> Array3<f64> {
        let whole = ArrayView3::from_shape(self.shape, point).expect("the point has the image's size");
        let whole = if self.has_channels_last { whole } else { whole.permuted_axes([1, 2, 0]) };
        let (height, width, channels) = whole.dim();
        let (step, colours) = (height.max(width).div_ceil(SIDE), if channels == 3 { 3 } else { 1 });
        let run = |index: usize, step: usize, end: usize| index * step..end.min((index + 1) * step);
        Array3::from_shape_fn((height.div_ceil(step), width.div_ceil(step), colours), |(y, x, colour)| {
            let block = s![run(y, step, height), run(x, step, width), run(colour, channels / colours, channels)];
            whole.slice(block).mean().unwrap_or_default()
        })
    }
}

/// A shrunk image, with the ends of `range` as black and white.
pub(super) fn png(pixels: &Array3<f64>, range: &Range<f64>) -> Vec<u8> {
    let level = |value: &f64| (255.0 * (value - range.start) / (range.end - range.start)).round() as u8;
    let [height, width, colours] = [0, 1, 2].map(|axis| pixels.len_of(Axis(axis)) as u32);
    let (mut file, kind) = (Vec::new(), if colours == 3 { ExtendedColorType::Rgb8 } else { ExtendedColorType::L8 });
    let levels = Vec::from_iter(pixels.iter().map(level));
    PngEncoder::new(&mut file).write_image(&levels, width, height, kind).expect("the levels fill the image");
    file
}

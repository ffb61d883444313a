//! Centres images and shears them upright, so that their features describe a shape and not its place or slant.
//!
//! A pixel's ink is its distance from the background's value. Let (u, v) be its column and row, counted from the
//! image's centre, and let means be weighted by ink. The straightened image has at (u, v) what the original has at
//!
//! ```text
//! (u + mean u + slant × v,  v + mean v),   where slant = cov(u, v) / var v.
//! ```
//!
//! Between pixels it is interpolated linearly, and beyond the edges it is background.

use std::iter::zip;

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::network::{Builder, Function, Value};

/// The variance of v within one pixel. It keeps the slant of a level line finite.
const PIXEL_VARIANCE: f64 = 1.0 / 12.0;

/// The greatest slant that is taken out: 45°. A flatter stroke is a dash, and not a leaning upright.
const MOST_SLANT: f64 = 1.0;

/// How a classifier straightens its images, whose pixels lie row by row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Upright {
    pub height: usize,
    pub width: usize,
    /// The value of a pixel without ink. It is subtracted from every pixel.
    pub background: f64,
}

/// Fails unless rows of so many `inputs` can be images of this height and width.
pub(crate) fn check_image([height, width]: [usize; 2], inputs: usize) -> Result<()> {
    ensure!(height.min(width) >= 2, "the images are {height}x{width}; each side must be at least 2");
    let pixels = height.saturating_mul(width);
    ensure!(pixels == inputs, "an image of {height}x{width} has {pixels} pixels, but a row has {inputs} inputs");
    Ok(())
}

impl Upright {
    /// The background is the median of the pixels on the images' edges, so ink may be dark or light.
    pub fn fit(images: ArrayView2<f64>, [height, width]: [usize; 2]) -> Self {
        let is_on_edge =
            |pixel: &usize| [0, height - 1].contains(&(pixel / width)) || [0, width - 1].contains(&(pixel % width));
        let edge = Vec::from_iter((0..height * width).filter(is_on_edge));
        let mut values = Vec::new();
        for image in images.rows() {
            values.extend(edge.iter().map(|&pixel| image[pixel]).filter(|value| !value.is_nan()));
        }
        let middle = values.len() / 2;
        let background = if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f64::total_cmp).1 };
        Self { height, width, background }
    }

    /// Each image straightened, less the background. A missing pixel has no ink, and what is made from it is missing.
    pub fn of(self, images: ArrayView2<f64>) -> Array2<f64> {
        let (powers, mut straightened) = (self.powers(), Array2::zeros(images.dim()));
        let pairs = Vec::from_iter(zip(images.rows(), straightened.rows_mut()));
        pairs.into_par_iter().for_each(|(image, mut out)| {
            let image = &image - self.background;
            let sums = powers.dot(&image.mapv(|value| if value.is_nan() { 0.0 } else { value.abs() }));
            let [mean_u, mean_v, mean_uv, mean_vv] = [1, 2, 3, 4].map(|row| sums[row] / sums[0].max(f64::MIN_POSITIVE));
            let slant = (mean_uv - mean_u * mean_v) / (mean_vv - mean_v * mean_v + PIXEL_VARIANCE);
            let slant = slant.clamp(-MOST_SLANT, MOST_SLANT);
            for row in 0..self.height {
                let shift = mean_u + slant * from_centre(row, self.height);
                for (source_row, row_share) in neighbours(row as f64 + mean_v, self.height) {
                    for column in 0..self.width {
                        for (source_column, share) in neighbours(column as f64 + shift, self.width) {
                            let source = image[source_row * self.width + source_column];
                            out[row * self.width + column] += row_share * share * source;
                        }
                    }
                }
            }
        });
        straightened
    }

    /// Adds the same steps to a network, which then takes images as they come.
    pub fn build(self, builder: &mut Builder, image: Value) -> Result<Value> {
        let Self { height, width, background } = self;
        let (image, powers) = (builder.graph.shift(image, -background)?, self.powers());
        let [mean_u, mean_v, slant] = build_moments(builder, image, powers.view())?;
        let pixels = || 0..height * width;
        let rows = Vec::from_iter(pixels().map(|pixel| (pixel / width) as f64));
        let columns = Vec::from_iter(pixels().map(|pixel| (pixel % width) as f64));

        // Each column moves up or down, and then each row moves sideways.
        let places = builder.affine(mean_v, &[1.0], &rows)?;
        let image =
            build_interpolation(builder, image, places, Lines { length: height, step: width, starts: &columns })?;
        let sheared = builder.affine(slant, &powers.row(2).to_vec(), &columns)?;
        let places = builder.add(sheared, mean_u)?;
        let starts = Vec::from_iter(rows.iter().map(|row| row * width as f64));
        build_interpolation(builder, image, places, Lines { length: width, step: 1, starts: &starts })
    }

    /// 1, u, v, uv and v² for each pixel, as five rows.
    fn powers(self) -> Array2<f64> {
        Array2::from_shape_fn((5, self.height * self.width), |(power, pixel)| {
            let (u, v) = (from_centre(pixel % self.width, self.width), from_centre(pixel / self.width, self.height));
            [1.0, u, v, u * v, v * v][power]
        })
    }
}

fn from_centre(index: usize, length: usize) -> f64 {
    index as f64 - (length - 1) as f64 / 2.0
}

/// The pixels of a line that are less than 1 from a place on it, each with its share: 1 − that distance.
fn neighbours(place: f64, length: usize) -> impl Iterator<Item = (usize, f64)> {
    let first = (place as usize).min(length - 2);
    [first, first + 1]
        .into_iter()
        .map(move |at| (at, 1.0 - (place - at as f64).abs()))
        .filter(|(_, share)| *share > 0.0)
}

/// An image's mean u, mean v and slant.
fn build_moments(builder: &mut Builder, image: Value, powers: ArrayView2<f64>) -> Result<[Value; 3]> {
    let ink = builder.graph.magnitude(image)?;
    let sums = builder.project(ink, powers)?;
    let graph = &mut builder.graph;
    let total = graph.slice(sums, 0..1)?;
    let means = graph.divide(sums, total)?;
    let [mean_u, mean_v, mean_uv, mean_vv] = [1, 2, 3, 4].map(|row| graph.slice(means, row..row + 1));
    let (mean_u, mean_v) = (mean_u?, mean_v?);
    let (product, square) = (graph.multiply(mean_u, mean_v)?, graph.multiply(mean_v, mean_v)?);
    let (covariance, variance) = (graph.subtract(mean_uv?, product)?, graph.subtract(mean_vv?, square)?);
    let variance = graph.shift(variance, PIXEL_VARIANCE)?;
    let slant = graph.divide(covariance, variance)?;
    Ok([mean_u, mean_v, builder.clip(slant, &[-MOST_SLANT], &[MOST_SLANT])?])
}

/// An image's rows, or its columns.
struct Lines<'a> {
    /// The pixels in a line.
    length: usize,
    /// How far apart their numbers are.
    step: usize,
    /// For each pixel, the number of the first in its line.
    starts: &'a [f64],
}

/// Gives each pixel the value at a place on its own line, from that place's [`neighbours`].
fn build_interpolation(builder: &mut Builder, image: Value, places: Value, lines: Lines) -> Result<Value> {
    let within = builder.clip(places, &[0.0], &[(lines.length - 2) as f64])?;
    let first = builder.apply(Function::Trunc, within)?;
    let second = builder.graph.shift(first, 1.0)?;
    let mut part_from = |neighbour: Value| {
        let numbers = builder.affine(neighbour, &[lines.step as f64], lines.starts)?;
        let graph = &mut builder.graph;
        let offset = graph.subtract(places, neighbour)?;
        let distance = graph.magnitude(offset)?;
        let nearness = graph.complement(distance)?;
        let (share, value) = (graph.apply(Function::Relu, nearness)?, graph.lookup(image, numbers, 1)?);
        graph.multiply(share, value)
    };
    let (first, second) = (part_from(first)?, part_from(second)?);
    builder.add(first, second)
}

#[cfg(test)]
mod tests {
    use ndarray::{Axis, array};

    use super::*;

    #[test]
    fn a_leaning_stroke_of_dark_ink_is_centred_and_stood_up() {
        // In 13 rows of 19 pixels, it runs from row 0 to row 8, and one column to the right in every second row.
        let mut image = Array2::from_elem((13, 19), 9.0);
        for row in 0..9 {
            image[[row, 1 + row / 2]] -= 1.0;
            image[[row, 1 + row.div_ceil(2)]] -= 1.0;
        }
        let images = image.flatten().insert_axis(Axis(0));
        let found = Upright::fit(images.view(), [13, 19]).of(images.view()).into_shape_with_order((13, 19)).unwrap();
        for (row, pixels) in found.rows().into_iter().enumerate() {
            let moment: f64 = pixels.iter().enumerate().map(|(column, value)| from_centre(column, 19) * value).sum();
            assert!((pixels.sum() - if (2..11).contains(&row) { -2.0 } else { 0.0 }).abs() < 1e-9, "{found}");
            // PIXEL_VARIANCE leaves 1/81 of the slant.
            assert!((moment / 2.0).abs() < 4.0 * 0.5 / 80.0, "{found}");
        }
    }

    #[test]
    fn blank_images_and_missing_pixels_stay_so() {
        let found = Upright { height: 2, width: 2, background: 1.0 }.of(array![
            [1.0, 1.0, 1.0, 1.0],
            [1.0, f64::NAN, 1.0, 1.0]
        ]
        .view());
        assert_eq!(format!("{found}"), "[[0, 0, 0, 0],\n [0, NaN, 0, 0]]");
    }
}

//! A matrix as coloured cells.

use ndarray::{Array2, s};
use plotters::element::BitMapElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};
use rayon::prelude::*;

use super::Colours;
use super::style::{Chart, Drawn, INK, text};

/// A matrix that fills a panel, with its first row at the bottom.
#[derive(Clone, Debug, PartialEq)]
pub struct Heatmap {
    /// The cells. If there are more than pixels, blocks of them are averaged.
    pub values: Array2<f64>,
    /// Their colours. Neighbouring panels with the same colours share one bar.
    pub colours: Colours,
    /// A point to ring, in the axes' units.
    pub marker: Option<(f64, f64)>,
    /// What is written in each cell.
    pub texts: Option<Array2<String>>,
}

impl Heatmap {
    /// With nothing drawn over it.
    pub fn new(values: Array2<f64>, colours: Colours) -> Self {
        Self { values, colours, marker: None, texts: None }
    }

    pub(super) fn draw(&self, chart: &mut Chart) -> Drawn {
        let cells = |pixel: usize, pixels: usize, count: usize| {
            let first = pixel * count / pixels;
            first..((pixel + 1) * count / pixels).max(first + 1)
        };
        paint(chart, |y, [width, height], line| {
            let band = self.values.slice(s![cells(y, height, self.values.nrows()), ..]);
            let sums = band.sum_axis(ndarray::Axis(0)).to_vec();
            for (x, pixel) in line.iter_mut().enumerate() {
                let block = &sums[cells(x, width, sums.len())];
                *pixel = self.colours.of(block.iter().sum::<f64>() / (block.len() * band.nrows()) as f64);
            }
        })?;
        if let Some(at) = self.marker {
            chart.draw_series([Circle::new(at, 9, WHITE.filled()), Circle::new(at, 6, INK.filled())])?;
        }
        let area = chart.plotting_area().strip_coord_spec();
        let ((width, height), (rows, columns)) = (area.dim_in_pixel(), self.values.dim());
        let middle = |cell: usize, count: usize, pixels: u32| ((2 * cell + 1) * pixels as usize / (2 * count)) as i32;
        for ((row, column), words) in self.texts.iter().flat_map(|texts| texts.indexed_iter()) {
            let ink = if self.values[[row, column]].abs() > 0.6 * self.colours.limit { &WHITE } else { &INK };
            let at = (middle(column, columns, width), middle(rows - 1 - row, rows, height));
            area.draw_text(words, &text(19, HPos::Center, VPos::Center).color(ink), at)?;
        }
        Ok(())
    }
}

/// Fills the plot. `fill` is given a line's number from the bottom, the plot's width and height, and the line.
pub(super) fn paint(chart: &Chart, fill: impl Fn(usize, [usize; 2], &mut [[u8; 3]]) + Sync) -> Drawn {
    let area = chart.plotting_area().strip_coord_spec();
    let (width, height) = area.dim_in_pixel();
    let size = [width as usize, height as usize];
    let mut pixels = vec![[0; 3]; size[0] * size[1]];
    pixels.par_chunks_mut(size[0]).rev().enumerate().for_each(|(y, line)| fill(y, size, line));
    let bitmap = BitMapElement::with_owned_buffer((0, 0), (width, height), pixels.into_flattened());
    area.draw(&bitmap.expect("the buffer has the area's size"))
}

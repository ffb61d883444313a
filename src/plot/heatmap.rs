//! A matrix as coloured cells.

use ndarray::{Array2, s};
use plotters::element::BitMapElement;
use plotters::prelude::*;
use rayon::prelude::*;

use super::{Chart, Colours, Drawn, INK};

/// A matrix that fills a panel, with its first row at the bottom.
#[derive(Clone, Debug, PartialEq)]
pub struct Heatmap {
    /// The cells. If there are more than pixels, blocks of them are averaged.
    pub values: Array2<f64>,
    /// Their colours. Neighbouring panels with the same colours share one bar.
    pub colours: Colours,
    /// A point to ring, in the axes' units.
    pub marker: Option<(f64, f64)>,
}

impl Heatmap {
    pub(super) fn draw(&self, chart: &mut Chart) -> Drawn {
        let area = chart.plotting_area().strip_coord_spec();
        let (width, height) = area.dim_in_pixel();
        let cells = |pixel: usize, pixels: u32, count: usize| {
            let first = pixel * count / pixels as usize;
            first..((pixel + 1) * count / pixels as usize).max(first + 1)
        };
        let mut pixels = vec![[0; 3]; (width * height) as usize];
        pixels.par_chunks_mut(width as usize).rev().enumerate().for_each(|(y, line)| {
            let band = self.values.slice(s![cells(y, height, self.values.nrows()), ..]);
            let sums = band.sum_axis(ndarray::Axis(0)).to_vec();
            for (x, pixel) in line.iter_mut().enumerate() {
                let block = &sums[cells(x, width, sums.len())];
                *pixel = self.colours.of(block.iter().sum::<f64>() / (block.len() * band.nrows()) as f64);
            }
        });
        let bitmap = BitMapElement::with_owned_buffer((0, 0), (width, height), pixels.into_flattened());
        area.draw(&bitmap.expect("the buffer has the area's size"))?;
        if let Some(at) = self.marker {
            chart.draw_series([Circle::new(at, 9, WHITE.filled()), Circle::new(at, 6, INK.filled())])?;
        }
        Ok(())
    }
}

//! A plane coloured by class, with a sample of points.

use ndarray::Array2;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

use super::heatmap::paint;
use super::style::{Chart, Drawn, class_colour, text};

/// Which class holds each place of a panel.
#[derive(Clone, Debug, PartialEq)]
pub struct Territories {
    /// Each cell's class, with the first row at the bottom.
    pub cells: Array2<usize>,
    /// The classes' names, which are written on their territories.
    pub names: Vec<String>,
    /// Points in the axes' units, each with its class.
    pub dots: Vec<((f64, f64), usize)>,
}

impl Territories {
    /// `mark` gives what stands for a name in the figure's key.
    pub(super) fn draw(&self, chart: &mut Chart, mark: impl Fn(&str) -> String) -> Drawn {
        let (rows, columns) = self.cells.dim();
        let colours: Vec<_> = (0..self.names.len()).map(|class| class_colour(class, self.names.len())).collect();
        let palette = |class: usize| colours.get(class).copied().unwrap_or(BLACK);
        paint(chart, |y, [width, height], line| {
            for (x, pixel) in line.iter_mut().enumerate() {
                let RGBColor(red, green, blue) = palette(self.cells[[y * rows / height, x * columns / width]]);
                *pixel = [red, green, blue].map(|channel| 255 - (255 - channel) / 3);
            }
        })?;
        let (across, up) = (chart.x_range(), chart.y_range());
        let inside = self.dots.iter().filter(|((x, y), _)| across.contains(x) && up.contains(y));
        chart.draw_series(inside.map(|&(at, class)| Circle::new(at, 2, palette(class).filled())))?;
        for (name, (row, column)) in
            self.names.iter().enumerate().filter_map(|(class, name)| Some((name, self.heart(class)?)))
        {
            let at = |range: &std::ops::Range<f64>, cell: usize, count: usize| {
                range.start + (range.end - range.start) * (cell as f64 + 0.5) / count as f64
            };
            let place = (at(&across, column, columns), at(&up, row, rows));
            chart.draw_series([Text::new(mark(name), place, text(34, HPos::Center, VPos::Center))])?;
        }
        Ok(())
    }

    /// The class's cell that lies deepest within its territory, if it has any.
    fn heart(&self, class: usize) -> Option<(usize, usize)> {
        // The side of the largest square of the class that ends at each cell.
        let mut sides = Array2::<usize>::zeros((self.cells.nrows() + 1, self.cells.ncols() + 1));
        for ((y, x), _) in self.cells.indexed_iter().filter(|(_, own)| **own == class) {
            sides[[y + 1, x + 1]] = 1 + sides[[y, x]].min(sides[[y + 1, x]]).min(sides[[y, x + 1]]);
        }
        let ((y, x), &side) = sides.indexed_iter().max_by_key(|(_, side)| **side)?;
        (side > 0).then(|| (y - side.div_ceil(2), x - side.div_ceil(2)))
    }
}

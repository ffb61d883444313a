//! Figures as PNG files: heatmaps and curves, with titles, axes and colour bars.

mod axis;
mod canvas;
mod colours;
mod curves;
mod figure;
mod heatmap;
mod key;
mod quantity;
mod style;
mod summary;
mod territories;

use std::io::{self, Write};

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

pub use self::axis::{Axis, Ticks, short};
use self::canvas::Canvas;
use self::colours::BAR_WIDTH;
pub use self::colours::Colours;
pub(crate) use self::colours::Shades;
pub use self::curves::{Curve, Stroke};
pub use self::figure::{Content, Figure, Panel};
pub use self::heatmap::Heatmap;
use self::key::Key;
pub use self::quantity::Quantity;
use self::style::{Area, Drawn, FONT, INK, text};
pub(crate) use self::summary::{figure, summary_lines};
pub use self::territories::Territories;
use crate::error::Result;

/// The pixels around a plot, and above the first row.
const LEFT: u32 = 105;
const RIGHT: u32 = 25;
const TOP: u32 = 50;
const BOTTOM: u32 = 75;
const HEADING: u32 = 85;

/// Draws a line of text around a point, in smaller type if it would be wider than `room`.
fn centred(area: &Area, line: &str, size: u32, room: u32, at: (u32, u32)) -> Drawn {
    let width = area.estimate_text_size(line, &text(size, HPos::Center, VPos::Center))?.0;
    area.draw_text(
        line,
        &text((size * room / width.max(room)).max(8), HPos::Center, VPos::Center),
        (at.0 as i32, at.1 as i32),
    )
}

impl Figure {
    /// Draws the figure and writes it as a PNG.
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let row_width = |row: &Vec<Panel>| {
            row.len() as u32 * (LEFT + self.size + RIGHT) + bars(row).flatten().count() as u32 * BAR_WIDTH
        };
        let width = self.rows.iter().map(row_width).max().unwrap_or(self.size);
        let key = Key::new(self, width);
        let height = HEADING + self.rows.len() as u32 * (TOP + self.size + BOTTOM) + key.height();
        let mut pixels = vec![255; (width * height * 3) as usize];
        self.draw(&Canvas(BitMapBackend::with_buffer(&mut pixels, (width, height))).into_drawing_area(), &key)
            .map_err(io::Error::other)?;
        let encoder = PngEncoder::new_with_quality(out, CompressionType::Fast, FilterType::Adaptive);
        match encoder.write_image(&pixels, width, height, ExtendedColorType::Rgb8) {
            Err(image::ImageError::IoError(error)) => Err(error.into()),
            written => Ok(written.map_err(io::Error::other)?),
        }
    }

    fn draw(&self, root: &Area, key: &Key) -> Drawn {
        let (width, height) = (root.dim_in_pixel().0, TOP + self.size + BOTTOM);
        centred(root, &self.title, 34, width - 30, (width / 2, 30))?;
        centred(root, &self.subtitle, 21, width - 30, (width / 2, 68))?;
        for (row, top) in self.rows.iter().zip((HEADING..).step_by(height as usize)) {
            let share = (width - bars(row).flatten().count() as u32 * BAR_WIDTH) / row.len().max(1) as u32;
            // Curves stretch to fill their row. Maps stay square.
            let share = if row.iter().all(|panel| matches!(panel.content, Content::Curves(_))) {
                share
            } else {
                LEFT + self.size + RIGHT
            };
            let mut left = 0;
            for (panel, bar) in row.iter().zip(bars(row)) {
                panel.draw(&root.clone().shrink((left, top), (share, height)), key)?;
                left += share;
                if let Some(colours) = bar {
                    colours.draw_bar(
                        &root.clone().shrink((left, top), (BAR_WIDTH, height)),
                        TOP as i32,
                        (TOP + self.size) as i32 - 1,
                    )?;
                    left += BAR_WIDTH;
                }
            }
        }
        key.draw(root, HEADING + self.rows.len() as u32 * height)
    }
}

/// The colour bar after each panel of a row, if it has one.
fn bars(row: &[Panel]) -> impl Iterator<Item = Option<&Colours>> {
    let colours = |index: usize| match &row.get(index)?.content {
        Content::Heatmap(heatmap) => Some(&heatmap.colours),
        _ => None,
    };
    (0..row.len()).map(move |index| colours(index).filter(|&own| Some(own) != colours(index + 1)))
}

impl Panel {
    fn draw(&self, area: &Area, key: &Key) -> Drawn {
        let plot_width = area.dim_in_pixel().0 - LEFT - RIGHT;
        centred(area, &self.title, 25, plot_width + 2 * RIGHT, (LEFT + plot_width / 2, TOP / 2 + 4))?;
        let mut builder = ChartBuilder::on(area);
        builder
            .margin_top(TOP)
            .margin_right(RIGHT)
            .margin_left(12)
            .y_label_area_size(LEFT - 12)
            .x_label_area_size(BOTTOM - 10)
            .margin_bottom(10);
        let mut chart = builder.build_cartesian_2d(key.marked(&self.x), key.marked(&self.y))?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.x.label).y_desc(&self.y.label).x_labels(8).y_labels(8).max_light_lines(0);
        mesh.label_style((FONT, 19))
            .axis_desc_style((FONT, 22))
            .axis_style(INK)
            .bold_line_style(INK.mix(0.1))
            .draw()?;
        match &self.content {
            Content::Heatmap(heatmap) => heatmap.draw(&mut chart),
            Content::Territories(territories) => territories.draw(&mut chart, |name| key.mark(name)),
            Content::Curves(curves) => curves::draw(curves, &mut chart),
        }
    }
}

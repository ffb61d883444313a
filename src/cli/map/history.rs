//! How a map changes over a run's checkpoints.

use std::iter::zip;

use super::answers::Named;
use crate::Result;
use crate::cli::options::checkpoints::Checkpoint;
use crate::cli::output::folder::Folder;
use crate::cli::output::pictures::{curves_panel, gallery};
use crate::cli::output::report::{grouped, say};
use crate::plot::{Axis, Curve, Figure, Panel, Stroke, short};

/// The most maps in one picture. Of more checkpoints, evenly spaced ones are drawn.
const DRAWN: usize = 12;

/// Two figures for each checkpoint. One that a map does not have is NaN. Of a single checkpoint it shows nothing.
pub(super) struct History<'a> {
    pub checkpoints: &'a [Checkpoint],
    pub figures: Vec<[Named; 2]>,
}

impl History<'_> {
    pub fn write_curves(&self, points: usize, folder: &mut Folder) -> Result<()> {
        let steps = || self.checkpoints.iter().map(|checkpoint| checkpoint.step as f64);
        let panel = |which: usize| {
            let points = Vec::from_iter(zip(steps(), &self.figures).map(|(step, own)| (step, own[which].1)));
            let has_values = points.iter().any(|(_, value)| !value.is_nan());
            let curves =
                vec![Curve::new("", Stroke::Solid(0), points.clone()), Curve::new("", Stroke::Dots(0), points)];
            let (x, name) = (Axis::around("training step", steps()), self.figures[0][which].0);
            (which == 0 || has_values).then(|| curves_panel("", x, name, false, curves))
        };
        let figure = Figure {
            title: "Over the course of training".into(),
            subtitle: format!("{} checkpoints, each at the same {points} points", self.checkpoints.len()),
            rows: vec![(0..2).filter_map(panel).collect()],
            size: 560,
        };
        if self.checkpoints.len() > 1 { folder.write("training.png", |out| figure.write(out)) } else { Ok(()) }
    }

    /// `drawings` are the checkpoints' own pictures.
    pub fn write_maps(&self, drawings: &[Figure], folder: &mut Folder) -> Result<()> {
        let (count, shown) = (self.checkpoints.len(), self.checkpoints.len().min(DRAWN));
        if count == 1 {
            return Ok(());
        }
        let map = |index: usize| {
            let (step, (name, value)) = (grouped(self.checkpoints[index].step), self.figures[index][0]);
            let own = drawings[index].rows[0].last().expect("a map has a panel");
            Panel { title: format!("step {step}: {name} {}", short(value)), ..own.clone() }
        };
        let figure = gallery(
            &format!("{} at each checkpoint", drawings[0].title),
            "All on one scale, with the points in the same places",
            (0..shown).map(|place| map(place * (count - 1) / (shown - 1))).collect(),
        );
        folder.write("checkpoints.png", |out| figure.write(out))
    }

    pub fn print(&self) -> Result<()> {
        if self.checkpoints.len() > 1 {
            say!("\n{:>14} {:>13} {:>15}  model", "step", self.figures[0][0].0, self.figures[0][1].0)?;
            for (checkpoint, figures) in zip(self.checkpoints, &self.figures) {
                let [first, second] =
                    figures.map(|(_, value)| if value.is_nan() { String::new() } else { short(value) });
                say!("{:>14} {first:>13} {second:>15}  {}", grouped(checkpoint.step), checkpoint.path.display())?;
            }
        }
        Ok(())
    }
}

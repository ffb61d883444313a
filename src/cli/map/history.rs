//! How a map changes over a run's checkpoints.

use crate::Result;
use crate::cli::options::checkpoints::Checkpoint;
use crate::cli::output::folder::Folder;
use crate::cli::output::map_report::MapReport;
use crate::cli::output::pictures::{curves_panel, gallery};
use crate::cli::output::report::{grouped, say};
use crate::plot::{Axis, Curve, Figure, Panel, Stroke, short};

/// The most maps in one picture. Of more checkpoints, evenly spaced ones are drawn.
const DRAWN: usize = 12;

pub(super) fn write(
    checkpoints: &[Checkpoint],
    reports: &[MapReport],
    drawings: &[Figure],
    folder: &mut Folder,
) -> Result<()> {
    let name = reports[0].map.headline().0;
    let steps = || checkpoints.iter().map(|checkpoint| checkpoint.step as f64);
    let panel = |name: &str, value: fn(&MapReport) -> Option<f64>| {
        let points =
            steps().zip(reports).map(|(step, report)| Some((step, value(report)?))).collect::<Option<Vec<_>>>()?;
        let curves = vec![Curve::new("", Stroke::Solid(0), points.clone()), Curve::new("", Stroke::Dots(0), points)];
        Some(curves_panel("", Axis::around("training step", steps()), name, false, curves))
    };
    let panels = [
        panel(name, |report| Some(report.map.headline().1)),
        panel("effective rank", |report| report.map.summary.effective_rank),
    ];
    let subtitle = format!("{} checkpoints, each at the same {} points", checkpoints.len(), reports[0].map.points);
    let figure = Figure {
        title: "Over the course of training".into(),
        subtitle,
        rows: vec![panels.into_iter().flatten().collect()],
        size: 560,
    };
    folder.write("training.png", |out| figure.write(out))?;

    let shown = checkpoints.len().min(DRAWN);
    let map = |index: usize| Panel {
        title: format!("step {}: {name} {}", grouped(checkpoints[index].step), short(reports[index].map.headline().1)),
        ..drawings[index].rows[0].last().expect("a map has a panel").clone()
    };
    let maps = (0..shown).map(|place| map(place * (checkpoints.len() - 1) / (shown - 1))).collect();
    let figure = gallery(
        &format!("{} at each checkpoint", drawings[0].title),
        "All on one scale, with the points in the same places",
        maps,
    );
    folder.write("checkpoints.png", |out| figure.write(out))
}

pub(super) fn print(checkpoints: &[Checkpoint], reports: &[MapReport]) -> Result<()> {
    if checkpoints.len() > 1 {
        say!("\n{:>14} {:>13} {:>15}  model", "step", reports[0].map.headline().0, "effective rank")?;
        for (checkpoint, report) in checkpoints.iter().zip(reports) {
            let (figure, rank) =
                (short(report.map.headline().1), report.map.summary.effective_rank.map(short).unwrap_or_default());
            say!("{:>14} {figure:>13} {rank:>15}  {}", grouped(checkpoint.step), checkpoint.path.display())?;
        }
    }
    Ok(())
}

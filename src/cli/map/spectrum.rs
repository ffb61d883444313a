//! What `map --spectrum` writes.

use std::iter::zip;

use super::layout::Subject;
use crate::cli::output::folder::Folder;
use crate::cli::output::pictures::{curves_panel, gallery, grid_axis, plane_panel};
use crate::formats::write_npy;
use crate::plot::{Axis, Curve, Figure, Quantity, Stroke, short};
use crate::{Eigenvectors, Grid, Matrix, Result};

/// The most eigenvectors that are drawn.
const DRAWN: usize = 12;

/// `norms` are the gradients' lengths. Returns the eigenvalues.
pub(super) fn write(subject: &Subject, found: Eigenvectors, norms: &[f64], folder: &mut Folder) -> Result<Vec<f64>> {
    let trace = norms.iter().map(|norm| norm * norm).sum();
    folder.write("spectrum.png", |out| eigenvalues(&found.values, trace, norms.len()).write(out))?;
    if let Some(grid) = subject.grid.filter(|_| !found.values.is_empty()) {
        folder.write("eigenvectors.png", |out| eigenvectors(subject, grid, &found, trace).write(out))?;
    }
    folder.write("eigenvectors.npy", |out| write_npy(out, &Matrix::F64(found.vectors)))?;
    Ok(found.values)
}

fn eigenvalues(values: &[f64], trace: f64, points: usize) -> Figure {
    let ranked = || (1..).map(f64::from).zip(values.iter().copied());
    let held = ranked().scan(0.0, |sum, (rank, value)| {
        *sum += value;
        Some((rank, 100.0 * *sum / trace))
    });
    let both = |points: Vec<_>| {
        vec![Curve::new("", Stroke::Solid(0), points.clone()), Curve::new("", Stroke::Dots(0), points)]
    };
    let x = Axis::linear("rank", 0.0..values.len() as f64 + 1.0);
    let mut panels = vec![
        curves_panel("Eigenvalues", x.clone(), "eigenvalue of K", true, both(ranked().collect())),
        curves_panel("Their running share", x, "share of the trace, %", false, both(held.collect())),
    ];
    panels[1].y.range = 0.0..101.0;
    let subtitle =
        format!("Over {points} points. Where a few hold most of the trace, training moves all points together");
    Figure { title: "The kernel's spectrum".into(), subtitle, rows: vec![panels], size: 560 }
}

fn eigenvectors(subject: &Subject, grid: &Grid, Eigenvectors { values, vectors }: &Eigenvectors, trace: f64) -> Figure {
    let panel = |(index, value): (usize, &f64)| {
        let title = format!("{}: {}% of the trace", index + 1, short(100.0 * value / trace));
        if grid.varied.len() == 2 {
            return plane_panel(title, Quantity::Eigenvector, grid, subject.names, |point| vectors[[point, index]]);
        }
        let curve = zip(subject.points.column(grid.varied[0].0), vectors.column(index)).map(|(&x, &y)| (x, y));
        let x = grid_axis(grid, 0, subject.names);
        let zero = Curve::new("", Stroke::Guide, [(x.range.start, 0.0), (x.range.end, 0.0)]);
        curves_panel(&title, x, "entry of the eigenvector", false, vec![zero, Curve::new("", Stroke::Solid(0), curve)])
    };
    let panels = values.iter().enumerate().take(DRAWN).map(panel).collect();
    gallery("The kernel's eigenvectors", "Gradient descent learns the first of these patterns fastest", panels)
}

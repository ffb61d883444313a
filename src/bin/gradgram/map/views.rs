//! What `map` writes beyond its picture and its summary.

use std::io::{self, Write};

use gradgram::formats::{check_room, write_npy_strip};
use gradgram::ndarray::Array2;
use gradgram::plot::{Axis, Curve, Figure, Stroke, short};
use gradgram::{Affected, Backend, Labels, Map, Measure, Result};

use super::job::{Drawn, Job, Layout};
use crate::folder::Folder;
use crate::pictures::{self, curves_panel};
use crate::report::{Clock, LayerReport, as_text};

/// The most classes that are averaged.
const MAX_CLASSES: usize = 200;

#[derive(clap::Args)]
pub struct Views {
    /// Also writes matrix.npy, with one row for each point trained at
    #[arg(long)]
    save_matrix: bool,
    /// Also writes top.csv: for each point, the K others that its training moves most
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..=1000))]
    top: Option<u16>,
    /// Also finds the kernel's K largest eigenvalues, and draws spectrum.png
    #[arg(long, value_name = "K", conflicts_with = "against", value_parser = clap::value_parser!(u16).range(1..=500))]
    pub spectrum: Option<u16>,
    /// Also finds each layer's share of the kernel, and draws layers.png
    #[arg(long)]
    layers: bool,
}

impl Views {
    /// Each file that an option adds, and whether that is given.
    pub(super) fn files(&self) -> [(&'static str, bool); 4] {
        [
            ("matrix.npy", self.save_matrix),
            ("top.csv", self.top.is_some()),
            ("spectrum.png", self.spectrum.is_some()),
            ("layers.png", self.layers),
        ]
    }

    /// Writes the views that keep the points' order, and returns the eigenvalues if they are wanted.
    pub(super) fn tables(
        &self,
        job: &Job,
        labels: Option<&Labels>,
        clock: &mut Clock,
        folder: &mut Folder,
    ) -> Result<Option<Vec<f64>>> {
        let labels = labels.filter(|labels| job.against.is_none() && labels.classes.len() <= MAX_CLASSES);
        if !self.save_matrix && self.top.is_none() && self.spectrum.is_none() && labels.is_none() {
            return Ok(None);
        }
        let ([rows, columns], matrix) =
            ([job.points, job.against.unwrap_or(job.points)].map(Array2::nrows), folder.join("matrix.npy"));
        let check =
            |bytes: f64| check_room(&matrix, f64::from(self.save_matrix) * bytes * rows as f64 * columns as f64);
        check(4.0)?;
        let map = clock.compute(job.engine, || job.whole())?;
        check(if map.ran().backend == Backend::Reference { 8.0 } else { 4.0 })?;
        if self.save_matrix {
            save_matrix(job, &map, clock, folder)?;
        }
        if let Some(count) = self.top {
            let tops = clock.compute(job.engine, || map.top(job.measure, count.into()))?;
            folder.write("top.csv", |out| write_top(out, &tops))?;
        }
        if let Some(labels) = labels {
            let means = clock.compute(job.engine, || map.class_averages(job.measure, labels))?;
            folder.write("classes.csv", |out| Ok(write_averages(out, labels, &means).map_err(io::Error::from)?))?;
            folder.write("classes.png", |out| pictures::classes(job.measure, labels, means).write(out))?;
        }
        let eigenvalues =
            self.spectrum.map(|count| clock.compute(job.engine, || map.spectrum(count.into()))).transpose()?;
        if let Some(values) = &eigenvalues {
            folder.write("spectrum.png", |out| spectrum(values, map.gradient_norms()).write(out))?;
        }
        Ok(eigenvalues)
    }

    /// Draws each layer's part of the kernel, if that is wanted.
    pub(super) fn layers(
        &self,
        job: &Job,
        layout: &Layout,
        clock: &mut Clock,
        folder: &mut Folder,
    ) -> Result<Vec<LayerReport>> {
        let (mut reports, mut panels) = (Vec::new(), Vec::new());
        for (name, selection) in if self.layers { job.selection.by_layer(job.network)? } else { Vec::new() } {
            let parameters = selection.parameter_count(job.network)?;
            let own = Job { selection, measure: Measure::Kernel, averaged: None, ..*job };
            let Drawn { survey, mut figure, .. } = clock.compute(job.engine, || own.draw(layout))?;
            let share = survey.points.iter().map(|point| point.gradient_norm.powi(2)).sum();
            reports.push(LayerReport { name, parameters, share, localization: survey.summary.localization });
            panels.push(figure.rows[0].remove(0));
        }
        let trace: f64 = reports.iter().map(|layer| layer.share).sum();
        for (layer, panel) in reports.iter_mut().zip(&mut panels) {
            layer.share /= trace;
            panel.title =
                format!("{}: {:.1}%, localization {}", layer.name, 100.0 * layer.share, short(layer.localization));
        }
        if !panels.is_empty() {
            let figure = pictures::gallery(
                "Each layer's part of the kernel",
                "The parts add up to the whole; the shares are of its trace",
                panels,
            );
            folder.write("layers.png", |out| figure.write(out))?;
        }
        Ok(reports)
    }
}

fn save_matrix(job: &Job, map: &Map, clock: &mut Clock, folder: &mut Folder) -> Result<()> {
    let (path, rows) = (folder.join("matrix.npy"), job.points.nrows());
    let (mut out, mut rows) = (folder.files.create(&path)?, Some(rows));
    let mut writing = Clock::start();
    clock.compute(job.engine, || {
        map.strips(job.measure, |strip| {
            writing
                .compute(job.engine, || write_npy_strip(&mut out, strip, rows.take()))
                .map_err(|error| error.in_file(&path))
        })
    })?;
    clock.discount(&writing);
    out.flush().map_err(|error| gradgram::Error::from(error).in_file(&path))
}

fn write_top(out: &mut dyn Write, tops: &[Vec<Affected>]) -> Result<()> {
    writeln!(out, "point,other,value,cosine")?;
    for (point, top) in tops.iter().enumerate() {
        top.iter()
            .try_for_each(|Affected { other, value, cosine }| writeln!(out, "{point},{other},{value:?},{cosine:?}"))?;
    }
    Ok(())
}

fn write_averages(out: &mut dyn Write, Labels { classes, .. }: &Labels, means: &Array2<f64>) -> csv::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    table.write_record(["trained_at", "felt_at", "mean"])?;
    for ((row, column), mean) in means.indexed_iter().filter(|(_, mean)| !mean.is_nan()) {
        table.write_record([as_text(&classes[row]), as_text(&classes[column]), format!("{mean:?}")])?;
    }
    Ok(table.flush()?)
}

fn spectrum(values: &[f64], norms: &[f64]) -> Figure {
    let trace: f64 = norms.iter().map(|norm| norm * norm).sum();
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
        format!("Over {} points. Where a few hold most of the trace, training moves all points together", norms.len());
    Figure { title: "The kernel's spectrum".into(), subtitle, rows: vec![panels], size: 560 }
}

//! What `map` writes beyond its picture and its summary.

use std::io::{self, Write};
use std::iter::zip;

use ndarray::Array2;

use super::layout::{Layout, Subject};
use crate::cli::output::clock::Clock;
use crate::cli::output::folder::{Folder, check_room};
use crate::cli::output::map_report::LayerReport;
use crate::cli::output::pictures;
use crate::cli::output::pictures::{PIXELS, curves_panel};
use crate::cli::output::report::as_text;
use crate::formats::write_npy_strip;
use crate::plot::{Axis, Curve, Figure, Stroke, short};
use crate::{Affected, Backend, Engine, Labels, Map, Matrix, Measure, Request, Result, Views};

/// The most classes that are averaged.
const MAX_CLASSES: usize = 200;

#[derive(clap::Args)]
pub struct ViewArgs {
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

impl ViewArgs {
    /// Each file that an option adds, and whether that is given.
    pub(super) fn files(&self) -> [(&'static str, bool); 4] {
        [
            ("matrix.npy", self.save_matrix),
            ("top.csv", self.top.is_some()),
            ("spectrum.png", self.spectrum.is_some()),
            ("layers.png", self.layers),
        ]
    }

    /// Takes all the views of the subject from one pass over its pairs, and writes those that are files of
    /// their own. Returns the views, and the eigenvalues if they are wanted.
    pub(super) fn take(
        &self,
        subject: &Subject,
        layout: &Layout,
        labels: Option<&Labels>,
        clock: &mut Clock,
        folder: &mut Folder,
    ) -> Result<(Views, Option<Vec<f64>>)> {
        let (engine, measure) = (subject.engine, subject.measure);
        let classes = labels.filter(|labels| subject.against.is_none() && labels.classes.len() <= MAX_CLASSES);
        let is_wanted = self.save_matrix || self.top.is_some() || self.spectrum.is_some();
        if layout.is_sampled() && !is_wanted {
            return Ok((clock.compute(engine, || layout.views(subject, PIXELS))?, None));
        }

        self.check_room(subject, folder, size_of::<f32>())?;
        let map = clock.compute(engine, || subject.map())?;
        let drawn = if layout.is_sampled() {
            Request { measure, ..Request::default() }
        } else {
            layout.request(measure, PIXELS)
        };
        let top = self.top.map(usize::from);
        let request = Request { top: top.filter(|&count| map.has_room_for_top(count)), classes, ..drawn };
        let mut views = if self.save_matrix {
            if map.ran().backend == Backend::Reference {
                self.check_room(subject, folder, size_of::<f64>())?;
            }
            save_matrix(engine, &map, &request, clock, folder)?
        } else {
            clock.compute(engine, || map.views(&request))?
        };
        if let Some(count) = top {
            folder.write("top.csv", |out| {
                writeln!(out, "point,other,value,cosine")?;
                let mut points = 0..;
                let mut write = |tops: Vec<Vec<Affected>>| {
                    zip(tops, &mut points).try_for_each(|(top, point)| write_top(out, point, &top))
                };
                match views.top.take() {
                    Some(tops) => write(tops),
                    None => map.top_by_strips(measure, count, write),
                }
            })?;
        }
        if let Some((labels, means)) = classes.zip(views.classes.take()) {
            folder.write("classes.csv", |out| Ok(write_averages(out, labels, &means).map_err(io::Error::from)?))?;
            folder.write("classes.png", |out| pictures::classes(measure, labels, means).write(out))?;
        }
        let eigenvalues =
            self.spectrum.map(|count| clock.compute(engine, || map.spectrum(count.into()))).transpose()?;
        if let Some(values) = &eigenvalues {
            folder.write("spectrum.png", |out| spectrum(values, map.gradient_norms()).write(out))?;
        }
        if layout.is_sampled() {
            // The sample's map needs the memory.
            drop(map);
            views = clock.compute(engine, || layout.views(subject, PIXELS))?;
        }
        Ok((views, eigenvalues))
    }

    /// Refuses a matrix that the disk has no room for, at so many bytes a value.
    fn check_room(&self, subject: &Subject, folder: &Folder, bytes: usize) -> Result<()> {
        let rows_of =
            |points: &Array2<f64>| (points.nrows() * subject.selection.rows_per_point(subject.network)) as f64;
        let values = rows_of(subject.points) * rows_of(subject.against.unwrap_or(subject.points));
        if self.save_matrix { check_room(&folder.join("matrix.npy"), values * bytes as f64) } else { Ok(()) }
    }

    /// Draws each layer's part of the kernel, if that is wanted.
    pub(super) fn layers(
        &self,
        subject: &Subject,
        layout: &Layout,
        clock: &mut Clock,
        folder: &mut Folder,
    ) -> Result<Vec<LayerReport>> {
        let (mut reports, mut panels) = (Vec::new(), Vec::new());
        for (name, selection) in if self.layers { subject.selection.by_layer(subject.network)? } else { Vec::new() } {
            let own = Subject { selection, measure: Measure::Kernel, ..*subject };
            let (views, mut figure) =
                clock.compute(subject.engine, || layout.survey(&own, pictures::GALLERY_PIXELS))?;
            let (report, survey) = views.report.zip(views.survey).expect("a report was asked for");
            let share = survey.points.iter().map(|point| point.gradient_norm.powi(2)).sum();
            let (parameters, localization) = (report.parameters, report.summary.localization);
            reports.push(LayerReport { name, parameters, share, localization });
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

/// Writes the matrix during the pass that gives the other views. The writing does not count as computation.
fn save_matrix(engine: &Engine, map: &Map, request: &Request, clock: &mut Clock, folder: &mut Folder) -> Result<Views> {
    let path = folder.join("matrix.npy");
    let (mut out, mut rows, mut writing) = (folder.files.create(&path)?, Some(map.dim().0), Clock::start());
    let write = |strip: &Matrix| {
        writing.compute(engine, || write_npy_strip(&mut out, strip, rows.take())).map_err(|error| error.in_file(&path))
    };
    let views = clock.compute(engine, || map.views_and_strips(request, write))?;
    clock.discount(&writing);
    out.flush().map_err(|error| crate::Error::from(error).in_file(&path))?;
    Ok(views)
}

fn write_top(out: &mut dyn Write, point: usize, top: &[Affected]) -> Result<()> {
    Ok(top
        .iter()
        .try_for_each(|Affected { other, value, cosine }| writeln!(out, "{point},{other},{value:?},{cosine:?}"))?)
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

//! What `map` writes beyond its picture and its summary.

use std::io::{self, Write};
use std::iter::zip;

use ndarray::Array2;

use super::layout::{Layout, Subject};
use super::spectrum;
use crate::cli::output::clock::Clock;
use crate::cli::output::folder::{Folder, check_room};
use crate::cli::output::map_report::LayerReport;
use crate::cli::output::pictures::{self, PIXELS};
use crate::cli::output::report::as_text;
use crate::formats::write_npy_strip;
use crate::page::{Page, PageOptions};
use crate::plot::short;
use crate::{Affected, Backend, Engine, Labels, Map, Matrix, Measure, Request, Result, Suspect, Views};

/// The most classes that are averaged.
const MAX_CLASSES: usize = 200;

#[derive(clap::Args)]
pub struct ViewArgs {
    /// Also writes map.html, a page for exploring the map. It holds some of the points
    #[arg(long)]
    html: bool,
    /// Also writes matrix.npy, with one row for each point trained at
    #[arg(long)]
    save_matrix: bool,
    /// Also writes top.csv: for each point, the K others that its training moves most
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..=1000))]
    top: Option<u16>,
    /// Also finds the kernel's K largest eigenvalues and their eigenvectors, and draws them
    #[arg(long, value_name = "K", conflicts_with = "against", value_parser = clap::value_parser!(u16).range(1..=500))]
    pub spectrum: Option<u16>,
    /// Also finds each layer's share of the kernel, and draws layers.png
    #[arg(long)]
    layers: bool,
}

impl ViewArgs {
    /// Each file that an option adds, and whether that is given.
    pub(super) fn files(&self) -> [(&'static str, bool); 7] {
        [
            ("map.html", self.html),
            ("matrix.npy", self.save_matrix),
            ("top.csv", self.top.is_some()),
            ("spectrum.png", self.spectrum.is_some()),
            ("eigenvectors.npy", self.spectrum.is_some()),
            ("eigenvectors.png", self.spectrum.is_some()),
            ("layers.png", self.layers),
        ]
    }

    pub(super) fn are_any_wanted(&self) -> bool {
        self.files().iter().any(|(_, is_wanted)| *is_wanted)
    }

    /// Takes all the views of the subject from one pass over its pairs, and writes those that are files of their own.
    /// Returns the views, and the eigenvalues if they are wanted. `model` names the subject.
    pub(super) fn take(
        &self,
        subject: &Subject,
        layout: &Layout,
        model: &str,
        clock: &mut Clock,
        folder: &mut Folder,
    ) -> Result<(Views, Option<Vec<f64>>)> {
        let Subject { engine, measure, labels, grid, names, image, .. } = *subject;
        let drawn = layout.request(measure, PIXELS);
        let (map, views, eigenvalues) = if layout.is_sampled() {
            // The picture is of other pairs. Their map needs the memory, so the subject's own is done with first.
            let is_wanted = self.save_matrix || self.top.is_some() || self.spectrum.is_some();
            let own =
                is_wanted.then(|| self.of_own_map(subject, Request { measure, ..Request::default() }, clock, folder));
            let eigenvalues = own.transpose()?.and_then(|(_, _, eigenvalues)| eigenvalues);
            let map = clock.compute(engine, || layout.map(subject))?;
            let views = clock.compute(engine, || map.views(&drawn))?;
            (map, views, eigenvalues)
        } else {
            self.of_own_map(subject, drawn, clock, folder)?
        };
        if self.html {
            let options = PageOptions { measure, subject: Some(model), labels, grid, input_names: names, image };
            let page = clock.compute(engine, || Page::of_views(&map, &views, &options))?;
            folder.write("map.html", |out| page.write(out))?;
        }
        Ok((views, eigenvalues))
    }

    /// `drawn` asks for what the picture needs of that map.
    fn of_own_map<'a>(
        &self,
        subject: &Subject<'a>,
        drawn: Request,
        clock: &mut Clock,
        folder: &mut Folder,
    ) -> Result<(Map<'a>, Views, Option<Vec<f64>>)> {
        let (engine, measure) = (subject.engine, subject.measure);
        let suspects = subject.labels.filter(|_| subject.against.is_none());
        let classes = suspects.filter(|labels| labels.classes.len() <= MAX_CLASSES);
        self.check_room(subject, folder, size_of::<f32>())?;
        let map = clock.compute(engine, || subject.map())?;
        let top = self.top.map(usize::from);
        let request = Request { top: top.filter(|&count| map.has_room_for_top(count)), classes, suspects, ..drawn };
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
        if let Some((labels, suspects)) = suspects.zip(views.suspects.as_ref()) {
            folder.write("suspects.csv", |out| Ok(write_suspects(out, labels, suspects).map_err(io::Error::from)?))?;
        }
        let found = self.spectrum.map(|count| clock.compute(engine, || map.eigenvectors(count.into()))).transpose()?;
        let eigenvalues =
            found.map(|found| spectrum::write(subject, found, map.gradient_norms(), folder)).transpose()?;
        Ok((map, views, eigenvalues))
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

fn write_suspects(out: &mut dyn Write, labels: &Labels, suspects: &[Suspect]) -> csv::Result<()> {
    let (mut table, names) =
        (csv::Writer::from_writer(out), Vec::from_iter(labels.classes.iter().map(|name| as_text(name))));
    table.write_record(["point", "label", "suggested", "score"])?;
    let mut ranked = Vec::from_iter(suspects.iter().enumerate());
    ranked.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
    for (point, Suspect { suggested, score }) in ranked {
        table.write_record([
            &point.to_string(),
            &names[labels.of_points[point]],
            &names[*suggested],
            &format!("{score:?}"),
        ])?;
    }
    Ok(table.flush()?)
}

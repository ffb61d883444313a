//! `gradgram map`.

mod history;
mod job;
mod views;

use std::path::PathBuf;

use gradgram::ndarray::Array2;
use gradgram::{Grid, Labels, Result};

use self::job::{Drawn, Job, Layout, Side};
use self::views::Views;
use crate::Common;
use crate::arguments::{NamedPoints, refuse};
use crate::checkpoints::{self, Checkpoint, CheckpointArgs};
use crate::folder::Folder;
use crate::pictures;
use crate::points::PointsArgs;
use crate::question::MeasureArgs;
use crate::report::{Clock, MapReport, list_files, write_points};

/// Draws where training at each point changes the network at the others
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram map --model critic.onnx --points states.csv --layers --spectrum 10 --out maps
  gradgram map --model dqn.zip --part q_net --grid 100 --output max --optimizer saved --out maps
  gradgram map --model run/*.pt --activation relu --points states.npy --out maps")]
pub struct Map {
    /// The folder for interference.png, summary.json and points.csv
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The points where training is felt, if they are not the points where it is done
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// One class for each point, by which the picture is ordered and averaged
    #[arg(long, value_name = "FILE", conflicts_with = "grid")]
    labels: Option<PathBuf>,
    /// The order of the picture's rows [default: label if there are labels, otherwise similar]
    #[arg(long, conflicts_with = "grid", requires_if("label", "labels"))]
    order: Option<Order>,
    #[command(flatten)]
    views: Views,
    #[command(flatten)]
    models: CheckpointArgs,
    #[command(flatten)]
    points: PointsArgs,
    #[command(flatten)]
    question: MeasureArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Order {
    /// Points with similar gradients side by side
    Similar,
    /// Class by class
    Label,
    /// As in the file
    File,
}

impl Map {
    pub fn run(self, common: Common) -> Result<()> {
        let (mut clock, optional, encoding) = (Clock::start(), self.optional_files(), self.points.table.encoding);
        let wanted = optional.iter().filter(|(_, is_wanted)| *is_wanted).map(|(name, _)| *name);
        let mut folder = Folder::new(&self.out, wanted.chain(["interference.png", "points.csv"]), &common.inputs)?;
        let checkpoints = self.models.load()?;
        let (last @ Checkpoint { path, model, .. }, earlier) = checkpoints.split_last().expect("there is a model");
        let (NamedPoints { values: points, names }, grid) = self.points.read(path, model)?;
        let repeats = self.question.repeats(model);
        let mut labels = self.labels.as_ref().map(|path| Labels::read(path, points.nrows(), encoding)).transpose()?;
        labels.iter_mut().for_each(|labels| {
            labels.of_points = labels.of_points.iter().flat_map(|&class| vec![class; repeats]).collect()
        });
        let points = self.question.repeated(model, points);
        let read = |against: &PathBuf| self.points.table.read(against, path, model, names.as_deref());
        let against = self.against.as_ref().map(read).transpose()?;
        let against = against.map(|against| self.question.repeated(model, against.values));
        let selection =
            self.question.read(model, points.nrows() + against.as_ref().map_or(0, Array2::nrows), encoding)?;

        let (engine, watching) = common.watched_engine()?;
        folder.probe()?;
        let stepped = |Checkpoint { path, model, .. }: &Checkpoint| self.question.stepped(&selection, path, model);
        let job = Job {
            engine: &engine,
            network: &model.network,
            names: model.input_names.as_deref(),
            points: &points,
            against: against.as_ref(),
            selection: stepped(last)?,
            measure: self.question.measure(),
            averaged: self.question.averaged(),
        };
        let eigenvalues = self.views.tables(&job, labels.as_ref(), &mut clock, &mut folder)?;
        let layout = clock.compute(&engine, || self.layout(&job, grid.filter(|_| repeats == 1), labels.as_ref()))?;
        let layers = self.views.layers(&job, &layout, &mut clock, &mut folder)?;

        let (mut reports, mut drawings) = (Vec::new(), Vec::new());
        for checkpoint in &checkpoints {
            let selection = if std::ptr::eq(checkpoint, last) { job.selection.clone() } else { stepped(checkpoint)? };
            let job = Job { network: &checkpoint.model.network, selection, ..job };
            let Drawn { survey, averages, ran, figure } = clock.compute(&engine, || job.draw(&layout))?;
            if std::ptr::eq(checkpoint, last) {
                folder.write("points.csv", |out| write_points(out, &survey.points))?;
                if let Some(others) = survey.against.as_ref().filter(|_| against.is_some()) {
                    folder.write("against.csv", |out| write_points(out, others))?;
                }
            }
            let parameters = job.selection.parameter_count(job.network)?;
            let report = MapReport::new(points.nrows(), parameters, ran, survey.summary, clock.seconds(&engine));
            reports.push(MapReport { against: survey.against.map(|others| others.len()), averages, ..report });
            drawings.push(figure);
        }
        drop(watching);

        if !earlier.is_empty() {
            history::write(&checkpoints, &reports, &drawings, &mut folder)?;
        }
        let (figure, report) = (&mut drawings[earlier.len()], &mut reports[earlier.len()]);
        figure.title = format!("{} in {}", figure.title, last.name());
        folder.write("interference.png", |out| figure.write(out))?;
        (report.eigenvalues, report.layers, report.seconds) = (eigenvalues, layers, clock.seconds(&engine));
        let optional: Vec<_> = optional.iter().map(|(name, _)| *name).collect();
        let paths = folder.commit("map", &optional, checkpoints::summary(&checkpoints, &reports))?;
        reports[earlier.len()].print()?;
        reports[earlier.len()].explain_spectrum(self.views.spectrum.map(usize::from));
        history::print(&checkpoints, &reports)?;
        list_files(&paths)
    }

    /// Each file that only some runs write, and whether this one may.
    fn optional_files(&self) -> Vec<(&'static str, bool)> {
        let (has_classes, has_history) = (self.labels.is_some() && self.against.is_none(), self.models.are_several());
        let own = [
            ("against.csv", self.against.is_some()),
            ("classes.csv", has_classes),
            ("classes.png", has_classes),
            ("training.png", has_history),
            ("checkpoints.png", has_history),
        ];
        own.into_iter().chain(self.views.files()).collect()
    }

    fn layout(&self, job: &Job, grid: Option<Grid>, labels: Option<&Labels>) -> Result<Layout> {
        let count = job.points.nrows();
        let by_file = |points: &Array2<f64>, first: usize| -> Result<Side> {
            let own = 0..points.nrows();
            if self.order == Some(Order::File) {
                return Ok((own.collect(), pictures::index_axis("in the file's order", points.nrows())));
            }
            let selection = job.selection.at(&own.map(|point| first + point).collect::<Vec<_>>());
            let order = job.engine.similarity_order(job.network, points, &selection)?;
            Ok((order, pictures::index_axis("ordered by similarity", points.nrows())))
        };
        let rows = match (grid, labels) {
            (Some(grid), _) if grid.varied.len() == 2 && job.selection.is_per_point() => {
                refuse!("over a plane, --output must be a number or max, and there can be no --targets")
            }
            (Some(grid), _) if grid.varied.len() == 2 => return Layout::plane(grid, job.against),
            (Some(grid), _) => ((0..count).collect(), pictures::grid_axis(&grid, 0, job.names)),
            (_, Some(labels)) if self.order.is_none_or(|order| order == Order::Label) => {
                let mut order: Vec<_> = (0..count).collect();
                order.sort_by_key(|&point| labels.of_points[point]);
                (order, pictures::class_axis(labels))
            }
            _ => by_file(job.points, 0)?,
        };
        let others = job.against.filter(|&against| against != job.points);
        let columns = others.map_or(Ok(rows.clone()), |against| by_file(against, count))?;
        Ok(Layout::Pairs([rows, columns]))
    }
}

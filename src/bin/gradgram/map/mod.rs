//! `gradgram map`.

mod history;
mod job;
mod views;

use std::path::PathBuf;

use gradgram::formats::Staged;
use gradgram::ndarray::Array2;
use gradgram::{Grid, Labels, Result};

use self::job::{Job, Layout, Side};
use self::views::Views;
use crate::Common;
use crate::arguments::refuse;
use crate::checkpoints::{self, Checkpoint, CheckpointArgs};
use crate::pictures;
use crate::points::PointsArgs;
use crate::question::MeasureArgs;
use crate::report::{Clock, MapReport, list_files, write_json, write_points};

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
        let mut clock = Clock::start();
        let checkpoints = self.models.load()?;
        let (last @ Checkpoint { path, model, .. }, earlier) = checkpoints.split_last().expect("there is a model");
        let (points, grid) = self.points.read(path, model)?;
        let repeats = self.question.repeats(model);
        let mut labels = self.labels.as_ref().map(|path| Labels::read(path, points.nrows())).transpose()?;
        labels.iter_mut().for_each(|labels| {
            labels.of_points = labels.of_points.iter().flat_map(|&class| vec![class; repeats]).collect()
        });
        let points = self.question.repeated(model, points);
        let against = self.against.as_ref().map(|against| self.points.table.read(against, path, model)).transpose()?;
        let against = against.map(|against| self.question.repeated(model, against));
        let selection = self.question.read(model, points.nrows() + against.as_ref().map_or(0, Array2::nrows))?;

        let ((engine, watching), mut files) = (common.watched_engine()?, Staged::default());
        // A folder that cannot be written is found out before the time is spent.
        Staged::default().create(&self.out.join("summary.json"))?;
        let stepped = |Checkpoint { path, model, .. }: &Checkpoint| self.question.stepped(&selection, path, model);
        let job = Job {
            engine: &engine,
            network: &model.network,
            names: model.input_names.as_deref(),
            points: &points,
            against: against.as_ref(),
            selection: stepped(last)?,
            measure: self.question.measure(),
        };
        let eigenvalues = self.views.tables(&job, labels.as_ref(), &mut clock, (&mut files, &self.out))?;
        let layout = clock.compute(&engine, || self.layout(&job, grid.filter(|_| repeats == 1), labels.as_ref()))?;
        let layers = self.views.layers(&job, &layout, &mut clock, (&mut files, &self.out))?;

        let (mut reports, mut drawings) = (Vec::new(), Vec::new());
        for checkpoint in &checkpoints {
            let selection = if std::ptr::eq(checkpoint, last) { job.selection.clone() } else { stepped(checkpoint)? };
            let job = Job { network: &checkpoint.model.network, selection, ..job };
            let (survey, ran, figure) = clock.compute(&engine, || job.draw(&layout))?;
            if std::ptr::eq(checkpoint, last) {
                files.write(&self.out.join("points.csv"), |out| write_points(out, &survey.points))?;
                if let Some(others) = survey.against.as_ref().filter(|_| against.is_some()) {
                    files.write(&self.out.join("against.csv"), |out| write_points(out, others))?;
                }
            }
            let parameters = job.selection.parameter_count(job.network)?;
            let report = MapReport::new(points.nrows(), parameters, ran, survey.summary, clock.seconds(&engine));
            reports.push(MapReport { against: survey.against.map(|others| others.len()), ..report });
            drawings.push(figure);
        }
        drop(watching);

        if !earlier.is_empty() {
            history::write(&checkpoints, &reports, &drawings, (&mut files, &self.out))?;
        }
        let (figure, report) = (&mut drawings[earlier.len()], &mut reports[earlier.len()]);
        figure.title = format!("{} in {}", figure.title, last.name());
        files.write(&self.out.join("interference.png"), |out| figure.write(out))?;
        (report.eigenvalues, report.layers, report.seconds) = (eigenvalues, layers, clock.seconds(&engine));
        files.write(&self.out.join("summary.json"), |out| {
            write_json(out, &checkpoints::summary(&checkpoints, &reports))
        })?;
        let paths = files.commit()?;
        reports[earlier.len()].print()?;
        history::print(&checkpoints, &reports)?;
        list_files(&paths)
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

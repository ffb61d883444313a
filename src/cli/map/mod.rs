//! `gradgram map`.

mod history;
mod layout;
mod views;

use std::path::PathBuf;

use ndarray::Array2;

use self::layout::{Layout, Side, Subject};
use self::views::ViewArgs;
use super::common::Common;
use super::options::arguments::NamedPoints;
use super::options::checkpoints;
use super::options::checkpoints::{Checkpoint, CheckpointArgs};
use super::options::points::PointsArgs;
use super::options::question::MeasureArgs;
use super::output::clock::Clock;
use super::output::folder::Folder;
use super::output::map_report::MapReport;
use super::output::pictures;
use super::output::report::{list_files, refuse, write_points};
use crate::{Grid, Labels, Result};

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
    views: ViewArgs,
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
        let labels = self.labels.as_ref().map(|path| Labels::read(path, points.nrows(), encoding)).transpose()?;
        let read = |against: &PathBuf| self.points.table.read(against, path, model, names.as_deref());
        let against = self.against.as_ref().map(read).transpose()?;
        let against = against.map(|against| against.values);
        let selection =
            self.question.read(model, points.nrows() + against.as_ref().map_or(0, Array2::nrows), encoding)?;

        let (engine, watching) = common.watched_engine()?;
        let engine = self.question.applied_to(engine)?;
        folder.probe()?;
        let stepped = |Checkpoint { path, model, .. }: &Checkpoint| self.question.stepped(&selection, path, model);
        let subject = Subject {
            engine: &engine,
            network: &model.network,
            names: model.input_names.as_deref(),
            points: &points,
            against: against.as_ref(),
            selection: stepped(last)?,
            measure: self.question.measure(&selection),
        };
        let mut layout = self.layout(&subject, grid, labels.as_ref())?;
        let (mut views, eigenvalues) = self.views.take(&subject, &layout, labels.as_ref(), &mut clock, &mut folder)?;
        layout.settle(&views);
        let figure = clock.compute(&engine, || layout.draw(&subject, &mut views))?;
        let (report, survey) = views.report.zip(views.survey).expect("a report was asked for");
        folder.write("points.csv", |out| write_points(out, &survey.points))?;
        if let Some(others) = survey.against.as_ref().filter(|_| against.is_some()) {
            folder.write("against.csv", |out| write_points(out, others))?;
        }
        let layers = self.views.layers(&subject, &layout, &mut clock, &mut folder)?;

        let (mut reports, mut drawings) = (Vec::new(), Vec::new());
        for checkpoint in earlier {
            let subject = Subject { network: &checkpoint.model.network, selection: stepped(checkpoint)?, ..subject };
            let (views, figure) = clock.compute(&engine, || layout.survey(&subject, pictures::GALLERY_PIXELS))?;
            reports.push(MapReport::new(views.report.expect("a report was asked for"), clock.seconds(&engine)));
            drawings.push(figure);
        }
        reports.push(MapReport { eigenvalues, layers, ..MapReport::new(report, clock.seconds(&engine)) });
        drawings.push(figure);
        drop(watching);

        if !earlier.is_empty() {
            history::write(&checkpoints, &reports, &drawings, &mut folder)?;
        }
        let (figure, report) = (&mut drawings[earlier.len()], &mut reports[earlier.len()]);
        figure.title = format!("{} in {}", figure.title, last.name());
        folder.write("interference.png", |out| figure.write(out))?;
        report.seconds = clock.seconds(&engine);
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

    fn layout(&self, subject: &Subject, grid: Option<Grid>, labels: Option<&Labels>) -> Result<Layout> {
        let rows_per_point = subject.selection.rows_per_point(subject.network);
        let count = subject.points.nrows() * rows_per_point;
        let unlabelled = |count: usize| match self.order {
            Some(Order::File) => Side::as_given(count, pictures::index_axis("in the file's order", count)),
            _ => Side::similar(count),
        };
        let rows = match (grid.filter(|_| rows_per_point == 1), labels) {
            (Some(grid), _) if grid.varied.len() == 2 && subject.selection.is_per_point() => {
                refuse!("over a plane, --output must be a number or max, and there can be no --targets")
            }
            (Some(grid), _) if grid.varied.len() == 2 => return Layout::plane(grid, subject.against),
            (Some(grid), _) => Side::as_given(count, pictures::grid_axis(&grid, 0, subject.names)),
            (_, Some(labels)) if self.order.is_none_or(|order| order == Order::Label) => {
                Side::by_class(&labels.of_rows(count, rows_per_point)?)
            }
            _ => unlabelled(count),
        };
        let columns = match subject.against {
            Some(against) if against != subject.points => unlabelled(against.nrows() * rows_per_point),
            _ => rows.clone(),
        };
        Ok(Layout::Pairs([rows, columns]))
    }
}

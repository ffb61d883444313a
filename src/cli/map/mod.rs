//! `gradgram map`.

mod answers;
mod history;
mod layout;
mod run;
mod spectrum;
mod views;

use std::path::PathBuf;

use self::answers::Answer;
use self::layout::{Layout, Side, Subject};
use self::run::Run;
use self::views::ViewArgs;
use super::common::Common;
use super::options::arguments::image;
use super::options::checkpoints::{Checkpoint, CheckpointArgs};
use super::options::points::PointsArgs;
use super::options::question::MeasureArgs;
use super::output::clock::Clock;
use super::output::folder::Folder;
use super::output::pictures;
use super::output::report::refuse;
use crate::page::Image;
use crate::{Labels, Result};

/// Draws where training at each point changes the network at the others
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram map --model critic.onnx --points states.csv --layers --spectrum 10 --out maps
  gradgram map --model dqn.zip --part q_net --grid 100 --output max --optimizer saved --out maps
  gradgram map --model run/*.pt --activation relu --points states.npy --out maps
  gradgram map --model digits.onnx --points images.npy --labels labels.txt --html --out maps
  gradgram map --model critic.onnx --points s.npy a.npy --against next_s.npy next_a.npy --paired --out td
  gradgram map --model net.onnx --points new.npy --against old.npy --targets new.txt old.txt --forecast --out shift")]
pub struct Map {
    /// The folder for interference.png, summary.json and points.csv
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The points where training is felt, if they are not the points where it is done
    #[arg(long, value_name = "FILE", num_args = 1..)]
    against: Vec<PathBuf>,
    /// The output at those points, where it is not that of --output
    #[arg(long, value_name = "K|max|FILE", requires = "against")]
    against_output: Option<PathBuf>,
    /// Compares row i only with row i of --against, in linear time. Writes pairs.csv and draws a histogram
    #[arg(long, requires = "against", conflicts_with_all = ["forecast", "labels", "order", "html", "save_matrix", "top", "layers"])]
    paired: bool,
    /// Writes forecast.csv: how a step on the points changes the loss at each point of --against. It takes linear
    /// time, and leaves out the map of all pairs unless another option asks for a view of that
    #[arg(long, requires_all = ["against", "targets"])]
    forecast: bool,
    /// The shape of points that are images, for the page's thumbnails [default: their shape in the file or the model]
    #[arg(long, value_name = "HxW|HxWx3|3xHxW", value_parser = image, requires = "html")]
    image: Option<Image>,
    /// One class for each point, by which the picture is ordered and averaged. Also writes suspects.csv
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
        let (clock, files, encoding) = (Clock::start(), self.files(), self.points.table.encoding);
        let wanted = files.iter().filter(|(_, is_wanted)| *is_wanted).map(|(name, _)| *name);
        let folder = Folder::new(&self.out, wanted, &common.inputs)?;
        let checkpoints = self.models.load()?;
        let Checkpoint { path, model, .. } = checkpoints.last().expect("there is a model");
        let (points, grid) = self.points.read(path, model)?;
        let read_labels = |path: &PathBuf| Labels::read(path, points.values.nrows(), encoding);
        let labels = self.labels.as_ref().map(read_labels).transpose()?;
        let read_against = || self.points.table.read(&self.against, path, model, points.names.as_deref());
        let against = (!self.against.is_empty()).then(read_against).transpose()?;
        let counts = Vec::from_iter([&points].into_iter().chain(&against).map(|set| set.values.nrows()));
        let selection = self.question.read(model, &counts, self.against_output.as_deref(), encoding)?;
        let image = self.image.or_else(|| match &model.input_shapes[..] {
            [(_, shape)] => Image::of_shape(shape).or(Image::of_shape(&points.shape)),
            _ => Image::of_shape(&points.shape),
        });
        image.map(|image| image.check(model.network.inputs())).transpose()?;

        let (engine, watching) = common.watched_engine()?;
        let engine = self.question.applied_to(engine)?;
        folder.probe()?;
        let grid = grid.filter(|_| selection.rows_per_point(&model.network) == 1);
        let run = Run {
            checkpoints: &checkpoints,
            subject_of: &|Checkpoint { path, model, .. }| {
                Ok(Subject {
                    engine: &engine,
                    network: &model.network,
                    names: model.input_names.as_deref().or(points.names.as_deref()),
                    points: &points.values,
                    against: against.as_ref().map(|against| &against.values),
                    grid: grid.as_ref(),
                    labels: labels.as_ref(),
                    image,
                    selection: self.question.stepped(&selection, path, model)?,
                    measure: self.question.measure(&selection),
                })
            },
            clock,
            folder,
            optional: files.iter().map(|(name, _)| *name).collect(),
            watching,
        };
        match (self.has_all_pairs(), self.paired) {
            (true, _) => run.all_pairs(&self.views, self.forecast, |subject| self.layout(subject)),
            (false, true) => run.answer(Answer::paired),
            (false, false) => run.answer(Answer::forecast),
        }
    }

    fn has_all_pairs(&self) -> bool {
        !(self.paired || self.forecast) || self.views.are_any_wanted() || self.labels.is_some() || self.order.is_some()
    }

    /// Each file but the summary, and whether this run may write it.
    fn files(&self) -> Vec<(&'static str, bool)> {
        let (has_against, has_pairs) = (!self.against.is_empty(), self.has_all_pairs());
        let (has_classes, has_history) = (self.labels.is_some() && !has_against, self.models.are_several());
        let own = [
            ("interference.png", has_pairs || self.paired),
            ("points.csv", has_pairs),
            ("against.csv", has_pairs && has_against),
            ("pairs.csv", self.paired),
            ("forecast.csv", self.forecast),
            ("forecast.png", self.forecast),
            ("classes.csv", has_classes),
            ("classes.png", has_classes),
            ("suspects.csv", has_classes),
            ("training.png", has_history),
            ("checkpoints.png", has_pairs && has_history),
        ];
        own.into_iter().chain(self.views.files()).collect()
    }

    fn layout(&self, subject: &Subject) -> Result<Layout> {
        let rows_per_point = subject.selection.rows_per_point(subject.network);
        let count = subject.points.nrows() * rows_per_point;
        let unlabelled = |count: usize| match self.order {
            Some(Order::File) => Side::as_given(count, pictures::index_axis("in the file's order", count)),
            _ => Side::similar(count),
        };
        let rows = match (subject.grid, subject.labels) {
            (Some(grid), _) if grid.varied.len() == 2 && subject.selection.is_per_point() => {
                refuse!("over a plane, --output must be a number or max, and there can be no --targets")
            }
            (Some(grid), _) if grid.varied.len() == 2 => return Layout::plane(grid.clone(), subject.against),
            (Some(grid), _) => Side::as_given(count, pictures::grid_axis(grid, 0, subject.names)),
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

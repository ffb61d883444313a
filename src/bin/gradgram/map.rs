//! `gradgram map`.

use std::path::PathBuf;

use gradgram::formats::{Staged, write_npy};
use gradgram::ndarray::{self, Array2, aview1};
use gradgram::plot::{Axis, Figure};
use gradgram::{
    Engine, Grid, Labels, MapOptions, Measure, Network, Outputs, PointSummary, Ran, Result, Selection, Survey,
};

use crate::Common;
use crate::arguments::{ModelArgs, PointsArgs, SelectionArgs, refuse};
use crate::pictures::{self, PIXELS};
use crate::report::{Clock, MapReport, list_files, note, write_json, write_points};

/// Draws where training at each point changes the network at the others
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram map --model critic.safetensors --activation relu --points states.csv --out maps
  gradgram map --model critic.safetensors --activation relu --grid 100 --range -1:1 --vary 0,2 --at 0,0,0,0 --out maps")]
pub struct Map {
    /// The folder for interference.png, summary.json and points.csv
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What the picture and the matrix show. The summary is always of interference
    #[arg(long, default_value = "interference")]
    measure: Measure,
    /// The points where training is felt, if they are not the points where it is done
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// One class for each point, by which the picture is ordered
    #[arg(long, value_name = "FILE", conflicts_with = "grid")]
    labels: Option<PathBuf>,
    /// The order of the picture's rows [default: label if there are labels, otherwise similar]
    #[arg(long, conflicts_with = "grid", requires_if("label", "labels"))]
    order: Option<Order>,
    /// Also writes matrix.npy, with one row for each point trained at
    #[arg(long)]
    save_matrix: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    points: PointsArgs,
    #[command(flatten)]
    selection: SelectionArgs,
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

/// A plane with more points than this on a side is compared with a coarser grid.
const WHOLE_PLANE: usize = 128;
const SAMPLE_SIDE: usize = 64;

struct Job<'a> {
    engine: &'a Engine,
    network: &'a Network,
    names: Option<&'a [String]>,
    points: &'a Array2<f64>,
    against: Option<&'a Array2<f64>>,
    selection: Selection,
    measure: Measure,
}

/// One side of a picture: the order of its points, and its axis.
type Side = (Vec<usize>, Axis);

impl Map {
    pub fn run(self, common: Common) -> Result<()> {
        let mut clock = Clock::start();
        let (engine, model) = (Engine::new(common.backend)?, self.model.load()?);
        let (points, grid) = self.points.read(&self.model.model, &model)?;
        let against =
            self.against.as_ref().map(|path| self.points.table.read(path, &self.model.model, &model)).transpose()?;
        let network = model.network;
        let labels = self.labels.as_ref().map(|path| Labels::read(path, points.nrows())).transpose()?;
        let selection = self.selection.read(&network, points.nrows() + against.as_ref().map_or(0, Array2::nrows))?;
        let job = Job {
            engine: &engine,
            network: &network,
            names: model.input_names.as_deref(),
            points: &points,
            against: against.as_ref(),
            selection,
            measure: self.measure,
        };

        let mut files = Staged::default();
        if self.save_matrix {
            let matrix = clock
                .compute(&engine, || job.map(job.points, job.against, job.selection.clone())?.matrix(job.measure))?;
            files.write(&self.out.join("matrix.npy"), |out| write_npy(out, &matrix))?;
        }
        let (survey, ran, mut figure) = clock.compute(&engine, || match &grid {
            Some(grid) if grid.varied.len() == 2 => job.plane(grid),
            _ => job.pairs(self.sides(&job, grid.as_ref(), labels.as_ref())?),
        })?;
        figure.title = format!("{} in {}", figure.title, self.model.model.file_name().unwrap_or_default().display());
        files.write(&self.out.join("interference.png"), |out| figure.write(out))?;
        files.write(&self.out.join("points.csv"), |out| write_points(out, &survey.points))?;
        if let Some(others) = survey.against.as_ref().filter(|_| against.is_some()) {
            files.write(&self.out.join("against.csv"), |out| write_points(out, others))?;
        }
        let report = MapReport {
            points: points.nrows(),
            against: survey.against.map(|others| others.len()),
            parameters: job.selection.parameter_count(&network)?,
            ran,
            summary: survey.summary,
            seconds: clock.seconds(&engine),
        };
        files.write(&self.out.join("summary.json"), |out| write_json(out, &report))?;
        let paths = files.commit()?;
        report.print()?;
        list_files(&paths)
    }

    /// The rows' side, then the columns'.
    fn sides(&self, job: &Job, grid: Option<&Grid>, labels: Option<&Labels>) -> Result<[Side; 2]> {
        let count = job.points.nrows();
        let by_file = |points: &Array2<f64>, first: usize| {
            let own = 0..points.nrows();
            if self.order == Some(Order::File) {
                return Ok((own.collect(), pictures::index_axis("in the file's order", points.nrows())));
            }
            let selection = job.selection.at(&own.map(|point| first + point).collect::<Vec<_>>());
            let order = job.engine.similarity_order(job.network, points, &selection);
            order.map(|order| (order, pictures::index_axis("ordered by similarity", points.nrows())))
        };
        let rows = match (grid, labels) {
            (Some(grid), _) => ((0..count).collect(), pictures::grid_axis(grid, 0, job.names)),
            (_, Some(labels)) if self.order.is_none_or(|order| order == Order::Label) => {
                let mut order: Vec<_> = (0..count).collect();
                order.sort_by_key(|&point| labels.of_points[point]);
                (order, pictures::class_axis(labels))
            }
            _ => by_file(job.points, 0)?,
        };
        let columns = job
            .against
            .filter(|&against| against != job.points)
            .map_or(Ok(rows.clone()), |against| by_file(against, count))?;
        Ok([rows, columns])
    }
}

impl Job<'_> {
    fn map<'a>(
        &'a self,
        points: &'a Array2<f64>,
        against: Option<&'a Array2<f64>>,
        selection: Selection,
    ) -> Result<gradgram::Map<'a>> {
        self.engine.map(self.network, points, &MapOptions { against: against.map(Into::into), selection })
    }

    /// Point against point. The survey is in the files' order.
    fn pairs(&self, [(rows, y), (columns, x)]: [Side; 2]) -> Result<(Survey, Ran, Figure)> {
        let points = self.points.select(ndarray::Axis(0), &rows);
        let against = self.against.map(|against| against.select(ndarray::Axis(0), &columns));
        let others = columns.iter().map(|point| rows.len() + point).filter(|_| against.is_some());
        let map = self.map(
            &points,
            against.as_ref(),
            self.selection.at(&rows.iter().copied().chain(others).collect::<Vec<_>>()),
        )?;
        let mut survey = map.survey_with_picture(self.measure, PIXELS)?;
        let restore = |ordered: &mut Vec<PointSummary>, order: &[usize]| {
            ordered.clone().into_iter().zip(order).for_each(|(summary, &point)| ordered[point] = summary);
        };
        restore(&mut survey.points, &rows);
        survey.against.iter_mut().for_each(|others| restore(others, &columns));
        let picture = survey.picture.take().unwrap_or_default();
        let figure = pictures::pairs(self.measure, picture, [y, x], [rows.len(), columns.len()], &survey.summary);
        Ok((survey, map.ran().clone(), figure))
    }

    /// One point's footprint over a plane, and what each place causes.
    fn plane(&self, grid: &Grid) -> Result<(Survey, Ran, Figure)> {
        if matches!(self.selection.outputs, Outputs::PerPoint(_)) {
            refuse!("over a plane, --output must be a number or max");
        }
        let side = if grid.count > WHOLE_PLANE { SAMPLE_SIDE } else { grid.count };
        let sample = Grid { count: side, ..grid.clone() }.points()?;
        let others = match self.against {
            Some(against) => format!("the {} points of --against", against.nrows()),
            None => format!("a {side} × {side} grid over the plane"),
        };
        if self.against.is_none() && side < grid.count {
            note(format_args!("each place is compared with {others}; `gradgram localization` takes all pairs"));
        }
        let map = self.map(self.points, Some(self.against.unwrap_or(&sample)), self.selection.clone())?;
        let (survey, ran) = (map.survey()?, map.ran().clone());
        // The footprint's map needs the memory.
        drop(map);
        let source = aview1(&grid.at).insert_axis(ndarray::Axis(0)).to_owned();
        let footprint = self.map(&source, Some(self.points), self.selection.clone())?.matrix(self.measure)?.into_f64();
        let figure = pictures::plane(self.measure, grid, self.names, &footprint, &survey, &others);
        Ok((survey, ran, figure))
    }
}

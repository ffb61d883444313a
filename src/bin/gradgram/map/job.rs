//! One network's map, and its picture.

use gradgram::ndarray::{self, Array2, aview1};
use gradgram::plot::{Axis, Figure, short};
use gradgram::{
    Averages, Engine, Grid, Map, MapOptions, Measure, Network, PointSummary, Ran, Result, Selection, Survey,
};

use crate::pictures::{self, PIXELS};
use crate::report::{headline, note};

/// A plane with more points than this on a side is compared with a coarser grid.
const WHOLE_PLANE: usize = 128;
const SAMPLE_SIDE: usize = 64;

pub(super) struct Job<'a> {
    pub engine: &'a Engine,
    pub network: &'a Network,
    pub names: Option<&'a [String]>,
    pub points: &'a Array2<f64>,
    pub against: Option<&'a Array2<f64>>,
    pub selection: Selection,
    pub measure: Measure,
    /// The measure whose means head the picture, in place of the localization.
    pub averaged: Option<Measure>,
}

pub(super) struct Drawn {
    /// In the files' order.
    pub survey: Survey,
    pub averages: Option<Averages>,
    pub ran: Ran,
    pub figure: Figure,
}

/// One side of a picture: the order of its points, and its axis.
pub(super) type Side = (Vec<usize>, Axis);

pub(super) enum Layout {
    /// Point against point: the rows' side, then the columns'.
    Pairs([Side; 2]),
    /// Over a plane, whose places are compared with `others`, as `described`.
    Plane { grid: Grid, others: Array2<f64>, described: String },
}

impl Layout {
    pub fn plane(grid: Grid, against: Option<&Array2<f64>>) -> Result<Self> {
        if let Some(against) = against {
            return Ok(Self::Plane {
                grid,
                others: against.clone(),
                described: format!("the {} points of --against", against.nrows()),
            });
        }
        let side = if grid.count > WHOLE_PLANE { SAMPLE_SIDE } else { grid.count };
        let described = format!("a {side} × {side} grid over the plane");
        if side < grid.count {
            note(format_args!("each place is compared with {described}; `gradgram localization` takes all pairs"));
        }
        Ok(Self::Plane { others: Grid { count: side, ..grid.clone() }.points()?, grid, described })
    }
}

impl Job<'_> {
    /// With the points in their files' order.
    pub fn whole(&self) -> Result<Map<'_>> {
        self.map(self.points, self.against, self.selection.clone())
    }

    fn map<'a>(
        &'a self,
        points: &'a Array2<f64>,
        against: Option<&'a Array2<f64>>,
        selection: Selection,
    ) -> Result<Map<'a>> {
        self.engine.map(self.network, points, &MapOptions { against: against.map(Into::into), selection })
    }

    pub fn draw(&self, layout: &Layout) -> Result<Drawn> {
        match layout {
            Layout::Pairs(sides) => self.pairs(sides),
            Layout::Plane { grid, others, described } => self.plane(grid, others, described),
        }
    }

    fn pairs(&self, [(rows, y), (columns, x)]: &[Side; 2]) -> Result<Drawn> {
        let points = self.points.select(ndarray::Axis(0), rows);
        let against = self.against.map(|against| against.select(ndarray::Axis(0), columns));
        let others = columns.iter().map(|point| rows.len() + point).filter(|_| against.is_some());
        let selection = self.selection.at(&rows.iter().copied().chain(others).collect::<Vec<_>>());
        let map = self.map(&points, against.as_ref(), selection)?;
        let mut survey = map.survey_with_picture(self.measure, PIXELS)?;
        let restore = |ordered: &mut Vec<PointSummary>, order: &[usize]| {
            ordered.clone().into_iter().zip(order).for_each(|(summary, &point)| ordered[point] = summary);
        };
        restore(&mut survey.points, rows);
        survey.against.iter_mut().for_each(|others| restore(others, columns));
        let picture = survey.picture.take().unwrap_or_default();
        let (averages, headline) = self.summed_up(&map, &survey)?;
        let figure =
            pictures::pairs(self.measure, picture, [y.clone(), x.clone()], [rows.len(), columns.len()], headline);
        Ok(Drawn { survey, averages, ran: map.ran().clone(), figure })
    }

    /// The means if they are wanted, and the words above the picture.
    fn summed_up(&self, map: &Map, survey: &Survey) -> Result<(Option<Averages>, String)> {
        let averages = self.averaged.map(|measure| map.averages(measure)).transpose()?;
        let (name, value) = headline(&survey.summary, averages);
        Ok((averages, format!("{name} {}", short(value))))
    }

    /// One point's footprint over a plane, and what each place causes.
    fn plane(&self, grid: &Grid, others: &Array2<f64>, described: &str) -> Result<Drawn> {
        let map = self.map(self.points, Some(others), self.selection.clone())?;
        let (survey, ran) = (map.survey()?, map.ran().clone());
        let (averages, headline) = self.summed_up(&map, &survey)?;
        // The footprint's map needs the memory.
        drop(map);
        let source = aview1(&grid.at).insert_axis(ndarray::Axis(0)).to_owned();
        let footprint = self.map(&source, Some(self.points), self.selection.clone())?.matrix(self.measure)?.into_f64();
        let figure = pictures::plane(self.measure, grid, self.names, &footprint, &survey, described, &headline);
        Ok(Drawn { survey, averages, ran, figure })
    }
}

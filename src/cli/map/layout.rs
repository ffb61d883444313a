//! How a map's picture is laid out, and the picture itself.

use ndarray::Array2;

use crate::cli::output::pictures;
use crate::cli::output::report::note;
use crate::page::Image;
use crate::plot::{Axis, Figure, figure};
use crate::{
    Engine, Grid, Labels, Map, MapOptions, Measure, Network, Order, Picture, Request, Result, Selection, Views,
};

/// One network's gradients at the command's points.
pub(super) struct Subject<'a> {
    pub engine: &'a Engine,
    pub network: &'a Network,
    /// Of the network's inputs.
    pub names: Option<&'a [String]>,
    pub points: &'a Array2<f64>,
    pub against: Option<&'a Array2<f64>>,
    /// The grid that the rows make up, if they do.
    pub grid: Option<&'a Grid>,
    pub labels: Option<&'a Labels>,
    pub image: Option<Image>,
    pub selection: Selection,
    pub measure: Measure,
}

impl<'a> Subject<'a> {
    pub fn options(&self) -> MapOptions<'a> {
        MapOptions { against: self.against.map(Into::into), selection: self.selection.clone() }
    }

    pub fn map(&self) -> Result<Map<'a>> {
        self.engine.map(self.network, self.points, &self.options())
    }
}

pub(super) enum Layout {
    /// Point against point: the rows' side, then the columns'.
    Pairs([Side; 2]),
    /// Over a plane. Each place is compared with the `coarser` grid's if there is one, as `described`.
    Plane { grid: Grid, coarser: Option<Array2<f64>>, described: String },
}

/// One side of a picture of pairs.
#[derive(Clone)]
pub(super) struct Side {
    /// `None` for an order by similarity, until the first map has found it.
    order: Option<Vec<usize>>,
    axis: Axis,
}

impl Side {
    pub fn similar(count: usize) -> Self {
        Self { order: None, axis: pictures::index_axis("ordered by similarity", count) }
    }

    pub fn as_given(count: usize, axis: Axis) -> Self {
        Self { order: Some((0..count).collect()), axis }
    }

    pub fn by_class(labels: &Labels) -> Self {
        Self { order: Some(labels.order()), axis: pictures::class_axis(labels) }
    }

    fn order(&self) -> Order<'_> {
        self.order.as_deref().map_or(Order::Similar, Order::Listed)
    }
}

impl Layout {
    pub fn plane(grid: Grid, against: Option<&Array2<f64>>) -> Result<Self> {
        if let Some(against) = against {
            return Ok(Self::Plane {
                grid,
                coarser: None,
                described: format!("the {} points of --against", against.nrows()),
            });
        }
        let coarser = grid.coarser();
        let described = format!("a {0} × {0} grid over the plane", coarser.as_ref().unwrap_or(&grid).count);
        if coarser.is_some() {
            note(format_args!("each place is compared with {described}; `gradgram localization` takes all pairs"));
        }
        Ok(Self::Plane { coarser: coarser.as_ref().map(Grid::points).transpose()?, grid, described })
    }

    /// Whether its picture comes from other pairs than the subject's own.
    pub fn is_sampled(&self) -> bool {
        matches!(self, Self::Plane { coarser: Some(_), .. })
    }

    /// The map that the picture and the summary are of.
    pub fn map<'a>(&'a self, subject: &Subject<'a>) -> Result<Map<'a>> {
        let against = if let Self::Plane { coarser: Some(others), .. } = self { Some(others) } else { subject.against };
        Subject { against, selection: subject.selection.clone(), ..*subject }.map()
    }

    /// The views that the picture and the summary need.
    pub fn request(&self, measure: Measure, pixels: usize) -> Request<'_> {
        let picture = match self {
            Self::Pairs([rows, columns]) => Some(Picture { pixels, rows: rows.order(), columns: columns.order() }),
            Self::Plane { .. } => None,
        };
        Request { measure, report: true, picture, ..Request::default() }
    }

    /// Keeps the points where these views put them, so that later pictures can be compared with theirs.
    pub fn settle(&mut self, views: &Views) {
        if let (Self::Pairs(sides), Some(orders)) = (self, &views.order) {
            sides.iter_mut().zip(orders).for_each(|(side, order)| side.order = Some(order.clone()));
        }
    }

    /// The picture, from the answer to [`request`](Self::request).
    pub fn draw(&self, subject: &Subject, views: &mut Views) -> Result<Figure> {
        let (report, survey) = views.report.as_ref().zip(views.survey.as_mut()).expect("a report was asked for");
        let (name, value) = report.headline();
        let source = if report.summary.sketch_error.is_some() { ", from a sketch" } else { "" };
        let (measure, headline) = (subject.measure, format!("{name} {}{source}", figure(value)));
        Ok(match self {
            Self::Pairs(sides) => {
                let (values, axes) = (survey.picture.take().unwrap_or_default(), sides.clone().map(|side| side.axis));
                pictures::pairs(
                    measure,
                    values,
                    axes,
                    [report.points, report.against.unwrap_or(report.points)],
                    headline,
                )
            }
            Self::Plane { grid, described, .. } => {
                let footprint = subject.engine.footprint(subject.network, grid, &subject.selection, measure)?;
                pictures::plane(measure, grid, subject.names, &footprint, survey, described, &headline)
            }
        })
    }

    /// A subject's views and picture, where nothing else is wanted of its map.
    pub fn survey(&self, subject: &Subject, pixels: usize) -> Result<(Views, Figure)> {
        let mut views = self.map(subject)?.views(&self.request(subject.measure, pixels))?;
        let figure = self.draw(subject, &mut views)?;
        Ok((views, figure))
    }
}

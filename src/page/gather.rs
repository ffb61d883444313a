//! From a map and its views to a page's contents.

use std::collections::BTreeSet;
use std::iter::zip;

use rayon::prelude::*;

use super::contents::{Blocks, Contents, Floats, Ordered, Plane, Point, Set, Ticks, data_url};
use super::options::PageOptions;
use super::sample;
use super::thumbnails::png;
use crate::engine::pairs::job::sides;
use crate::error::{Result, ensure};
use crate::interference::{Map, Survey, Suspect, Views};
use crate::plot::{Quantity, summary_lines};

/// The most inputs that are listed for a point.
const LISTED_INPUTS: usize = 12;

struct Gatherer<'g, 'm, 'a> {
    map: &'g Map<'m>,
    views: &'g Views,
    survey: &'g Survey,
    options: &'g PageOptions<'a>,
    /// For each set, the point at each position.
    orders: Vec<Vec<usize>>,
    /// The inputs that are listed.
    inputs: Vec<usize>,
}

pub(super) fn contents<'a>(map: &Map, views: &Views, options: &PageOptions<'a>) -> Result<Contents<'a>> {
    let (report, survey) = views.report.as_ref().zip(views.survey.as_ref()).expect("a report was asked for");
    let (width, measure, plane) = (map.network().inputs(), options.measure, options.plane());
    options.image.map(|image| image.check(width)).transpose()?;
    let placed = plane.map_or(map.dim().0, |grid| grid.count * grid.count);
    ensure!(placed == map.dim().0, "the plane has {placed} places, and the map has {} rows", map.dim().0);
    let orders = match &views.order {
        Some(orders) => orders[..if map.is_one_set() { 1 } else { 2 }].to_vec(),
        None => vec![(0..placed).collect()],
    };
    let inputs = match (options.grid, options.image) {
        (Some(_), _) => options.varied(),
        (None, Some(_)) => Vec::new(),
        (None, None) => (0..width.min(LISTED_INPUTS)).collect(),
    };
    let gatherer = Gatherer { map, views, survey, options, orders, inputs };

    let mut listed = BTreeSet::from_iter(sample::highest(survey.points.iter().map(|point| point.caused)));
    listed.extend(sample::highest(gatherer.suspects().iter().map(|suspect| suspect.score)));
    let (side, held) = match plane {
        Some(grid) => (sample::plane_side(grid.count), vec![sample::of_plane(grid.count, &listed)]),
        None => (0, sample::of_pairs(&gatherer.orders, &listed)),
    };
    let mut sets = Vec::from_iter(held.iter().enumerate().map(|(set, positions)| gatherer.set(set, positions)));
    gatherer.add_thumbnails(&mut sets);
    let is_sampled = plane.map_or(sets.iter().any(|set| set.points.len() < set.count), |grid| side < grid.count);

    let [rows, columns] = sides(&sets).map(|set| Vec::from_iter(set.points.iter().map(|point| point.point)));
    let mut cosines = map.cosines([0, sets.len() - 1], &rows, &columns)?;
    if sets.len() == 1 {
        cosines.diag_mut().fill(1.0);
    }
    let value = |((row, column), &cosine): ((usize, usize), &f32)| {
        f64::from(cosine) * sets[0].points[row].scales[0] * sides(&sets)[1].points[column].scales[1]
    };
    let colours = match &survey.picture {
        Some(picture) => Quantity::Pairs(measure).colours(picture.iter().copied()),
        None => Quantity::Pairs(measure).colours(cosines.indexed_iter().map(value)),
    };
    let first_column = |row: usize| if sets.len() == 1 { row } else { 0 };
    let cosines = cosines.rows().into_iter().enumerate().flat_map(|(row, own)| own.into_iter().skip(first_column(row)));

    let title = Quantity::Pairs(measure).title();
    Ok(Contents {
        title: options.subject.map_or(title.into(), |subject| format!("{title} in {subject}")),
        measure,
        colours: colours.shades(),
        summary: summary_lines(report),
        input_names: gatherer.inputs.iter().map(|&input| options.input_name(input)).collect(),
        is_sampled,
        cosines: Floats(cosines.copied().collect()),
        blocks: survey.picture.as_ref().filter(|_| is_sampled).map(|picture| Blocks {
            shape: picture.dim(),
            values: Floats(picture.iter().map(|&mean| mean as f32).collect()),
        }),
        plane: gatherer.plane(side, &sets[0]),
        sets,
    })
}

impl<'a> Gatherer<'_, '_, 'a> {
    /// They are numbered by point, and so are of no use where a point has several rows.
    fn suspects(&self) -> &[Suspect] {
        self.views.suspects.as_deref().filter(|_| self.map.rows_per_point() == 1).unwrap_or_default()
    }

    /// A class's number. The labels may be given for the points or for the rows.
    fn class(&self, set: usize, row: usize) -> Option<usize> {
        let of_points = &self.options.labels.filter(|_| set == 0)?.of_points;
        Some(of_points[row / (self.map.dim().0 / of_points.len())])
    }

    fn set(&self, set: usize, positions: &[usize]) -> Set<'a> {
        let (order, options, varied) = (&self.orders[set], self.options, self.options.varied());
        let figures = self.survey.against.as_ref().filter(|_| set > 0).unwrap_or(&self.survey.points);
        let name = |class: usize| options.labels.map(|labels| labels.classes[class].as_str());
        let point = |&position: &usize| {
            let point = order[position];
            let (inputs, suspect) = (self.map.inputs_of(set, point), self.suspects().get(point));
            Point {
                point,
                position,
                figures: figures[point],
                scales: options.measure.scale(figures[point].gradient_norm),
                label: self.class(set, point).and_then(name),
                suggested: suspect.and_then(|suspect| name(suspect.suggested)),
                score: suspect.map(|suspect| suspect.score),
                place: varied.iter().map(|&input| inputs[input]).collect(),
                inputs: self.inputs.iter().map(|&input| inputs[input]).collect(),
                thumbnail: None,
            }
        };
        let (kind, name) = match varied[..] {
            [input] if set == 0 => (Ticks::Line, options.input_name(input)),
            _ if self.class(set, 0).is_some() && order.is_sorted_by_key(|&point| self.class(set, point)) => {
                (Ticks::Label, "points by class".into())
            }
            _ if order.is_sorted() => (Ticks::Position, "points in their own order".into()),
            _ => (Ticks::Position, "points ordered by similarity".into()),
        };
        Set { count: order.len(), order: Ordered { kind, name }, points: positions.iter().map(point).collect() }
    }

    /// All are on one scale, from the least value among them to the greatest.
    fn add_thumbnails(&self, sets: &mut [Set]) {
        let Some(image) = self.options.image else { return };
        let members =
            sets.iter_mut().enumerate().flat_map(|(set, own)| own.points.iter_mut().map(move |point| (set, point)));
        let members = Vec::from_iter(members);
        let images: Vec<_> =
            members.par_iter().map(|(set, own)| image.shrunk(&self.map.inputs_of(*set, own.point))).collect();
        let values = || images.iter().flatten().copied();
        let range = values().fold(f64::MAX, f64::min)..values().fold(f64::MIN, f64::max);
        members
            .into_par_iter()
            .zip(&images)
            .for_each(|((_, point), own)| point.thumbnail = Some(data_url(&png(own, &range))));
    }

    /// The first `side` × `side` of the points held are the places that are drawn.
    fn plane(&self, side: usize, held: &Set) -> Option<Plane> {
        let (grid, varied) = (self.options.plane()?, self.options.varied());
        let distance = |&index: &usize| {
            let offsets = zip(&held.points[index].place, &grid.varied);
            offsets
                .map(|(own, (input, range))| ((own - grid.at[*input]) / (range.end - range.start)).powi(2))
                .sum::<f64>()
        };
        Some(Plane {
            count: grid.count,
            side,
            names: varied.into_iter().map(|input| self.options.input_name(input)).collect(),
            colours: Quantity::Caused.colours(self.survey.points.iter().map(|point| point.caused)).shades(),
            source: (0..side * side).min_by(|a, b| distance(a).total_cmp(&distance(b)))?,
        })
    }
}

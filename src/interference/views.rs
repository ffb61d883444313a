//! Several views of a map at once. They share one pass over the pairs.

use ndarray::Array2;
use rayon::prelude::*;

use super::answers::suspects::{Suspect, Vote};
use super::averages::Averages;
use super::classes::Classes;
use super::map::{Map, Strips};
use super::picture::{Order, Picture, Pixels};
use super::report::Report;
use super::summary::Survey;
use crate::device::keep::Keep;
use crate::engine::Measure;
use crate::engine::pairs::fold::Fold;
use crate::engine::pairs::job::sides;
use crate::engine::pairs::view::{Found, Neighbour, View};
use crate::error::Result;
use crate::labels::Labels;
use crate::matrix::Matrix;
use crate::ranges::pieces;

/// The fewest points whose lists are worth handing to another thread.
const POINTS_IN_A_TASK: usize = 512;

/// What one entry of a point's list takes on its way from a device to the caller.
const BYTES_PER_RANK: usize = 48;

/// Which views of a map are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Request<'a> {
    /// What the views show.
    pub measure: Measure,
    /// Whether to make a [`Report`] and a [`Survey`].
    pub report: bool,
    /// A picture, which comes within a [`Survey`].
    pub picture: Option<Picture<'a>>,
    /// For each point, so many others that its training moves most.
    pub top: Option<usize>,
    /// The measure's mean over each two of these classes.
    pub classes: Option<&'a Labels>,
    /// What each point's nearest others say of these labels.
    pub suspects: Option<&'a Labels>,
}

/// The views that a [`Request`] asked for. The others are `None`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Views {
    /// The map in a few numbers.
    pub report: Option<Report>,
    /// The summary, each point's figures, and the picture.
    pub survey: Option<Survey>,
    /// The point in each of the picture's rows, and in each of its columns.
    pub order: Option<[Vec<usize>; 2]>,
    /// As from [`Map::top`].
    pub top: Option<Vec<Vec<Affected>>>,
    /// As from [`Map::class_averages`].
    pub classes: Option<Array2<f64>>,
    /// As from [`Map::suspects`].
    pub suspects: Option<Vec<Suspect>>,
}

/// A point that training at another moves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affected {
    /// Its place among the points felt at.
    pub other: usize,
    /// The measure.
    pub value: f64,
    /// The cosine between the two gradients.
    pub cosine: f64,
}

impl Map<'_> {
    /// All the views that are asked for, from one pass over the pairs. It holds no large N × N array.
    pub fn views(&self, request: &Request) -> Result<Views> {
        self.gather(request, None)
    }

    /// The same, while the same pass hands over the matrix as [`strips`](Self::strips) does.
    pub fn views_and_strips(&self, request: &Request, mut take: impl FnMut(&Matrix) -> Result<()>) -> Result<Views> {
        self.gather(request, Some(&mut take))
    }

    /// The summary and each point's figures.
    pub fn survey(&self) -> Result<Survey> {
        let views = self.views(&Request { report: true, ..Request::default() })?;
        Ok(views.survey.expect("a report comes with a survey"))
    }

    /// A survey with a picture of the measure, at most `pixels` on a side.
    pub fn survey_with_picture(&self, measure: Measure, pixels: usize) -> Result<Survey> {
        let picture = Some(Picture { pixels, rows: Order::Given, columns: Order::Given });
        let views = self.views(&Request { measure, picture, ..Request::default() })?;
        Ok(views.survey.expect("a picture comes within a survey"))
    }

    /// For each point, up to `count` others that its training moves most, by the measure's size.
    pub fn top(&self, measure: Measure, count: usize) -> Result<Vec<Vec<Affected>>> {
        let views = self.views(&Request { measure, top: Some(count), ..Request::default() })?;
        Ok(views.top.expect("they were asked for"))
    }

    /// For each point, how far the 20 others with the most similar gradients disagree with its label.
    ///
    /// The gradients are the map's own if those are of the same outputs at every point, and otherwise the first output's.
    pub fn suspects(&self, labels: &Labels) -> Result<Vec<Suspect>> {
        let views = self.views(&Request { suspects: Some(labels), ..Request::default() })?;
        Ok(views.suspects.expect("they were asked for"))
    }

    fn gather(&self, request: &Request, take: Option<Strips>) -> Result<Views> {
        let &Request { measure, report, picture, top, classes, suspects } = request;
        top.map(|count| Keep::largest(count, true)).transpose()?;
        let (top, long_top) =
            if top.is_some_and(|count| self.has_room_for_top(count)) { (top, None) } else { (None, top) };
        let classes = classes.map(|labels| Classes::new(self, labels)).transpose()?;
        let vote = suspects.map(|labels| Vote::new(self, labels)).transpose()?;
        // An order by similarity has to be known before the pass, and is itself read from cosines.
        let cosines = match picture.filter(Picture::needs_similarity) {
            Some(_) => self.cosines_for_order(take.is_some())?,
            None => None,
        };
        let pixels = picture.map(|picture| Pixels::new(self, picture, cosines.as_ref())).transpose()?;
        let (has_survey, has_averages) = (report || picture.is_some(), report && measure != Measure::Interference);

        // The answers come back in the order in which they are asked for here.
        let mut wanted = Vec::new();
        wanted.extend(has_survey.then_some(View::Sums(Measure::Interference)));
        wanted.extend(pixels.as_ref().map(|pixels| pixels.view(measure)));
        wanted.extend(has_averages.then(|| Averages::views(self, measure)).into_iter().flatten());
        wanted.extend(top.map(|count| View::Top(measure, count)));
        wanted.extend(classes.as_ref().map(|classes| classes.view(measure)));
        wanted.extend(vote.as_ref().and_then(Vote::view));
        let found = self.pass(wanted, cosines, take.map(|take| (measure, take)))?;
        let mut found = found.iter();
        let mut next = || found.next().expect("each view has an answer");

        let mut views = Views::default();
        if has_survey {
            let mut survey = self.survey_of(next().sums());
            survey.picture = pixels.as_ref().map(|pixels| pixels.means(self, measure, next().totals())).transpose()?;
            let averages = has_averages.then(|| Averages::of(self, measure, next(), next()));
            views.report = report.then(|| Report::new(self, survey.summary.clone(), averages)).transpose()?;
            views.survey = Some(survey);
        }
        views.top = top.map(|_| self.affected(measure, 0, next().top()));
        if let Some(count) = long_top {
            let all = views.top.insert(Vec::new());
            self.top_by_strips(measure, count, |tops| {
                all.extend(tops);
                Ok(())
            })?;
        }
        views.classes = classes.map(|classes| classes.means(next().totals()));
        views.suspects = vote.map(|vote| vote.count(self, vote.view().map(|_| next().top()))).transpose()?;
        views.order = pixels.map(|pixels| pixels.order);
        Ok(views)
    }

    /// Whether every point's list of so many others can be held while the pairs are gone through.
    pub(crate) fn has_room_for_top(&self, count: usize) -> bool {
        self.dim().0 * count.min(self.dim().1) * BYTES_PER_RANK <= (self.pairs().limits().memory / 2).max(1 << 24)
    }

    /// Hands over the lists of [`top`](Self::top), for strip after strip of the points.
    pub(crate) fn top_by_strips(
        &self,
        measure: Measure,
        count: usize,
        mut take: impl FnMut(Vec<Vec<Affected>>) -> Result<()>,
    ) -> Result<()> {
        let views = [&View::Top(measure, count)];
        let mut fold = Fold::new(self.pairs().lengths(), &views)?;
        let height = (self.pairs().limits().memory / 8 / (count * BYTES_PER_RANK)).clamp(1, self.pairs().strip());
        for rows in pieces(0..self.dim().0, height) {
            fold.add(rows.start, &mut self.run(|pairs| pairs.rows(Measure::Cosine, rows.clone()))?);
            let Found::Top(tops) = &mut fold.found[0] else { unreachable!("the view was of another kind") };
            take(self.affected(measure, rows.start, &Vec::from_iter(tops[rows].iter_mut().map(std::mem::take))))?;
        }
        Ok(())
    }

    /// `tops` are those of the points from `first` on.
    fn affected(&self, measure: Measure, first: usize, tops: &[Vec<Neighbour>]) -> Vec<Vec<Affected>> {
        let [trained, felt] = sides(self.pairs().lengths());
        let of_point = |(top, &own): (&Vec<Neighbour>, &f64)| {
            let affected = |&Neighbour { point, cosine }: &Neighbour| Affected {
                other: point,
                value: measure.value(cosine, own, felt[point]),
                cosine,
            };
            if own > 0.0 { top.iter().map(affected).collect() } else { Vec::new() }
        };
        tops.par_iter().zip(&trained[first..]).with_min_len(POINTS_IN_A_TASK).map(of_point).collect()
    }
}

//! What the command prints of a map, and Python returns: its summary, with what it is a summary of.

use serde::Serialize;

use super::averages::Averages;
use super::map::Map;
use super::summary::Summary;
use crate::device::work::GpuWork;
use crate::engine::pairs::view::View;
use crate::engine::{Measure, Ran};
use crate::error::Result;

/// A map in a few numbers. Serialized, it is one flat object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The number of points trained at.
    pub points: usize,
    /// The number of points felt at, if those were given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<usize>,
    /// The number of parameters that count and are not frozen.
    pub parameters: usize,
    /// What did the work.
    #[serde(flatten)]
    pub ran: Ran,
    /// What the GPU has done for the map so far, if one did the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuWork>,
    /// Of the measure that was asked for, unless that is interference, which every summary describes.
    #[serde(flatten)]
    pub averages: Option<Averages>,
    /// The figures of interference.
    #[serde(flatten)]
    pub summary: Summary,
}

impl Report {
    pub(super) fn new(map: &Map, summary: Summary, averages: Option<Averages>) -> Result<Self> {
        let (points, columns) = map.dim();
        let parameters = map.selection.parameter_count(map.inputs.network())?;
        Ok(Self {
            points,
            against: map.inputs.against().map(|_| columns),
            parameters,
            ran: map.ran().clone(),
            gpu: map.pairs().gpu_work(),
            averages,
            summary,
        })
    }

    /// The one figure that sums the map up, and its name: the measure's mean if there is one, or else the localization.
    pub fn headline(&self) -> (&'static str, f64) {
        match self.averages {
            Some(Averages { measure: Measure::Kernel, mean, .. }) => ("mean kernel", mean),
            Some(Averages { measure: Measure::Cosine, mean, .. }) => ("mean cosine", mean),
            _ => ("localization", self.summary.localization),
        }
    }
}

impl Map<'_> {
    /// The summary without the mean of |I|. With many points and few parameters, it takes time linear in the points.
    pub fn summary(&self) -> Result<Summary> {
        let measure = Measure::Interference;
        let survey = match self.is_quicker_by_moments(measure) {
            true => self.survey_of(std::slice::from_ref(&*self.sums_by_moments(measure)?)),
            false => self.survey_of(self.pass(vec![View::Sums(measure)], None, None)?[0].sums()),
        };
        Ok(Summary { mean_abs_interference: None, ..survey.summary })
    }

    /// That summary, and the measure's averages. They take linear time too, or else share one pass.
    pub fn report(&self, measure: Measure) -> Result<Report> {
        let has_averages = measure != Measure::Interference;
        if has_averages && !self.is_quicker_by_moments(measure) {
            let mut views = vec![View::Sums(Measure::Interference)];
            views.extend(Averages::views(self, measure));
            self.pass(views, None, None)?;
        }
        Report::new(self, self.summary()?, has_averages.then(|| self.averages(measure)).transpose()?)
    }
}

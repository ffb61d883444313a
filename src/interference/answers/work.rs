//! What the answers in linear time have in common.

use std::sync::Arc;

use ndarray::Array2;
use serde::Serialize;

use crate::device::work::GpuWork;
use crate::engine::pairs::Measured;
use crate::engine::pairs::job::Linear;
use crate::engine::{Engine, Ran};
use crate::error::{Result, ensure, invalid};
use crate::interference::map::{Borrowed, MapOptions};
use crate::interference::sketch::Sketch;
use crate::network::{Network, Outputs};
use crate::points::Points;

/// What an answer is of, and what worked it out. The fields are those of a [`Report`](crate::Report) and its summary.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Work {
    pub points: usize,
    pub against: usize,
    pub parameters: usize,
    #[serde(flatten)]
    pub ran: Ran,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuWork>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sketch_error: Option<f64>,
}

/// A linear job's answer.
pub(super) struct Answer<'a> {
    pub measured: Measured<'a>,
    /// A row for each point felt at.
    pub rows: Array2<f64>,
    pub work: Work,
}

impl Engine {
    pub(super) fn linear<'a>(
        &self,
        linear: Linear,
        network: &'a Network,
        points: Points<'a>,
        MapOptions { against, selection }: &MapOptions<'a>,
    ) -> Result<Answer<'a>> {
        let against =
            against.ok_or_else(|| invalid!("this needs a second set of points, to compare the first against"))?;
        ensure!(
            selection.outputs != Outputs::Pairs,
            "this takes one gradient for each point, and so no pairs of outputs"
        );
        let inputs = Arc::new(Borrowed { network, points, against: Some(against) });
        self.retrying(|_| {
            let measured = self.measure(inputs.clone(), selection, Some(linear))?;
            let (pairs, trial) = (&measured.pairs, measured.trial.as_ref());
            let (rows, parameters) = (pairs.linear()?, selection.parameter_count(network)?);
            let work = Work {
                points: points.len(),
                against: against.len(),
                parameters,
                ran: measured.ran.clone(),
                gpu: pairs.gpu_work(),
                sketch_error: trial.map(|trial| Sketch { trial, lengths: pairs.lengths() }.error()),
            };
            Ok(Answer { measured, rows, work })
        })
    }
}

//! How a learner is set up.

use std::iter::zip;
use std::ops::Range;

use ndarray::Array2;

use super::anchors::{Anchors, Value};
use super::descent::{Descent, Domain, Localizing};
use super::least::LeastInterference;
use super::spread::FIRST_SCALE;
use super::units::{Unit, Units};
use super::{MAX_ANCHORS, Rule, State};
use crate::error::{Result, ensure, invalid};
use crate::network::Network;
use crate::points::Points;
use crate::pointwise::Pointwise;
use crate::setting::Setting::{InputRanges, ProtectedPoints};

/// The most protected points that become anchors.
const PROTECTED: usize = 1024;

/// The anchors that least interference keeps by default.
pub(super) const ANCHORS: usize = 2048;

/// A rule for learning from one sample at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Gradient descent on each sample's error
    Backprop,
    /// Backprop, and descent on the interference between random pairs of points (Eq. 11)
    Localizing,
    /// The correction that least disturbs the outputs where the stream has been
    #[default]
    LeastInterference,
}

/// How a learner is set up. The defaults need no tuning.
#[derive(Clone, Debug, PartialEq)]
pub struct LearnOptions {
    /// The rule.
    pub method: Method,
    /// Each input's bounds, if they are known.
    pub ranges: Vec<Range<f64>>,
    /// Points where locality matters. They supply the localizing rule's pairs, in place of
    /// `ranges`. Least interference keeps a trained network's outputs at up to 1,024 of them, well spread.
    pub protect: Option<Array2<f64>>,
    /// α, for backprop and the localizing rule. By default it is ½ / the greatest |g|² so far.
    pub rate: Option<f64>,
    /// ν, the localizing rule's weight on the error. Interference gets 1 − ν.
    pub nu: f64,
    /// The pairs that the localizing rule draws at each step.
    pub pairs: usize,
    /// Fixes those pairs.
    pub seed: u64,
    /// The most earlier samples that least interference keeps.
    pub anchors: usize,
    /// The cap on an anchor's count of samples. A higher one averages out more noise; a lower one follows a
    /// changing function sooner.
    pub memory: u32,
}

impl Default for LearnOptions {
    fn default() -> Self {
        Self {
            method: Method::default(),
            ranges: Vec::new(),
            protect: None,
            rate: None,
            nu: 0.97,
            pairs: 1,
            seed: 0,
            anchors: ANCHORS,
            memory: 200,
        }
    }
}

impl LearnOptions {
    /// A `trained` network's units are left as they are.
    pub(super) fn state(&self, network: &Network, trained: bool) -> Result<State> {
        let (inputs, outputs) = (network.inputs(), network.outputs());
        ensure!([0, inputs].contains(&self.ranges.len()), "there are {} ranges for {inputs} inputs", self.ranges.len());
        ensure!(
            self.ranges.iter().all(|range| (range.end - range.start).is_normal() && range.start < range.end),
            "each range must run upward"
        );
        self.protect.iter().try_for_each(|points| Points::from(points).check(inputs))?;
        let protected: Vec<_> = self.protect.iter().flat_map(|points| points.rows()).map(|row| row.to_vec()).collect();

        let follows = !trained && self.method == Method::LeastInterference;
        let unit = if follows { Unit::UNKNOWN } else { Unit::SAME };
        let mut units = Units::all(unit, inputs, outputs);
        let bounds = if self.ranges.is_empty() { bounding_box(&protected) } else { self.ranges.clone() };
        if !trained && !bounds.is_empty() {
            let spanning = |range| Some(Unit::spanning(range)).filter(|own| own.radius > 0.0).unwrap_or(unit);
            units.inputs = bounds.iter().map(spanning).collect();
        }

        let rule = match self.method {
            Method::LeastInterference => {
                // An untrained network has nothing to keep.
                let anchors = self.first_anchors(network, if trained { protected } else { Vec::new() })?;
                Rule::LeastInterference(LeastInterference::new(anchors, follows.then_some(bounds), FIRST_SCALE).into())
            }
            Method::Backprop | Method::Localizing => {
                ensure!(self.rate.is_none_or(|rate| rate > 0.0 && rate.is_finite()), "the rate must be above 0");
                let localizing =
                    (self.method == Method::Localizing).then(|| self.localizing(&units, &protected)).transpose()?;
                Rule::Descent(Descent { rate: self.rate, steepest: 0.0, localizing })
            }
        };
        Ok(State { units, rule, steps: 0 })
    }

    fn localizing(&self, units: &Units, protected: &[Vec<f64>]) -> Result<Localizing> {
        ensure!((0.0..=1.0).contains(&self.nu), "ν is {}, and must be from 0 to 1", self.nu);
        let inward = |(range, unit): (&Range<f64>, &Unit)| unit.inward(range.start)..unit.inward(range.end);
        let domain = match (protected, &self.ranges[..]) {
            ([], []) => {
                return Err(invalid!(
                    "the localizing rule must know where to draw its pairs; give {InputRanges} or {ProtectedPoints}"
                ));
            }
            ([], ranges) => Domain::Box(ranges.iter().zip(&units.inputs).map(inward).collect()),
            _ => Domain::Points(protected.iter().map(|x| units.point(x).collect()).collect()),
        };
        Ok(Localizing { nu: self.nu, pairs: self.pairs, domain, seed: self.seed })
    }

    fn first_anchors(&self, network: &Network, protected: Vec<Vec<f64>>) -> Result<Anchors> {
        let most = MAX_ANCHORS - PROTECTED;
        ensure!(
            (2..=most).contains(&self.anchors),
            "there are {} anchors; there may be from 2 to {most}",
            self.anchors
        );
        ensure!(self.memory > 0, "an anchor must stand for at least one sample");
        let (protected, mut pointwise) = (spread_out(protected, PROTECTED), Pointwise::new(network));
        let mut anchors =
            Anchors::new(network.inputs(), network.outputs(), protected.len() + self.anchors, self.memory.into());
        for x in &protected {
            let outputs = pointwise.forward(network, x).iter();
            let values = outputs.map(|&held| Value { target: held, held, spread: FIRST_SCALE });
            anchors.push(x, values, anchors.max_count, f64::INFINITY);
        }
        anchors.permanent = protected.len();
        Ok(anchors)
    }
}

fn bounding_box(points: &[Vec<f64>]) -> Vec<Range<f64>> {
    let range = |input: usize| {
        points.iter().fold(f64::MAX..f64::MIN, |range, x| range.start.min(x[input])..range.end.max(x[input]))
    };
    (0..points.first().map_or(0, Vec::len)).map(range).collect()
}

/// Up to `count` of the points, each in turn the farthest from those before it.
fn spread_out(points: Vec<Vec<f64>>, count: usize) -> Vec<Vec<f64>> {
    let scales: Vec<_> = bounding_box(&points).iter().map(|range| Unit::spanning(range).scale()).collect();
    let (mut gaps, mut chosen) = (vec![f64::INFINITY; points.len()], Vec::new());
    while let Some(next) = (0..points.len())
        .max_by(|&a, &b| gaps[a].total_cmp(&gaps[b]))
        .filter(|&next| gaps[next] > 0.0 && chosen.len() < count)
    {
        for (gap, x) in zip(&mut gaps, &points) {
            let ways = zip(zip(x, &points[next]), &scales).map(|((a, b), scale)| ((a - b) * scale).powi(2));
            *gap = gap.min(ways.sum());
        }
        chosen.push(points[next].clone());
    }
    chosen
}

//! Learning from a stream, one sample at a time.

mod anchors;
mod descent;
mod least;
mod options;
mod own_map;
#[cfg(feature = "formats")]
mod saved;
mod shift;
mod solver;
mod spread;
mod units;

use std::iter::zip;

use serde::Serialize;

use self::descent::{Descent, Domain};
use self::least::LeastInterference;
pub use self::options::{LearnOptions, Method};
#[cfg(feature = "formats")]
pub(crate) use self::saved::SavedState;
use self::units::Units;
use crate::error::{Result, ensure, invalid};
use crate::network::Network;
use crate::pointwise::Pointwise;

/// The most anchors, with the permanent ones.
const MAX_ANCHORS: usize = (1 << 20) + 1024;

/// All that a learner knows besides its weights. It is part of the model file format.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct State {
    units: Units,
    rule: Rule,
    steps: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    Descent(Descent),
    #[serde(rename = "anchored")]
    LeastInterference(Box<LeastInterference>),
}

enum Room {
    Descent(descent::Work),
    LeastInterference(Box<least::Work>),
}

/// A network that learns from a stream. Its memory is fixed, and an update allocates nothing.
///
/// ```
/// use gradgram::{Function, Init, LearnOptions, Learner, Network};
///
/// let network = Network::mlp(&Learner::sizes(1, 1), Function::Tanh, Init::FanIn, 0)?;
/// let mut learner = Learner::new(network, &LearnOptions::default())?;
/// for step in 0..1000 {
///     let x = f64::from(step) / 200.0; // one slow pass, never to return
///     learner.update(&[x], &[x.sin()])?;
/// }
/// assert!((learner.predict(&[1.0])?[0] - 1.0_f64.sin()).abs() < 0.05);
/// # Ok::<(), gradgram::Error>(())
/// ```
pub struct Learner {
    /// In its own units.
    pub(crate) network: Network,
    pub(crate) state: State,
    pointwise: Pointwise,
    room: Room,
    point: Vec<f64>,
    outputs: Vec<f64>,
    spreads: Vec<f64>,
}

impl Learner {
    /// The layers' sizes of a perceptron that suits so many inputs and outputs.
    pub fn sizes(inputs: usize, outputs: usize) -> [usize; 4] {
        let width = 16 * ((inputs as f64 + 4.0 * outputs as f64) / 8.0).sqrt().ceil().min(8.0) as usize;
        [inputs, width, width, outputs]
    }

    /// A learner that starts from nothing: the network's weights are only a random start. Least
    /// interference then fits its own units to the stream, whatever their scale and offset.
    pub fn new(network: Network, options: &LearnOptions) -> Result<Self> {
        let state = options.state(&network, false)?;
        Self::resume(network, state)
    }

    /// A learner that starts from what the network already computes, in the network's own units.
    pub fn from_trained(network: Network, options: &LearnOptions) -> Result<Self> {
        let state = options.state(&network, true)?;
        Self::resume(network, state)
    }

    pub(crate) fn resume(network: Network, mut state: State) -> Result<Self> {
        network.check()?;
        ensure!(state.fits(&network), "the learner's saved state does not fit its network");
        let room = match &mut state.rule {
            Rule::Descent(descent) => {
                let pairs = descent.localizing.as_ref().map_or(1, |rule| rule.pairs);
                ensure!((1..=100_000).contains(&pairs), "a step draws {pairs} pairs; the limits are 1 and 100000");
                Room::Descent(descent::Work::new(&network))
            }
            Rule::LeastInterference(least) => {
                least.anchors.reserve();
                Room::LeastInterference(Box::new(least::Work::new(&network, &least.anchors)?))
            }
        };
        let (point, outputs) = (vec![0.0; network.inputs()], vec![0.0; network.outputs()]);
        Ok(Self { pointwise: Pointwise::new(&network), network, state, room, point, spreads: outputs.clone(), outputs })
    }

    /// Learns that the outputs at `x` should be `y`, and returns what they were before. If every
    /// target is NaN, nothing is learned. After an error the learner is as it was.
    pub fn update(&mut self, x: &[f64], y: &[f64]) -> Result<&[f64]> {
        if y.len() == self.outputs.len() && y.iter().all(|target| target.is_nan()) {
            return self.predict(x);
        }
        check("input", x, self.point.len())?;
        check("target", y, self.outputs.len())?;
        self.forward(x);
        let State { units, rule, steps } = &mut self.state;
        match (rule, &mut self.room) {
            (Rule::Descent(descent), Room::Descent(work)) => {
                descent.update(&mut self.network, &mut self.pointwise, work, [&self.outputs, y], *steps)?;
            }
            (Rule::LeastInterference(least), Room::LeastInterference(work)) => {
                check("output", &self.outputs, y.len())?;
                least.update(self.network.parameters_mut(), units, work, [x, y, &self.outputs], *steps);
            }
            _ => unreachable!("the room is made for the rule"),
        }
        *steps = steps.saturating_add(1);
        Ok(&self.outputs)
    }

    /// The outputs at `x`.
    pub fn predict(&mut self, x: &[f64]) -> Result<&[f64]> {
        check("input", x, self.point.len())?;
        self.forward(x);
        Ok(&self.outputs)
    }

    /// The outputs at `x`, and their spreads: the standard deviations of the targets about them. A
    /// spread grows with the distance from where the stream has been.
    pub fn predict_with_spread(&mut self, x: &[f64]) -> Result<(&[f64], &[f64])> {
        self.predict(x)?;
        let (Rule::LeastInterference(least), Room::LeastInterference(work)) = (&self.state.rule, &mut self.room) else {
            return Err(invalid!("only least interference gives a spread; learn with that method"));
        };
        zip(&mut self.spreads, least.spreads(x, work)).for_each(|(out, spread)| *out = spread);
        Ok((&self.outputs, &self.spreads))
    }

    fn forward(&mut self, x: &[f64]) {
        let units = &self.state.units;
        zip(&mut self.point, units.point(x)).for_each(|(own, x)| *own = x);
        let outputs = zip(self.pointwise.forward(&self.network, &self.point), &units.outputs);
        zip(&mut self.outputs, outputs).for_each(|(out, (&value, unit))| *out = unit.outward(value));
    }

    /// The network as it now is, with any scaling built in, so that it takes and gives the user's units.
    pub fn network(&self) -> Result<Network> {
        let Units { inputs, outputs } = &self.state.units;
        if self.state.units.are_same() {
            return Ok(self.network.clone());
        }
        let before = inputs.iter().map(|unit| (-unit.centre, unit.scale())).unzip();
        self.network.scaled(before, outputs.iter().map(|unit| (unit.centre, unit.radius)).unzip())
    }

    /// The number of samples that it has learned from.
    pub fn steps(&self) -> u64 {
        self.state.steps
    }

    /// Its rule.
    pub fn method(&self) -> Method {
        match &self.state.rule {
            Rule::Descent(Descent { localizing: None, .. }) => Method::Backprop,
            Rule::Descent(_) => Method::Localizing,
            Rule::LeastInterference(_) => Method::LeastInterference,
        }
    }
}

fn check(what: &str, values: &[f64], count: usize) -> Result<()> {
    ensure!(values.len() == count, "there are {} {what}s, but the network has {count}", values.len());
    ensure!(
        values.iter().all(|value| value.abs() < 1e150),
        "the {what}s are {values:?}; each must be finite and below 1e150"
    );
    Ok(())
}

impl State {
    /// Whether every size agrees with the network's, which in a damaged file it may not.
    fn fits(&self, network: &Network) -> bool {
        let (inputs, outputs) = (network.inputs(), network.outputs());
        let rule = match &self.rule {
            Rule::Descent(descent) => descent.localizing.as_ref().is_none_or(|localizing| match &localizing.domain {
                Domain::Box(ranges) => ranges.len() == inputs,
                Domain::Points(points) => !points.is_empty() && points.iter().all(|point| point.len() == inputs),
            }),
            Rule::LeastInterference(least) => least.fits([inputs, outputs]) && least.anchors.capacity <= MAX_ANCHORS,
        };
        rule && self.units.sizes() == [inputs, outputs]
    }
}

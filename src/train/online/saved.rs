//! A learner's state as any release has saved it.

use std::iter::zip;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::anchors::{Anchors, Value};
use super::descent::Descent;
use super::least::LeastInterference;
use super::options::ANCHORS;
use super::spread::FIRST_SCALE;
use super::units::Units;
use super::{Rule, State};
use crate::error::{Result, ensure};
use crate::network::Network;
use crate::pointwise::Pointwise;

/// The errors were not saved. Too high a guess at them would decay weights that so few anchors cannot restore.
const SPREAD: f64 = 0.02;

/// The most anchors that version 1 allowed.
const FIRST_LIMIT: usize = 4096;

/// Its few anchors would be outnumbered by new ones. So more are put this share of the way from each
/// to its nearest neighbours: two for each input, up to the second figure, and up to the third in all.
const TOWARD: f64 = 0.3;
const NEIGHBOURS: usize = 8;
const ADDED: usize = 1024;

#[derive(Deserialize)]
pub(crate) struct SavedState {
    units: Units,
    rule: SavedRule,
    steps: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SavedRule {
    Descent(Descent),
    Anchored(Box<LeastInterference>),
    LeastInterference(FirstFormat),
}

impl SavedState {
    /// In today's form, for the network that was saved with it.
    pub fn into_state(self, network: &Network) -> Result<State> {
        let Self { units, rule, steps } = self;
        let rule = match rule {
            SavedRule::Descent(descent) => Rule::Descent(descent),
            SavedRule::Anchored(least) => Rule::LeastInterference(least),
            SavedRule::LeastInterference(first) => Rule::LeastInterference(first.upgrade(network, &units)?.into()),
        };
        Ok(State { units, rule, steps })
    }
}

/// Least interference in format version 1, where an anchor had an output but no target.
#[derive(Deserialize)]
struct FirstFormat {
    anchors: FirstAnchors,
    /// Present if the units followed the stream.
    origin: Option<IgnoredAny>,
    bounds: Vec<Range<f64>>,
}

/// The vectors go anchor by anchor. One that is not in use has a count of 0.
#[derive(Deserialize)]
struct FirstAnchors {
    permanent: usize,
    points: Vec<f64>,
    values: Vec<f64>,
    counts: Vec<f64>,
    max_count: f64,
}

impl FirstFormat {
    /// Each anchor's output becomes its target.
    fn upgrade(self, network: &Network, units: &Units) -> Result<LeastInterference> {
        let FirstAnchors { permanent, points, values, counts, max_count } = self.anchors;
        let sizes @ [inputs, outputs] = [network.inputs(), network.outputs()];
        ensure!(
            counts.len() <= FIRST_LIMIT
                && [points.len(), values.len()] == sizes.map(|size| size * counts.len())
                && units.sizes() == sizes,
            "the learner's saved state does not fit its network"
        );
        // Nothing says how well these were fitted, so they are as slow to be doubted as a stream's first samples.
        let known = |held| Value { target: held, held, spread: FIRST_SCALE };
        let mut anchors = Anchors::new(inputs, outputs, counts.len() + ANCHORS, max_count);
        let earlier = zip(zip(points.chunks(inputs), values.chunks(outputs)), &counts).enumerate();
        for (index, ((x, outputs), &count)) in earlier.filter(|(_, (_, count))| **count > 0.0) {
            anchors.push(x, outputs.iter().copied().map(known), count, f64::INFINITY);
            anchors.permanent += usize::from(index < permanent && self.origin.is_none());
        }

        network.check()?;
        let mut pointwise = Pointwise::new(network);
        for x in between(&mut anchors) {
            let own = pointwise.forward(network, &Vec::from_iter(units.point(&x)));
            if own.iter().all(|output| output.is_finite()) {
                let values = zip(own, &units.outputs).map(|(&output, unit)| known(unit.outward(output)));
                anchors.push(&x, values, 1.0, f64::INFINITY);
            }
        }
        Ok(LeastInterference::new(anchors, self.origin.map(|_| self.bounds), SPREAD))
    }
}

/// Places between neighbouring anchors.
fn between(anchors: &mut Anchors) -> Vec<Vec<f64>> {
    let (mut places, mut gaps) = (Vec::new(), Vec::new());
    let Some(most) = ADDED.checked_div(anchors.len()) else { return places };
    anchors.measure(|_| true, &mut gaps);
    for anchor in 0..anchors.len() {
        anchors.nearest(anchors.point(anchor), &mut gaps);
        let mut others = Vec::from_iter((0..anchors.len()).filter(|&other| other != anchor));
        others.sort_by(|&a, &b| gaps[a].total_cmp(&gaps[b]));
        for other in others.into_iter().take(most.min(NEIGHBOURS).min(2 * anchors.inputs.len())) {
            places.push(zip(anchors.point(anchor), anchors.point(other)).map(|(a, b)| a + TOWARD * (b - a)).collect());
        }
    }
    places
}

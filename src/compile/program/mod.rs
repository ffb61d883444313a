//! A graph, compiled to steps that either device can run.
//!
//! Steps read and write ranges of rows. What is the same for all points is worked out once, on the host, and goes
//! into the constants.

mod origin;
mod placement;
mod rows;
mod schedule;
mod writer;

use std::ops::Range;

use ndarray::{Array2, CowArray, Ix2, aview1};

use self::origin::{Recentred, recentre};
use self::placement::{place_outputs, place_values};
use self::schedule::{Schedule, schedule};
use self::writer::Writer;
use super::constants::{Constants, Contents};
use super::step::Step;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op};
use crate::points::Points;
use crate::pointwise::values_of;

/// Some rows of one of the caller's arrays, and the first of the rows that they must be put in.
#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub input: usize,
    pub rows: Range<usize>,
    pub to: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    graph: Graph,
    outputs: Vec<Value>,
    constants: Constants,
    /// What the host takes from each point before a device sees it, if anything.
    origin: Option<Vec<f64>>,
    pub loads: Vec<Load>,
    /// A level is some chains of steps, one after another. The chains do not depend on each other.
    pub levels: Vec<Vec<Step>>,
    /// The rows needed in all.
    pub rows: usize,
    /// The outputs lie end to end in this many first rows.
    pub results: usize,
    /// The rows that follow those, and hold only [fleeting](Step::is_fleeting) values.
    pub fleeting: usize,
    /// One point's cost, in multiply-adds' time.
    pub work: usize,
}

impl Program {
    pub fn new(graph: Graph, outputs: &[Value]) -> Result<Self> {
        match recentre(&graph, outputs)? {
            Some(Recentred { graph, outputs, origin }) => Self::compile(graph, &outputs, Some(origin)),
            None => Self::compile(graph, outputs, None),
        }
    }

    /// A program whose first input is another program's results, which the host does not see.
    pub fn on_results(graph: Graph, outputs: &[Value]) -> Result<Self> {
        Self::compile(graph, outputs, None)
    }

    fn compile(mut graph: Graph, outputs: &[Value], origin: Option<Vec<f64>>) -> Result<Self> {
        let (outputs, mut placed) = place_outputs(&mut graph, outputs)?;
        let results = outputs.iter().map(|&output| graph.width(output)).sum();
        let schedule = schedule(&graph, &outputs);
        let [fleeting, lasting] = place_values(&graph, &schedule, results, &mut placed);

        let (Schedule { levels, leaders, is_spread, is_fleeting, .. }, (constants, plans)) =
            (schedule, Default::default());
        let mut loads = Vec::new();
        for value in levels.iter().flatten() {
            if let Op::Input { index, range } = &graph.node(*value).op {
                loads.push(Load { input: *index, rows: range.clone(), to: placed[value].start });
            }
        }
        let mut writer = Writer { graph: &graph, placed, is_spread, is_fleeting, constants, plans };
        let write_level = |values: Vec<Value>| {
            let mut steps = Vec::new();
            values.into_iter().for_each(|value| writer.write(value, leaders[value.0] != value, &mut steps));
            steps
        };
        let levels = Vec::from_iter(levels.into_iter().map(write_level));
        let (mut constants, work) = (writer.constants, levels.iter().flatten().map(Step::cost).sum());
        constants.finish(&graph);
        Ok(Self {
            graph,
            outputs,
            constants,
            origin,
            loads,
            levels,
            rows: results + fleeting + lasting,
            results,
            fleeting,
            work,
        })
    }

    /// Points as the program takes them for its first input.
    pub fn narrowed<'p>(&self, points: Points<'p>) -> CowArray<'p, f32, Ix2> {
        let Some(origin) = &self.origin else { return points.to_f32() };
        let mut narrow = Array2::zeros(points.dim());
        let pairs = ndarray::Zip::from(&mut narrow).and_broadcast(aview1(origin));
        match points {
            Points::F32(view) => pairs.and(view).for_each(|out, at, &x| *out = (f64::from(x) - at) as f32),
            Points::F64(view) => pairs.and(view).for_each(|out, at, x| *out = (x - at) as f32),
        }
        narrow.into()
    }

    /// The same for one point, but still in f64.
    pub fn centred(&self, point: impl Iterator<Item = f64>) -> impl Iterator<Item = f64> {
        point.zip(self.origin.iter().flatten().chain(std::iter::repeat(&0.0))).map(|(x, at)| x - at)
    }

    /// The constants for these weights.
    pub fn constants(&self, parameters: &[f64]) -> Vec<f32> {
        let mut contents = self.contents();
        self.constants.fill(&self.graph, parameters, &mut contents, true);
        contents.numbers
    }

    /// Room for constants that are filled many times.
    pub fn contents(&self) -> Contents {
        self.constants.contents()
    }

    /// The constants for other weights, on the calling thread and with no allocation.
    pub fn refill<'a>(&self, contents: &'a mut Contents, parameters: &[f64]) -> &'a [f32] {
        self.constants.fill(&self.graph, parameters, contents, false);
        &contents.numbers
    }

    /// The rows of its inputs that it reads.
    pub fn loaded_rows(&self) -> usize {
        self.loads.iter().map(|load| load.rows.len()).sum()
    }

    pub fn constants_length(&self) -> usize {
        self.constants.length
    }

    /// The results for one point, in f64 on the host.
    pub fn exactly(&self, parameters: &[f64], inputs: &[&[f64]]) -> Vec<f64> {
        let point: Vec<_> = self.centred(inputs[0].iter().copied()).collect();
        values_of(&self.graph, &self.outputs, parameters, &[&[&point[..]], &inputs[1..]].concat())
    }
}

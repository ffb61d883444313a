//! A graph, compiled to steps that either device can run.
//!
//! Steps read and write ranges of rows. What is the same for all points is worked out once, on the host, and goes
//! into the constants.

mod origin;
mod rows;
mod schedule;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array2, CowArray, Ix2, aview1};

use self::origin::{Recentred, recentre};
use self::rows::Rows;
use self::schedule::{Schedule, schedule};
use self::writer::{Placement, Writer};
use super::backward::spans;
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
        let (outputs, placed) = place_outputs(&mut graph, outputs)?;
        let results = outputs.iter().map(|&output| graph.width(output)).sum();
        let Schedule { levels: schedule, leaders, mut last_use, is_spread, is_fleeting } = schedule(&graph, &outputs);
        let homes = homes(&graph, schedule.iter().flatten(), &placed);
        homes.iter().for_each(|(part, (whole, _))| last_use[whole.0] = last_use[whole.0].max(last_use[part.0]));

        let (constants, plans) = Default::default();
        let mut writer = Writer { graph: &graph, placed, is_spread, is_fleeting, constants, plans };
        let (mut rows, mut loads, mut levels) = (Rows::after(results), Vec::new(), Vec::new());
        let mut expiring = vec![Vec::new(); schedule.len()];
        for (level, values) in schedule.into_iter().enumerate() {
            let mut steps = Vec::new();
            for value in values.into_iter().filter(|value| !writer.is_spread[value.0]).collect::<Vec<_>>() {
                let (op, placed) = (&graph.node(value).op, &mut writer.placed);
                if let Op::Slice { input, range } = op {
                    let start = placed[input].start;
                    placed.insert(value, start + range.start..start + range.end);
                    continue;
                }
                let (mut home, mut offset) = (value, 0);
                while let Some((whole, start)) = homes.get(&home) {
                    (home, offset) = (*whole, offset + start);
                }
                let whole = placed.entry(home).or_insert_with(|| {
                    let taken = rows.take(graph.width(home));
                    expiring[last_use[home.0]].push(taken.clone());
                    taken
                });
                let start = whole.start + offset;
                placed.insert(value, start..start + graph.width(value));
                if let Op::Input { index, range } = op {
                    loads.push(Load { input: *index, rows: range.clone(), to: start });
                }
                writer.write(value, leaders[value.0] != value, &mut steps);
            }
            expiring[level].drain(..).for_each(|range| rows.give_back(range));
            levels.push(steps);
        }
        let (mut constants, work) = (writer.constants, levels.iter().flatten().map(Step::cost).sum());
        constants.finish(&graph);
        Ok(Self { graph, outputs, constants, origin, loads, levels, rows: rows.end, results, work })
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

    pub fn constants_length(&self) -> usize {
        self.constants.length
    }

    /// The results for one point, in f64 on the host.
    pub fn exactly(&self, parameters: &[f64], inputs: &[&[f64]]) -> Vec<f64> {
        let point: Vec<_> = self.centred(inputs[0].iter().copied()).collect();
        values_of(&self.graph, &self.outputs, parameters, &[&[&point[..]], &inputs[1..]].concat())
    }
}

/// Gives each output its rows. One that no step would write there is copied.
fn place_outputs(graph: &mut Graph, outputs: &[Value]) -> Result<(Vec<Value>, Placement)> {
    let ranges = spans(graph, outputs);
    let (mut written, mut placed) = (Vec::new(), Placement::new());
    for (mut output, range) in outputs.iter().copied().zip(ranges) {
        let node = graph.node(output);
        if !node.varies || matches!(node.op, Op::Slice { .. }) || placed.contains_key(&output) {
            output = graph.push(Op::Concat(vec![output]))?;
            graph.nodes[output.0].varies = true;
        }
        written.push(output);
        placed.insert(output, range);
    }
    Ok((written, placed))
}

/// The nodes that are computed straight into their place in a concatenation, with that and their offset in it.
fn homes<'a>(
    graph: &Graph,
    nodes: impl Iterator<Item = &'a Value>,
    placed: &Placement,
) -> BTreeMap<Value, (Value, usize)> {
    let mut homes = BTreeMap::new();
    for &whole in nodes {
        let Op::Concat(parts) = &graph.node(whole).op else { continue };
        for (&part, rows) in parts.iter().zip(spans(graph, parts)) {
            let node = graph.node(part);
            if node.varies && !matches!(node.op, Op::Slice { .. }) && !placed.contains_key(&part) {
                homes.entry(part).or_insert((whole, rows.start));
            }
        }
    }
    homes
}

//! A graph, compiled to steps that either device can run.
//!
//! A device holds values as rows: row r is one number for every point. Steps read and write ranges
//! of rows. What is the same for all points is worked out once, on the host, and goes into the constants.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use ndarray::{Array2, CowArray, Ix2, aview1};

use super::backward::spans;
use super::constants::{Constants, Contents};
use super::origin::{Recentred, recentre};
use super::schedule::{Schedule, schedule};
use crate::error::Result;
pub(crate) use crate::network::Function;
use crate::network::Value;
pub(crate) use crate::network::graph::Reduction;
use crate::network::graph::{Graph, Op};
use crate::points::Points;
use crate::pointwise::Tape;

/// Moving one number takes about as long as this many multiply-adds.
pub(crate) const MOVE: usize = 16;

/// Where an elementwise step finds an operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    /// The first row, or the first entry of the constants.
    pub start: usize,
    pub is_constant: bool,
    /// Whether that first row serves for all.
    pub repeated: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// `weights` is where the constants hold the layer, as [`Constants::dense`] lays it out.
    Dense {
        input: Range<usize>,
        weights: usize,
    },
    Apply {
        input: usize,
        function: Function,
        order: u8,
    },
    Add([Operand; 2]),
    Multiply([Operand; 2]),
    Copy(Operand),
    Reduce {
        input: Range<usize>,
        reduction: Reduction,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub out: Range<usize>,
    pub work: Work,
    /// Whether it goes on with the chain of the step before it. `schedule.rs` says what a chain is.
    pub follows: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    graph: Graph,
    outputs: Vec<Value>,
    constants: Constants,
    /// What the host takes from each point before a device sees it, if anything.
    origin: Option<Vec<f64>>,
    /// Each input that is used, by its index, and the rows that it must be put in.
    pub inputs: Vec<(usize, Range<usize>)>,
    /// A level is some chains of steps, one after another. The chains do not depend on each other.
    pub levels: Vec<Vec<Step>>,
    /// The rows needed in all.
    pub rows: usize,
    /// The outputs lie end to end in this many first rows.
    pub results: usize,
}

impl Program {
    pub fn new(graph: Graph, outputs: &[Value]) -> Result<Self> {
        match recentre(&graph, outputs)? {
            Some(Recentred { graph, outputs, origin }) => Self::compile(graph, &outputs, Some(origin)),
            None => Self::compile(graph, outputs, None),
        }
    }

    fn compile(mut graph: Graph, outputs: &[Value], origin: Option<Vec<f64>>) -> Result<Self> {
        let (outputs, mut placed) = place_outputs(&mut graph, outputs)?;
        let results = outputs.iter().map(|&output| graph.width(output)).sum();
        let Schedule { levels: schedule, leaders, mut last_use } = schedule(&graph, &outputs);
        let homes = homes(&graph, schedule.iter().flatten(), &placed);
        homes.iter().for_each(|(part, (whole, _))| last_use[whole.0] = last_use[whole.0].max(last_use[part.0]));

        let (mut constants, mut rows) = (Constants::default(), Rows { free: Vec::new(), end: results });
        let (mut inputs, mut levels) = (Vec::new(), Vec::new());
        let mut expiring = vec![Vec::new(); schedule.len()];
        for (level, values) in schedule.into_iter().enumerate() {
            let mut steps = Vec::new();
            for value in values {
                let op = &graph.node(value).op;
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
                let out = start..start + graph.width(value);
                placed.insert(value, out.clone());
                if let Op::Input { index, .. } = op {
                    inputs.push((*index, out.clone()));
                }
                let follows = leaders[value.0] != value;
                lower(&graph, value, out, &placed, &mut constants, |out, work| steps.push(Step { out, work, follows }));
            }
            expiring[level].drain(..).for_each(|range| rows.give_back(range));
            levels.push(steps);
        }
        Ok(Self { graph, outputs, constants, origin, inputs, levels, rows: rows.end, results })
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
        self.constants.contents(&self.graph)
    }

    /// The constants for other weights, on the calling thread and with no allocation.
    pub fn refill<'a>(&self, contents: &'a mut Contents, parameters: &[f64]) -> &'a [f32] {
        self.constants.fill(&self.graph, parameters, contents, false);
        &contents.numbers
    }

    /// One point's cost, in multiply-adds' time.
    pub fn work(&self) -> usize {
        let per_row = |step: &Step| if let Work::Dense { input, .. } = &step.work { input.len() } else { MOVE };
        self.levels.iter().flatten().map(|step| step.out.len() * per_row(step)).sum()
    }

    pub fn constants_length(&self) -> usize {
        self.constants.length
    }

    /// The results for one point, in f64 on the host.
    pub fn exactly(&self, parameters: &[f64], inputs: &[&[f64]]) -> Vec<f64> {
        let (graph, mut tape) = (&self.graph, Tape::new(&self.graph));
        let point: Vec<_> = self.centred(inputs[0].iter().copied()).collect();
        let inputs = [&[&point[..]], &inputs[1..]].concat();
        for value in graph.ancestors(&self.outputs) {
            tape.evaluate(graph, graph.node(value), parameters, &inputs);
        }
        self.outputs.iter().flat_map(|&output| tape.value(graph, output)).copied().collect()
    }
}

type Placement = HashMap<Value, Range<usize>>;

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

/// Gives the steps that compute `node` into the rows `out`.
fn lower(
    graph: &Graph,
    node: Value,
    out: Range<usize>,
    placed: &Placement,
    constants: &mut Constants,
    mut emit: impl FnMut(Range<usize>, Work),
) {
    let mut source = |value: Value| {
        let repeated = graph.width(value) == 1;
        match placed.get(&value) {
            Some(rows) => Operand { start: rows.start, is_constant: false, repeated },
            None => Operand { start: constants.value(graph, value), is_constant: true, repeated },
        }
    };
    let work = match graph.node(node).op {
        Op::Dense { input, weight, bias, transposed } => {
            Work::Dense { input: placed[&input].clone(), weights: constants.dense(graph, weight, bias, transposed) }
        }
        Op::Project { input, .. } => {
            Work::Dense { input: placed[&input].clone(), weights: constants.fixed(graph, node) }
        }
        Op::Apply { input, function, order } => Work::Apply { input: placed[&input].start, function, order },
        Op::Add(pair) => Work::Add(pair.map(source)),
        Op::Multiply(pair) => Work::Multiply(pair.map(source)),
        Op::Reduce { input, reduction } => Work::Reduce { input: placed[&input].clone(), reduction },
        Op::Concat(ref parts) => {
            for (&part, rows) in parts.iter().zip(spans(graph, parts)) {
                let out = out.start + rows.start..out.start + rows.end;
                if placed.get(&part) != Some(&out) {
                    emit(out, Work::Copy(source(part)));
                }
            }
            return;
        }
        Op::Input { .. } | Op::Constant(_) | Op::Parameter(_) | Op::Slice { .. } => return,
    };
    emit(out, work);
}

/// Hands out rows, first fit.
struct Rows {
    /// In order, and never adjacent.
    free: Vec<Range<usize>>,
    end: usize,
}

impl Rows {
    fn take(&mut self, count: usize) -> Range<usize> {
        let end = self.end;
        let gap = self.free.iter_mut().find(|gap| gap.len() >= count || gap.end == end);
        let start = gap.map_or(end, |gap| {
            let start = gap.start;
            gap.start += count;
            start
        });
        self.free.retain(|gap| !gap.is_empty());
        self.end = end.max(start + count);
        start..start + count
    }

    fn give_back(&mut self, rows: Range<usize>) {
        self.free.insert(self.free.partition_point(|gap| gap.start < rows.start), rows);
        self.free.dedup_by(|later, earlier| {
            let adjacent = earlier.end == later.start;
            if adjacent {
                earlier.end = later.end;
            }
            adjacent
        });
    }
}

//! Where each of a graph's values lies among a program's rows.

use std::collections::{BTreeMap, HashMap};
use std::iter::zip;
use std::ops::Range;

use super::rows::{self, Need};
use super::schedule::Schedule;
use crate::compile::backward::spans;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op};

/// The rows of each node.
pub(super) type Placement = HashMap<Value, Range<usize>>;

/// Gives each output its rows. One that no step would write there is copied.
pub(super) fn place_outputs(graph: &mut Graph, outputs: &[Value]) -> Result<(Vec<Value>, Placement)> {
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

/// Gives all the other values their rows, after the `results`. Returns how many the fleeting ones take, and then the others.
pub(super) fn place_values(graph: &Graph, schedule: &Schedule, results: usize, placed: &mut Placement) -> [usize; 2] {
    let homes = homes(graph, schedule.levels.iter().flatten(), placed);
    let outermost = |mut home: Value| {
        let mut offset = 0;
        while let Some((whole, start)) = homes.get(&home) {
            (home, offset) = (*whole, offset + start);
        }
        (home, offset)
    };
    let at_levels = || {
        schedule.levels.iter().enumerate().flat_map(|(level, values)| values.iter().map(move |&value| (level, value)))
    };
    let has_rows = |value: Value| !schedule.is_spread[value.0] && !matches!(graph.node(value).op, Op::Slice { .. });

    // A concatenation is held from the first of its parts to the last use of any.
    let mut needs = BTreeMap::<Value, Need>::new();
    for (level, value) in at_levels().filter(|&(_, value)| has_rows(value)) {
        let (home, last) = (outermost(value).0, schedule.last_use[value.0]);
        let need = needs.entry(home).or_insert(Need { rows: graph.width(home), levels: level..=last });
        need.levels = *need.levels.start()..=last.max(*need.levels.end());
    }
    needs.retain(|home, _| !placed.contains_key(home));
    let (fleeting, lasting): (Vec<_>, Vec<_>) = needs.into_iter().partition(|(home, _)| schedule.is_fleeting[home.0]);
    let mut first = results;
    let counts = [fleeting, lasting].map(|needs| {
        let (values, needs): (Vec<_>, Vec<_>) = needs.into_iter().unzip();
        let (starts, count) = rows::place(&needs);
        placed.extend(
            zip(values, starts).map(|(value, start)| (value, first + start..first + start + graph.width(value))),
        );
        first += count;
        count
    });

    for (_, value) in at_levels().filter(|(_, value)| !schedule.is_spread[value.0]) {
        let (whole, offset) = if let Op::Slice { input, range } = &graph.node(value).op {
            (*input, range.start)
        } else {
            outermost(value)
        };
        let start = placed[&whole].start + offset;
        placed.insert(value, start..start + graph.width(value));
    }
    counts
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

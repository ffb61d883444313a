//! The numbers that a program needs and that are the same for every point.

use std::collections::HashMap;
use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::plan::{GROUP, Packing, Plan};
use crate::memory::WORTH_SHARING;
use crate::network::graph::{Graph, Op};
use crate::network::{TensorId, Value};
use crate::pointwise::Tape;

/// Where some numbers come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Zero,
    Tensor(TensorId),
    /// A node that does not vary.
    Node(Value),
}

#[derive(Clone, Debug)]
struct Entry {
    source: Source,
    /// The plan that the numbers are packed for, if they are weights.
    plan: Option<Arc<Plan>>,
    place: Range<usize>,
}

/// Where each entry lies. The contents follow from the weights.
#[derive(Clone, Debug, Default)]
pub(crate) struct Constants {
    entries: Vec<Entry>,
    /// Each entry's place in the list, by its source and its plan's address.
    known: HashMap<(Source, Option<usize>), usize>,
    pub length: usize,
    /// The nodes that have to be worked out, and a graph of only those.
    computed: Vec<Value>,
    of_computed: Graph,
}

/// The constants' numbers, and the room to work them out again for other weights.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    pub numbers: Vec<f32>,
    tape: Tape,
}

impl Constants {
    /// Where the source's numbers lie: as they are, or packed for a plan.
    pub(super) fn place(&mut self, graph: &Graph, source: Source, plan: Option<&Arc<Plan>>) -> Range<usize> {
        let index = *self.known.entry((source, plan.map(|plan| Arc::as_ptr(plan).addr()))).or_insert_with(|| {
            let length = match (plan, source) {
                (Some(plan), _) => plan.packing.len(),
                (None, Source::Zero) => 1,
                (None, Source::Tensor(id)) => graph.range(id).len(),
                (None, Source::Node(value)) => graph.width(value),
            };
            self.entries.push(Entry { source, plan: plan.cloned(), place: self.length..self.length + length });
            self.length += length.next_multiple_of(GROUP);
            self.entries.len() - 1
        });
        self.entries[index].place.clone()
    }

    /// To be called once every entry has its place.
    pub(super) fn finish(&mut self, graph: &Graph) {
        let is_computed = |value: &Value| !matches!(graph.node(*value).op, Op::Constant(_) | Op::Parameter(_));
        let nodes = self.entries.iter().filter_map(|entry| match entry.source {
            Source::Node(value) => Some(value).filter(is_computed),
            Source::Zero | Source::Tensor(_) => None,
        });
        self.computed = graph.ancestors(&Vec::from_iter(nodes));
        self.of_computed = graph.only(&self.computed);
    }

    /// Room for the contents.
    pub fn contents(&self) -> Contents {
        Contents { numbers: vec![0.0; self.length.max(GROUP)], tape: Tape::new(&self.of_computed) }
    }

    /// With `shared`, large layers are shared among the threads.
    pub fn fill(&self, graph: &Graph, parameters: &[f64], Contents { numbers, tape }: &mut Contents, shared: bool) {
        tape.forward(&self.of_computed, parameters, &[]);
        for Entry { source, plan, place } in &self.entries {
            let values = match *source {
                Source::Zero => &[0.0],
                Source::Tensor(id) => &parameters[graph.range(id)],
                Source::Node(value) => match &graph.node(value).op {
                    Op::Constant(values) => values,
                    Op::Parameter(id) => &parameters[graph.range(*id)],
                    _ => tape.value(&self.of_computed, value.among(&self.computed)),
                },
            };
            let out = &mut numbers[place.clone()];
            match plan {
                Some(plan) => pack(out, values, &plan.packing, shared),
                None => zip(out, values).for_each(|(out, &value)| *out = value as f32),
            }
        }
    }
}

fn pack(out: &mut [f32], weights: &[f64], Packing { rows, columns }: &Packing, shared: bool) {
    let pack_group = |(group, rows): (&mut [[f32; GROUP]], &[u32])| {
        let is_run = rows.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        for (out, &column) in zip(group, columns) {
            let weights = &weights[column as usize..];
            if is_run {
                zip(out, &weights[rows[0] as usize..][..rows.len()]).for_each(|(out, &weight)| *out = weight as f32);
            } else {
                zip(out, rows).for_each(|(out, &row)| *out = weights[row as usize] as f32);
            }
        }
    };
    let (is_shared, groups) = (shared && out.len() >= WORTH_SHARING, out.as_chunks_mut().0);
    if is_shared {
        groups.par_chunks_mut(columns.len()).zip(rows.par_chunks(GROUP)).for_each(pack_group);
    } else {
        zip(groups.chunks_mut(columns.len()), rows.chunks(GROUP)).for_each(pack_group);
    }
}

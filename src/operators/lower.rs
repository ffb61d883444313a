//! From a graph of operators to a network: the walk through its nodes, for a batch of one point.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::call::{Call, position};
use super::cells::Cells;
use super::endings::as_softmax;
use super::graph::{Input, Node, OperatorGraph};
use super::lowering::Lowering;
use super::outputs::way_around;
use crate::error::{Result, ensure, invalid};
use crate::network::Network;

/// A graph, as a network.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lowered {
    /// The network. Its tensors have their constants' names, and matrices are `[outputs, inputs]`.
    pub network: Network,
    /// What was assumed or left out, for the user to check.
    pub notes: Vec<String>,
    /// The outputs that could have been chosen.
    pub parts: Vec<String>,
    /// The name and the shape of each input that a point holds, without an axis that counts points.
    pub input_shapes: Vec<(String, Vec<usize>)>,
}

impl OperatorGraph {
    /// The network that computes `part`, which may be any node's result. The default is the one
    /// output that depends on the input, and is neither random nor a class's index.
    pub fn lower(&self, part: Option<&str>) -> Result<Lowered> {
        let parts = self.smooth_outputs();
        let output = &*self.choose_output(part)?;
        let lower = |batched| Lowering::run(self, output, batched);
        // A column is most often a batch of points with one input each, but may be one point.
        let is_column = self.inputs.iter().all(|input| matches!(input.shape[..], [Some(2..), Some(1)]));
        let mut lowered = match lower(true) {
            Err(error) if is_column => lower(false).map_err(|_| error),
            lowered => lowered,
        }?;
        if part.is_none() && self.outputs.len() > 1 {
            lowered.notes.push(format!("of the outputs {}, only {output} is used", self.outputs.join(", ")));
        }
        Ok(Lowered { parts, ..lowered })
    }
}

impl<'a> Lowering<'a> {
    /// All but the parts. `batched` says whether a first axis of fixed length counts points.
    fn run(graph: &'a OperatorGraph, output: &'a str, batched: bool) -> Result<Lowered> {
        let (nodes, needed) = graph.ancestors(output);
        let inputs: Vec<_> = graph.inputs.iter().filter(|input| needed.contains(input.name.as_str())).collect();
        let mut lowering = Self::new(graph, &inputs, batched)?;
        let shape_of = |Input { name, .. }: &&Input| {
            let shape = &lowering.known[&**name].shape;
            (name.clone(), shape[usize::from(batched && shape.len() > 1)..].to_vec())
        };
        let input_shapes = Vec::from_iter(inputs.iter().map(shape_of));
        let last_uses: HashMap<_, _> =
            nodes.iter().enumerate().flat_map(|(at, node)| node.inputs.iter().map(move |name| (name, at))).collect();
        for (at, node) in nodes.into_iter().enumerate() {
            lowering.evaluate(node).map_err(|error| invalid!("{node}: {error}"))?;
            // An array's cells take more memory than its numbers, and are dropped after their last use.
            node.inputs
                .iter()
                .filter(|&name| last_uses[name] == at && name != output)
                .for_each(|name| drop(lowering.known.remove(&**name)));
        }
        let result = lowering.find(output)?;
        ensure!(lowering.varies(&result), "'{output}' does not depend on the input");
        ensure!(
            lowering.batch == 1 || result.shape.len() < 2 || result.shape[0] != lowering.batch,
            "the graph is tied to batches of {}; export it with a batch of 1, or with a free first axis",
            lowering.batch
        );
        let result = lowering.vector(&result.cells)?;
        let result = as_softmax(&mut lowering.builder, result)?;

        let mut notes = Vec::new();
        if graph.inputs.len() > 1 {
            let sizes =
                input_shapes.iter().map(|(name, shape)| format!("{name} ({})", shape.iter().product::<usize>()));
            notes.push(format!("a point holds the inputs {}", Vec::from_iter(sizes).join(", then ")));
        }
        if lowering.batch > 1 {
            notes.push(format!("the input's first axis, of {}, is taken to count points", lowering.batch));
        }
        if !lowering.beside_tokens.is_empty() {
            let names = Vec::from_iter(lowering.beside_tokens.iter().map(String::as_str)).join(", ");
            notes.push(format!("these tensors meet a sequence of tokens, and are taken as parameters: {names}"));
        }
        notes.extend(lowering.left_out(output, &needed));
        Ok(Lowered { network: lowering.builder.finish(result)?.pruned(), notes, parts: Vec::new(), input_shapes })
    }

    fn evaluate(&mut self, node: &'a Node) -> Result<()> {
        // A sequence is no array, and is looked up where it is used.
        let operands = node.inputs.iter().map(|name| {
            let is_array = !name.is_empty() && !self.sequences.contains_key(&**name);
            is_array.then(|| self.find(name)).transpose()
        });
        let call = Call { node, operands: operands.collect::<Result<_>>()? };
        self.result_name = node.outputs.first().map_or("", String::as_str);
        let results = match call.operator() {
            "Split" => self.split(&call)?,
            "SplitToSequence" => {
                let (name, parts) = (self.result_name, self.split(&call)?);
                self.sequences.insert(name, parts);
                Vec::new()
            }
            "SequenceAt" => {
                let parts = node.inputs.first().and_then(|name| self.sequences.get(&**name));
                let (parts, at) = (parts.map_or(&[][..], Vec::as_slice), self.required(&call, "position", 1)?);
                let part = parts[position(at.first().copied().unwrap_or(0), parts.len())?].clone();
                self.afford(&part.shape)?;
                vec![part]
            }
            _ => vec![self.single_result(&call)?],
        };
        self.known.extend(node.outputs.iter().map(String::as_str).zip(results));
        Ok(())
    }

    fn single_result(&mut self, call: &Call<'a>) -> Result<Cells> {
        // Each family of operators passes over those that are not its own.
        let families = [Self::constant, Self::layout, Self::dense, Self::windows, Self::along_lanes, Self::elementwise];
        let result = families.into_iter().find_map(|family| family(self, call).transpose());
        result.unwrap_or_else(|| Err(invalid!("this operator is not supported; {}", way_around(call.node))))
    }

    /// Notes that name each stored array of real numbers that is not a parameter.
    fn left_out(&self, output: &str, needed: &HashSet<&str>) -> impl Iterator<Item = String> {
        let trained: HashSet<_> =
            self.stored.iter().filter(|array| array.trainable).map(|array| &*array.name).collect();
        let arrays = self.graph.constants.iter().filter(|(_, array)| !array.integer && array.values.len() > 1);
        // Where the parameters are listed, a constant that nothing uses is only the exporter's leftover.
        let is_listed = |name: &str| self.graph.trainable.as_ref().is_none_or(|trainable| trainable.contains(name));
        let is_worth_naming = |name: &&str| !trained.contains(name) && (needed.contains(name) || is_listed(name));
        let others = arrays.map(|(name, _)| name.as_str()).filter(is_worth_naming);
        let (fixed, unused): (BTreeSet<_>, _) = others.partition(|name| needed.contains(name));
        [(fixed, "are fixed, not parameters".into()), (unused, format!("play no part in {output}"))]
            .into_iter()
            .filter(|(names, _)| !names.is_empty())
            .map(|(names, what)| format!("these tensors {what}: {}", listed(names)))
    }
}

/// A deep network's running statistics would hide the other names, and are only counted.
fn listed(names: BTreeSet<&str>) -> String {
    let is_statistic = |name: &&str| name.ends_with(".running_mean") || name.ends_with(".running_var");
    let (statistics, others): (Vec<_>, Vec<_>) = names.iter().copied().partition(is_statistic);
    let counted = format!("{} running means and variances", statistics.len());
    if statistics.len() > 4 { [others, vec![&counted]].concat() } else { Vec::from_iter(names) }.join(", ")
}

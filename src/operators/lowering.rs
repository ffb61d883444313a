//! The walk through a graph's nodes, for a batch of one point.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::call::Call;
use super::cells::Cells;
use super::endings::as_softmax;
use super::outputs::way_around;
use super::roles::{Stored, is_layers_own};
use super::{Input, Node, OperatorGraph};
use crate::error::{Result, ensure, invalid};
use crate::network::{Builder, Network, Value};

/// A graph may make this many cells, and so many more for each value that it stores. A damaged
/// shape then cannot claim memory out of proportion to the file.
const FREE_CELLS: usize = 1 << 23;
const CELLS_PER_VALUE: usize = 8;

pub(super) struct Lowering<'a> {
    pub graph: &'a OperatorGraph,
    pub builder: Builder,
    pub stored: Vec<Stored<'a>>,
    /// Matrix products that have no bias yet, and the length that one would have.
    pub products: HashMap<Value, usize>,
    /// The results of `Where`.
    pub branched: HashSet<Value>,
    /// The results of comparisons, which hold only 0 and 1.
    pub truths: HashSet<Value>,
    /// The number of points in the example that the graph was exported with.
    pub batch: usize,
    /// The cells that may still be made.
    pub budget: usize,
    /// The name of the array that is being made.
    pub result_name: &'a str,
    known: HashMap<&'a str, Cells>,
}

impl<'a> Lowering<'a> {
    /// The network, and notes. `batched` says whether a first axis of fixed length counts points.
    pub fn run(graph: &'a OperatorGraph, output: &'a str, batched: bool) -> Result<(Network, Vec<String>)> {
        let (nodes, needed) = graph.ancestors(output);
        let inputs: Vec<_> = graph.inputs.iter().filter(|input| needed.contains(input.name.as_str())).collect();
        let mut lowering = Self::new(graph, &inputs, batched)?;
        for node in nodes {
            lowering.evaluate(node).map_err(|error| invalid!("{node}: {error}"))?;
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
            let sizes = inputs.iter().map(|Input { name, .. }| format!("{name} ({})", lowering.known[&**name].len()));
            notes.push(format!("a point holds the inputs {}", sizes.collect::<Vec<_>>().join(", then ")));
        }
        if lowering.batch > 1 {
            notes.push(format!("the input's first axis, of {}, is taken to count points", lowering.batch));
        }
        notes.extend(lowering.left_out(output, &needed));
        Ok((lowering.builder.finish(result)?.pruned()?, notes))
    }

    fn new(graph: &'a OperatorGraph, inputs: &[&'a Input], batched: bool) -> Result<Self> {
        let batch = match inputs.first().ok_or_else(|| invalid!("the output depends on no input"))?.shape[..] {
            [Some(batch), _, ..] if batched => batch.max(1),
            _ => 1,
        };
        let shape_of = |input: &Input| -> Vec<usize> {
            let counts_points = |axis| axis == 0 && batched && input.shape.len() > 1;
            let length = |(axis, length): (_, &Option<_>)| length.filter(|_| !counts_points(axis)).unwrap_or(1);
            input.shape.iter().enumerate().map(length).collect()
        };
        let sizes = inputs.iter().map(|input| shape_of(input).into_iter().fold(1, usize::saturating_mul));
        let (builder, point) = Builder::new(sizes.fold(0, usize::saturating_add))?;
        let values: usize = graph.constants.values().map(|array| array.values.len()).sum();
        let mut lowering = Self {
            graph,
            builder,
            stored: Vec::new(),
            products: HashMap::new(),
            branched: HashSet::new(),
            truths: HashSet::new(),
            batch,
            budget: FREE_CELLS + CELLS_PER_VALUE * values,
            result_name: "",
            known: HashMap::new(),
        };
        let point = lowering.of_nodes(vec![lowering.builder.width(point)], &[point])?;
        let mut cells = point.cells.iter();
        for input in inputs {
            let own = lowering.fill(shape_of(input), |_| *cells.next().expect("the point holds every input"))?;
            lowering.known.insert(&input.name, own);
        }
        Ok(lowering)
    }

    fn find(&mut self, name: &'a str) -> Result<Cells> {
        if let Some(known) = self.known.get(name) {
            return Ok(known.clone());
        }
        let array = self.graph.constants.get(name);
        let array = array.ok_or_else(|| invalid!("'{name}' is neither an array of numbers nor an earlier result"))?;
        self.result_name = name;
        let cells = self.store(array.shape.clone(), &array.values, array.integer)?;
        if let Some(stored) = self.stored.last_mut() {
            stored.named = true;
            stored.trainable = match &self.graph.trainable {
                Some(trainable) => trainable.contains(name),
                None => !array.integer && is_layers_own(name),
            };
        }
        self.known.insert(name, cells.clone());
        Ok(cells)
    }

    fn evaluate(&mut self, node: &'a Node) -> Result<()> {
        let operands = node.inputs.iter().map(|name| (!name.is_empty()).then(|| self.find(name)).transpose());
        let call = Call { node, operands: operands.collect::<Result<_>>()? };
        self.result_name = node.outputs.first().map_or("", String::as_str);
        let results = if call.operator() == "Split" { self.split(&call)? } else { vec![self.single_result(&call)?] };
        self.known.extend(node.outputs.iter().map(String::as_str).zip(results));
        Ok(())
    }

    fn single_result(&mut self, call: &Call<'a>) -> Result<Cells> {
        // Each family of operators passes over those that are not its own.
        let families = [Self::constant, Self::layout, Self::dense, Self::along_lanes, Self::elementwise];
        let result = families.into_iter().find_map(|family| family(self, call).transpose());
        result.unwrap_or_else(|| Err(invalid!("this operator is not supported; {}", way_around(call.node))))
    }

    /// Whole numbers that older operator sets give as an attribute, and newer ones as an operand.
    pub fn integers(&self, call: &Call, attribute: &str, operand: usize) -> Result<Option<Vec<i64>>> {
        let numbers = match call.optional(operand) {
            Some(array) => Some(self.all_fixed(array).ok_or_else(|| invalid!("its {attribute} must be constant"))?),
            None => call.numbers(attribute).map(<[f64]>::to_vec),
        };
        Ok(numbers.map(|numbers| numbers.into_iter().map(|number| number as i64).collect()))
    }

    pub fn required(&self, call: &Call, attribute: &str, operand: usize) -> Result<Vec<i64>> {
        self.integers(call, attribute, operand)?.ok_or_else(|| invalid!("it has no {attribute}"))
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
            .map(|(names, what)| format!("these tensors {what}: {}", Vec::from_iter(names).join(", ")))
    }
}

//! A network while it is being made of a graph's operators.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::call::Call;
use super::cells::{Cell, Cells, Home, size};
use super::cells::{Stored, is_layers_own};
use super::graph::{Input, OperatorGraph};
use crate::error::{Result, ensure, invalid};
use crate::network::nest::Nest;
use crate::network::{Builder, Value};

/// A graph may make this many cells, and so many more for each value that it stores. A damaged
/// shape then cannot claim memory out of proportion to the file.
const FREE_CELLS: usize = 1 << 23;
const CELLS_PER_VALUE: usize = 8;

/// Each value that a layer gives allows so many more cells, up to a total. No layer may give more than `MAX_LAYER`.
const CELLS_PER_RESULT: usize = 64;
const MOST_EARNED: usize = 1 << 31;
const MAX_LAYER: usize = 1 << 24;

/// The most nodes that a graph may lower to.
const MAX_NODES: usize = 1 << 18;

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
    /// The results of softmaxes, with their logits and lanes.
    pub softmaxes: HashMap<Value, (Value, Nest)>,
    /// The number of points in the example that the graph was exported with.
    pub batch: usize,
    /// The cells that may still be made.
    pub budget: usize,
    /// What layers may still add to that.
    to_earn: usize,
    /// The stored arrays that were taken for parameters because of where they meet a sequence of tokens.
    pub beside_tokens: BTreeSet<String>,
    /// The name of the array that is being made.
    pub result_name: &'a str,
    pub known: HashMap<&'a str, Cells>,
    /// The results that are lists of arrays.
    pub sequences: HashMap<&'a str, Vec<Cells>>,
}

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a OperatorGraph, inputs: &[&'a Input], batched: bool) -> Result<Self> {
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
            softmaxes: HashMap::new(),
            batch,
            budget: FREE_CELLS + CELLS_PER_VALUE * values,
            to_earn: MOST_EARNED,
            beside_tokens: BTreeSet::new(),
            result_name: "",
            known: HashMap::new(),
            sequences: HashMap::new(),
        };
        let point = lowering.of_node(vec![lowering.builder.width(point)], point)?;
        let mut cells = point.cells.iter();
        for input in inputs {
            let own = lowering.fill(shape_of(input), |_| *cells.next().expect("the point holds every input"))?;
            lowering.known.insert(&input.name, own);
        }
        Ok(lowering)
    }

    pub fn find(&mut self, name: &'a str) -> Result<Cells> {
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
}

/// Making and reading cells.
impl<'a> Lowering<'a> {
    /// Counts an array against the budget, before it is made. Gives its size.
    pub fn afford(&mut self, shape: &[usize]) -> Result<usize> {
        let size = size(shape)?;
        let left = self.budget.checked_sub(size).filter(|_| self.builder.graph.nodes.len() <= MAX_NODES);
        self.budget = left.ok_or_else(|| invalid!("at an array of shape {shape:?}, the graph grows too large"))?;
        Ok(size)
    }

    pub fn fill(&mut self, shape: Vec<usize>, cell: impl FnMut(usize) -> Cell) -> Result<Cells> {
        Ok(Cells { cells: (0..self.afford(&shape)?).map(cell).collect(), shape })
    }

    /// Takes in an array of numbers. It has the name of the current node's result, and is fixed.
    pub fn store(&mut self, shape: Vec<usize>, values: impl Into<Cow<'a, [f64]>>, integer: bool) -> Result<Cells> {
        let (values, source) = (values.into(), Home::Stored(self.stored.len() as u32));
        ensure!(size(&shape)? == values.len(), "an array of shape {shape:?} has {} values", values.len());
        self.stored.push(Stored::new(self.result_name, shape.clone(), values, integer));
        self.fill(shape, |index| Cell { source, index: index as u32 })
    }

    pub fn scalar(&mut self, number: f64) -> Result<Cells> {
        self.store(Vec::new(), vec![number], false)
    }

    /// A node's values in their own order. If they are too few for the shape, they are repeated.
    pub fn of_node(&mut self, shape: Vec<usize>, node: Value) -> Result<Cells> {
        let (source, width) = (Home::Node(node.0 as u32), self.builder.width(node) as u32);
        self.fill(shape, |at| Cell { source, index: if (at as u32) < width { at as u32 } else { at as u32 % width } })
    }

    /// The same for a layer's result. A layer that shares its weights makes far more values than the file stores, and
    /// so adds to the budget.
    pub fn of_layer(&mut self, shape: Vec<usize>, node: Value) -> Result<Cells> {
        ensure!(size(&shape)? <= MAX_LAYER, "at a layer of shape {shape:?}, the graph grows too large");
        let cells = self.of_node(shape, node)?;
        let earned = (CELLS_PER_RESULT * cells.len()).min(self.to_earn);
        (self.budget, self.to_earn) = (self.budget + earned, self.to_earn - earned);
        Ok(cells)
    }

    /// An array of this shape whose cells lie in `from` at the sum of `offset(axis, position)`.
    pub fn rearrange(
        &mut self,
        from: &Cells,
        shape: Vec<usize>,
        offset: impl Fn(usize, usize) -> usize,
    ) -> Result<Cells> {
        let mut places = vec![0; self.afford(&shape)?.min(1)];
        for (axis, &length) in shape.iter().enumerate() {
            let offsets = Vec::from_iter((0..length * places.len().min(1)).map(|at| offset(axis, at) as u32));
            places = places.iter().flat_map(|place| offsets.iter().map(move |offset| place + offset)).collect();
        }
        Ok(Cells { cells: places.iter().map(|&place| from.cells[place as usize]).collect(), shape })
    }

    /// `order` has each axis once.
    pub fn transpose(&mut self, from: &Cells, order: &[usize]) -> Result<Cells> {
        if order.iter().filter(|&&axis| from.shape[axis] != 1).is_sorted() {
            return from.reshaped(order.iter().map(|&axis| from.shape[axis]).collect());
        }
        let strides: Vec<_> = order.iter().map(|&axis| from.stride(axis)).collect();
        self.rearrange(from, order.iter().map(|&axis| from.shape[axis]).collect(), |axis, at| at * strides[axis])
    }

    /// `count` positions along one axis.
    pub fn take(
        &mut self,
        from: &Cells,
        axis: usize,
        count: usize,
        position: impl Fn(usize) -> usize,
    ) -> Result<Cells> {
        let mut shape = from.shape.clone();
        shape[axis] = count;
        let strides = Vec::from_iter((0..shape.len()).map(|own| from.stride(own)));
        self.rearrange(from, shape, |own, at| strides[own] * if own == axis { position(at) } else { at })
    }

    /// `shape` comes from [`common_shape`].
    pub fn stretch(&mut self, from: &Cells, shape: &[usize]) -> Result<Cells> {
        if size(shape)? == from.len() {
            return from.reshaped(shape.to_vec());
        }
        let added = shape.len() - from.shape.len();
        self.rearrange(from, shape.to_vec(), |axis, at| match axis.checked_sub(added) {
            Some(own) if from.shape[own] > 1 => at * from.stride(own),
            _ => 0,
        })
    }

    /// The cell's number, unless it depends on the point or on a parameter.
    pub fn fixed(&self, cell: Cell) -> Option<f64> {
        self.stored_at(cell).filter(|stored| !stored.trainable).map(|stored| stored.values[cell.index as usize])
    }

    pub fn all_fixed(&self, array: &Cells) -> Option<Vec<f64>> {
        array.cells.iter().map(|&cell| self.fixed(cell)).collect()
    }

    pub fn is_integer(&self, array: &Cells) -> bool {
        array.cells.first().and_then(|&cell| self.stored_at(cell)).is_some_and(|stored| stored.integer)
    }

    pub fn varies(&self, array: &Cells) -> bool {
        let graph = &self.builder.graph;
        array.cells.iter().any(|cell| matches!(cell.source, Home::Node(node) if graph.nodes[node as usize].varies))
    }

    /// Whether it is a comparison's result, which holds only 0 and 1.
    pub fn is_truth(&self, array: &Cells) -> bool {
        let is_truth =
            |cell: &Cell| matches!(cell.source, Home::Node(node) if self.truths.contains(&Value(node as usize)));
        array.len() > 0 && array.cells.iter().all(is_truth)
    }
}

//! From cells to the network's nodes, and back.
//!
//! A node keeps its values in whatever order its layer made them: a convolution's channels lie last, though ONNX puts
//! them first. Elementwise work keeps that order, and products read through it, so values are seldom copied.

use super::cells::{Cell, Cells, Home, finite};
use super::lowering::Lowering;
use crate::error::Result;
use crate::network::Value;
use crate::network::nest::Nest;

/// Up to this many runs from several nodes are simply put end to end.
const FEW_RUNS: usize = 16;

/// The order in which an array's elements lie in a node: for each place there, the element. `None` is the array's own order.
pub(super) struct Order(Option<Vec<u32>>);

/// An array whose elements lie evenly in one node.
pub(super) struct Strided {
    pub node: Value,
    pub start: usize,
    pub strides: Vec<usize>,
}

impl Order {
    /// That of the first array that is some of one node's values, each once.
    pub fn of<'c>(arrays: impl IntoIterator<Item = &'c Cells>) -> Self {
        let of_array = |Cells { cells, .. }: &Cells| {
            let source @ Home::Node(_) = cells.first()?.source else { return None };
            let indices = || cells.iter().map(|cell| cell.index);
            cells.iter().all(|cell| cell.source == source).then_some(())?;
            if indices().is_sorted_by(|a, b| a < b) {
                return Some(None);
            }
            let (least, greatest) = (indices().min()?, indices().max()?);
            let mut elements = vec![u32::MAX; (greatest - least) as usize + 1];
            indices().enumerate().for_each(|(element, index)| elements[(index - least) as usize] = element as u32);
            elements.retain(|&element| element != u32::MAX);
            (elements.len() == cells.len()).then_some(Some(elements))
        };
        Self(arrays.into_iter().find_map(of_array).flatten())
    }

    /// An array's items, in this order.
    pub fn arrange<T: Copy>(&self, items: &[T]) -> Vec<T> {
        self.0
            .as_ref()
            .map_or_else(|| items.to_vec(), |elements| elements.iter().map(|&own| items[own as usize]).collect())
    }
}

impl Lowering<'_> {
    /// The array that a node holds in this order. A node of one value is repeated.
    pub fn in_order(&mut self, shape: Vec<usize>, node: Value, Order(order): &Order) -> Result<Cells> {
        let Some(elements) = order.as_ref().filter(|_| self.builder.width(node) > 1) else {
            return self.of_node(shape, node);
        };
        let mut places = vec![0; elements.len()];
        elements.iter().enumerate().for_each(|(place, &element)| places[element as usize] = place as u32);
        self.fill(shape, |element| Cell { source: Home::Node(node.0 as u32), index: places[element] })
    }

    /// A node that holds these cells.
    pub fn vector(&mut self, cells: &[Cell]) -> Result<Value> {
        self.afford(&[cells.len()])?;
        let cells = self.located(cells)?;
        let adjacent = |a: &Cell, b: &Cell| match a.source {
            Home::Node(_) => a.source == b.source && a.index + 1 == b.index,
            Home::Stored(_) => matches!(b.source, Home::Stored(_)),
        };
        let runs = cells.chunk_by(adjacent).take(FEW_RUNS + 1).count();
        let has_one_source = cells.iter().all(|cell| cell.source == cells[0].source);
        let repeats = has_one_source
            && cells
                .first()
                .and_then(|&cell| self.stored_at(cell))
                .is_some_and(|own| 2 * own.values.len() <= cells.len());
        if runs > FEW_RUNS || (has_one_source && runs > 1) || repeats {
            return self.gathered(&cells);
        }
        let mut parts = Vec::new();
        for run in cells.chunk_by(adjacent) {
            let (start, graph) = (run[0].index as usize, &mut self.builder.graph);
            parts.push(match run[0].source {
                Home::Node(node) => graph.part(Value(node as usize), start..start + run.len())?,
                Home::Stored(_) => {
                    let numbers = run.iter().filter_map(|&cell| self.fixed(cell)).map(finite).collect();
                    self.builder.graph.constant(numbers)?
                }
            });
        }
        self.builder.concat(&parts)
    }

    /// Puts what the cells reach of each of their sources end to end, and gathers them from there.
    fn gathered(&mut self, cells: &[Cell]) -> Result<Value> {
        let mut reaches = std::collections::BTreeMap::<Home, [usize; 3]>::new();
        for run in cells.chunk_by(|a, b| a.source == b.source) {
            let [least, greatest, _] = reaches.entry(run[0].source).or_insert([usize::MAX, 0, 0]);
            run.iter().for_each(|cell| {
                (*least, *greatest) = ((*least).min(cell.index as usize), (*greatest).max(cell.index as usize))
            });
        }
        let (mut parts, mut end) = (Vec::new(), 0);
        for (source, [least, greatest, first]) in &mut reaches {
            let (reach, graph) = (*least..*greatest + 1, &mut self.builder.graph);
            (*first, end) = (end, end + reach.len());
            parts.push(match *source {
                Home::Node(node) => graph.part(Value(node as usize), reach)?,
                Home::Stored(array) => {
                    graph.constant(self.stored[array as usize].values[reach].iter().copied().map(finite).collect())?
                }
            });
        }
        let mut places = Vec::with_capacity(cells.len());
        for run in cells.chunk_by(|a, b| a.source == b.source) {
            let [least, _, first] = reaches[&run[0].source];
            places.extend(run.iter().map(|cell| first + cell.index as usize - least));
        }
        let joined = self.builder.concat(&parts)?;
        self.builder.graph.send(joined, &Nest::gathering(end, &places))
    }

    /// The array where it lies, if it lies evenly there and `in_place` allows that. Otherwise it is copied.
    pub fn strided(&mut self, array: &Cells, in_place: bool) -> Result<Strided> {
        let (cells, axes) = (self.located(&array.cells)?, 0..array.shape.len());
        let lying = || {
            let Cell { source: source @ Home::Node(node), index: start } = *cells.first()? else { return None };
            let step =
                |axis| if array.shape[axis] > 1 { cells[array.stride(axis)].index.checked_sub(start) } else { Some(0) };
            let strides = axes.clone().map(step).collect::<Option<Vec<_>>>()?;
            let mut places = vec![u64::from(start)];
            for (&length, &stride) in array.shape.iter().zip(&strides) {
                places = places
                    .iter()
                    .flat_map(|place| (0..length as u64).map(move |at| place + at * u64::from(stride)))
                    .collect();
            }
            let is_even =
                cells.iter().zip(places).all(|(cell, place)| cell.source == source && u64::from(cell.index) == place);
            let strides = strides.into_iter().map(|stride| stride as usize).collect();
            is_even.then_some(Strided { node: Value(node as usize), start: start as usize, strides })
        };
        match in_place.then(lying).flatten() {
            Some(strided) => Ok(strided),
            None => {
                let strides = axes.map(|axis| if array.shape[axis] > 1 { array.stride(axis) } else { 0 }).collect();
                Ok(Strided { node: self.vector(&cells)?, start: 0, strides })
            }
        }
    }
}

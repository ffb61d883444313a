//! Arrays whose elements say where their numbers are to be found.
//!
//! Reshaping, slicing and the like only move such cells, whether they stand for constants, weights
//! or one point's values. The network gains nodes when arithmetic needs cells as a vector.

use std::borrow::Cow;
use std::rc::Rc;

use super::lowering::Lowering;
use super::roles::Stored;
use crate::error::{Result, ensure, invalid};
use crate::network::Value;

/// The most axes of an array.
pub(super) const MAX_RANK: usize = 16;

/// The most nodes that a graph may lower to.
const MAX_NODES: usize = 1 << 18;

/// What a network holds for ∞, as in a mask before a softmax. It is finite, so that 0 times it is 0,
/// and leaves room in f32 for a temperature to divide it.
pub(super) const VAST: f64 = 1e30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// One of the lowering's stored arrays.
    Stored(u32),
    /// One of the network's nodes.
    Node(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cell {
    pub source: Source,
    pub index: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Cells {
    pub shape: Vec<usize>,
    /// Row by row.
    pub cells: Rc<[Cell]>,
}

impl Cells {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// The distance between neighbours along an axis.
    pub fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }

    pub fn reshaped(&self, shape: Vec<usize>) -> Result<Self> {
        ensure!(size(&shape)? == self.len(), "an array of shape {:?} cannot take the shape {shape:?}", self.shape);
        Ok(Self { shape, cells: self.cells.clone() })
    }
}

/// The number of cells. No product of some of the lengths overflows, even if another is 0.
fn size(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "an array has {} axes; the limit is {MAX_RANK}", shape.len());
    let bound = shape.iter().try_fold(1_u32, |size, &length| size.checked_mul(length.max(1).try_into().ok()?));
    ensure!(bound.is_some(), "an array of shape {shape:?} is too large");
    Ok(shape.iter().product())
}

/// The same number, unless it is infinite or is a float's largest, which masks use for ∞.
fn finite(number: f64) -> f64 {
    let is_infinite = [f64::INFINITY, f64::MAX, f32::MAX.into()].contains(&number.abs());
    if is_infinite { VAST.copysign(number) } else { number }
}

/// The shape that NumPy's rules stretch all of these to.
pub(super) fn common_shape<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    shapes.into_iter().try_fold(Vec::new(), |common, shape| {
        let (long, short) = if common.len() > shape.len() { (&common[..], shape) } else { (shape, &common[..]) };
        let mut merged = long.to_vec();
        for (length, &other) in merged.iter_mut().rev().zip(short.iter().rev()) {
            ensure!(*length == other || *length == 1 || other == 1, "the shapes {common:?} and {shape:?} do not fit");
            *length = if other == 1 { *length } else { other };
        }
        Ok(merged)
    })
}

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
        let (values, source) = (values.into(), Source::Stored(self.stored.len() as u32));
        ensure!(size(&shape)? == values.len(), "an array of shape {shape:?} has {} values", values.len());
        self.stored.push(Stored::new(self.result_name, shape.clone(), values, integer));
        self.fill(shape, |index| Cell { source, index: index as u32 })
    }

    pub fn scalar(&mut self, number: f64) -> Result<Cells> {
        self.store(Vec::new(), vec![number], false)
    }

    /// Nodes of equal width, end to end. If they are too few for the shape, they are repeated.
    pub fn of_nodes(&mut self, shape: Vec<usize>, nodes: &[Value]) -> Result<Cells> {
        let width = nodes.first().map(|&node| self.builder.width(node)).ok_or_else(|| invalid!("an array is empty"))?;
        self.fill(shape, |at| Cell {
            source: Source::Node(nodes[at / width % nodes.len()].0 as u32),
            index: (at % width) as u32,
        })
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
            let offset = &offset;
            places = places.iter().flat_map(|place| (0..length).map(move |at| place + offset(axis, at))).collect();
        }
        Ok(Cells { cells: places.iter().map(|&place| from.cells[place]).collect(), shape })
    }

    /// `order` has each axis once.
    pub fn transpose(&mut self, from: &Cells, order: &[usize]) -> Result<Cells> {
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
        self.rearrange(from, shape, |own, at| from.stride(own) * if own == axis { position(at) } else { at })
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
        array.cells.iter().any(|cell| matches!(cell.source, Source::Node(node) if graph.nodes[node as usize].varies))
    }

    /// A node that holds these cells.
    pub fn vector(&mut self, cells: &[Cell]) -> Result<Value> {
        self.afford(&[cells.len()])?;
        let located = cells.iter().map(|&cell| self.locate(cell)).collect::<Result<Vec<_>>>()?;
        let adjacent = |a: &Cell, b: &Cell| match a.source {
            Source::Node(_) => a.source == b.source && a.index + 1 == b.index,
            Source::Stored(_) => matches!(b.source, Source::Stored(_)),
        };
        let mut parts = Vec::new();
        for run in located.chunk_by(adjacent) {
            self.afford(&[])?;
            let start = run[0].index as usize;
            parts.push(match run[0].source {
                Source::Node(node) if run.len() == self.builder.width(Value(node as usize)) => Value(node as usize),
                Source::Node(node) => self.builder.slice(Value(node as usize), start..start + run.len())?,
                Source::Stored(_) => {
                    let numbers = run.iter().filter_map(|&cell| self.fixed(cell)).map(finite).collect();
                    self.builder.graph.constant(numbers)?
                }
            });
        }
        self.builder.concat(&parts)
    }
}

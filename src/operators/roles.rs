//! Which stored arrays are parameters, and their places in the network.
//!
//! Where a graph does not list them, they are told from their names and from what they are used for.

use ndarray::ArrayD;

use super::cells::{Cell, Cells, Home};
use super::cells::{Placed, Stored, is_layers_own};
use super::lowering::Lowering;
use crate::error::{Result, invalid};
use crate::network::graph::{Graph, Op};
use crate::network::{Function, TensorId, Value};

/// How far back the factors of a product are looked for.
const FACTOR_DEPTH: usize = 8;

impl<'a> Lowering<'a> {
    pub fn stored_at(&self, cell: Cell) -> Option<&Stored<'a>> {
        match cell.source {
            Home::Stored(array) => Some(&self.stored[array as usize]),
            Home::Node(_) => None,
        }
    }

    /// The stored array of which these cells hold every value once.
    pub fn whole(&self, cells: &[Cell]) -> Option<usize> {
        let source @ Home::Stored(array) = cells.first()?.source else { return None };
        let mut seen = vec![false; cells.len()];
        let is_new = |cell: &Cell| cell.source == source && !std::mem::replace(&mut seen[cell.index as usize], true);
        (self.stored[array as usize].values.len() == cells.len() && cells.iter().all(is_new)).then_some(array as usize)
    }

    /// Makes parameters of the stored arrays in these cells, unless the graph lists its own.
    pub fn adopt(&mut self, array: &Cells) {
        for cell in array.cells.iter().filter(|_| self.graph.trainable.is_none()) {
            if let Home::Stored(array) = cell.source {
                self.stored[array as usize].trainable = true;
            }
        }
    }

    /// Another array with the same values, which can be a parameter in its own right.
    pub fn duplicate(&mut self, original: &Cells, name: String) -> Result<Cells> {
        let value = |&cell: &Cell| Some(self.stored_at(cell)?.values[cell.index as usize]);
        let values: Vec<_> = original.cells.iter().filter_map(value).collect();
        let (index, copy) = (self.stored.len(), self.store(original.shape.clone(), values, self.is_integer(original))?);
        let stored = &mut self.stored[index];
        (stored.trainable, stored.named, stored.name) = (is_layers_own(&name), true, name);
        Ok(copy)
    }

    /// Whether a gain or a bias changes nothing, and only stands in for one that the layer lacks.
    /// Exporters compute those, or number them; real ones are stored under their own names.
    pub fn is_filler(&self, array: &Cells, neutral: f64) -> bool {
        let anonymous = |stored: &Stored| !stored.named || stored.name.starts_with("val_");
        array.cells.iter().all(|&cell| self.fixed(cell) == Some(neutral) && self.stored_at(cell).is_some_and(anonymous))
    }

    /// Adopts `other` if, as an operand of `operator` beside `flow`, it is a bias, or part of a
    /// normalization layer that was written out in arithmetic.
    pub fn adopt_beside(&mut self, operator: &str, flow: &Cells, other: &Cells) {
        let Some(Home::Node(node)) = flow.cells.first().map(|cell| cell.source) else { return };
        let (graph, flow) = (&self.builder.graph, Value(node as usize));
        let is_normalized = other.len() > 1 && has_factor(graph, flow, is_inverse_deviation, FACTOR_DEPTH);
        let has_gain =
            has_factor(graph, flow, |graph, value| matches!(graph.node(value).op, Op::Parameter(_)), FACTOR_DEPTH);
        let has_role = match operator {
            "Add" if self.products.get(&flow) == Some(&other.len()) => true,
            "Add" | "Sub" => is_normalized && has_gain,
            "Mul" => is_normalized && !has_gain,
            _ => false,
        };
        if has_role && self.whole(&other.cells).is_some() && !self.is_filler(other, f64::from(operator == "Mul")) {
            self.adopt(other);
        }
    }

    /// The tensor that is this matrix, if it is a parameter and is not already held in another order.
    pub fn matrix(&mut self, cells: &[Cell], shape: [usize; 2]) -> Result<Option<TensorId>> {
        let Some(array) = self.whole(cells).filter(|&array| self.stored[array].trainable) else { return Ok(None) };
        let order = || cells.iter().map(|cell| cell.index as usize);
        let Placed { tensor, places, .. } = self.place(array, &shape, order())?;
        let (tensor, in_order) = (*tensor, order().enumerate().all(|(place, index)| places[index] as usize == place));
        Ok((in_order && self.builder.graph.tensor(tensor).shape == shape).then_some(tensor))
    }

    /// The same cell, but a parameter's as an element of its node.
    pub fn locate(&mut self, cell: Cell) -> Result<Cell> {
        let Home::Stored(array) = cell.source else { return Ok(cell) };
        let stored = &self.stored[array as usize];
        if !stored.trainable {
            return Ok(cell);
        }
        let (shape, length) = (stored.shape.clone(), stored.values.len());
        let placed = self.place(array as usize, &shape, 0..length)?;
        Ok(Cell { source: Home::Node(placed.node.0 as u32), index: placed.places[cell.index as usize] })
    }

    /// Makes a tensor of a stored array's values in this order, unless it has been made.
    fn place(&mut self, array: usize, shape: &[usize], order: impl Iterator<Item = usize>) -> Result<&Placed> {
        let Stored { name, values, placed, .. } = &mut self.stored[array];
        if let Some(placed) = placed {
            return Ok(placed);
        }
        let (mut ordered, mut places) = (Vec::new(), vec![0; values.len()]);
        for index in order {
            places[index] = ordered.len() as u32;
            ordered.push(values[index]);
        }
        let ordered = ArrayD::from_shape_vec(shape, ordered).map_err(|error| invalid!("tensor {name}: {error}"))?;
        let tensor = self.builder.tensor(name, ordered.view())?;
        let node = self.builder.graph.push(Op::Parameter(tensor))?;
        Ok(placed.insert(Placed { tensor, node, places }))
    }
}

/// Whether the value is a product, of which some factor passes the test.
fn has_factor(graph: &Graph, value: Value, test: fn(&Graph, Value) -> bool, depth: usize) -> bool {
    let factors = match &graph.node(value).op {
        Op::Multiply(pair) => &pair[..],
        op @ (Op::Slice { .. } | Op::Concat(_)) => &op.operands()[..1],
        _ => return test(graph, value),
    };
    depth > 0 && factors.iter().any(|&factor| has_factor(graph, factor, test, depth - 1))
}

/// Whether it is 1 / √(something that depends on the point).
fn is_inverse_deviation(graph: &Graph, value: Value) -> bool {
    let is_root: fn(&Graph, Value) -> bool =
        |graph, value| matches!(graph.node(value).op, Op::Apply { function: Function::Sqrt, .. });
    match graph.node(value).op {
        Op::Apply { function: Function::Reciprocal, input, .. } => {
            graph.node(input).varies && has_factor(graph, input, is_root, 2)
        }
        _ => false,
    }
}

//! Which stored arrays are parameters, and their places in the network.
//!
//! Where a graph does not list them, they are told from their names and from what they are used for.

use ndarray::ArrayD;

use super::cells::{Cell, Cells, Home};
use super::cells::{Placed, Stored, is_layers_own};
use super::lowering::Lowering;
use crate::error::{Result, ensure, invalid};
use crate::network::graph::{Graph, Op};
use crate::network::nest::RESULT;
use crate::network::{Function, Value};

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
        let Some(Home::Node(node)) = flow.cells.last().map(|cell| cell.source) else { return };
        let (graph, tokens, flow) = (&self.builder.graph, flow, Value(node as usize));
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
        } else if operator == "Add" {
            self.adopt_beside_tokens(tokens, other);
        }
    }

    /// Adopts what is added to a sequence of tokens or joined with it, as a table of positions or a class token is.
    pub fn adopt_beside_tokens(&mut self, tokens: &Cells, other: &Cells) {
        let (&[_, (2..), channels], Some(first)) = (&tokens.shape[..], other.cells.first()) else { return };
        let graph = &self.builder.graph;
        let is_learned = |cell: &Cell| matches!(cell.source, Home::Node(node) if graph.nodes[node as usize].trainable);
        let Some(stored) = self.stored_at(*first).filter(|_| self.graph.trainable.is_none()) else { return };
        // A mask has values that no trained table has.
        let is_table = stored.named && !stored.integer && stored.values.iter().all(|x| x.abs() < 1e3);
        let fits = channels > 1 && other.shape.last() == Some(&channels) && self.whole(&other.cells).is_some();
        if is_table && fits && !stored.trainable && tokens.cells.iter().any(is_learned) {
            self.beside_tokens.insert(stored.name.clone());
            self.adopt(other);
        }
    }

    /// Adopts a layer's weights, if they are the same for every point and what they are applied to is not.
    pub fn adopt_weights(&mut self, weights: &Cells, input: &Cells) -> Result<()> {
        if self.graph.trainable.is_none() && self.varies(input) && !self.varies(weights) {
            let is_known = |cell: &Cell| match cell.source {
                Home::Stored(_) => true,
                Home::Node(node) => self.builder.graph.node(Value(node as usize)).trainable,
            };
            let advice = "export with constant folding";
            ensure!(weights.cells.iter().all(is_known), "its matrix is computed from other weights; {advice}");
            self.adopt(weights);
        }
        Ok(())
    }

    /// Makes a tensor of this matrix, row by row, if it is a parameter that has no tensor yet.
    pub fn place_matrix(&mut self, cells: &[Cell], shape: [usize; 2]) -> Result<()> {
        let Some(array) = self.whole(cells).filter(|&array| self.stored[array].trainable) else { return Ok(()) };
        self.place(array, &shape, cells.iter().map(|cell| cell.index as usize)).map(drop)
    }

    /// The same cells, but a parameter's as elements of its node.
    pub fn located(&mut self, cells: &[Cell]) -> Result<Vec<Cell>> {
        let mut located = cells.to_vec();
        for run in located.chunk_by_mut(|a, b| a.source == b.source) {
            let (Home::Stored(array), Some(stored)) = (run[0].source, self.stored_at(run[0])) else { continue };
            if stored.trainable {
                let (shape, length) = (stored.shape.clone(), stored.values.len());
                let Placed { node, places } = self.place(array as usize, &shape, 0..length)?;
                run.iter_mut().for_each(|cell| {
                    *cell = Cell { source: Home::Node(node.0 as u32), index: places[cell.index as usize] }
                });
            }
        }
        Ok(located)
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
        Ok(placed.insert(Placed { node, places }))
    }
}

/// Whether the value is a product, of which some factor passes the test.
fn has_factor(graph: &Graph, value: Value, test: fn(&Graph, Value) -> bool, depth: usize) -> bool {
    let factors = match &graph.node(value).op {
        Op::Multiply(pair) => &pair[..],
        op @ (Op::Slice { .. } | Op::Concat(_)) => &op.operands()[..1],
        Op::Reduce { input, nest, .. } if nest.turns() == nest.sizes()[RESULT] => std::slice::from_ref(input),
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

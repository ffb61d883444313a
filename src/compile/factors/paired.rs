//! The dot product of two points' gradients from their factors, for each point of a batch with the same point of another.

use std::ops::Range;

use super::unit::meetings;
use crate::compile::block::Block;
use crate::compile::program::Program;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::nest::Nest;
use crate::ranges::pieces;

/// A gradient that is written out is multiplied in parts of this length, since one long f32 sum loses digits.
const PART: usize = 2048;

/// A program whose two inputs are batches of factors, and whose one result is what these blocks add to their cosine.
pub(crate) fn paired(blocks: &[Block]) -> Result<Program> {
    let (mut graph, mut terms) = (Graph::default(), Vec::new());
    for block in blocks {
        match &block.inputs {
            Some(inputs) => terms.push(outer_products(&mut graph, block, inputs)?),
            None => {
                for part in pieces(block.sensitivities.clone(), PART) {
                    let both = read(&mut graph, &part)?;
                    terms.push(meetings(&mut graph, both, [1, 1], false)?);
                }
            }
        }
    }
    let terms = graph.concat(terms)?;
    let cosine = graph.reduce(Reduction::Sum, terms)?;
    Program::on_results(graph, &[cosine])
}

/// These rows of each batch.
fn read(graph: &mut Graph, rows: &Range<usize>) -> Result<[Value; 2]> {
    let [first, second] = [0, 1].map(|index| graph.push(Op::Input { index, range: rows.clone() }));
    Ok([first?, second?])
}

/// (d′ · d″)(a′ · a″), summed over each two positions or, with step sizes, over the layer's rows.
fn outer_products(graph: &mut Graph, block: &Block, inputs: &Range<usize>) -> Result<Value> {
    let (sensitivities, [first, second]) = (read(graph, &block.sensitivities)?, read(graph, inputs)?);
    let factors = match &block.step_sizes {
        Some(sizes) => {
            let (rows, products) = (sizes.len() / inputs.len(), graph.multiply(first, second)?);
            let sizes = graph.constant(sizes.iter().map(|&size| size.into()).collect())?;
            let of_inputs = graph.contract(sizes, products, Nest::matrix(rows, inputs.len(), 1))?;
            [meetings(graph, sensitivities, [rows, 1], false)?, of_inputs]
        }
        None => {
            let shape = [1, block.positions];
            [meetings(graph, sensitivities, shape, false)?, meetings(graph, [first, second], shape, block.has_tokens)?]
        }
    };
    meetings(graph, factors, [1, 1], false)
}

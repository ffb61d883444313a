//! Gradients that are too large to keep. Their layers' inputs and sensitivities are kept instead, and for each pair of
//! batches the gradients are written out again, a slice at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::piece::Piece;
use crate::compile::block::Block;
use crate::compile::program::Program;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op, Reduction};

/// A program that makes one slice of the unit gradient from the factors that are kept, and that slice as a block.
pub(crate) struct Expansion {
    pub program: Arc<Program>,
    pub blocks: [Block; 1],
}

pub(super) struct Deferred {
    piece: Piece,
    /// Each is a backward pass, and some of the tensor's elements.
    slices: Vec<(usize, Range<usize>)>,
    /// The length of each slice's gradient.
    pub lengths: Vec<Value>,
}

impl Deferred {
    /// A slice has about `length` elements.
    pub fn new(graph: &mut Graph, piece: Piece, length: usize) -> Result<Self> {
        let of_pass = |pass| piece.slices(graph, length).map(move |range| (pass, range));
        let slices = Vec::from_iter((0..piece.sweeps.len()).flat_map(of_pass));
        let length_of = |(pass, range): &(usize, Range<usize>)| {
            piece.written(graph, *pass, range).and_then(|slice| graph.reduce(Reduction::Length, slice))
        };
        let lengths = slices.iter().map(length_of).collect::<Result<_>>()?;
        Ok(Self { piece, slices, lengths })
    }

    /// Adds to what is `kept` the factors of a gradient that is divided by its `length`, and returns the expansions
    /// that read them there. Each factor is of an ordinary size, however faint the gradient.
    pub fn expansions(self, graph: &mut Graph, length: Value, kept: &mut Vec<Value>) -> Result<Vec<Expansion>> {
        let (mut piece, mut reading) = (self.piece, graph.emptied());
        let (mut end, mut read) = (kept.iter().map(|&value| graph.width(value)).sum::<usize>(), BTreeMap::new());
        // `key` is a source, and the partner whose length it carries.
        let mut keep =
            |graph: &Graph, reading: &mut Graph, key: (Value, Option<Value>), scaled: Value| -> Result<Value> {
                if let Some(&known) = read.get(&key) {
                    return Ok(known);
                }
                let range = end..end + graph.width(scaled);
                end = range.end;
                kept.push(scaled);
                reading.push(Op::Input { index: 0, range }).inspect(|&input| _ = read.insert(key, input))
            };
        for own in piece.sweeps.iter_mut().flatten() {
            let mut op = graph.node(own.gradient).op.clone();
            let (first, partner) = match op {
                Op::Contract { operands: [first, second], .. } | Op::Scatter { operands: [first, second], .. } => {
                    (first, Some(second))
                }
                _ => (own.gradient, None),
            };
            let (mut scale, mut scaled_partner) = (graph.constant(vec![1.0])?, partner);
            if let Some(inputs) = partner.filter(|_| matches!(op, Op::Contract { .. })) {
                scale = graph.reduce(Reduction::Length, inputs)?;
                scaled_partner = Some(graph.divide(inputs, scale)?);
            }
            let scale = graph.divide(scale, length)?;
            let scaled = graph.multiply(first, scale)?;
            own.gradient = keep(graph, &mut reading, (first, Some(partner.unwrap_or(first))), scaled)?;
            if let Some((partner, scaled)) = partner.zip(scaled_partner) {
                op.operands_mut().copy_from_slice(&[own.gradient, keep(graph, &mut reading, (partner, None), scaled)?]);
                own.gradient = reading.push(op)?;
            }
        }

        let expansion = |(pass, range): &(usize, Range<usize>)| {
            let mut graph = reading.clone();
            let slice = piece.written(&mut graph, *pass, range)?;
            Ok(Expansion {
                blocks: [Block::plain(0..range.len(), None)],
                program: Program::on_results(graph, &[slice])?.into(),
            })
        };
        self.slices.iter().map(expansion).collect()
    }
}

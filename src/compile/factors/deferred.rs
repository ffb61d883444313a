//! Gradients that are too large to keep. Their layers' inputs and sensitivities are kept instead, and for each pair of
//! batches the gradients are written out again, a slice at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::piece::{Form, Piece};
use super::term::Term;
use super::unit::measure;
use crate::compile::backward::spans;
use crate::compile::block::Block;
use crate::compile::program::Program;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op, Reduction};

/// A program that makes one slice's factors from those that are kept, and where they lie in its results.
pub(crate) struct Expansion {
    pub program: Arc<Program>,
    pub blocks: Vec<Block>,
}

/// A part of a piece's gradient.
enum Slice {
    Written { pass: usize, range: Range<usize> },
    Rows { rows: Vec<usize>, columns: Arc<[usize]> },
}

pub(super) struct Deferred {
    piece: Piece,
    slices: Vec<Slice>,
    /// The length of each slice's gradient.
    pub lengths: Vec<Value>,
}

impl Deferred {
    /// A slice has about `length` elements.
    pub fn new(graph: &mut Graph, piece: Piece, form: &Form, length: usize) -> Result<Self> {
        let slices = match form {
            Form::Rows(sweeps) => {
                let [rows, columns] = piece.live(&sweeps[0][0].layout);
                let (height, columns) = ((length / columns.len().max(1)).max(1), Arc::<[usize]>::from(columns));
                Vec::from_iter(rows.chunks(height).map(|rows| Slice::Rows { rows: rows.to_vec(), columns: columns.clone() }))
            }
            _ => {
                let of_pass = |pass| piece.slices(graph, length).map(move |range| Slice::Written { pass, range });
                (0..piece.sweeps.len()).flat_map(of_pass).collect()
            }
        };
        let mut lengths = Vec::new();
        for slice in &slices {
            let term = slice.term(graph, &piece, form)?;
            lengths.push(measure(graph, &term)?.gradient);
        }
        Ok(Self { piece, slices, lengths })
    }

    /// Adds to what is `kept` the factors of a gradient that is divided by its `length`, and returns the expansions
    /// that read them there. Each factor is of an ordinary size, however faint the gradient.
    pub fn expansions(self, graph: &mut Graph, length: Value, kept: &mut Vec<Value>) -> Result<Vec<Expansion>> {
        let (mut piece, mut reading) = (self.piece, graph.emptied());
        let (mut end, mut read) = (kept.iter().map(|&value| graph.width(value)).sum::<usize>(), BTreeMap::new());
        // `key` is a source, and the partner whose length it carries.
        let mut keep = |graph: &Graph, reading: &mut Graph, key: (Value, Option<Value>), scaled: Value| -> Result<Value> {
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
                Op::Contract { operands: [first, second], .. } | Op::Scatter { operands: [first, second], .. } => (first, Some(second)),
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

        let form = piece.form(&reading, true);
        let expansion = |slice: &Slice| {
            let mut graph = reading.clone();
            let terms = [slice.term(&mut graph, &piece, &form)?];
            let outputs = Vec::from_iter(Term::values(&terms));
            let blocks = Term::blocks(&terms, spans(&graph, &outputs));
            Ok(Expansion { blocks, program: Program::on_results(graph, &outputs)?.into() })
        };
        self.slices.iter().map(expansion).collect()
    }
}

impl Slice {
    fn term(&self, graph: &mut Graph, piece: &Piece, form: &Form) -> Result<Term> {
        match (self, form) {
            (Self::Written { pass, range }, _) => Ok(Term::plain(piece.written(graph, *pass, range)?, None)),
            (Self::Rows { rows, columns }, Form::Rows(sweeps)) => piece.rows_term(graph, sweeps, [rows, columns]),
            _ => unreachable!("a piece keeps its form"),
        }
    }
}

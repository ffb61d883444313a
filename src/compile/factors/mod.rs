//! Each point's gradient as a few short factors, from which dot products follow without the
//! gradient being built.
//!
//! A dense layer's gradient is the outer product of its sensitivities d and its inputs a, so the
//! dot product of two is (a′·a″)(d′·d″). A layer that is used at many positions is cheaper with its gradient written
//! out, and each `piece` takes the cheaper form. The factors are scaled to make each gradient a `unit`
//! vector: the devices then compute cosines, which neither overflow nor vanish.

mod deferred;
mod kept;
mod outer;
pub mod paired;
mod piece;
mod sketch;
mod term;
mod unit;

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use self::deferred::Deferred;
pub(crate) use self::deferred::Expansion;
use self::piece::{Form, Piece};
pub(crate) use self::term::Term;
use self::unit::normalize;
use super::backward::{Contribution, Derivation, spans};
use super::block::Block;
use super::cotangent::Cotangent;
use super::narrow::narrowed;
use super::outer_products::OuterProducts;
use super::program::Program;
use crate::error::{Result, ensure};
use crate::network::graph::{Graph, Op};
use crate::network::{Network, Rate, Value};
use crate::setting::Setting::OneOutput;

/// The most nodes in all the backward passes together.
const MAX_NODES: usize = 1 << 20;

/// The least and the greatest number of a gradient's elements that are written out at a time, if they are not kept.
const SLICES: [usize; 2] = [1 << 13, 1 << 17];

/// What a program of factors depends on, besides the network.
#[derive(Clone, PartialEq)]
pub(crate) struct Wanted {
    pub cotangent: Cotangent,
    /// One for each tensor.
    pub rates: Vec<Rate>,
    /// The numbers in a sketch, if one is to stand for the gradient.
    pub sketch: Option<usize>,
    /// The rows of factors that there is room to keep for every point, and the most that one point may have.
    pub room: usize,
    pub most_rows: usize,
}

/// The program that gives each point's factors and, last, its gradient's length.
pub(crate) struct Factors {
    pub program: Arc<Program>,
    pub blocks: Vec<Block>,
    /// The rest of the gradient, which has to be made from those factors for each pair of batches.
    pub expansions: Vec<Expansion>,
}

impl Factors {
    pub fn new(network: &Network, wanted: &Wanted) -> Result<Self> {
        let mut derivation = Derivation::new(&network.graph);
        let most_rows = if wanted.sketch.is_some() { usize::MAX } else { wanted.most_rows };
        let sweeps = sweeps(&mut derivation, network, wanted.cotangent, most_rows)?;
        let mut graph = derivation.graph;
        let pieces = Piece::all(&graph, &sweeps, &wanted.rates);
        if let Some(size) = wanted.sketch {
            let [unit, length] = sketch::sketch(&mut graph, &pieces, size)?;
            return Self::compile(graph, &[Term::plain(unit, None)], vec![unit], length);
        }

        let mut kept = in_forms(&graph, pieces, false);
        let slice = (wanted.room / 8).clamp(SLICES[0], SLICES[1]);
        let deferred = too_large(&graph, &mut kept, wanted.room).into_iter();
        let deferred =
            deferred.map(|(piece, _)| Deferred::new(&mut graph, piece, slice)).collect::<Result<Vec<_>>>()?;
        let terms = kept::terms(&mut graph, &kept)?;
        let unit = normalize(&mut graph, &terms, &Vec::from_iter(deferred.iter().flat_map(|own| own.lengths.clone())))?;
        let (mut outputs, mut expansions) = (Vec::from_iter(Term::values(&unit.terms)), Vec::new());
        for own in deferred {
            expansions.extend(own.expansions(&mut graph, unit.length, &mut outputs)?);
        }
        Ok(Self { expansions, ..Self::compile(graph, &unit.terms, outputs, unit.length)? })
    }

    /// The factors of all outputs and tensors, and a program that takes half the gradient of ΣI²
    /// from them back to θ. Its first input is the points. Its second is the factors' gradients and, last,
    /// each point's ΣI² over the other points, which is also its cost.
    pub fn with_reverse(network: &Network, most_rows: usize) -> Result<(Self, OuterProducts)> {
        let mut derivation = Derivation::new(&network.graph);
        let sweeps = sweeps(&mut derivation, network, Cotangent::EachOutput, most_rows)?;
        let terms = plain_terms(&mut derivation.graph, &sweeps, &Rate::all(network))?;
        let unit = normalize(&mut derivation.graph, &terms, &[])?;
        let factors =
            Self::compile(derivation.graph.clone(), &unit.terms, Term::values(&unit.terms).collect(), unit.length)?;
        let graph = &mut derivation.graph;
        let gradients = graph.push(Op::Input { index: 1, range: 0..factors.program.results })?;
        let caused = graph.slice(gradients, factors.length_row())?;

        // A point's own |g|² divides its whole row of I. That adds, to each factor's gradient, the factor
        // itself times −2 ΣI² and times its part in |g|².
        let inward = graph.scale(caused, -2.0)?;
        let mut given = Vec::new();
        for ((term, &share), block) in zip(zip(&unit.terms, &unit.shares), &factors.blocks) {
            let mut give = |graph: &mut Graph, factor: Value, rows: Range<usize>, rate: Value| -> Result<()> {
                let (from_pairs, from_length) = (graph.slice(gradients, rows)?, graph.multiply(factor, rate)?);
                given.push((factor, graph.add(from_pairs, from_length)?));
                Ok(())
            };
            give(graph, term.sensitivities, block.sensitivities.clone(), inward)?;
            if let Some((inputs, rows)) = term.inputs.zip(block.inputs.clone()) {
                // The sensitivities carry the term's share already, and the inputs have length 1.
                let square = graph.multiply(share, share)?;
                let rate = graph.multiply(inward, square)?;
                give(graph, inputs, rows, rate)?;
            }
        }
        let contributions = derivation.backward(&given)?;
        Ok((factors, OuterProducts::new(derivation.graph, &contributions, Some(caused), &[])?))
    }

    /// `outputs` start with the terms' values.
    fn compile(graph: Graph, terms: &[Term], mut outputs: Vec<Value>, length: Value) -> Result<Self> {
        outputs.push(length);
        let blocks = Term::blocks(terms, spans(&graph, &outputs));
        Ok(Self { blocks, program: Program::new(graph, &outputs)?.into(), expansions: Vec::new() })
    }

    /// The rows that hold factors.
    pub fn depth(&self) -> usize {
        self.program.results - 1
    }

    /// The row that holds the gradient's length.
    pub fn length_row(&self) -> Range<usize> {
        self.depth()..self.program.results
    }

    /// The blocks that are kept, and then each expansion's.
    pub fn parts(&self) -> impl Iterator<Item = &[Block]> {
        [&self.blocks[..]].into_iter().chain(self.expansions.iter().map(|own| &own.blocks[..]))
    }

    /// The multiply-adds that a pair of points takes in each of those.
    pub fn pair_costs(&self) -> impl Iterator<Item = usize> {
        self.parts().map(|blocks| blocks.iter().map(Block::depth).sum())
    }

    /// Whether the gradient is its blocks' outer products, side by side. No factor is then longer than 1.
    pub fn is_plain(&self) -> bool {
        self.expansions.is_empty() && self.blocks.iter().all(Block::is_plain)
    }
}

/// Terms of one group and one position each, which give the same dot products as the sweeps' gradients.
pub(crate) fn plain_terms(graph: &mut Graph, sweeps: &[Vec<Contribution>], rates: &[Rate]) -> Result<Vec<Term>> {
    let pieces = in_forms(graph, Piece::all(graph, sweeps, rates), true);
    kept::terms(graph, &pieces)
}

fn in_forms(graph: &Graph, pieces: Vec<Piece>, is_plain: bool) -> Vec<(Piece, Form)> {
    let forms = Vec::from_iter(pieces.iter().map(|piece| piece.form(graph, is_plain)));
    zip(pieces, forms).collect()
}

/// The contributions of each backward pass. It refuses early if those of all passes would take over `most_rows`.
fn sweeps(
    derivation: &mut Derivation,
    network: &Network,
    cotangent: Cotangent,
    most_rows: usize,
) -> Result<Vec<Vec<Contribution>>> {
    let (logits, passes) = (narrowed(&mut derivation.graph, network.logits)?, cotangent.passes(network.outputs()));
    let before = derivation.graph.nodes.len();
    let first = cotangent.sweep(derivation, logits, 0)?;
    let graph = &derivation.graph;
    let least_rows = |own: &Contribution| match graph.node(own.gradient).op {
        Op::Contract { operands: [sensitivities, _], .. } if graph.node(sensitivities).varies => {
            graph.width(sensitivities).min(graph.width(own.gradient))
        }
        _ => 0,
    };
    let (rows, nodes) = (first.iter().map(least_rows).sum::<usize>(), graph.nodes.len() - before);
    ensure!(
        passes == 1 || (rows * passes <= most_rows && nodes * passes <= MAX_NODES),
        "the gradients of all {passes} outputs are too large to be compared at once; choose one with {OneOutput}"
    );
    [Ok(first)].into_iter().chain((1..passes).map(|pass| cotangent.sweep(derivation, logits, pass))).collect()
}

/// Takes out the pieces whose sources are smallest beside their gradients, until the rest and those sources fit in so many rows.
fn too_large(graph: &Graph, pieces: &mut Vec<(Piece, Form)>, room: usize) -> Vec<(Piece, Form)> {
    let sizes = |(piece, form): &(Piece, Form)| {
        let sources = piece.sources(graph).into_iter().map(|source| graph.width(source)).sum();
        let whole = match form {
            Form::Outer(_) | Form::Rows(_) => sources,
            Form::Written => piece.range.len() * piece.sweeps.len(),
        };
        [sources, whole]
    };
    let sizes = Vec::from_iter(pieces.iter().map(sizes));
    let is_worth_it = |&at: &usize| sizes[at][1] >= kept::LONG.max(3 * sizes[at][0] / 2);
    let mut candidates = Vec::from_iter((0..sizes.len()).filter(is_worth_it));
    candidates.sort_by_key(|&at| std::cmp::Reverse(16 * sizes[at][1] / sizes[at][0]));
    let (mut rows, mut is_taken) = (sizes.iter().map(|[_, whole]| whole).sum::<usize>(), vec![false; sizes.len()]);
    for at in candidates {
        if rows > room {
            (rows, is_taken[at]) = (rows + sizes[at][0] - sizes[at][1], true);
        }
    }
    let mut is_taken = is_taken.into_iter();
    pieces.extract_if(.., |_| is_taken.next() == Some(true)).collect()
}

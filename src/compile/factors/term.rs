//! A part of a gradient in the form in which pairs of points meet.

use std::ops::Range;
use std::sync::Arc;

use crate::compile::block::Block;
use crate::network::Value;
use crate::ranges::pieces;

/// The sensitivities as they are, or for each group a sum of outer products, one for each position.
/// Both factors are laid out as `[groups, positions, …]`.
#[derive(Clone)]
pub(crate) struct Term {
    pub sensitivities: Value,
    pub inputs: Option<Value>,
    pub groups: usize,
    pub positions: usize,
    /// See [`Block::has_tokens`].
    pub has_tokens: bool,
    /// See [`Block::step_sizes`]. The greatest in each row is 1.
    pub step_sizes: Option<Arc<[f32]>>,
}

impl Term {
    pub fn plain(sensitivities: Value, inputs: Option<Value>) -> Self {
        Self { sensitivities, inputs, groups: 1, positions: 1, has_tokens: false, step_sizes: None }
    }

    /// Each term's sensitivities, and then its inputs if it has any.
    pub fn values(terms: &[Self]) -> impl Iterator<Item = Value> {
        terms.iter().flat_map(|term| [Some(term.sensitivities), term.inputs]).flatten()
    }

    /// Where each group of each term lies, given the rows of those values.
    pub fn blocks(terms: &[Self], rows: impl IntoIterator<Item = Range<usize>>) -> Vec<Block> {
        let (mut rows, mut blocks) = (rows.into_iter(), Vec::new());
        for &Self { inputs, groups, positions, has_tokens, ref step_sizes, .. } in terms {
            let mut next =
                || rows.next().map(|all| pieces(all.clone(), all.len() / groups)).expect("each value has rows");
            let (sensitivities, mut inputs) = (next(), inputs.map(|_| next()));
            blocks.extend(sensitivities.map(|sensitivities| Block {
                sensitivities,
                inputs: inputs.as_mut().and_then(Iterator::next),
                positions,
                has_tokens,
                step_sizes: step_sizes.clone(),
            }));
        }
        blocks
    }
}

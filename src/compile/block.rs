//! Where one layer's factors lie, and the short runs of multiply-adds in which the Gram kernel takes them.

use std::ops::Range;

use crate::ranges::pieces;

/// A longer dot product joins the total in parts, since one long f32 sum loses digits.
pub(crate) const LONGEST_SUM: usize = 256;

/// The rows of the factors that hold one term of the kernel: (D Dᵀ) ∘ (A Aᵀ), or D Dᵀ alone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block {
    pub sensitivities: Range<usize>,
    pub inputs: Option<Range<usize>>,
}

/// What becomes of the running dot products after a stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Then {
    /// The next stage adds to them.
    Continue,
    /// They are put aside.
    Hold,
    /// They multiply those put aside, which stay, and the product joins the total.
    Multiply,
    /// They join the total.
    Add,
}

#[derive(Clone, Debug)]
pub(crate) struct GramStage {
    pub rows: Range<usize>,
    pub then: Then,
}

impl Block {
    pub fn depth(&self) -> usize {
        self.sensitivities.len() + self.inputs.as_ref().map_or(0, Range::len)
    }

    /// The rows of the shorter factor, whose dot products are held, and of the longer; and what becomes of the longer's.
    pub fn factors(&self) -> (Range<usize>, Range<usize>, Then) {
        match self.inputs.clone() {
            Some(inputs) if inputs.len() > self.sensitivities.len() => {
                (self.sensitivities.clone(), inputs, Then::Multiply)
            }
            Some(inputs) => (inputs, self.sensitivities.clone(), Then::Multiply),
            None => (0..0, self.sensitivities.clone(), Then::Add),
        }
    }

    /// The block's stages, each of at most `depth` rows.
    pub fn stages(&self, depth: usize) -> impl Iterator<Item = GramStage> {
        let (held, longer, last) = self.factors();
        let sums = [(held, Then::Hold)].into_iter().chain(pieces(longer, LONGEST_SUM).map(move |rows| (rows, last)));
        sums.flat_map(move |(sum, then)| {
            pieces(sum.clone(), depth)
                .map(move |rows| GramStage { then: if rows.end == sum.end { then } else { Then::Continue }, rows })
        })
    }

    /// Blocks that add up to this one, with no factor longer than `depth`.
    pub fn split(&self, depth: usize) -> Vec<Self> {
        let inputs: Vec<_> = match &self.inputs {
            Some(inputs) => pieces(inputs.clone(), depth).map(Some).collect(),
            None => vec![None],
        };
        let with = |rows: Range<usize>| {
            inputs.iter().map(move |inputs| Self { sensitivities: rows.clone(), inputs: inputs.clone() })
        };
        pieces(self.sensitivities.clone(), depth).flat_map(with).collect()
    }
}

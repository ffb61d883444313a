//! Where one layer's factors lie, and the short runs of multiply-adds in which the Gram kernel takes them.

use std::ops::Range;
use std::sync::Arc;

use crate::ranges::pieces;

/// A longer dot product joins the total in parts, since one long f32 sum loses digits.
pub(crate) const LONGEST_SUM: usize = 256;

/// The rows of the factors that hold one term of the kernel: (D Dᵀ) ∘ (A Aᵀ), or D Dᵀ alone.
///
/// A layer that is used at several positions has a D and an A for each, one after another. Every position of one point
/// then meets every position of the other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block {
    pub sensitivities: Range<usize>,
    pub inputs: Option<Range<usize>>,
    pub positions: usize,
    /// Whether each position's input is a token's number. It stands for a one-hot vector, so only equal ones meet.
    pub has_tokens: bool,
    /// A step size s for each weight of a layer that is used once, row by row. The term is then
    /// `Σ (d′[r] · d″[r]) s[r][c] a′[c] a″[c]`, where `d[r]` has row r's sensitivity in each backward pass.
    pub step_sizes: Option<Arc<[f32]>>,
}

/// Some rows of the first point's factors, and the row of the second's from which they meet as many.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dot<'a> {
    pub rows: Range<usize>,
    pub across: usize,
    /// What each row's product is multiplied by, if anything.
    pub weights: Option<&'a [f32]>,
}

/// What one position of each point adds to the kernel.
#[derive(Clone, Debug)]
pub(crate) struct Meeting<'a> {
    /// The shorter factor's dot product, which is held while the longer's is taken. It may have no rows.
    pub held: Dot<'a>,
    pub longer: Dot<'a>,
    /// Whether the held factor is a token's number.
    pub has_tokens: bool,
}

/// What becomes of the running dot products after a stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Then {
    /// The next stage adds to them.
    Continue,
    /// They are put aside.
    Hold,
    /// There are none. What is put aside is 1 where the stage's one row has equal numbers, and 0 elsewhere.
    Match,
    /// They multiply those put aside, which stay, and the product joins the total.
    Multiply,
    /// They join the total.
    Add,
}

#[derive(Clone, Debug)]
pub(crate) struct GramStage<'a> {
    pub dot: Dot<'a>,
    pub then: Then,
    /// Rows that are often all 0 on one side, as behind a ReLU. The stage then adds nothing.
    pub gate: Range<usize>,
}

impl Dot<'_> {
    pub fn pieces(self, length: usize) -> impl Iterator<Item = Self> + Clone {
        let Self { rows, across, weights } = self;
        pieces(0..rows.len(), length).map(move |own| Self {
            rows: rows.start + own.start..rows.start + own.end,
            across: across + own.start,
            weights: weights.map(|weights| &weights[own]),
        })
    }

    /// The second point's rows.
    pub fn other_rows(&self) -> Range<usize> {
        self.across..self.across + self.rows.len()
    }
}

impl Block {
    /// That of a layer which is used once.
    pub fn plain(sensitivities: Range<usize>, inputs: Option<Range<usize>>) -> Self {
        Self { sensitivities, inputs, positions: 1, has_tokens: false, step_sizes: None }
    }

    /// The multiply-adds that it takes for a pair of points.
    pub fn depth(&self) -> usize {
        let inputs = self.step_sizes.as_ref().map_or(self.inputs.as_ref().map_or(0, Range::len), |sizes| sizes.len());
        self.positions * (self.sensitivities.len() + inputs)
    }

    /// Whether it is one outer product, or only its sensitivities.
    pub fn is_plain(&self) -> bool {
        self.positions == 1 && !self.has_tokens && self.step_sizes.is_none()
    }

    pub fn meetings(&self) -> impl Iterator<Item = Meeting<'_>> {
        let (inputs, positions) = (self.inputs.clone().unwrap_or_default(), self.positions);
        let count = self.step_sizes.as_ref().map_or(positions * positions, |sizes| sizes.len() / inputs.len());
        // Parts `own` and `other` of so many.
        let dot = |rows: &Range<usize>, parts: usize, [own, other]: [usize; 2]| {
            let first = |part: usize| rows.start + part * (rows.len() / parts);
            Dot { rows: first(own)..first(own + 1), across: first(other), weights: None }
        };
        (0..count).map(move |index| {
            if let Some(sizes) = &self.step_sizes {
                let longer =
                    Dot { weights: Some(&sizes[index * inputs.len()..][..inputs.len()]), ..dot(&inputs, 1, [0; 2]) };
                return Meeting { held: dot(&self.sensitivities, count, [index; 2]), longer, has_tokens: false };
            }
            let mut dots =
                [&inputs, &self.sensitivities].map(|rows| dot(rows, positions, [index / positions, index % positions]));
            dots.rotate_left(usize::from(!self.has_tokens && inputs.len() > self.sensitivities.len()));
            let [held, longer] = dots;
            Meeting { held, longer, has_tokens: self.has_tokens }
        })
    }
}

impl<'a> Meeting<'a> {
    pub fn depth(&self) -> usize {
        self.held.rows.len() + self.longer.rows.len()
    }

    /// What becomes of the held factor's dot products, and of the longer's.
    pub fn endings(&self) -> [Then; 2] {
        [
            if self.has_tokens { Then::Match } else { Then::Hold },
            if self.held.rows.is_empty() { Then::Add } else { Then::Multiply },
        ]
    }

    /// Its stages, each of at most `depth` rows.
    pub fn stages(self, depth: usize) -> impl Iterator<Item = GramStage<'a>> {
        let ([first, last], gate) =
            (self.endings(), if self.longer.weights.is_some() { self.held.rows.clone() } else { 0..0 });
        let sums = [(self.held, first)].into_iter().chain(self.longer.pieces(LONGEST_SUM).map(move |dot| (dot, last)));
        sums.flat_map(move |(sum, then)| {
            let (end, gate) = (sum.rows.end, gate.clone());
            let ending = move |dot: &Dot| if dot.rows.end == end { then } else { Then::Continue };
            sum.pieces(depth).map(move |dot| GramStage { then: ending(&dot), dot, gate: gate.clone() })
        })
    }

    /// Meetings that add up to this one, with no factor longer than `depth`.
    pub fn split(self, depth: usize) -> Vec<Self> {
        let held = Vec::from_iter(self.held.clone().pieces(depth).chain(self.held.rows.is_empty().then(Dot::default)));
        let with =
            |longer: Dot<'a>| held.iter().map(move |held| Self { held: held.clone(), longer: longer.clone(), ..self });
        self.longer.clone().pieces(depth).flat_map(with).collect()
    }
}

//! Where one layer's factors lie, and the short runs of multiply-adds in which the Gram kernel takes them.

use std::ops::Range;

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
}

/// Some rows of the first point's factors, and the row of the second's from which they meet as many.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dot {
    pub rows: Range<usize>,
    pub across: usize,
}

/// What one position of each point adds to the kernel.
#[derive(Clone, Debug)]
pub(crate) struct Meeting {
    /// The shorter factor's dot product, which is held while the longer's is taken. It may have no rows.
    pub held: Dot,
    pub longer: Dot,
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
pub(crate) struct GramStage {
    pub dot: Dot,
    pub then: Then,
}

impl Dot {
    pub fn pieces(self, length: usize) -> impl Iterator<Item = Self> + Clone {
        let Self { rows, across } = self;
        pieces(rows.clone(), length).map(move |own| Self { across: across + own.start - rows.start, rows: own })
    }

    /// The second point's rows.
    pub fn other_rows(&self) -> Range<usize> {
        self.across..self.across + self.rows.len()
    }
}

impl Block {
    /// That of a layer which is used once.
    pub fn plain(sensitivities: Range<usize>, inputs: Option<Range<usize>>) -> Self {
        Self { sensitivities, inputs, positions: 1, has_tokens: false }
    }

    /// The multiply-adds that it takes for a pair of points.
    pub fn depth(&self) -> usize {
        self.positions * (self.sensitivities.len() + self.inputs.as_ref().map_or(0, Range::len))
    }

    pub fn meetings(&self) -> impl Iterator<Item = Meeting> {
        let (inputs, count) = (self.inputs.clone().unwrap_or_default(), self.positions);
        let is_shorter = self.has_tokens || inputs.len() <= self.sensitivities.len();
        let mut factors = [inputs, self.sensitivities.clone()];
        factors.rotate_left(usize::from(!is_shorter));
        (0..count * count).map(move |pair| {
            let [held, longer] = factors.clone().map(|rows| {
                let first = |position: usize| rows.start + position * (rows.len() / count);
                Dot { rows: first(pair / count)..first(pair / count + 1), across: first(pair % count) }
            });
            Meeting { held, longer, has_tokens: self.has_tokens }
        })
    }
}

impl Meeting {
    pub fn depth(&self) -> usize {
        self.held.rows.len() + self.longer.rows.len()
    }

    /// What becomes of the held factor's dot products, and of the longer's.
    pub fn endings(&self) -> [Then; 2] {
        [if self.has_tokens { Then::Match } else { Then::Hold }, if self.held.rows.is_empty() { Then::Add } else { Then::Multiply }]
    }

    /// Its stages, each of at most `depth` rows.
    pub fn stages(self, depth: usize) -> impl Iterator<Item = GramStage> {
        let [first, last] = self.endings();
        let sums = [(self.held, first)].into_iter().chain(self.longer.pieces(LONGEST_SUM).map(move |dot| (dot, last)));
        sums.flat_map(move |(sum, then)| {
            let end = sum.rows.end;
            sum.pieces(depth).map(move |dot| GramStage { then: if dot.rows.end == end { then } else { Then::Continue }, dot })
        })
    }

    /// Meetings that add up to this one, with no factor longer than `depth`.
    pub fn split(self, depth: usize) -> Vec<Self> {
        let held = Vec::from_iter(self.held.clone().pieces(depth).chain(self.held.rows.is_empty().then(Dot::default)));
        let with = |longer: Dot| held.iter().map(move |held| Self { held: held.clone(), longer: longer.clone(), ..self });
        self.longer.clone().pieces(depth).flat_map(with).collect()
    }
}

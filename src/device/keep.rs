//! What is kept of each column while a device takes it through tile after tile.

use ndarray::{Array2, ArrayView1};

use crate::error::{Result, ensure};

/// The most values that are ranked in a column. It keeps rank.wgsl's loops within their bound.
const MAX_RANKED: usize = 1000;

/// What is kept of a column's values.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Keep {
    /// So many of the largest, or of the largest in size, and then their points.
    Largest { count: usize, by_size: bool },
    /// The sum of their exponentials.
    Density,
}

/// How a pair that is [`Place::Across`] is gathered.
#[derive(Clone, Copy)]
pub(crate) struct Gather<'a> {
    pub keep: Keep,
    /// What each of the pair's rows is multiplied by.
    pub scales: &'a [f32],
    /// Whether both sides are of one set, whose points are not paired with themselves.
    pub without_own: bool,
}

impl Keep {
    pub fn largest(count: usize, by_size: bool) -> Result<Self> {
        ensure!((1..=MAX_RANKED).contains(&count), "{count} points were asked for; the limits are 1 and {MAX_RANKED}");
        Ok(Self::Largest { count, by_size })
    }

    pub fn is_by_size(self) -> bool {
        matches!(self, Self::Largest { by_size: true, .. })
    }

    /// What a value is ranked by.
    pub fn score(self, value: f32) -> f32 {
        if self.is_by_size() { value.abs() } else { value }
    }

    /// The value that stands for none.
    pub fn nothing(self) -> f32 {
        if self.is_by_size() { 0.0 } else { -3e38 }
    }

    /// The rows that it takes.
    pub fn rows(self) -> usize {
        if let Self::Largest { count, .. } = self { 2 * count } else { 2 }
    }

    /// What is kept of these many columns before their first tile, ready for a device to load.
    pub fn start(self, columns: usize) -> Array2<f32> {
        Array2::from_shape_fn(
            (columns, self.rows()),
            |(_, row)| if row < self.rows() / 2 { self.nothing() } else { 0.0 },
        )
    }

    /// One column's points with their values, the largest first.
    pub fn ranking(self, kept: ArrayView1<f32>) -> Vec<(usize, f32)> {
        let count = kept.len() / 2;
        let entries = (0..count).map(|slot| (kept[count + slot].to_bits() as usize, kept[slot]));
        let mut ranking: Vec<_> = entries.filter(|entry| entry.1 != self.nothing()).collect();
        ranking.sort_by(|a, b| self.score(b.1).total_cmp(&self.score(a.1)).then(a.0.cmp(&b.0)));
        ranking
    }

    /// The logarithm of one column's sum.
    pub fn log_density(self, kept: ArrayView1<f32>) -> f64 {
        if kept[0] <= self.nothing() { f64::NEG_INFINITY } else { f64::from(kept[0]) + f64::from(kept[1]).ln() }
    }
}

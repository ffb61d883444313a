//! What can be asked about all pairs of two sets of points.

use std::ops::Range;

use ndarray::{Array2, s};

use super::factors::{Seeds, one_hot};
pub(crate) use super::scales::Extremes;
use super::stages::Block;
use super::{Limits, Watch};
use crate::error::Result;
use crate::network::{Network, Rate};
use crate::points::Points;

/// What a map shows for the pair x′ (trained at) and x″ (felt at), whose gradients are g′ and g″.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// g′·g″ / |g′|²: the change at x″ for each unit of change at x′
    #[default]
    Interference,
    /// g′·g″: the empirical neural tangent kernel
    Kernel,
    /// g′·g″ / (|g′| |g″|)
    Cosine,
}

impl Measure {
    /// What a cosine is multiplied by on account of a point with a gradient of this length: as the
    /// point trained at, and as the point felt at. Both are 0 if it has no gradient.
    pub(crate) fn scale(self, length: f64) -> [f64; 2] {
        match self {
            _ if length == 0.0 => [0.0; 2],
            Self::Interference => [length.recip(), length],
            Self::Kernel => [length; 2],
            Self::Cosine => [1.0; 2],
        }
    }

    /// The value for two gradients of these lengths, at this cosine.
    pub(crate) fn value(self, cosine: f64, trained: f64, felt: f64) -> f64 {
        match self {
            _ if trained == 0.0 || felt == 0.0 => 0.0,
            Self::Interference => cosine * felt / trained,
            Self::Kernel => cosine * (felt * trained),
            Self::Cosine => cosine,
        }
    }
}

/// [`Measure::scale`], as the devices take it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scale {
    pub trained: f32,
    pub felt: f32,
}

/// Spreads a set's points evenly over one side of a picture.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pixels {
    points: usize,
    pub count: usize,
}

impl Pixels {
    pub fn new(points: usize, most: usize) -> Self {
        Self { points, count: most.clamp(1, points) }
    }

    pub fn of(self, point: usize) -> usize {
        point * self.count / self.points
    }

    fn first_point(self, pixel: usize) -> usize {
        (pixel * self.points).div_ceil(self.count)
    }

    pub fn points_in(self, pixel: usize) -> usize {
        self.first_point(pixel + 1) - self.first_point(pixel)
    }

    /// The points at which a run is cut into pixels, from its start and with both ends.
    pub fn edges(self, run: &Range<usize>) -> Vec<usize> {
        let pixels = self.of(run.start)..=self.of(run.end - 1) + 1;
        pixels.map(|pixel| self.first_point(pixel).clamp(run.start, run.end) - run.start).collect()
    }
}

/// Points, and the mixture of outputs that each is differentiated for if the seeds are given.
pub(super) struct Set<'a> {
    pub points: Points<'a>,
    pub seeds: Option<Array2<f64>>,
}

/// A checked description of the pairs.
pub(super) struct Job<'a> {
    pub network: &'a Network,
    pub seeds: Seeds,
    /// One for each tensor.
    pub rates: Vec<Rate>,
    /// The points trained at, then those felt at unless they are the same.
    pub sets: Vec<Set<'a>>,
    pub watch: Watch,
}

impl Job<'_> {
    /// The seed of each backward pass at a point.
    pub fn seeds_at(&self, set: &Set, point: usize) -> Vec<Vec<f64>> {
        let width = self.network.outputs();
        match (self.seeds, &set.seeds) {
            (Seeds::Output(output), _) => vec![one_hot(output, width)],
            (_, Some(seeds)) => vec![seeds.row(point).to_vec()],
            _ => (0..width).map(|output| one_hot(output, width)).collect(),
        }
    }
}

/// A point's interference, or another measure, summed over the other set's points. Its own is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sums {
    /// ΣI² where it is trained at.
    pub caused: f64,
    /// Σ|I| where it is trained at.
    pub absolute: f64,
    /// ΣI² where it is felt at.
    pub received: f64,
}

/// What remains of all pairs when each tile is reduced as it is made.
pub(crate) struct Reduced {
    /// For each set, each point's sums.
    pub sums: Vec<Vec<Sums>>,
    /// A measure's mean over each pixel's pairs.
    pub picture: Option<Array2<f64>>,
}

/// A map's values, in the precision of the backend that made them. Row = x′, column = x″.
#[derive(Clone, Debug, PartialEq)]
pub enum Matrix {
    /// From the CPU or the GPU.
    F32(Array2<f32>),
    /// From the reference.
    F64(Array2<f64>),
}

impl Matrix {
    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::F32(values) => values.dim(),
            Self::F64(values) => values.dim(),
        }
    }

    /// Some rows, as f64.
    pub(super) fn widened(&self, rows: Range<usize>) -> Array2<f64> {
        match self {
            Self::F32(values) => values.slice(s![rows, ..]).mapv(f64::from),
            Self::F64(values) => values.slice(s![rows, ..]).to_owned(),
        }
    }

    /// The values as f32, with no copy if they are that already.
    pub fn into_f32(self) -> Array2<f32> {
        match self {
            Self::F32(values) => values,
            Self::F64(values) => values.mapv(|x| x as f32),
        }
    }

    /// The values as f64, with no copy if they are that already.
    pub fn into_f64(self) -> Array2<f64> {
        match self {
            Self::F32(values) => values.mapv(f64::from),
            Self::F64(values) => values,
        }
    }
}

/// A job whose gradients a backend has measured, and whose pairs it can go through.
pub(crate) trait Pairs: Send + Sync {
    /// For each set, the length of each point's gradient.
    fn lengths(&self) -> &[Vec<f64>];

    fn limits(&self) -> Limits;

    fn watch(&self) -> &Watch;

    /// The time that one pair takes, in multiply-adds of the CPU.
    fn pair_cost(&self) -> f64;

    fn matrix(&self, measure: Measure) -> Result<Matrix>;

    /// The rows of the matrix that a quarter of the memory holds.
    fn strip(&self) -> usize {
        (self.limits().memory / 4 / (size_of::<f32>() * sides(self.lengths())[1].len())).max(1)
    }

    /// Those rows of the matrix.
    fn rows(&self, measure: Measure, rows: Range<usize>) -> Result<Matrix>;

    /// For each point trained at, the other points with the measure's largest sizes, and their cosines.
    fn top(&self, measure: Measure, count: usize) -> Result<Vec<Vec<(usize, f64)>>>;

    /// How the columns of [`each_batch`](Self::each_batch) multiply out to a unit gradient.
    fn blocks(&self) -> Vec<Block>;

    /// Visits each run of the points trained at, with their factors.
    fn each_batch(&self, visit: &mut dyn FnMut(Range<usize>, Matrix) -> Result<()>) -> Result<()>;

    /// Computes the matrix, but reads none of it back.
    fn rehearse(&self, measure: Measure) -> Result<()> {
        self.matrix(measure).map(drop)
    }

    /// The sums of one measure and, if asked for, a measure's picture with at most so many pixels a side.
    fn survey(&self, summed: Measure, picture: Option<(Measure, usize)>) -> Result<Reduced>;
}

/// A picture while its sums are gathered.
pub(super) struct Canvas {
    pub measure: Measure,
    /// Down the rows, and along the columns.
    pub pixels: [Pixels; 2],
    pub sums: Array2<f64>,
}

impl Canvas {
    pub fn new(lengths: &[Vec<f64>], (measure, most): (Measure, usize)) -> Self {
        let pixels = sides(lengths).map(|set| Pixels::new(set.len(), most));
        Self { measure, pixels, sums: Array2::zeros(pixels.map(|pixels| pixels.count)) }
    }

    pub fn add(&mut self, row: usize, column: usize, value: f64) {
        self.sums[[self.pixels[0].of(row), self.pixels[1].of(column)]] += value;
    }

    pub fn means(mut self) -> Array2<f64> {
        let [down, along] =
            self.pixels.map(|side| (0..side.count).map(|pixel| side.points_in(pixel) as f64).collect::<Vec<_>>());
        self.sums.indexed_iter_mut().for_each(|((row, column), sum)| *sum /= down[row] * along[column]);
        self.sums
    }
}

/// What belongs to the rows and what to the columns, given what belongs to each of one or two sets.
pub(crate) fn sides<T>(sets: &[T]) -> [&T; 2] {
    [&sets[0], &sets[sets.len() - 1]]
}

//! Takes views from a matrix of cosines that is on the host, strip by strip and in f64.

use std::iter::zip;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};
use ndarray::{Array2, s};
use rayon::prelude::*;

use super::job::sides;
use super::measure::Measure;
use super::view::{Found, Grouping, Neighbour, Sums, View};
use crate::device::reduction::Groups;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::memory;

/// A row's sums are taken in this many parts, as one vector.
const PARTS: usize = 8;

/// The columns that one thread takes down a strip.
const COLUMNS: usize = 256;

/// f32 or f64.
trait Float: Copy + Default + Into<f64> + Send + Sync {}
impl<T: Copy + Default + Into<f64> + Send + Sync> Float for T {}

/// Some views while they are gathered.
pub(crate) struct Fold<'a> {
    lengths: &'a [Vec<f64>],
    views: &'a [&'a View],
    pub found: Vec<Found>,
}

/// [`Measure::scale`] for every point of a set.
struct Scales {
    trained: Vec<f64>,
    felt: Vec<f64>,
}

/// Some whole rows of the cosines, with a measure's scales for their points and for the columns'.
struct Strip<'a, T> {
    level: Level,
    cosines: &'a Array2<T>,
    rows: Scales,
    columns: Scales,
}

impl<'a> Fold<'a> {
    pub fn new(lengths: &'a [Vec<f64>], views: &'a [&'a View]) -> Result<Self> {
        Ok(Self { lengths, views, found: views.iter().map(|view| view.nothing(lengths)).collect::<Result<_>>()? })
    }

    /// Adds the rows from `first` on. It sets the cosine of each point with itself to 0.
    pub fn add(&mut self, first: usize, cosines: &mut Matrix) {
        match cosines {
            Matrix::F32(cosines) => self.add_rows(first, cosines),
            Matrix::F64(cosines) => self.add_rows(first, cosines),
        }
    }

    fn add_rows<T: Float>(&mut self, first: usize, cosines: &mut Array2<T>) {
        if self.lengths.len() == 1 {
            cosines.slice_mut(s![.., first..]).diag_mut().fill(T::default());
        }
        let (own, [trained, felt]) = (first..first + cosines.nrows(), sides(self.lengths));
        for (view, found) in zip(self.views, &mut self.found) {
            let (rows, columns) = (Scales::of(view.measure(), &trained[own.clone()]), Scales::of(view.measure(), felt));
            let strip = Strip { level: Level::new(), cosines, rows, columns };
            match (view, found) {
                (_, Found::Sums(sums)) => {
                    strip.sum_rows(&mut sums[0][own.clone()]);
                    sums[1..].iter_mut().for_each(|felt_at| strip.sum_columns(felt_at));
                }
                (View::Totals(_, Grouping { groups, .. }), Found::Totals(totals)) => {
                    strip.add_totals(&groups[0][own.clone()], &groups[1], totals);
                }
                (View::Top(_, count), Found::Top(top)) => strip.rank(*count, f64::abs, &mut top[own.clone()]),
                (View::Nearest(count), Found::Top(top)) => strip.rank(*count, |own| own, &mut top[own.clone()]),
                _ => unreachable!("each answer is of its view's kind"),
            }
        }
    }
}

impl Scales {
    fn of(measure: Measure, lengths: &[f64]) -> Self {
        let (trained, felt) = lengths
            .iter()
            .map(|&length| measure.scale(length).map(|own| own.min(f64::MAX)))
            .map(<(f64, f64)>::from)
            .unzip();
        Self { trained, felt }
    }
}

/// One pair's part in a point's sums, from the measure where it is trained at and where it is felt at.
#[inline(always)]
fn terms(caused: f64, received: f64) -> Sums {
    Sums { caused: caused * caused, absolute: caused.abs(), received: received * received }
}

impl<T: Float> Strip<'_, T> {
    #[inline(always)]
    fn row(&self, index: usize) -> &[T] {
        &memory::values(self.cosines)[index * self.cosines.ncols()..][..self.cosines.ncols()]
    }

    fn sum_rows(&self, sums: &mut [Sums]) {
        sums.par_iter_mut()
            .enumerate()
            .for_each(|(index, sums)| *sums = dispatch!(self.level, simd => self.sum_row(simd, index)));
    }

    #[inline(always)]
    fn sum_row<S: Simd>(&self, simd: S, index: usize) -> Sums {
        let (own_trained, own_felt) = (self.rows.trained[index], self.rows.felt[index]);
        let (cosines, last_cosines) = self.row(index).as_chunks::<PARTS>();
        let (trained, last_trained) = self.columns.trained.as_chunks::<PARTS>();
        let (felt, last_felt) = self.columns.felt.as_chunks::<PARTS>();
        let [mut caused, mut absolute, mut received] = [f64x8::splat(simd, 0.0); 3];
        for (cosines, (trained, felt)) in zip(cosines, zip(trained, felt)) {
            let cosines = f64x8::from_slice(simd, &std::array::from_fn::<_, PARTS, _>(|part| cosines[part].into()));
            let outward = cosines * f64x8::from_slice(simd, felt) * own_trained;
            let inward = cosines * own_felt * f64x8::from_slice(simd, trained);
            caused = outward.mul_add(outward, caused);
            absolute += outward.abs();
            received = inward.mul_add(inward, received);
        }
        let [caused, absolute, received] = [caused, absolute, received].map(|parts| parts.as_slice().iter().sum());
        let mut sums = Sums { caused, absolute, received };
        for (&cosine, (trained, felt)) in zip(last_cosines, zip(last_trained, last_felt)) {
            sums += terms(cosine.into() * felt * own_trained, cosine.into() * own_felt * trained);
        }
        sums
    }

    fn sum_columns(&self, sums: &mut [Sums]) {
        sums.par_chunks_mut(COLUMNS).enumerate().for_each(|(chunk, sums)| {
            for index in 0..self.cosines.nrows() {
                let (trained, felt) = (self.rows.trained[index], self.rows.felt[index]);
                for (column, sums) in zip(chunk * COLUMNS.., &mut *sums) {
                    let cosine = self.row(index)[column].into();
                    *sums += terms(
                        cosine * felt * self.columns.trained[column],
                        cosine * self.columns.felt[column] * trained,
                    );
                }
            }
        });
    }

    /// Each group's rows are added up as vectors, so that only their sum is dealt out to the columns' groups.
    fn add_totals(&self, row_groups: &[usize], column_groups: &[usize], totals: &mut Array2<f64>) {
        let (groups, width) = (Groups::of(row_groups), totals.ncols());
        let rows = memory::values_mut(totals).par_chunks_mut(width).enumerate();
        rows.for_each_init(Vec::new, |line, (group, totals)| {
            let Ok(place) = groups.numbers.binary_search(&group) else { return };
            line.clear();
            line.resize(column_groups.len(), 0.0);
            dispatch!(self.level, _ => for member in groups.members_of(place) {
                let scale = self.rows.trained[member];
                zip(&mut *line, self.row(member)).for_each(|(sum, &cosine)| *sum += cosine.into() * scale);
            });
            for (&group, (sum, felt)) in zip(column_groups, zip(&*line, &self.columns.felt)) {
                totals[group] += sum * felt;
            }
        });
    }

    /// Keeps the values with the highest `score`, of those that score above 0.
    fn rank(&self, count: usize, score: impl Fn(f64) -> f64 + Sync, tops: &mut [Vec<Neighbour>]) {
        let size = |neighbour: &Neighbour| score(neighbour.cosine * self.columns.felt[neighbour.point]);
        tops.par_iter_mut().enumerate().for_each(|(index, top)| {
            let mut least = 0.0;
            for (point, &cosine) in self.row(index).iter().enumerate() {
                let neighbour = Neighbour { point, cosine: cosine.into() };
                if size(&neighbour) > least {
                    top.insert(top.partition_point(|held| size(held) >= size(&neighbour)), neighbour);
                    top.truncate(count);
                    least = top.get(count - 1).map_or(0.0, size);
                }
            }
        });
    }
}

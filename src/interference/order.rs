//! An order for a picture's rows. Points in their file's order give static; like beside like gives blocks.
//!
//! Up to [`LANDMARKS`] evenly spread points are clustered. Every other point joins the one of them that
//! it is most like.

use kodama::{Method, linkage};
use ndarray::Array2;
use rayon::prelude::*;

use super::kept::Key;
use super::map::Map;
use crate::engine::Measure;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::memory;

const LANDMARKS: usize = 1024;

/// The points that are compared with the landmarks at once. For no more than this many, all their
/// pairs cost little more than those with the landmarks.
const CHUNK: usize = 4 * LANDMARKS;

impl Map<'_> {
    /// The indices of the points trained at, in an order that puts those with similar gradients side by side.
    pub fn similarity_order(&self) -> Result<Vec<usize>> {
        self.order_of(0, None)
    }

    /// All the cosines, if the order is still to be found and a pass had better go through those too.
    pub(super) fn cosines_for_order(&self, is_matrix_wanted: bool) -> Result<Option<Matrix>> {
        let (count, is_known) = (self.dim().0, self.kept.has(&Key::Order(0)));
        let fits = self.is_one_set() && count <= self.pairs().strip() && (is_matrix_wanted || count <= CHUNK);
        (fits && !is_known).then(|| self.matrix(Measure::Cosine)).transpose()
    }

    /// `whole` holds all of the set's cosines, if they are at hand.
    pub(super) fn order_of(&self, set: usize, whole: Option<&Matrix>) -> Result<Vec<usize>> {
        let count = self.pairs().lengths()[set].len();
        let cosines = |rows: &[usize], columns: &[usize]| match whole {
            Some(Matrix::F32(whole)) => select(whole, rows, columns),
            Some(Matrix::F64(whole)) => select(whole, rows, columns),
            None => self.run(|pairs| pairs.cosines(set, rows, columns)),
        };
        let order = self.kept.get_or(Key::Order(set), count * size_of::<usize>(), || order_by(count, cosines))?;
        Ok(order.to_vec())
    }
}

fn select<T: Copy + Into<f64> + Sync>(whole: &Array2<T>, rows: &[usize], columns: &[usize]) -> Result<Array2<f32>> {
    let mut out = memory::matrix(rows.len(), columns.len())?;
    memory::values_mut(&mut out).par_chunks_mut(columns.len()).zip(rows).for_each(|(out, &row)| {
        let row = &memory::values(whole)[row * whole.ncols()..][..whole.ncols()];
        out.iter_mut().zip(columns).for_each(|(out, &column)| *out = row[column].into() as f32);
    });
    Ok(out)
}

/// `cosines` gives those between some of the points and some others.
fn order_by(count: usize, cosines: impl Fn(&[usize], &[usize]) -> Result<Array2<f32>>) -> Result<Vec<usize>> {
    let used = count.min(LANDMARKS);
    let landmarks: Vec<_> = (0..used).map(|index| index * count / used).collect();
    let ordered: Vec<_> =
        leaf_order(&cosines(&landmarks, &landmarks)?).into_iter().map(|leaf| landmarks[leaf]).collect();
    if count == used {
        return Ok(ordered);
    }
    let (mut points, mut places) = (Vec::from_iter(0..count), Vec::with_capacity(count));
    for rows in points.chunks(CHUNK) {
        places.par_extend(memory::values(&cosines(rows, &ordered)?).par_chunks(used).map(nearest));
    }
    // Rounding may put another landmark's cosine above a landmark's own.
    ordered.iter().enumerate().for_each(|(place, &landmark)| places[landmark] = place);
    points.sort_by_key(|&point| places[point]);
    Ok(points)
}

/// The place of the greatest cosine.
fn nearest(cosines: &[f32]) -> usize {
    let mut best = (0, f32::MIN);
    for (place, &cosine) in cosines.iter().enumerate() {
        if cosine >= best.1 {
            best = (place, cosine);
        }
    }
    best.0
}

/// The leaves of an average-linkage tree.
fn leaf_order(cosines: &Array2<f32>) -> Vec<usize> {
    let count = cosines.nrows();
    let mut distances = Vec::with_capacity(count * count / 2);
    for (index, row) in memory::values(cosines).chunks(count).enumerate() {
        distances.extend(row[index + 1..].iter().map(|cosine| 1.0 - cosine));
    }
    let mut clusters: Vec<_> = (0..count).map(|leaf| vec![leaf]).collect();
    for step in linkage(&mut distances, count, Method::Average).steps() {
        let [left, right] = [step.cluster1, step.cluster2].map(|cluster| std::mem::take(&mut clusters[cluster]));
        clusters.push(joined(left, right, cosines));
    }
    clusters.pop().unwrap_or_default()
}

/// Two runs of leaves end to end, each turned so that the most similar ends meet.
fn joined(mut left: Vec<usize>, mut right: Vec<usize>, cosines: &Array2<f32>) -> Vec<usize> {
    let (mut best, mut ends) = (f32::MIN, (left[left.len() - 1], right[0]));
    for left_end in [left[0], left[left.len() - 1]] {
        for right_end in [right[right.len() - 1], right[0]] {
            if cosines[[left_end, right_end]] >= best {
                (best, ends) = (cosines[[left_end, right_end]], (left_end, right_end));
            }
        }
    }
    if left[0] == ends.0 {
        left.reverse();
    }
    if right[0] != ends.1 {
        right.reverse();
    }
    left.append(&mut right);
    left
}

//! An order for a picture's rows. Points in their file's order give static; like beside like gives blocks.
//!
//! Up to [`LANDMARKS`] evenly spread points are clustered. Every other point joins the one of them that
//! it is most like.

use std::iter::zip;

use kodama::{Method, linkage};
use ndarray::Array2;
use rayon::prelude::*;

use super::kept::Key;
use super::map::Map;
use crate::engine::Measure;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::memory;
use crate::ranges::pieces;

const LANDMARKS: usize = 1024;

/// The points that are compared with the landmarks at once. For no more than this many, all their
/// pairs cost little more than those with the landmarks.
const CHUNK: usize = 4 * LANDMARKS;

/// The points for which one thread finds the nearest landmark.
const COLUMNS: usize = 1024;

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
        let order = self.kept.get_or(Key::Order(set), count * size_of::<usize>(), || match whole {
            Some(Matrix::F32(whole)) => Ok(order_from_matrix(whole)),
            Some(Matrix::F64(whole)) => Ok(order_from_matrix(whole)),
            None => self.order_from_landmarks(set, count),
        })?;
        Ok(order.to_vec())
    }

    /// Computes only the cosines with the landmarks.
    fn order_from_landmarks(&self, set: usize, count: usize) -> Result<Vec<usize>> {
        let cosines = |rows: &[usize], columns: &[usize]| self.cosines([set; 2], rows, columns);
        let landmarks = landmarks(count);
        let among = cosines(&landmarks, &landmarks)?;
        let ordered = clustered(&landmarks, |i, j| among[[i, j]]);
        if ordered.len() == count {
            return Ok(ordered);
        }
        let mut places = Vec::with_capacity(count);
        for points in pieces(0..count, CHUNK) {
            let found = cosines(&ordered, &Vec::from_iter(points))?;
            places.extend(nearest(&Vec::from_iter(memory::values(&found).chunks(found.ncols()))));
        }
        Ok(beside_landmarks(&ordered, places))
    }
}

fn order_from_matrix<T: Copy + PartialOrd + Into<f64> + Sync>(whole: &Array2<T>) -> Vec<usize> {
    let (rows, landmarks) = (Vec::from_iter(memory::values(whole).chunks(whole.ncols())), landmarks(whole.nrows()));
    let ordered = clustered(&landmarks, |i, j| rows[landmarks[i]][landmarks[j]].into() as f32);
    beside_landmarks(&ordered, nearest(&Vec::from_iter(ordered.iter().map(|&landmark| rows[landmark]))))
}

fn landmarks(count: usize) -> Vec<usize> {
    let used = count.min(LANDMARKS);
    (0..used).map(|index| index * count / used).collect()
}

/// For each column, the row with the greatest cosine.
fn nearest<T: Copy + PartialOrd + Sync>(rows: &[&[T]]) -> Vec<u32> {
    let mut places = vec![0; rows[0].len()];
    places.par_chunks_mut(COLUMNS).enumerate().for_each(|(chunk, places)| {
        let columns = chunk * COLUMNS..chunk * COLUMNS + places.len();
        let mut best = rows[0][columns.clone()].to_vec();
        for (place, row) in zip(0.., rows) {
            for ((best, own), &cosine) in zip(zip(&mut best, &mut *places), &row[columns.clone()]) {
                (*best, *own) = if cosine >= *best { (cosine, place) } else { (*best, *own) };
            }
        }
    });
    places
}

/// All the points, given the place of each one's nearest landmark.
fn beside_landmarks(ordered: &[usize], mut places: Vec<u32>) -> Vec<usize> {
    // Rounding may put another landmark's cosine above a landmark's own.
    zip(0.., ordered).for_each(|(place, &landmark)| places[landmark] = place);
    let mut points = Vec::from_iter(0..places.len());
    points.sort_by_key(|&point| places[point]);
    points
}

/// The landmarks, as the leaves of an average-linkage tree. `cosine` takes two places among them.
fn clustered(landmarks: &[usize], cosine: impl Fn(usize, usize) -> f32) -> Vec<usize> {
    let count = landmarks.len();
    let mut distances = Vec::with_capacity(count * count / 2);
    for row in 0..count {
        distances.extend((row + 1..count).map(|column| 1.0 - cosine(row, column)));
    }
    let mut clusters: Vec<_> = (0..count).map(|leaf| vec![leaf]).collect();
    for step in linkage(&mut distances, count, Method::Average).steps() {
        let [left, right] = [step.cluster1, step.cluster2].map(|cluster| std::mem::take(&mut clusters[cluster]));
        clusters.push(joined(left, right, &cosine));
    }
    clusters.pop().unwrap_or_default().into_iter().map(|leaf| landmarks[leaf]).collect()
}

/// Two runs of leaves end to end, each turned so that the most similar ends meet.
fn joined(mut left: Vec<usize>, mut right: Vec<usize>, cosine: impl Fn(usize, usize) -> f32) -> Vec<usize> {
    let (mut best, mut ends) = (f32::MIN, (left[left.len() - 1], right[0]));
    for left_end in [left[0], left[left.len() - 1]] {
        for right_end in [right[right.len() - 1], right[0]] {
            if cosine(left_end, right_end) >= best {
                (best, ends) = (cosine(left_end, right_end), (left_end, right_end));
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

//! An order for a picture's rows. Points in their file's order give static; like beside like gives blocks.

use kodama::{Method, linkage};
use ndarray::{Array2, ArrayView1, Axis};

use super::MapOptions;
use crate::engine::{Engine, Measure};
use crate::error::Result;
use crate::network::{Network, Selection};
use crate::points::Points;

/// The most points that are clustered. Every other joins the one of them that it is most like.
const LANDMARKS: usize = 1024;

/// The points that are compared with the landmarks at once.
const CHUNK: usize = 16_384;

impl Engine {
    /// The points' indices, in an order that puts those with similar gradients side by side.
    pub fn similarity_order<'p>(
        &self,
        network: &Network,
        points: impl Into<Points<'p>>,
        selection: &Selection,
    ) -> Result<Vec<usize>> {
        let points = points.into().to_f64();
        let (count, used) = (points.nrows(), points.nrows().min(LANDMARKS));
        let landmarks: Vec<_> = (0..used).map(|index| index * count / used).collect();
        let at_landmarks = points.select(Axis(0), &landmarks);
        let cosines = |rows: &[usize]| {
            let options = MapOptions {
                against: Some((&at_landmarks).into()),
                selection: selection.at(&[rows, &landmarks].concat()),
            };
            Ok::<_, crate::Error>(
                self.map(network, &points.select(Axis(0), rows), &options)?.matrix(Measure::Cosine)?.into_f32(),
            )
        };
        let order = leaf_order(&cosines(&landmarks)?);
        if count == used {
            return Ok(order);
        }

        let mut places = Vec::with_capacity(count);
        let mut all: Vec<_> = (0..count).collect();
        for rows in all.chunks(CHUNK) {
            let nearest = |row: ArrayView1<f32>| (0..used).max_by(|&a, &b| row[order[a]].total_cmp(&row[order[b]]));
            places.extend(cosines(rows)?.rows().into_iter().map(nearest));
        }
        all.sort_by_key(|&point| places[point]);
        Ok(all)
    }
}

/// The leaves of an average-linkage tree. At each join, the two most similar ends are made to meet.
fn leaf_order(cosines: &Array2<f32>) -> Vec<usize> {
    let count = cosines.nrows();
    let mut distances: Vec<_> = (0..count).flat_map(|i| (i + 1..count).map(move |j| 1.0 - cosines[[i, j]])).collect();
    let mut clusters: Vec<_> = (0..count).map(|leaf| vec![leaf]).collect();
    for step in linkage(&mut distances, count, Method::Average).steps() {
        let [mut left, mut right] =
            [step.cluster1, step.cluster2].map(|cluster| std::mem::take(&mut clusters[cluster]));
        let meeting = |&(flip_left, flip_right): &(bool, bool)| {
            cosines[[
                left[if flip_left { 0 } else { left.len() - 1 }],
                right[if flip_right { right.len() - 1 } else { 0 }],
            ]]
        };
        let flips = [(true, true), (true, false), (false, true), (false, false)]
            .into_iter()
            .max_by(|a, b| meeting(a).total_cmp(&meeting(b)));
        let (flip_left, flip_right) = flips.unwrap_or_default();
        if flip_left {
            left.reverse();
        }
        if flip_right {
            right.reverse();
        }
        left.append(&mut right);
        clusters.push(left);
    }
    clusters.pop().unwrap_or_default()
}

//! A network, its points and the choice of gradients, checked and ready for a backend.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis, aview1, s};

use crate::compile::cotangent::{Cotangent, one_hot};
use crate::error::{Error, Result};
use crate::network::{Network, Rate};
use crate::points::Points;
use crate::probabilities::largest;
use crate::watch::Watch;

/// A network and its points, held for as long as a [`Map`](crate::Map) lives.
///
/// [`Engine::map`](crate::Engine::map) borrows them. A type that owns them, or that holds another
/// language's arrays, gives a map that borrows nothing. Each method must always give the same values.
pub trait MapInputs: Send + Sync {
    /// The network.
    fn network(&self) -> &Network;

    /// The points x′, where training is done.
    fn points(&self) -> Points<'_>;

    /// The points x″, where it is felt, if they are others.
    fn against(&self) -> Option<Points<'_>> {
        None
    }
}

impl MapInputs for (Arc<Network>, Arc<Array2<f64>>) {
    fn network(&self) -> &Network {
        &self.0
    }

    fn points(&self) -> Points<'_> {
        (&*self.1).into()
    }
}

/// What can be found for each point felt at without going through all pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Linear {
    /// Its cosine with the point trained at that has the same number.
    Paired,
    /// The dot products of its unit gradient with two means over the points trained at: of their gradients, and of
    /// their unit gradients.
    Means,
}

pub(crate) struct Job<'a> {
    pub inputs: Arc<dyn MapInputs + 'a>,
    /// If this is given, it is all that is wanted, and there are two sets.
    pub linear: Option<Linear>,
    /// 1 if the points felt at are those trained at, and otherwise 2.
    pub sets: usize,
    pub cotangent: Cotangent,
    /// For [`Cotangent::Given`], a row for each point of each set.
    pub cotangents: Option<Array2<f64>>,
    /// One for each tensor.
    pub rates: Vec<Rate>,
    pub watch: Watch,
}

/// Some points, with their cotangents if those are given.
#[derive(Clone, Copy)]
pub(crate) struct Set<'a> {
    pub points: Points<'a>,
    pub cotangents: Option<ArrayView2<'a, f64>>,
}

/// A copy of some of a job's points.
pub(crate) struct Sample {
    pub points: Array2<f64>,
    pub cotangents: Option<Array2<f64>>,
}

/// One of a job's points.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    pub set: usize,
    pub point: usize,
}

impl Job<'_> {
    pub fn network(&self) -> &Network {
        self.inputs.network()
    }

    /// Set 0 is trained at, and the last is felt at.
    pub fn set(&self, index: usize) -> Set<'_> {
        let trained_at = self.inputs.points();
        let (first, points) = match index {
            0 => (0, trained_at),
            _ => (trained_at.len(), self.inputs.against().expect("a second set was given")),
        };
        Set { points, cotangents: self.cotangents.as_ref().map(|all| all.slice(s![first..first + points.len(), ..])) }
    }

    pub fn each_set(&self) -> impl Iterator<Item = Set<'_>> {
        (0..self.sets).map(|index| self.set(index))
    }

    /// The pairs that it goes through, or as many as its points would cost if it is linear.
    pub fn pairs(&self) -> f64 {
        let [rows, columns] = [0, self.sets - 1].map(|set| self.set(set).points.len() as f64);
        match (self.linear, self.sets) {
            (Some(_), _) => rows + columns,
            (None, 1) => rows * columns / 2.0,
            (None, _) => rows * columns,
        }
    }

    pub fn sample(&self, members: &[Member]) -> Sample {
        let sets: Vec<_> = self.each_set().collect();
        let values = members.iter().flat_map(|member| sets[member.set].points.point(member.point)).collect();
        let points = Array2::from_shape_vec((members.len(), self.network().inputs()), values);
        let rows: Vec<_> = members.iter().map(|member| member.set * sets[0].points.len() + member.point).collect();
        Sample {
            points: points.expect("every point has the network's inputs"),
            cotangents: self.cotangents.as_ref().map(|all| all.select(Axis(0), &rows)),
        }
    }

    /// The cotangent of each backward pass at a point, which has these logits.
    pub fn cotangents_at(&self, set: Set, point: usize, logits: &[f64]) -> Vec<Vec<f64>> {
        let width = self.network().outputs();
        match (self.cotangent, set.cotangents) {
            (Cotangent::Output(output), _) => vec![one_hot(output, width)],
            (Cotangent::Largest, _) => vec![one_hot(largest(aview1(logits)), width)],
            (_, Some(cotangents)) => vec![cotangents.row(point).to_vec()],
            _ => (0..width).map(|output| one_hot(output, width)).collect(),
        }
    }

    /// The numbers in one point's gradients, for all of its backward passes.
    pub fn gradient_size(&self) -> usize {
        self.cotangent.passes(self.network().outputs()) * self.network().parameters().len()
    }
}

impl<'a> Set<'a> {
    /// The length of a point's cotangent, or 1 where none are given.
    pub fn cotangent_length(self, point: usize) -> f64 {
        self.cotangents.map_or(1.0, |_| length(self.cotangent(point)))
    }

    /// A point's cotangent, scaled to length 1. It is empty where none are given.
    pub fn unit_cotangent(self, point: usize) -> impl Iterator<Item = f64> + 'a {
        let size = self.cotangent_length(point).max(f64::MIN_POSITIVE);
        self.cotangent(point).iter().map(move |x| x / size)
    }

    fn cotangent(self, point: usize) -> &'a [f64] {
        let row = |all: ArrayView2<'a, f64>| all.index_axis_move(Axis(0), point).to_slice();
        self.cotangents.map_or(&[], |all| row(all).expect("the cotangents lie row by row"))
    }
}

impl Sample {
    pub fn set(&self) -> Set<'_> {
        Set { points: (&self.points).into(), cotangents: self.cotangents.as_ref().map(|all| all.view()) }
    }
}

/// What belongs to the rows and what to the columns, given what belongs to each of one or two sets.
pub(crate) fn sides<T>(sets: &[T]) -> [&T; 2] {
    [&sets[0], &sets[sets.len() - 1]]
}

/// The Euclidean length, also where the squares would overflow or vanish.
pub(crate) fn length(values: &[f64]) -> f64 {
    let largest = values.iter().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let scale = largest.recip();
    largest * values.iter().map(|x| (x * scale).powi(2)).sum::<f64>().sqrt()
}

pub(crate) fn check_length(length: f64, point: usize) -> Result<()> {
    if length.is_finite() { Ok(()) } else { Err(Error::Overflow(point)) }
}

//! Two weighted sums of one set's unit gradients, and their dot products with other points' unit gradients.
//!
//! Both come from the factors, with no gradient written out. A block's sum is Dᵀ [w₀ A | w₁ A] over the points and their
//! positions, and a point's dot product with that V is the sum of (d V) ∘ a.

use std::collections::BTreeMap;
use std::iter::zip;
use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis, aview1, s};
use rayon::prelude::*;

use crate::compile::block::Block;
use crate::memory;

/// The number of sums.
pub(super) const SUMS: usize = 2;

/// One block's part of the sums, as matrices with a row for each sensitivity, and in it a run of inputs for each sum.
/// An embedding has a matrix for each token that has occurred, under its bits. Any other block has one.
type Part<T> = BTreeMap<u32, Array2<T>>;

/// The key of that one.
const WHOLE: u32 = 0;

/// What one batch adds to the sums.
pub(super) struct Terms {
    parts: Vec<Part<f32>>,
    /// For each sum, what its terms count in. They then fit f32.
    units: [f64; SUMS],
}

/// The sums while batches are added to them.
pub(super) struct Sums<'a>(Vec<(&'a Block, Part<f64>)>);

/// The finished sums, in f32 and with their step sizes.
pub(super) struct Directions<'a>(Vec<(&'a Block, Part<f32>)>);

/// Each position's sensitivities and inputs, with a row for each point.
fn positions<'f>(
    block: &Block,
    factors: ArrayView2<'f, f32>,
) -> impl Iterator<Item = (ArrayView2<'f, f32>, Option<ArrayView2<'f, f32>>)> {
    let columns = move |all: &Range<usize>, position: usize| {
        let length = all.len() / block.positions;
        factors.slice_move(s![.., all.start + position * length..all.start + (position + 1) * length])
    };
    (0..block.positions)
        .map(move |at| (columns(&block.sensitivities, at), block.inputs.as_ref().map(|all| columns(all, at))))
}

fn as_slice<'f>(row: ArrayView1<'f, f32>) -> &'f [f32] {
    row.to_slice().expect("a point's factors lie in a row")
}

impl Terms {
    /// Each point has a row of `factors`, and a row of `weights`.
    pub fn new(blocks: &[Block], factors: ArrayView2<f32>, weights: &Array2<f64>) -> Self {
        let units = std::array::from_fn(|sum| weights.column(sum).fold(f64::MIN_POSITIVE, |most, own| most.max(*own)));
        let weights = (weights / &aview1(&units)).mapv(|weight| weight as f32);
        Self { parts: blocks.par_iter().map(|block| outer_products(block, factors, &weights)).collect(), units }
    }
}

fn outer_products(block: &Block, factors: ArrayView2<f32>, weights: &Array2<f32>) -> Part<f32> {
    let (mut part, each_points) = (Part::new(), || memory::values(weights).chunks(SUMS));
    for (sensitivities, inputs) in positions(block, factors) {
        let mut add = |key: u32, sensitivities: ArrayView2<f32>, weighted: ArrayView2<f32>| {
            let sums = part.entry(key).or_insert_with(|| Array2::zeros((sensitivities.ncols(), weighted.ncols())));
            general_mat_mul(1.0, &sensitivities.t(), &weighted, 1.0, sums);
        };
        match inputs {
            None => add(WHOLE, sensitivities, weights.view()),
            Some(tokens) if block.has_tokens => {
                for (point, token) in tokens.iter().enumerate() {
                    let own = s![point..=point, ..];
                    add(token.to_bits(), sensitivities.slice(own), weights.slice(own));
                }
            }
            Some(inputs) => {
                let mut weighted = Vec::with_capacity(SUMS * inputs.len());
                for (inputs, weights) in zip(inputs.into_outer_iter().map(as_slice), each_points()) {
                    weights.iter().for_each(|weight| weighted.extend(inputs.iter().map(|input| weight * input)));
                }
                let weighted = ArrayView2::from_shape((inputs.nrows(), SUMS * inputs.ncols()), &weighted);
                add(WHOLE, sensitivities, weighted.expect("each point has a row"));
            }
        }
    }
    part
}

impl<'a> Sums<'a> {
    pub fn new(blocks: &'a [Block]) -> Self {
        Self(blocks.iter().map(|block| (block, Part::new())).collect())
    }

    /// About the numbers in one batch's terms.
    pub fn len(&self) -> usize {
        let of_block = |block: &Block| block.sensitivities.len() * block.inputs.as_ref().map_or(1, Range::len);
        self.0.iter().map(|(block, _)| SUMS * of_block(block) / block.positions.pow(2)).sum()
    }

    pub fn add(&mut self, Terms { parts, units }: Terms) {
        for ((_, all), part) in zip(&mut self.0, parts) {
            for (key, terms) in part {
                let (sums, inputs) =
                    (all.entry(key).or_insert_with(|| Array2::zeros(terms.dim())), terms.ncols() / SUMS);
                let runs = zip(memory::values_mut(sums).chunks_mut(inputs), memory::values(&terms).chunks(inputs));
                for ((sums, terms), unit) in zip(runs, units.iter().cycle()) {
                    zip(sums, terms).for_each(|(sum, &term)| *sum += f64::from(term) * unit);
                }
            }
        }
    }

    /// Each sum is divided by its unit, which should leave it no longer than 1.
    pub fn finish(self, units: [f64; SUMS]) -> Directions<'a> {
        let finish = |(block, part): (_, Part<f64>)| {
            (block, part.into_iter().map(|(key, sums)| (key, narrowed(block, &sums, units))).collect())
        };
        Directions(self.0.into_par_iter().map(finish).collect())
    }
}

fn narrowed(block: &Block, sums: &Array2<f64>, units: [f64; SUMS]) -> Array2<f32> {
    let (mut narrow, inputs) = (Array2::zeros(sums.dim()), sums.ncols() / SUMS);
    let runs = zip(memory::values_mut(&mut narrow).chunks_mut(inputs), memory::values(sums).chunks(inputs));
    for (run, (narrow, sums)) in runs.enumerate() {
        let scale = units[run % SUMS].recip();
        zip(&mut *narrow, sums).for_each(|(narrow, sum)| *narrow = (sum * scale) as f32);
        if let Some(sizes) = &block.step_sizes {
            // The backward passes of one of the layer's rows lie side by side, and share its step sizes.
            let row = run / SUMS / (block.sensitivities.len() * inputs / sizes.len());
            zip(narrow, &sizes[row * inputs..]).for_each(|(narrow, size)| *narrow *= size);
        }
    }
    narrow
}

impl Directions<'_> {
    /// Adds to each point's row of `out` its dot product with each sum.
    pub fn project(&self, factors: ArrayView2<f32>, out: &mut Array2<f64>) {
        let of_blocks: Vec<_> = self.0.par_iter().map(|(block, part)| dot_products(block, part, factors)).collect();
        of_blocks.iter().for_each(|products| out.zip_mut_with(products, |sum, &term| *sum += f64::from(term)));
    }
}

fn dot_products(block: &Block, part: &Part<f32>, factors: ArrayView2<f32>) -> Array2<f32> {
    let mut products = Array2::zeros((factors.nrows(), SUMS));
    for (sensitivities, inputs) in positions(block, factors) {
        match inputs {
            None => general_mat_mul(1.0, &sensitivities, &part[&WHOLE], 1.0, &mut products),
            Some(tokens) if block.has_tokens => {
                for ((mut products, token), own) in zip(zip(products.rows_mut(), tokens), sensitivities.rows()) {
                    part.get(&token.to_bits()).inspect(|&sums| products += &own.dot(sums));
                }
            }
            Some(inputs) => {
                let images = sensitivities.dot(&part[&WHOLE]);
                let runs = zip(memory::values_mut(&mut products), memory::values(&images).chunks(inputs.ncols()));
                for (run, (product, image)) in runs.enumerate() {
                    *product += inputs.index_axis(Axis(0), run / SUMS).dot(&aview1(image));
                }
            }
        }
    }
    products
}

//! Two weighted sums of one set's unit gradients, and their dot products with other points' unit gradients.
//!
//! Both come from the factors, with no gradient written out. A block's sum is Dᵀ [w₀ A | w₁ A] over the points and their
//! positions, and a point's dot product with that V is the sum of (d V) ∘ a.

use std::collections::HashMap;
use std::iter::zip;
use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};
use rayon::prelude::*;

use crate::compile::block::Block;
use crate::ranges::pieces;

/// The number of sums.
pub(super) const SUMS: usize = 2;

/// One thread's product is over at most so many points, and so many of a block's sensitivities.
const POINTS: usize = 256;
const SENSITIVITIES: usize = 1024;

/// One block's part of the sums: a row for each sensitivity, and in it a run of inputs for each sum.
#[derive(Clone)]
enum Part<T> {
    Dense(Array2<T>),
    /// An embedding's, by the bits of each token that has occurred.
    Tokens(HashMap<u32, Array2<T>>),
}

/// The sums while points are added to them.
pub(super) struct Sums<'a>(Vec<(&'a Block, Part<f64>)>);

/// The finished sums, in f32 and with their step sizes.
pub(super) struct Directions<'a>(Vec<(&'a Block, Part<f32>)>);

/// The lengths of one position's sensitivities and inputs. A block without inputs has the one input 1.
fn shape(block: &Block) -> [usize; 2] {
    [block.sensitivities.len() / block.positions, block.inputs.as_ref().map_or(1, |own| own.len() / block.positions)]
}

/// Each position's sensitivities and inputs, with a row for each point.
fn positions<'f>(block: &Block, factors: ArrayView2<'f, f32>) -> impl Iterator<Item = [ArrayView2<'f, f32>; 2]> {
    const ONES: &[[f32; 1]] = &[[1.0]; POINTS];
    let columns = move |all: &Range<usize>, position: usize| {
        let length = all.len() / block.positions;
        factors.slice_move(s![.., all.start + position * length..all.start + (position + 1) * length])
    };
    let ones = move || ndarray::aview2(&ONES[..factors.nrows()]);
    (0..block.positions).map(move |at| {
        [columns(&block.sensitivities, at), block.inputs.as_ref().map_or_else(ones, |inputs| columns(inputs, at))]
    })
}

impl<'a> Sums<'a> {
    pub fn new(blocks: &'a [Block]) -> Self {
        let empty = |block: &Block| match (block.has_tokens, shape(block)) {
            (true, _) => Part::Tokens(HashMap::new()),
            (false, [rows, inputs]) => Part::Dense(Array2::zeros((rows, SUMS * inputs))),
        };
        Self(blocks.iter().map(|block| (block, empty(block))).collect())
    }

    /// Each point has a row of `factors`, and a row of `weights`.
    pub fn add(&mut self, factors: ArrayView2<f32>, weights: &Array2<f64>) {
        // In these units the weights fit f32.
        let units = weights.fold_axis(Axis(0), f64::MIN_POSITIVE, |greatest, weight| greatest.max(weight.abs()));
        let narrow = (weights / &units).mapv(|weight| weight as f32);
        let runs = Vec::from_iter(pieces(0..factors.nrows(), POINTS).map(|run| s![run, ..]));
        self.0.par_iter_mut().for_each(|(block, part)| match part {
            Part::Dense(sums) => {
                let units = Array1::from_shape_fn(sums.ncols(), |column| units[column / shape(block)[1]]);
                let bands = Vec::from_iter(sums.axis_chunks_iter_mut(Axis(0), SENSITIVITIES));
                bands.into_par_iter().enumerate().for_each(|(band, mut sums)| {
                    let rows = band * SENSITIVITIES..band * SENSITIVITIES + sums.nrows();
                    let of_run = |run| outer_products(block, rows.clone(), factors.slice(run), narrow.slice(run));
                    let products: Vec<_> = runs.par_iter().map(of_run).collect();
                    if let Some(total) = products.into_iter().reduce(|total, product| total + product) {
                        let terms = ndarray::Zip::from(&mut sums).and(&total).and_broadcast(&units);
                        terms.for_each(|sum, &term, unit| *sum += f64::from(term) * unit);
                    }
                });
            }
            Part::Tokens(sums) => {
                for [sensitivities, tokens] in positions(block, factors) {
                    for ((own, token), weights) in zip(zip(sensitivities.rows(), tokens), weights.rows()) {
                        let sum = sums.entry(token.to_bits()).or_insert_with(|| Array2::zeros((own.len(), SUMS)));
                        zip(sum.rows_mut(), own).for_each(|(mut sum, &own)| sum.scaled_add(own.into(), &weights));
                    }
                }
            }
        });
    }

    /// Each sum is divided by its unit, which should leave it no longer than 1.
    pub fn finish(self, units: [f64; SUMS]) -> Directions<'a> {
        let narrow = |block: &Block, sums: Array2<f64>| {
            let inputs = sums.ncols() / SUMS;
            // The backward passes of one of the layer's rows lie side by side, and share its step sizes.
            let step_size = |row: usize, input: usize| match &block.step_sizes {
                Some(sizes) => sizes[row / (sums.nrows() * inputs / sizes.len()) * inputs + input],
                None => 1.0,
            };
            Array2::from_shape_fn(sums.dim(), |(row, column)| {
                (sums[[row, column]] / units[column / inputs]) as f32 * step_size(row, column % inputs)
            })
        };
        let finish = |(block, part)| match part {
            Part::Dense(sums) => (block, Part::Dense(narrow(block, sums))),
            Part::Tokens(sums) => {
                (block, Part::Tokens(sums.into_iter().map(|(token, sum)| (token, narrow(block, sum))).collect()))
            }
        };
        Directions(self.0.into_par_iter().map(finish).collect())
    }
}

/// These rows of a block's part of the sums, for a few points.
fn outer_products(
    block: &Block,
    rows: Range<usize>,
    factors: ArrayView2<f32>,
    weights: ArrayView2<f32>,
) -> Array2<f32> {
    let width = shape(block)[1];
    let (mut sums, mut weighted) = (Array2::zeros((rows.len(), SUMS * width)), Vec::new());
    for [sensitivities, inputs] in positions(block, factors) {
        weighted.clear();
        for (inputs, weights) in zip(inputs.rows(), weights.rows()) {
            let inputs = inputs.to_slice().expect("a point's factors lie in a row");
            weights.iter().for_each(|weight| weighted.extend(inputs.iter().map(|input| weight * input)));
        }
        let weighted =
            ArrayView2::from_shape((factors.nrows(), SUMS * width), &weighted).expect("each point has a row");
        general_mat_mul(1.0, &sensitivities.slice(s![.., rows.clone()]).t(), &weighted, 1.0, &mut sums);
    }
    sums
}

impl Directions<'_> {
    /// Adds to each point's row of `out` its dot product with each sum.
    pub fn project(&self, factors: ArrayView2<f32>, out: &mut Array2<f64>) {
        let runs = zip(factors.axis_chunks_iter(Axis(0), POINTS), out.axis_chunks_iter_mut(Axis(0), POINTS));
        Vec::from_iter(runs).into_par_iter().for_each(|(factors, mut out)| {
            let of_blocks: Vec<_> = self.0.par_iter().map(|(block, part)| part.project(block, factors)).collect();
            of_blocks.iter().for_each(|products| out.zip_mut_with(products, |sum, &term| *sum += f64::from(term)));
        });
    }
}

impl Part<f32> {
    fn project(&self, block: &Block, factors: ArrayView2<f32>) -> Array2<f32> {
        let mut products = Array2::zeros((factors.nrows(), SUMS));
        for [sensitivities, inputs] in positions(block, factors) {
            let points = zip(products.rows_mut(), inputs.rows());
            match self {
                Self::Dense(sums) => {
                    for ((products, inputs), image) in zip(points, sensitivities.dot(sums).rows()) {
                        let images = image.to_slice().expect("a product is made row by row").chunks(inputs.len());
                        zip(products, images).for_each(|(product, image)| *product += inputs.dot(&aview1(image)));
                    }
                }
                Self::Tokens(sums) => {
                    for ((mut products, token), own) in zip(points, sensitivities.rows()) {
                        sums.get(&token[0].to_bits()).inspect(|&sum| products += &own.dot(sum));
                    }
                }
            }
        }
        products
    }
}

//! From a user's inputs to features of a standard spread.

use std::iter::zip;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, CowArray, Ix2, Zip};
use rayon::prelude::*;

use super::options::{ClassifierModel, ClassifierOptions, FeatureKind};
use super::upright::Upright;
use crate::eigen;
use crate::error::{Result, ensure, invalid};
use crate::network::{Builder, Function, Value};
use crate::setting::Setting::ImageShape;

/// Features are cut back to this many times the largest in training, which keeps their products within f32.
const FARTHEST: f64 = 1e6;

/// The rows that one thread takes at a time.
const CHUNK: usize = 512;

/// x becomes `basis` ((x − `centre`) ∘ `scale`), after the logarithm or the straightening if there is one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Features {
    pub kind: FeatureKind,
    /// Each input's median and unit, as two rows. With z = (x − median) / unit, x is first replaced by ±ln(1 + |z|).
    pub logarithm: Option<Array2<f64>>,
    /// How x is first straightened, as an image.
    pub upright: Option<Upright>,
    pub centre: Array1<f64>,
    pub scale: Array1<f64>,
    /// One row for each K-L feature.
    pub basis: Option<Array2<f64>>,
    /// Each x's least, mean and greatest value in training, as three rows.
    pub seen: Array2<f64>,
    /// The mean of the training rows' squared distances from their centre, once scaled.
    pub variance: f64,
}

/// NaN stands for a missing value.
pub(super) fn check(inputs: ArrayView2<f64>) -> Result<()> {
    ensure!(!inputs.is_empty(), "there are no rows");
    // A fold, unlike a search, is vectorized.
    if inputs.fold(true, |sound, x| sound & (x.abs() <= 1e100 || x.is_nan())) {
        return Ok(());
    }
    match inputs.indexed_iter().find(|(_, x)| x.abs() > 1e100) {
        Some(((row, column), x)) => {
            Err(invalid!("row {row}, column {column} (counted from 0) is {x:e}; the limit is 1e100"))
        }
        None => Ok(()),
    }
}

impl Features {
    pub fn fit(inputs: ArrayView2<f64>, kind: FeatureKind, options: &ClassifierOptions) -> Result<Self> {
        let spread = options.spread;
        ensure!((1e-3..=1e3).contains(&spread), "the features' spread is {spread}, and must be from 0.001 to 1000");
        let logarithm = (kind == FeatureKind::Log).then(|| quartiles(inputs));
        let upright = match (kind, options.image) {
            (FeatureKind::Upright, Some(shape)) => Some(Upright::fit(inputs, shape)),
            (FeatureKind::Upright, None) => {
                return Err(invalid!(
                    "upright features are made of images; give their height and width with {ImageShape}"
                ));
            }
            _ => None,
        };
        let (seen, variances) = moments(prepared(logarithm.as_ref(), upright, inputs).view());
        let varying = variances.iter().filter(|&&variance| variance > 0.0).count() as f64;
        ensure!(varying > 0.0, "every input is constant, so no class can be told from another");
        let (mean, width) = (seen.row(1).to_owned(), inputs.ncols());
        let (centre, scale) = match kind {
            FeatureKind::Raw if matches!(options.model, ClassifierModel::Mlp(_)) => {
                (Array1::zeros(width), Array1::ones(width))
            }
            // A shift changes no distance, and keeps the digits of the dot products that they come from.
            FeatureKind::Raw => (mean, Array1::ones(width)),
            FeatureKind::Kl | FeatureKind::Upright => (mean, Array1::from_elem(width, variances.sum().sqrt().recip())),
            FeatureKind::Standard | FeatureKind::Log => (
                mean,
                variances.mapv(|variance| if variance > 0.0 { spread / (variance * varying).sqrt() } else { 0.0 }),
            ),
        };
        let mut features = Self { kind, logarithm, upright, centre, scale, basis: None, seen, variance: 0.0 };
        if kind.has_basis() {
            let (basis, kept) = principal_axes(features.of(inputs).view(), options.components)?;
            features.scale *= spread / kept.sqrt();
            features.basis = Some(basis);
        }
        features.variance = variances.dot(&features.scale.pow2());
        let (size, spread) = (features.largest(), features.variance.sqrt());
        ensure!(
            size < 1e9 && spread > 1e-9,
            "the features reach {size:.1e} and spread over {spread:.1e}, which float32 cannot take; scale them"
        );
        Ok(features)
    }

    /// Adds the same steps to a network.
    pub fn build(&self, builder: &mut Builder, mut value: Value) -> Result<Value> {
        if let Some(logarithm) = &self.logarithm {
            let mut side = |sign: f64| {
                let scale = sign / &logarithm.row(1);
                let z = builder.affine(value, &scale.to_vec(), &(-&scale * logarithm.row(0)).to_vec())?;
                let size = builder.apply(Function::Relu, z)?;
                let size = builder.affine(size, &[1.0], &[1.0])?;
                builder.apply(Function::Log, size)
            };
            let (above, below) = (side(1.0)?, side(-1.0)?);
            value = builder.graph.subtract(above, below)?;
        }
        if let Some(upright) = self.upright {
            value = upright.build(builder, value)?;
        }
        value = builder.affine(value, &self.scale.to_vec(), &(-&self.centre * &self.scale).to_vec())?;
        self.basis.as_ref().map_or(Ok(value), |basis| builder.project(value, basis.view()))
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.basis.as_ref().map_or(self.scale.len(), Array2::nrows)
    }

    /// The largest size of a scaled input in training.
    fn largest(&self) -> f64 {
        ((&self.seen - &self.centre) * &self.scale).fold(0.0, |most, x| most.max(x.abs()))
    }

    /// Each row's features. A missing value counts as its input's mean.
    pub fn of(&self, inputs: ArrayView2<f64>) -> Array2<f64> {
        let (mut features, farthest) = (Array2::zeros((inputs.nrows(), self.width())), FARTHEST * self.largest());
        let chunks = zip(inputs.axis_chunks_iter(Axis(0), CHUNK), features.axis_chunks_iter_mut(Axis(0), CHUNK));
        Vec::from_iter(chunks).into_par_iter().for_each(|(inputs, mut out)| {
            let mut scaled = prepared(self.logarithm.as_ref(), self.upright, inputs).into_owned();
            Zip::from(&mut scaled)
                .and_broadcast(self.seen.row(1))
                .and_broadcast(&self.centre)
                .and_broadcast(&self.scale)
                .for_each(|x, mean, centre, scale| *x = (if x.is_nan() { *mean } else { *x } - centre) * scale);
            out.assign(&self.basis.as_ref().map(|basis| scaled.dot(&basis.t())).unwrap_or(scaled));
            if out.fold(false, |far, x| far | (x.abs() > farthest)) {
                for mut row in out.rows_mut() {
                    row /= row.fold(farthest, |most: f64, x| most.max(x.abs())) / farthest;
                }
            }
        });
        features
    }

    /// The rows that lie farther outside the box around the training rows than those typically lie from their centre.
    pub fn unusual(&self, inputs: ArrayView2<f64>) -> Vec<usize> {
        let outside = |row: ArrayView1<f64>| {
            let inputs = Zip::from(row).and(&self.scale).and(self.seen.row(0)).and(self.seen.row(2));
            inputs.fold(0.0, |sum, x, scale, least, greatest| {
                let beyond = x < least || x > greatest;
                if beyond { sum + ((x - x.max(*least).min(*greatest)) * scale).powi(2) } else { sum }
            })
        };
        let rows = prepared(self.logarithm.as_ref(), self.upright, inputs);
        (0..rows.nrows())
            .into_par_iter()
            .with_min_len(CHUNK)
            .filter(|&row| outside(rows.row(row)) > self.variance)
            .collect()
    }
}

/// The inputs after the step, if any, that comes before they are centred and scaled.
fn prepared<'a>(
    logarithm: Option<&Array2<f64>>,
    upright: Option<Upright>,
    inputs: ArrayView2<'a, f64>,
) -> CowArray<'a, f64, Ix2> {
    match (logarithm, upright) {
        (Some(logarithm), _) => {
            ((&inputs - &logarithm.row(0)) / logarithm.row(1)).mapv_into(|z| z.abs().ln_1p().copysign(z)).into()
        }
        (None, Some(upright)) => upright.of(inputs).into(),
        (None, None) => inputs.into(),
    }
}

/// [`Features::logarithm`]. The unit is the interquartile range or, where that is 0, the mean distance from the median.
fn quartiles(inputs: ArrayView2<f64>) -> Array2<f64> {
    let of_column = |column: ArrayView1<f64>| {
        let mut values: Vec<_> = column.iter().copied().filter(|x| !x.is_nan()).collect();
        values.sort_unstable_by(f64::total_cmp);
        let [low, median, high] =
            [1, 2, 3].map(|quarter| values.get(values.len() * quarter / 4).copied().unwrap_or(0.0));
        let distance = values.iter().map(|x| (x - median).abs()).sum::<f64>() / values.len() as f64;
        [median, [high - low, distance].into_iter().find(|unit| *unit > 1e-100).unwrap_or(1.0)]
    };
    Array2::from(Vec::from_iter(inputs.columns().into_iter().map(of_column))).reversed_axes()
}

/// [`Features::seen`], and each input's variance once its missing values are filled in.
fn moments(inputs: ArrayView2<f64>) -> (Array2<f64>, Array1<f64>) {
    let mut totals = vec![[f64::NAN, 0.0, f64::NAN, 0.0]; inputs.ncols()];
    for row in inputs.rows() {
        for ([least, sum, greatest, count], &x) in zip(&mut totals, row).filter(|(_, x)| !x.is_nan()) {
            (*least, *sum, *greatest, *count) = (least.min(x), *sum + x, greatest.max(x), *count + 1.0);
        }
    }
    let seen = Array2::from_shape_fn((3, totals.len()), |(row, input)| match totals[input] {
        [.., 0.0] => 0.0,
        // A constant's mean must be that constant, to the last bit.
        [least, sum, greatest, count] => [least, (sum / count).clamp(least, greatest), greatest][row],
    });
    let mut squares = Array1::<f64>::zeros(totals.len());
    for row in inputs.rows() {
        zip(&mut squares, zip(row, seen.row(1))).for_each(|(sum, (x, mean))| *sum += (x - mean).powi(2).max(0.0));
    }
    (seen, squares / inputs.nrows() as f64)
}

/// The directions in which centred rows vary most, and the variance along them in all.
pub(super) fn principal_axes(rows: ArrayView2<f64>, count: usize) -> Result<(Array2<f64>, f64)> {
    ensure!(count > 0, "at least one K-L feature is needed");
    // A fixed number of parts keeps the sum's order, and so the result, free of the thread count.
    let parts: Vec<_> = rows.axis_chunks_iter(Axis(0), rows.nrows().div_ceil(16).max(CHUNK)).collect();
    let times = |vectors: ArrayView2<f64>| {
        let products: Vec<_> = parts.par_iter().map(|part| vectors.dot(&part.t()).dot(part)).collect();
        Ok(products.iter().fold(Array2::zeros(vectors.dim()), |sum, product| sum + product) / rows.nrows() as f64)
    };
    // Directions that have not settled have nearly equal variances, and serve as well as the true ones.
    let found = eigen::leading(rows.ncols(), count, [1e-2, 1e-12], times)?.pairs;
    let mut axes = found.vectors;
    for mut axis in axes.rows_mut() {
        axis *= axis.fold(0.0, |longest: f64, &x| if x.abs() > longest.abs() { x } else { longest }).signum();
    }
    Ok((axes, found.values.sum()))
}

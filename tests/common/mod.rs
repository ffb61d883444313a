//! Random networks and points, and comparisons that NaN cannot pass.

#![allow(dead_code, reason = "each test crate uses its own share")]

pub mod files;
pub mod shaped;

use gradgram::ndarray::{Array1, Array2};
use gradgram::{Builder, Function, Network, Result, Value};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub struct Random(pub Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// From 1 to `most`.
    pub fn count(&mut self, most: usize) -> usize {
        self.0.random_range(1..=most)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.count(choices.len()) - 1]
    }

    /// Within ± `bound`.
    pub fn number(&mut self, bound: f64) -> f64 {
        self.0.random_range(-bound..bound)
    }

    pub fn vector(&mut self, length: usize, bound: f64) -> Array1<f64> {
        Array1::from_shape_simple_fn(length, || self.number(bound))
    }

    pub fn matrix(&mut self, rows: usize, columns: usize, bound: f64) -> Array2<f64> {
        Array2::from_shape_simple_fn((rows, columns), || self.number(bound))
    }

    /// A network of one to four random layers of every kind, and a dense one at the end.
    pub fn network(&mut self) -> Network {
        self.try_network().unwrap()
    }

    fn try_network(&mut self) -> Result<Network> {
        let (mut builder, mut value) = Builder::new(self.count(6))?;
        for layer in 0..self.count(4) {
            value = self.layer(&mut builder, &layer.to_string(), value)?;
        }
        let outputs = self.pick(&[1, 1, 2, 3, 11]);
        value = self.dense(&mut builder, "last", value, outputs)?;
        value = match self.count(6) {
            1 => builder.softmax(value)?,
            2 => builder.apply(Function::Tanh, value)?,
            3 => builder.affine(value, &self.vector(outputs, 3.0).to_vec(), &[0.5])?,
            _ => value,
        };
        builder.finish(value)
    }

    fn dense(&mut self, builder: &mut Builder, name: &str, input: Value, outputs: usize) -> Result<Value> {
        let inputs = builder.width(input);
        let bias = (self.count(4) > 1).then(|| self.vector(outputs, 0.5));
        builder.dense(name, input, &self.matrix(outputs, inputs, 2.0 / (inputs as f64).sqrt()), bias.as_ref())
    }

    fn layer(&mut self, builder: &mut Builder, name: &str, input: Value) -> Result<Value> {
        let (fed, activation) = (builder.width(input), self.pick(&Function::ACTIVATIONS));
        let most = self.pick(&[5, 20, 20, 150]);
        let width = 2 + self.count(most);
        let unit = |random: &mut Self, builder: &mut Builder, name: &str, width| {
            let sums = random.dense(builder, name, input, width)?;
            builder.apply(activation, sums)
        };
        match self.count(14) {
            1 => builder.affine(input, &self.vector(fed, 2.0).to_vec(), &self.vector(fed, 1.0).to_vec()),
            2 => {
                let units = width.min(9);
                builder.radial_basis(
                    name,
                    input,
                    &self.matrix(units, fed, 1.0),
                    &self.vector(units, 1.5 / (fed as f64).sqrt()),
                )
            }
            3 => {
                let sums = self.dense(builder, name, input, width)?;
                builder.softmax(sums)
            }
            4 => {
                let change = unit(self, builder, name, fed)?;
                builder.add(input, change)
            }
            5 => {
                let hidden = unit(self, builder, name, width + 3)?;
                builder.layer_norm(
                    &format!("{name}.norm"),
                    hidden,
                    &self.vector(width + 3, 1.0),
                    &self.vector(width + 3, 0.5),
                    1e-2,
                )
            }
            6 => {
                let hidden = unit(self, builder, name, width)?;
                let (head, tail) = (builder.slice(hidden, 0..2)?, builder.slice(hidden, 1..width)?);
                builder.concat(&[tail, input, head])
            }
            7 => {
                let gate_width = self.pick(&[1, width]);
                let (gate, carried) = (
                    unit(self, builder, name, gate_width)?,
                    self.dense(builder, &format!("{name}.carried"), input, width)?,
                );
                builder.multiply(gate, carried)
            }
            8 => {
                let width = width.min(12);
                let hidden = unit(self, builder, name, width)?;
                let shared = builder.tensor(&format!("{name}.shared"), self.matrix(width, width, 0.7).view())?;
                let once = builder.linear(hidden, shared, None)?;
                let once = builder.apply(Function::Tanh, once)?;
                builder.linear(once, shared, None)
            }
            9 => builder.project(input, self.matrix(width, fed, 1.5 / (fed as f64).sqrt()).view()),
            10 => {
                let sums = self.dense(builder, name, input, width.min(6))?;
                let clipped = builder.clip(sums, &[-1.5], &[2.0])?;
                builder.fourier_features(clipped, &self.matrix(width, width.min(6), 1.0))
            }
            11 => {
                let sums = self.dense(builder, name, input, width)?;
                builder.apply(self.pick(&[Function::ScaledSin(1.5), Function::Erf]), sums)
            }
            _ => unit(self, builder, name, width),
        }
    }
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64, what: impl std::fmt::Display) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{what}: found {found:e}, expected {expected:e} within {tolerance:e}"
    );
}

/// Compares kernels of a set against itself, relative to √(K′K″).
#[track_caller]
pub fn assert_kernels_close(found: &Array2<f64>, expected: &Array2<f64>, tolerance: f64) {
    assert_eq!(found.dim(), expected.dim());
    for ((i, j), &value) in expected.indexed_iter() {
        let scale = expected[[i, i]].sqrt() * expected[[j, j]].sqrt();
        assert_close(found[[i, j]], value, tolerance * scale, format_args!("K[{i}, {j}]"));
    }
}

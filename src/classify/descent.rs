//! One perceptron on its way through the stages of a recipe.

use std::iter::zip;

use ndarray::{Array2, ArrayView2, Axis};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::Problem;
use super::perceptron::Perceptron;
use super::recipe::{Heat, Pruning, Recipe};
use crate::engine::{Loss, Objective, Targets};
use crate::error::{Error, Result};
use crate::train::{Scg, Stop};

/// The stages between which a share of the weights is pruned, a part before each.
pub(super) const PRUNING_STAGES: usize = 3;

pub(super) struct Descent<'a> {
    pub perceptron: Perceptron,
    first_weights: Vec<f64>,
    problem: &'a Problem<'a>,
    recipe: &'a Recipe,
    error: Box<dyn Objective + Send + 'a>,
    rng: Xoshiro256PlusPlus,
}

impl<'a> Descent<'a> {
    /// Starts from random weights, to learn these rows of the features.
    pub fn new(problem: &'a Problem, recipe: &'a Recipe, features: ArrayView2<f64>, rows: &[usize]) -> Result<Self> {
        let (classes, of_points) = (problem.labels.classes.len(), &problem.labels.of_points);
        let sizes = [&[features.ncols()], &recipe.hidden[..], &[classes]].concat();
        let mut perceptron = Perceptron::new(&sizes, recipe.unit, recipe.output, recipe.init, problem.seed)?;
        if recipe.phased {
            perceptron.spread_phases();
        }
        let values =
            Array2::from_shape_fn((rows.len(), classes), |(row, class)| f64::from(of_points[rows[row]] == class));
        let weights: Vec<_> = rows.iter().map(|&row| problem.weights[of_points[row]]).collect();
        let loss = if recipe.output.is_some() { Loss::Squared } else { Loss::CrossEntropy };
        let targets = Targets { values: values.view(), loss, weights: Some(&weights) };
        let error = problem.engine.batch_error(&perceptron.core, &features.select(Axis(0), rows), targets)?;
        Ok(Self {
            first_weights: perceptron.core.parameters().to_vec(),
            perceptron,
            problem,
            recipe,
            error,
            rng: Xoshiro256PlusPlus::seed_from_u64(!problem.seed),
        })
    }

    /// One stage of scaled conjugate gradient on the error + `factor` × ½ mean w².
    pub fn stage(&mut self, factor: f64) -> Result<()> {
        if self.recipe.regularization.is_none() {
            self.perceptron.revive(&self.first_weights);
        }
        self.descend(factor, false)
    }

    /// The error on the rows that it learns.
    pub fn error(&mut self) -> Result<f64> {
        let weights = self.perceptron.core.parameters();
        self.error.evaluate(weights, &mut weights.to_vec())
    }

    /// Prunes the recipe's share of the weights, if it has one, and lets the rest make up for them.
    pub fn prune(&mut self, factor: f64) -> Result<()> {
        let Some(Pruning { energy, heat: Heat::Share(share) }) = self.recipe.pruning else { return Ok(()) };
        for stage in 1..=PRUNING_STAGES {
            let left = (1.0 - share).powf(stage as f64 / PRUNING_STAGES as f64);
            energy.prune_to(1.0 - left, self.perceptron.core.parameters_mut(), &mut self.rng);
            self.descend(factor, true)?;
        }
        Ok(())
    }

    /// With `masked`, weights that are 0 stay so.
    fn descend(&mut self, factor: f64, masked: bool) -> Result<()> {
        let Self { perceptron, problem, recipe, error, rng, .. } = self;
        let start = perceptron.core.parameters().to_vec();
        let free: Vec<_> = start.iter().map(|&weight| f64::from(!masked || weight != 0.0)).collect();
        // NBIS takes the squared error's mean over the outputs too.
        let share = if recipe.output.is_some() { (perceptron.core.outputs() as f64).recip() } else { 1.0 };
        let mut decays = vec![factor / start.len() as f64; start.len()];
        for biases in perceptron.biases().into_iter().filter(|_| recipe.phased) {
            decays[biases].fill(0.0);
        }
        let mut cost = |weights: &[f64], gradient: &mut [f64]| {
            let mut value = share * error.evaluate(weights, gradient)?;
            for ((slope, weight), (free, decay)) in zip(zip(gradient, weights), zip(&free, &decays)) {
                *slope = *slope * share * free + decay * weight;
                value += 0.5 * decay * weight * weight;
            }
            Ok(value)
        };
        let mut shake = |scg: &mut Scg, cost: &mut dyn Objective| match recipe.pruning {
            Some(Pruning { energy, heat: Heat::Temperature(temperature) }) => {
                scg.disturb(cost, |weights| energy.prune_at(temperature, weights, rng))
            }
            _ => Ok(()),
        };

        let mut scg = Scg::new(&mut cost, start)?.with_damping(recipe.damping);
        shake(&mut scg, &mut cost)?;
        for _ in 0..recipe.iterations {
            let before = scg.progress().value;
            match scg.step(&mut cost)? {
                Some(Stop::NotFinite) => {
                    return Err(Error::Range("the error overflows float32; scale the features".into()));
                }
                Some(_) => break,
                None if scg.progress().value < before => shake(&mut scg, &mut cost)?,
                None => {}
            }
            problem.engine.watch().advance(1)?;
        }
        perceptron.core.parameters_mut().copy_from_slice(scg.weights());
        Ok(())
    }
}

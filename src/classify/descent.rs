//! One perceptron on its way through the stages of a recipe.

use std::iter::zip;

use ndarray::{Array2, ArrayView2, Axis};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::perceptron::Perceptron;
use super::problem::Problem;
use super::recipe::{Heat, Pruning, Recipe};
use crate::engine::{Loss, Objective, Targets};
use crate::error::{Error, Result};
use crate::train::{Scg, Stop};

/// The stages between which a share of the weights is pruned, a part before each.
const PRUNING_STAGES: usize = 3;

/// What a unit's function costs, in multiply-adds.
const UNIT_WORK: usize = 30;

/// The stages that [`Descent::prune`] takes.
pub(super) fn pruning_stages(recipe: &Recipe) -> usize {
    if matches!(recipe.pruning, Some(Pruning { heat: Heat::Share(_), .. })) { PRUNING_STAGES } else { 0 }
}

/// The work of one stage, for each row of so many features.
pub(super) fn stage_work(problem: &Problem, recipe: &Recipe, features: usize) -> f64 {
    let layer = |&[inputs, units]: &[usize; 2]| (inputs + UNIT_WORK) as f64 * units as f64;
    recipe.iterations as f64 * sizes(problem, recipe, features).array_windows().map(layer).sum::<f64>()
}

/// The layers' sizes, from the features to the classes.
fn sizes(problem: &Problem, recipe: &Recipe, features: usize) -> Vec<usize> {
    [&[features], &recipe.hidden[..], &[problem.labels.classes.len()]].concat()
}

pub(super) struct Descent<'a> {
    pub perceptron: Perceptron,
    /// In each stage.
    pub iterations: usize,
    first_weights: Vec<f64>,
    problem: &'a Problem<'a>,
    recipe: &'a Recipe,
    error: Box<dyn Objective + Send + 'a>,
    rng: Xoshiro256PlusPlus,
    /// Of one iteration.
    work: f64,
}

impl<'a> Descent<'a> {
    /// Starts from random weights, to learn these rows of the features.
    pub fn new(problem: &'a Problem, recipe: &'a Recipe, features: ArrayView2<f64>, rows: &[usize]) -> Result<Self> {
        let (classes, of_points) = (problem.labels.classes.len(), &problem.labels.of_points);
        let sizes = sizes(problem, recipe, features.ncols());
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
            iterations: recipe.iterations,
            problem,
            recipe,
            error,
            rng: Xoshiro256PlusPlus::seed_from_u64(!problem.seed),
            work: rows.len() as f64 * stage_work(problem, recipe, features.ncols()) / recipe.iterations as f64,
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

    /// One more stage, in which weights that were pruned for good stay 0.
    pub fn stage_after_pruning(&mut self, factor: f64) -> Result<()> {
        self.descend(factor, pruning_stages(self.recipe) > 0)
    }

    /// With `masked`, weights that are 0 stay so.
    fn descend(&mut self, factor: f64, masked: bool) -> Result<()> {
        let Self { perceptron, iterations, problem, recipe, error, rng, work, .. } = self;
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
        for _ in 0..*iterations {
            let before = scg.progress().value;
            match scg.step(&mut cost)? {
                Some(Stop::NotFinite) => {
                    return Err(Error::Range("the error overflows float32; scale the features".into()));
                }
                Some(_) => break,
                None if scg.progress().value < before => shake(&mut scg, &mut cost)?,
                None => {}
            }
            problem.effort.spend(*work)?;
        }
        perceptron.core.parameters_mut().copy_from_slice(scg.weights());
        Ok(())
    }
}

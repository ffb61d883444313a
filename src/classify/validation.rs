//! Successive regularization, steered by rows that are held out.

use ndarray::{ArrayView2, Axis, concatenate};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Problem;
use super::descent::{Descent, PRUNING_STAGES};
use super::evaluation::Evaluation;
use super::perceptron::Perceptron;
use super::recipe::Recipe;
use crate::error::Result;

/// The rows are dealt into this many folds, of which enough are used to hold out this many rows.
const FOLDS: usize = 5;
const HELD_OUT: usize = 1400;

/// The first stage's factor, times the rows for each weight. Every second stage has a tenth of it.
const FIRST_FACTOR: f64 = 200.0;

/// The most stages, and those without a better curve after which there are no more.
const STAGES: usize = 9;
const PATIENCE: usize = 2;

/// One stage of successive regularization.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// The factor of ½ mean w².
    pub factor: f64,
    /// The held-out error after it.
    pub error: f64,
    /// The held-out [`RejectCurve::area`](super::RejectCurve::area) after it.
    pub area: f64,
}

/// Perceptrons that go through the stages side by side, each without one fold.
pub(super) struct Folds<'a> {
    problem: &'a Problem<'a>,
    recipe: &'a Recipe,
    features: ArrayView2<'a, f64>,
    held_out: Vec<Vec<usize>>,
    descents: Vec<Descent<'a>>,
}

impl<'a> Folds<'a> {
    pub fn new(problem: &'a Problem, recipe: &'a Recipe, features: ArrayView2<'a, f64>) -> Result<Self> {
        let (of_points, counts) = (&problem.labels.of_points, problem.labels.counts());
        // A class's only member is never held out.
        let mut dealt: Vec<_> = (0..of_points.len()).filter(|&row| counts[of_points[row]] > 1).collect();
        dealt.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(problem.seed));
        dealt.sort_by_key(|&row| of_points[row]);
        let folds = (FOLDS * HELD_OUT).div_ceil(dealt.len()).min(FOLDS).min(dealt.len());
        let held_out: Vec<Vec<_>> =
            (0..folds).map(|fold| dealt[fold..].iter().copied().step_by(FOLDS).collect()).collect();
        let descent = |held_out: &Vec<usize>| {
            let mut learned = vec![true; of_points.len()];
            held_out.iter().for_each(|&row| learned[row] = false);
            Descent::new(problem, recipe, features, &Vec::from_iter((0..learned.len()).filter(|&row| learned[row])))
        };
        Ok(Self { descents: held_out.iter().map(descent).collect::<Result<_>>()?, problem, recipe, features, held_out })
    }

    /// Goes through the stages, and back to the best if it chose them. Returns all, and the number up to that one.
    pub fn regularize(&mut self, task: &'static str) -> Result<(Vec<Stage>, usize)> {
        let factors = self.recipe.regularization.clone().unwrap_or_else(|| self.falling_factors());
        self.problem
            .engine
            .watch()
            .begin(task, self.descents.len() * (factors.len() + PRUNING_STAGES) * self.recipe.iterations);
        let (mut stages, mut best) = (Vec::<Stage>::new(), (0, Vec::<Perceptron>::new()));
        let (mut fit, mut failures) = (f64::INFINITY, 0);
        for (index, &factor) in factors.iter().enumerate() {
            self.descents.par_iter_mut().try_for_each(|descent| descent.stage(factor))?;
            let Evaluation { error, curve, .. } = self.evaluate()?;
            stages.push(Stage { factor, error, area: curve.area() });
            let before = std::mem::replace(&mut fit, self.descents[0].error()?);
            if self.recipe.regularization.is_some() || stages[index].area <= stages[best.0].area {
                (best, failures) =
                    ((index, self.descents.iter().map(|descent| descent.perceptron.clone()).collect()), 0);
            } else if fit < 0.9 * before {
                // A stage that learned nothing more says nothing of the later ones.
                failures += 1;
            }
            if failures == PATIENCE {
                break;
            }
        }
        self.descents.iter_mut().zip(best.1).for_each(|(descent, best)| descent.perceptron = best);
        Ok((stages, best.0 + 1))
    }

    fn falling_factors(&self) -> Vec<f64> {
        let core = &self.descents[0].perceptron.core;
        // Squared error, as a mean over the outputs, is about this much smaller than cross-entropy.
        let scale = if self.recipe.output.is_some() { 0.1 / core.outputs() as f64 } else { 1.0 };
        let first = FIRST_FACTOR * scale * core.parameters().len() as f64 / self.features.nrows() as f64;
        (0..STAGES).map(|stage| first * 0.1_f64.powf(stage as f64 / 2.0)).collect()
    }

    pub fn prune(&mut self, factor: f64) -> Result<()> {
        self.descents.par_iter_mut().try_for_each(|descent| descent.prune(factor))
    }

    /// Each perceptron on the rows that it has not seen.
    pub fn evaluate(&self) -> Result<Evaluation> {
        let score = |(descent, rows): (&Descent, &Vec<usize>)| {
            descent.perceptron.scores(self.problem.engine, self.features.select(Axis(0), rows).view())
        };
        let scores = self.descents.iter().zip(&self.held_out).map(score).collect::<Result<Vec<_>>>()?;
        let scores = concatenate(Axis(0), &Vec::from_iter(scores.iter().map(|part| part.view())));
        Ok(self.problem.evaluate(scores.expect("all have the same classes"), self.held_out.concat()))
    }
}

/// Finds the stages on folds, then takes all the rows through them.
pub(super) fn train(
    problem: &Problem,
    recipe: &Recipe,
    features: ArrayView2<f64>,
) -> Result<(Perceptron, Vec<Stage>, Evaluation)> {
    let mut folds = Folds::new(problem, recipe, features.view())?;
    let (mut stages, count) = folds.regularize("validating")?;
    stages.truncate(count);
    let last = stages[count - 1].factor;
    folds.prune(last)?;
    let held_out = folds.evaluate()?;
    drop(folds);

    problem.engine.watch().begin("training", (count + PRUNING_STAGES) * recipe.iterations);
    let mut descent = Descent::new(problem, recipe, features, &Vec::from_iter(0..features.nrows()))?;
    stages.iter().try_for_each(|stage| descent.stage(stage.factor))?;
    descent.prune(last)?;
    Ok((descent.perceptron, stages, held_out))
}

/// How well these features serve a smaller perceptron, in a shorter run.
pub(super) fn try_out(problem: &Problem, recipe: &Recipe, features: ArrayView2<f64>) -> Result<f64> {
    let hidden = recipe.hidden.iter().map(|&size| size.min(32)).collect();
    let recipe = Recipe { hidden, iterations: recipe.iterations.min(25), ..recipe.clone() };
    let (stages, count) = Folds::new(problem, &recipe, features.view())?.regularize("choosing features")?;
    Ok(stages[count - 1].area)
}

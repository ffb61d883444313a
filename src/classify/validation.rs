//! Successive regularization, steered by rows that are held out.

use std::iter::zip;

use ndarray::{ArrayView2, Axis, concatenate};
use rayon::prelude::*;

use super::descent::{Descent, pruning_stages, stage_work};
use super::evaluation::Evaluation;
use super::perceptron::Perceptron;
use super::problem::{Problem, Sample};
use super::recipe::Recipe;
use crate::error::Result;

/// The first stage's factor, times the rows for each weight. Every second stage has a tenth of it.
const FIRST_FACTOR: f64 = 200.0;

/// The most stages, and those without a better curve after which there are no more.
const STAGES: usize = 9;
const PATIENCE: usize = 2;

/// After a sample, rows that take less work than this for an iteration get more iterations, up to so many times as many.
/// It is that of the default network on 200,000 rows of 50 features.
const MUCH_WORK: f64 = 4.7e9;
const LONGER: f64 = 4.0;

/// With many rows, pruning's stages and the last one only adjust a trained network. They are this many times shorter.
const SHORTER: usize = 4;

/// They are not cut to fewer iterations than this, since a small network would then not recover from its pruning.
const SHORTEST: usize = 15;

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

/// A perceptron, the stages that it went through, and how it did on rows while they were held out.
type Trained = (Perceptron, Vec<Stage>, Evaluation);

/// Perceptrons that go through the stages side by side, each without one fold.
struct Folds<'a> {
    problem: &'a Problem<'a>,
    recipe: &'a Recipe,
    features: ArrayView2<'a, f64>,
    held_out: Vec<Vec<usize>>,
    descents: Vec<Descent<'a>>,
}

impl<'a> Folds<'a> {
    fn new(
        problem: &'a Problem,
        recipe: &'a Recipe,
        features: ArrayView2<'a, f64>,
        held_out: Vec<Vec<usize>>,
    ) -> Result<Self> {
        let descent = |held_out: &Vec<usize>| Descent::new(problem, recipe, features, &problem.rows_without(held_out));
        Ok(Self { descents: held_out.iter().map(descent).collect::<Result<_>>()?, problem, recipe, features, held_out })
    }

    /// The recipe's factors, or else those that validation chooses among.
    fn factors(&self) -> Vec<f64> {
        let core = &self.descents[0].perceptron.core;
        // Squared error, as a mean over the outputs, is about this much smaller than cross-entropy.
        let scale = if self.recipe.output.is_some() { 0.1 / core.outputs() as f64 } else { 1.0 };
        let first = FIRST_FACTOR * scale * core.parameters().len() as f64 / self.features.nrows() as f64;
        let falling = (0..STAGES).map(|stage| first * 0.1_f64.powf(stage as f64 / 2.0));
        self.recipe.regularization.clone().unwrap_or_else(|| falling.collect())
    }

    /// Goes through the stages, and back to the best unless the recipe gave them. Returns those up to that one.
    fn regularize(&mut self, factors: &[f64]) -> Result<Vec<Stage>> {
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
        zip(&mut self.descents, best.1).for_each(|(descent, best)| descent.perceptron = best);
        stages.truncate(best.0 + 1);
        Ok(stages)
    }

    fn prune(&mut self, factor: f64) -> Result<()> {
        self.descents.par_iter_mut().try_for_each(|descent| descent.prune(factor))
    }

    /// Each perceptron on the rows that it has not seen.
    fn evaluate(&self) -> Result<Evaluation> {
        let score = |(descent, rows): (&Descent, &Vec<usize>)| {
            descent.perceptron.scores(self.problem.engine, self.features.select(Axis(0), rows).view())
        };
        let scores = zip(&self.descents, &self.held_out).map(score).collect::<Result<Vec<_>>>()?;
        let scores = concatenate(Axis(0), &Vec::from_iter(scores.iter().map(|part| part.view())));
        Ok(self.problem.evaluate(scores.expect("all have the same classes"), &self.held_out.concat()))
    }
}

/// The training of one perceptron.
#[derive(Clone, Copy)]
pub(super) struct Training<'a> {
    pub problem: &'a Problem<'a>,
    pub sample: Option<&'a Sample<'a>>,
    pub recipe: &'a Recipe,
}

impl Training<'_> {
    /// How well some features serve a smaller perceptron, in a shorter run. They are the sample's, if there is one.
    pub fn try_out(self, features: ArrayView2<f64>) -> Result<f64> {
        let (problem, recipe) = (self.chooser(), self.trial_recipe());
        let mut folds = Folds::new(problem, &recipe, features.view(), problem.folds())?;
        let stages = folds.regularize(&folds.factors())?;
        Ok(stages[stages.len() - 1].area)
    }

    pub fn run(self, features: ArrayView2<f64>) -> Result<Trained> {
        self.problem.effort.expect(self.most_work(features.ncols()));
        match self.sample {
            Some(sample) => self.grow_from(sample, features),
            None => self.cross_validate(features),
        }
    }

    /// Finds the stages on folds, then takes all the rows through them.
    fn cross_validate(self, features: ArrayView2<f64>) -> Result<Trained> {
        let Self { problem, recipe, .. } = self;
        let mut folds = Folds::new(problem, recipe, features.view(), problem.folds())?;
        let stages = folds.regularize(&folds.factors())?;
        let rows_left = self.fold_rows() * pruning_stages(recipe) + self.final_rows(stages.len());
        problem.effort.expect(rows_left as f64 * stage_work(problem, recipe, features.ncols()));
        let last = stages[stages.len() - 1].factor;
        folds.prune(last)?;
        let held_out = folds.evaluate()?;
        drop(folds);

        let mut descent = Descent::new(problem, recipe, features, &problem.rows_without(&[]))?;
        stages.iter().try_for_each(|stage| descent.stage(stage.factor))?;
        descent.prune(last)?;
        Ok((descent.perceptron, stages, held_out))
    }

    /// One network learns the sample, then all but the rows that are held out, and last all the rows.
    fn grow_from(self, sample: &Sample, features: ArrayView2<f64>) -> Result<Trained> {
        let Self { problem, recipe, .. } = self;
        let mut most = Folds::new(problem, recipe, features.view(), vec![sample.held_out.clone()])?;
        let (mut stages, mut factors) = (Vec::new(), most.factors());
        if recipe.regularization.is_none() {
            let own = features.select(Axis(0), &sample.rows);
            let mut folds = Folds::new(&sample.problem, recipe, own.view(), sample.problem.folds())?;
            stages = folds.regularize(&folds.factors())?;
            most.descents[0].perceptron = folds.descents.swap_remove(0).perceptron;
            // The error is a mean over the rows, so the same prior on the weights is a factor in proportion to 1 ÷ rows.
            let share = sample.rows.len() as f64 / problem.rows() as f64;
            factors = vec![stages[stages.len() - 1].factor * share];
        }
        let width = features.ncols();
        problem.effort.expect(self.grown_rows(sample, width) as f64 * stage_work(problem, recipe, width));
        most.descents[0].iterations = self.long_stage(width);
        stages.extend(most.regularize(&factors)?);
        let last = stages[stages.len() - 1].factor;
        most.descents[0].iterations = self.short_stage(width);
        most.prune(last)?;
        let (held_out, perceptron) = (most.evaluate()?, most.descents.swap_remove(0).perceptron);

        let mut descent = Descent::new(problem, recipe, features, &problem.rows_without(&[]))?;
        (descent.perceptron, descent.iterations) = (perceptron, self.short_stage(width));
        descent.stage_after_pruning(last)?;
        Ok((descent.perceptron, stages, held_out))
    }

    /// The problem on which features and stages are chosen.
    fn chooser(&self) -> &Problem<'_> {
        self.sample.map_or(self.problem, |sample| &sample.problem)
    }

    /// The iterations with which a network that has learned the sample learns the other rows.
    fn long_stage(self, features: usize) -> usize {
        let Self { problem, recipe, .. } = self;
        let iterations = recipe.iterations as f64;
        let work = problem.rows() as f64 * stage_work(problem, recipe, features) / iterations;
        let longer = if recipe.regularization.is_some() { 1.0 } else { (MUCH_WORK / work).clamp(1.0, LONGER) };
        (iterations * longer) as usize
    }

    fn short_stage(self, features: usize) -> usize {
        self.recipe.iterations.min((self.long_stage(features) / SHORTER).max(SHORTEST))
    }

    fn trial_recipe(self) -> Recipe {
        let hidden = self.recipe.hidden.iter().map(|&size| size.min(32)).collect();
        Recipe { hidden, iterations: self.recipe.iterations.min(25), ..self.recipe.clone() }
    }
}

/// The work ahead, for the time left. In the counts of rows, a row counts once for each stage that learns it.
impl Training<'_> {
    /// The most that [`try_out`](Self::try_out) takes on so many features.
    pub fn most_trial_work(self, features: usize) -> f64 {
        (self.fold_rows() * self.stages_or(STAGES)) as f64 * stage_work(self.problem, &self.trial_recipe(), features)
    }

    /// The same for [`run`](Self::run).
    pub fn most_work(self, features: usize) -> f64 {
        let stages = self.stages_or(STAGES);
        let rows = match self.sample {
            Some(sample) if self.recipe.regularization.is_some() => self.grown_rows(sample, features),
            Some(sample) => self.fold_rows() * stages + self.grown_rows(sample, features),
            None => self.fold_rows() * (stages + pruning_stages(self.recipe)) + self.final_rows(stages),
        };
        rows as f64 * stage_work(self.problem, self.recipe, features)
    }

    /// The number of stages that the recipe gives, or else the `most` that validation may take.
    fn stages_or(self, most: usize) -> usize {
        self.recipe.regularization.as_ref().map_or(most, Vec::len)
    }

    /// In one stage of cross-validation.
    fn fold_rows(self) -> usize {
        self.chooser().folds().iter().map(|held_out| self.chooser().rows() - held_out.len()).sum()
    }

    /// After cross-validation has chosen so many stages.
    fn final_rows(self, stages: usize) -> usize {
        self.problem.rows() * (stages + pruning_stages(self.recipe))
    }

    /// After the stages on the sample.
    fn grown_rows(self, sample: &Sample, features: usize) -> usize {
        let (all, most) = (self.problem.rows(), self.problem.rows() - sample.held_out.len());
        let in_short_stages = most * pruning_stages(self.recipe) + all;
        (most * self.stages_or(1) * self.long_stage(features) + in_short_stages * self.short_stage(features))
            / self.recipe.iterations
    }
}

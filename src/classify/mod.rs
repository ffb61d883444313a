//! Classifiers that know when to refuse, after Wilson, Blue and Omidvar.

mod curve;
mod descent;
mod effort;
mod evaluation;
mod features;
mod options;
mod perceptron;
mod problem;
mod prototypes;
mod pruning;
mod recipe;
mod regions;
mod upright;
mod validation;

use ndarray::{Array2, ArrayView2, Axis};

pub use self::curve::{Operating, RejectCurve};
use self::effort::Effort;
pub use self::evaluation::{ClassFigures, Evaluation, Predictions};
pub(crate) use self::features::Features;
pub use self::options::{ClassifierModel, ClassifierOptions, FeatureKind, Priors};
pub(crate) use self::perceptron::Perceptron;
use self::problem::{Problem, Sample};
pub(crate) use self::prototypes::Prototypes;
pub use self::prototypes::Vote;
pub use self::recipe::{Energy, Heat, Pruning, Recipe, Unit};
pub use self::regions::Regions;
pub(crate) use self::upright::{Upright, check_image};
pub use self::validation::Stage;
use self::validation::Training;
use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::labels::Labels;
use crate::network::Network;

/// The most classes. More are usually a column of measurements or of names, taken for labels.
const MAX_CLASSES: usize = 1000;

/// More inputs than this are usually pixels, on which logarithms are not worth trying.
const WIDEST_TABLE: usize = 200;

/// A trained classifier. It takes the user's own units, with NaN for a missing value.
#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    pub(crate) classes: Vec<String>,
    pub(crate) priors: Option<Vec<f64>>,
    pub(crate) features: Features,
    pub(crate) rule: Rule,
    pub(crate) held_out: Evaluation,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    Perceptron(Perceptron, Vec<Stage>),
    Prototypes(Prototypes),
}

impl Classifier {
    /// Trains on the inputs, one row for each label.
    pub fn train(
        engine: &Engine,
        inputs: ArrayView2<f64>,
        labels: &Labels,
        options: &ClassifierOptions,
    ) -> Result<Self> {
        check_training_rows(inputs, labels)?;
        options.image.map(|shape| check_image(shape, inputs.ncols())).transpose()?;
        let priors = options.priors.resolve(&labels.classes)?;
        let weights = options::class_weights(priors.as_deref().filter(|_| options.class_weights), labels);
        let effort = &Effort::new(engine.watch());
        let problem =
            Problem { engine, effort, labels: labels.clone(), priors: priors.clone(), weights, seed: options.seed };
        let (sample, candidates) = (problem.sample(), candidates(inputs, options)?);
        let (features, rule, mut held_out) = match &options.model {
            ClassifierModel::Mlp(recipe) => {
                train_perceptron(Training { problem: &problem, sample: sample.as_ref(), recipe }, inputs, candidates)?
            }
            model => train_prototypes(&problem, sample.as_ref(), model, inputs, candidates)?,
        };
        held_out.curve = held_out.curve.thinned();
        Ok(Self { classes: labels.classes.clone(), priors, features, rule, held_out })
    }

    /// Its answer for each row.
    pub fn predict(&self, engine: &Engine, inputs: ArrayView2<f64>) -> Result<Predictions> {
        let (found, wanted) = (inputs.ncols(), self.inputs());
        ensure!(found == wanted, "the rows have {found} columns, but the classifier takes {wanted} inputs");
        features::check(inputs)?;
        let mut predictions = Predictions::new(self.scores(engine, self.features.of(inputs).view())?);
        ensure!(
            predictions.probabilities.sum().is_finite() && !predictions.confidences.iter().any(|sure| sure.is_nan()),
            "the classifier's scores overflow; it is damaged"
        );
        predictions.unusual = self.features.unusual(inputs);
        for &row in &predictions.unusual {
            predictions.confidences[row] = (self.classes.len() as f64).recip();
        }
        Ok(predictions)
    }

    fn scores(&self, engine: &Engine, features: ArrayView2<f64>) -> Result<Array2<f64>> {
        match &self.rule {
            Rule::Perceptron(perceptron, _) => perceptron.scores(engine, features),
            Rule::Prototypes(prototypes) => prototypes.scores(engine, features),
        }
    }

    /// How good its predictions are, given the true labels.
    pub fn evaluate(&self, predictions: &Predictions, labels: &Labels) -> Result<Evaluation> {
        let (found, wanted) = (labels.of_points.len(), predictions.classes.len());
        ensure!(found == wanted, "there are {found} labels for {wanted} rows");
        Ok(Evaluation::new(predictions, &labels.among(&self.classes)?, self.priors.as_deref()))
    }

    /// The classes' names.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.features.scale.len()
    }

    /// What is made of the inputs, and how many features that gives.
    pub fn features(&self) -> (FeatureKind, usize) {
        (self.features.kind, self.features.width())
    }

    /// The height and the width of its images, if it straightens them.
    pub fn image(&self) -> Option<[usize; 2]> {
        self.features.upright.map(|upright| [upright.height, upright.width])
    }

    /// How it did in training on rows that were held out. They also chose its settings, which flatters it a little.
    pub fn held_out(&self) -> &Evaluation {
        &self.held_out
    }

    /// A perceptron's stages of regularization.
    pub fn stages(&self) -> &[Stage] {
        if let Rule::Perceptron(_, stages) = &self.rule { stages } else { &[] }
    }

    /// How the prototypes of a PNN or of k-NN decide.
    pub fn vote(&self) -> Option<Vote> {
        if let Rule::Prototypes(prototypes) = &self.rule { Some(prototypes.vote) } else { None }
    }

    /// A perceptron's weights and biases; none for the other kinds.
    pub fn parameters(&self) -> &[f64] {
        if let Rule::Perceptron(perceptron, _) = &self.rule { perceptron.core.parameters() } else { &[] }
    }

    /// The same, to be changed.
    pub fn parameters_mut(&mut self) -> &mut [f64] {
        if let Rule::Perceptron(perceptron, _) = &mut self.rule { perceptron.core.parameters_mut() } else { &mut [] }
    }

    /// The share of a perceptron's weights that are 0.
    pub fn pruned_fraction(&self) -> Option<f64> {
        let weights = Some(self.parameters()).filter(|weights| !weights.is_empty())?;
        Some(weights.iter().filter(|&&weight| weight == 0.0).count() as f64 / weights.len() as f64)
    }

    /// A perceptron as a network from the inputs to the classes' scores, which can be mapped. It makes the features
    /// itself, and so straightens its images too.
    pub fn network(&self) -> Result<Network> {
        match &self.rule {
            Rule::Perceptron(perceptron, _) => perceptron.network(&self.features),
            Rule::Prototypes(_) => Err(crate::error::invalid!(
                "a PNN or k-NN classifier has no weights, and so is not a network; use `gradgram classifier predict`"
            )),
        }
    }
}

fn check_training_rows(inputs: ArrayView2<f64>, labels: &Labels) -> Result<()> {
    features::check(inputs)?;
    let (rows, found, classes) = (inputs.nrows(), labels.of_points.len(), labels.classes.len());
    ensure!(found == rows, "there are {found} labels for {rows} rows");
    ensure!(classes > 1, "every row is of one class, {}; at least two are needed", labels.classes[0]);
    ensure!(
        classes <= MAX_CLASSES,
        "there are {classes} classes, and the limit is {MAX_CLASSES}; are these the labels?"
    );
    ensure!(classes < rows, "each of the {rows} rows is a class of its own; are these the labels?");
    Ok(())
}

/// The features that were asked for, or else those that are worth a trial.
fn candidates(inputs: ArrayView2<f64>, options: &ClassifierOptions) -> Result<Vec<Features>> {
    let fit = |kind| Features::fit(inputs, kind, options);
    let kinds = match options.features {
        Some(kind) => return Ok(vec![fit(kind)?]),
        None if inputs.ncols() > WIDEST_TABLE => vec![FeatureKind::Kl, FeatureKind::Standard],
        None => vec![FeatureKind::Standard, FeatureKind::Log, FeatureKind::Kl],
    };
    let mut candidates = kinds.into_iter().map(fit).collect::<Result<Vec<_>>>()?;
    // It fails if the rows are not images, or if they differ only in place and slant.
    candidates.extend(fit(FeatureKind::Upright).ok());
    Ok(candidates)
}

fn train_perceptron(
    training: Training,
    inputs: ArrayView2<f64>,
    candidates: Vec<Features>,
) -> Result<(Features, Rule, Evaluation)> {
    training.recipe.check()?;
    let mut trials: f64 = candidates.iter().map(|features| training.most_trial_work(features.width())).sum();
    let after_trials = training.most_work(candidates.iter().map(Features::width).max().unwrap_or(0));
    let sampled = training.sample.map(|sample| inputs.select(Axis(0), &sample.rows));
    let features = best(candidates, |features| {
        training.problem.effort.expect(trials + after_trials);
        trials -= training.most_trial_work(features.width());
        let points = features.of(sampled.as_ref().map_or(inputs.view(), |rows| rows.view()));
        // Eight times the features must do a tenth better, which is about the trial's noise.
        Ok(training.try_out(points.view())? * (features.width() as f64).powf(0.05))
    })?;
    let (perceptron, stages, held_out) = training.run(features.of(inputs).view())?;
    Ok((features, Rule::Perceptron(perceptron, stages), held_out))
}

fn train_prototypes(
    problem: &Problem,
    sample: Option<&Sample>,
    model: &ClassifierModel,
    inputs: ArrayView2<f64>,
    mut candidates: Vec<Features>,
) -> Result<(Features, Rule, Evaluation)> {
    if let Some(sample) = sample {
        let sampled = inputs.select(Axis(0), &sample.rows);
        let trial =
            |features: &Features| Prototypes::train(&sample.problem, model, features.of(sampled.view()).view(), None);
        candidates = vec![best(candidates, |features| Ok(trial(features)?.1.curve.area()))?];
    }
    let train = |features: Features| {
        let held_out = sample.map(|sample| &sample.held_out[..]);
        let (prototypes, held_out) = Prototypes::train(problem, model, features.of(inputs).view(), held_out)?;
        Ok((features, Rule::Prototypes(prototypes), held_out))
    };
    best(candidates.into_iter().map(train).collect::<Result<_>>()?, |(.., held_out)| Ok(held_out.curve.area()))
}

/// The first candidate of least cost. The cost of an only candidate is not found.
fn best<T>(mut candidates: Vec<T>, cost: impl FnMut(&T) -> Result<f64>) -> Result<T> {
    let costs = if candidates.len() > 1 { candidates.iter().map(cost).collect::<Result<_>>()? } else { vec![0.0] };
    let least = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b]));
    Ok(candidates.swap_remove(least.expect("there is a candidate")))
}

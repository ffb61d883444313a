//! How a classifier is trained.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::recipe::Recipe;
use crate::error::{Error, Result, ensure, invalid};
use crate::labels::{self, Labels};

/// How a classifier is trained.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassifierOptions {
    /// What decides the class.
    pub model: ClassifierModel,
    /// How often each class occurs where the classifier will be used.
    pub priors: Priors,
    /// Whether training weighs each class by its prior ÷ its share of the sample (Eq. 16). Errors
    /// are reported by the priors either way.
    pub class_weights: bool,
    /// What is made of the inputs. With `None`, validation chooses among those that are scaled.
    pub features: Option<FeatureKind>,
    /// The height and the width of rows that are images, whose pixels lie row by row. [`FeatureKind::Upright`] needs it.
    pub image: Option<[usize; 2]>,
    /// The most Karhunen–Loève features.
    pub components: usize,
    /// The root of the features' total variance. The paper gives none.
    pub spread: f64,
    /// Fixes the validation split, the first weights and the pruning.
    pub seed: u64,
}

impl Default for ClassifierOptions {
    fn default() -> Self {
        let model = ClassifierModel::Mlp(Recipe::default());
        Self {
            model,
            priors: Priors::Sample,
            class_weights: true,
            features: None,
            image: None,
            components: 64,
            spread: 12.0,
            seed: 0,
        }
    }
}

impl ClassifierOptions {
    /// [`Recipe::nbis`], on K-L features of a spread that suits it.
    pub fn nbis() -> Self {
        Self {
            model: ClassifierModel::Mlp(Recipe::nbis()),
            features: Some(FeatureKind::Kl),
            spread: 8.0,
            ..Self::default()
        }
    }
}

/// What decides the class.
#[derive(Clone, Debug, PartialEq)]
pub enum ClassifierModel {
    /// A multilayer perceptron.
    Mlp(Recipe),
    /// A probabilistic neural network: for each class, prior ÷ count × Σ exp(−s × squared distance).
    Pnn {
        /// s, in the features' units. With `None`, leave-one-out chooses it.
        smoothing: Option<f64>,
    },
    /// A vote among the nearest training rows.
    Knn {
        /// Their number. With `None`, leave-one-out chooses it.
        neighbours: Option<usize>,
    },
}

/// What is made of a classifier's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FeatureKind {
    /// Karhunen–Loève: the directions of greatest variance, for inputs that share a unit
    Kl,
    /// The same for images, after each is centred and sheared upright
    Upright,
    /// Each input, scaled to the same spread
    Standard,
    /// The same after a signed logarithm about its median, for inputs with long tails
    Log,
    /// The inputs as they are
    Raw,
}

impl FeatureKind {
    /// Whether the features are the inputs' directions of greatest variance.
    pub(crate) fn has_basis(self) -> bool {
        matches!(self, Self::Kl | Self::Upright)
    }
}

/// How often each class occurs where a classifier will be used.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Priors {
    /// As often as in the rows at hand.
    #[default]
    Sample,
    /// All equally often.
    Balanced,
    /// In proportion to these numbers, one for each class by name.
    Given(Vec<(String, f64)>),
}

impl Priors {
    /// Each class's probability, unless it is the sample's.
    pub(super) fn resolve(&self, classes: &[String]) -> Result<Option<Vec<f64>>> {
        let mut priors = vec![if *self == Self::Balanced { 1.0 } else { 0.0 }; classes.len()];
        if let Self::Given(given) = self {
            for (name, prior) in given {
                let class = labels::find(classes, name).map_err(|error| invalid!("in the priors, {error}"))?;
                ensure!(
                    (1e-12..=1e12).contains(prior),
                    "the prior of {name} is {prior:e}, and must be from 1e-12 to 1e12"
                );
                ensure!(std::mem::replace(&mut priors[class], *prior) == 0.0, "the priors give {name} twice");
            }
            if let Some(class) = priors.iter().position(|&prior| prior == 0.0) {
                return Err(invalid!("the priors leave out class {}; give one for each class", classes[class]));
            }
        }
        let total: f64 = priors.iter().sum();
        Ok((*self != Self::Sample).then(|| priors.iter().map(|prior| prior / total).collect()))
    }
}

/// What a member of each class counts for: its prior ÷ its share of the rows.
pub(super) fn class_weights(priors: Option<&[f64]>, labels: &Labels) -> Vec<f64> {
    let (counts, rows) = (labels.counts(), labels.of_points.len() as f64);
    (0..counts.len())
        .map(|class| priors.map_or(1.0, |priors| priors[class] * rows / counts[class].max(1) as f64))
        .collect()
}

/// Reads `balanced`, or a list such as `A=0.037,L=0.338`.
impl FromStr for Priors {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("balanced") {
            return Ok(Self::Balanced);
        }
        let entry = |entry: &str| {
            let (name, prior) = entry.rsplit_once('=')?;
            Some((name.trim().to_owned(), prior.trim().parse().ok()?))
        };
        let given = text.split(',').map(entry).collect::<Option<_>>();
        given.map(Self::Given).ok_or_else(|| invalid!("write priors as `balanced`, or as in A=0.1,B=0.9"))
    }
}

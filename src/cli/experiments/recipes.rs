//! The classifiers of Wilson, Blue and Omidvar's §5, and what each of their four changes is worth.

use crate::Function;
use crate::classify::{ClassifierModel, ClassifierOptions, FeatureKind, Priors, Recipe};

/// A way to train, on K-L features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    /// The default recipe, which has all four changes.
    Sine,
    /// The same with sigmoid units.
    Sigmoid,
    /// The same with no regularization, for as many iterations as five stages.
    Unregularized,
    /// The same with no pruning.
    Unpruned,
    /// The same with no class weights.
    Unweighted,
    /// NBIS's recipe.
    NbisSine,
    /// The same with sigmoid units.
    NbisSigmoid,
    /// A probabilistic neural network.
    Pnn,
    /// k nearest neighbours.
    Knn,
}

impl Variant {
    /// All, in the order in which they are reported.
    pub const ALL: [Self; 9] = [
        Self::Sine,
        Self::Sigmoid,
        Self::Unregularized,
        Self::Unpruned,
        Self::Unweighted,
        Self::NbisSine,
        Self::NbisSigmoid,
        Self::Pnn,
        Self::Knn,
    ];

    /// How it is trained.
    pub fn options(self, priors: &Priors, seed: u64) -> ClassifierOptions {
        let (ours, sigmoid, mlp) = (Recipe::default(), Function::Sigmoid.into(), ClassifierModel::Mlp);
        let model = match self {
            Self::Sine | Self::Unweighted => mlp(ours),
            Self::Sigmoid => mlp(Recipe { unit: sigmoid, ..ours }),
            Self::Unregularized => mlp(Recipe { regularization: Some(vec![0.0; 5]), ..ours }),
            Self::Unpruned => mlp(Recipe { pruning: None, ..ours }),
            Self::NbisSine => mlp(Recipe::nbis()),
            Self::NbisSigmoid => mlp(Recipe { unit: sigmoid, output: Some(sigmoid), ..Recipe::nbis() }),
            Self::Pnn => ClassifierModel::Pnn { smoothing: None },
            Self::Knn => ClassifierModel::Knn { neighbours: None },
        };
        let base = if matches!(self, Self::NbisSine | Self::NbisSigmoid) {
            ClassifierOptions::nbis()
        } else {
            Default::default()
        };
        let (priors, class_weights) = (priors.clone(), self != Self::Unweighted);
        ClassifierOptions { model, priors, class_weights, features: Some(FeatureKind::Kl), seed, ..base }
    }
}

/// Rounds weights to signed whole numbers of so many bits, times one step that they share (§4).
pub fn round_to_bits(weights: &mut [f64], bits: i32) {
    let step =
        weights.iter().fold(f64::MIN_POSITIVE, |most, weight| most.max(weight.abs())) / (2_f64.powi(bits - 1) - 1.0);
    weights.iter_mut().for_each(|weight| *weight = (*weight / step).round() * step);
}

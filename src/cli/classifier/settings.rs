//! The options of `classifier train` that say how to train.

use crate::classify::{ClassifierModel, ClassifierOptions, Energy, FeatureKind, Heat, Priors, Pruning, Recipe, Unit};
use crate::cli::options::arguments::{finite, grey_image, positive};
use crate::cli::output::report::refuse;
use crate::{Damping, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Training")]
pub struct Settings {
    /// What decides the class
    #[arg(long, default_value = "mlp")]
    method: Method,
    /// How often each class occurs in use: `balanced`, or as in A=0.1,B=0.9 [default: as in the data]
    #[arg(long, value_name = "balanced|CLASS=P,...")]
    priors: Option<Priors>,
    /// Trains with equal weights, and uses the priors only to report errors
    #[arg(long)]
    no_class_weights: bool,
    /// What is made of the inputs [default: validation chooses]
    #[arg(long, value_name = "KIND")]
    features: Option<FeatureKind>,
    /// The height and the width of rows that are images, which may then be made upright [default: a row's two axes in its file]
    #[arg(long, value_name = "HxW", value_parser = grey_image)]
    image: Option<[usize; 2]>,
    /// The most K-L features [default: 64]
    #[arg(long, value_name = "N")]
    components: Option<usize>,
    /// The root of the features' total variance [default: 12]
    #[arg(long, value_name = "S", value_parser = positive)]
    spread: Option<f64>,
    /// A PNN's s in exp(−s × squared distance) [default: leave-one-out chooses]
    #[arg(long, value_name = "S", value_parser = positive)]
    smoothing: Option<f64>,
    /// k-NN's k [default: leave-one-out chooses]
    #[arg(long, value_name = "K")]
    neighbours: Option<usize>,
    #[command(flatten)]
    recipe: RecipeArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Perceptron")]
struct RecipeArgs {
    /// Starts from the settings of NIST's own program, not from the defaults below
    #[arg(long)]
    nbis: bool,
    /// The hidden layers' sizes [default: 256]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    hidden: Option<Vec<usize>>,
    /// The hidden units: an activation, nbis-sine or nbis-linear [default: sin]
    #[arg(long, value_name = "NAME")]
    activation: Option<Unit>,
    /// Output units, trained on squared error: the same choices, or linear [default: a softmax, on cross-entropy]
    #[arg(long, value_name = "NAME")]
    output_activation: Option<Unit>,
    /// Each stage's factor of ½ mean w²; 0 for none [default: falling, until validation stops it]
    #[arg(long, value_name = "F,F", value_delimiter = ',', value_parser = finite)]
    regularization: Option<Vec<f64>>,
    /// The iterations in a stage [default: 60]
    #[arg(long, value_name = "N")]
    iterations: Option<usize>,
    /// The optimizer's rule for λ [default: moller]
    #[arg(long)]
    damping: Option<Damping>,
    /// Boltzmann pruning's energy [default: square]
    #[arg(long)]
    pruning: Option<Prune>,
    /// The share of the weights that is pruned for good [default: 0.5]
    #[arg(long, value_name = "F", value_parser = finite)]
    prune_share: Option<f64>,
    /// Prunes at this temperature after every step instead, and lets weights grow back
    #[arg(long, value_name = "T", value_parser = positive, conflicts_with = "prune_share")]
    temperature: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    /// A multilayer perceptron
    Mlp,
    /// A probabilistic neural network
    Pnn,
    /// k nearest neighbours
    Knn,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Prune {
    /// w²
    Square,
    /// |w|
    Absolute,
    /// No pruning
    Off,
}

impl Settings {
    pub fn options(self, seed: u64) -> Result<ClassifierOptions> {
        let given = [
            (self.recipe != RecipeArgs::default(), Method::Mlp, "the perceptron's options are for --method mlp"),
            (self.smoothing.is_some(), Method::Pnn, "--smoothing is for --method pnn"),
            (self.neighbours.is_some(), Method::Knn, "--neighbours is for --method knn"),
        ];
        if let Some((.., message)) = given.iter().find(|(given, method, _)| *given && *method != self.method) {
            refuse!("{message}");
        }
        let base = if self.recipe.nbis { ClassifierOptions::nbis() } else { ClassifierOptions::default() };
        Ok(ClassifierOptions {
            model: match self.method {
                Method::Mlp => ClassifierModel::Mlp(self.recipe.recipe()),
                Method::Pnn => ClassifierModel::Pnn { smoothing: self.smoothing },
                Method::Knn => ClassifierModel::Knn { neighbours: self.neighbours },
            },
            priors: self.priors.unwrap_or_default(),
            class_weights: !self.no_class_weights,
            features: self.features.or(base.features),
            image: self.image,
            components: self.components.unwrap_or(base.components),
            spread: self.spread.unwrap_or(base.spread),
            seed,
        })
    }
}

impl RecipeArgs {
    fn recipe(self) -> Recipe {
        let base = if self.nbis { Recipe::nbis() } else { Recipe::default() };
        let heat = self.temperature.map(Heat::Temperature).or(self.prune_share.map(Heat::Share));
        let energy = match self.pruning {
            None | Some(Prune::Square) => Some(Energy::Square),
            Some(Prune::Absolute) => Some(Energy::Absolute),
            Some(Prune::Off) => None,
        };
        Recipe {
            hidden: self.hidden.unwrap_or(base.hidden),
            unit: self.activation.unwrap_or(base.unit),
            output: self.output_activation.or(base.output),
            regularization: self.regularization.or(base.regularization),
            iterations: self.iterations.unwrap_or(base.iterations),
            damping: self.damping.unwrap_or(base.damping),
            pruning: energy
                .map(|energy| Pruning { energy, heat: heat.unwrap_or(base.pruning.unwrap_or_default().heat) }),
            ..base
        }
    }
}

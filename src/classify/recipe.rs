//! The settings of a multilayer perceptron's training: Wilson, Blue and Omidvar's, and ours.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure};
use crate::network::{Function, Init};
use crate::train::Damping;

/// How a multilayer perceptron is made and trained.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The hidden layers' sizes.
    pub hidden: Vec<usize>,
    /// The hidden units.
    pub unit: Unit,
    /// The output units, which are then trained on squared error. With `None`, a softmax on cross-entropy.
    pub output: Option<Unit>,
    /// How the first weights are drawn.
    pub init: Init,
    /// Whether the hidden biases instead start spread over half a period, and no bias is regularized.
    pub phased: bool,
    /// Each stage's factor of ½ mean w². With `None` it falls until the held-out error-reject curve stops improving.
    pub regularization: Option<Vec<f64>>,
    /// The iterations of scaled conjugate gradient in a stage.
    pub iterations: usize,
    /// The optimizer's rule for λ.
    pub damping: Damping,
    /// Boltzmann pruning, if any.
    pub pruning: Option<Pruning>,
}

/// A unit that applies a function to a multiple of its sum.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// With `None` it is linear.
    pub function: Option<Function>,
    /// The multiple.
    pub gain: f64,
}

/// Each weight and bias is zeroed with probability exp(−energy / T).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pruning {
    /// A weight's energy.
    pub energy: Energy,
    /// When, and at what T.
    pub heat: Heat,
}

/// A weight's energy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Energy {
    /// w².
    Square,
    /// |w|.
    Absolute,
}

/// When pruning is done, and at what temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heat {
    /// Between further stages at the last factor, for good, at the temperatures that take this share of the weights.
    Share(f64),
    /// At this temperature, before each stage and after each accepted step, as in NBIS. Weights may grow back.
    Temperature(f64),
}

impl Default for Pruning {
    fn default() -> Self {
        Self { energy: Energy::Square, heat: Heat::Share(0.5) }
    }
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            hidden: vec![256],
            unit: Function::Sin.into(),
            output: None,
            init: Init::FanIn,
            phased: true,
            regularization: None,
            iterations: 60,
            damping: Damping::Moller,
            pruning: Some(Pruning::default()),
        }
    }
}

impl Recipe {
    /// The method of `mlp` in the NIST Biometric Image Software. Its users choose the factors of regularization
    /// for their data, and here validation does.
    pub fn nbis() -> Self {
        Self {
            hidden: vec![96],
            unit: Unit::NBIS_SINE,
            output: Some(Unit::NBIS_SINE),
            init: Init::Uniform(0.5),
            phased: false,
            regularization: None,
            iterations: 100,
            damping: Damping::Nbis,
            pruning: Some(Pruning { energy: Energy::Square, heat: Heat::Temperature(1e-4) }),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            (1..=1_000_000).contains(&self.iterations),
            "a stage has {} iterations; the limits are 1 and 1000000",
            self.iterations
        );
        ensure!(
            self.hidden.iter().all(|&size| size <= 1 << 16),
            "the hidden layers are {:?}; the limit is 65536 units",
            self.hidden
        );
        if let Some(factors) = &self.regularization {
            let sound = !factors.is_empty() && factors.iter().all(|factor| (0.0..=1e12).contains(factor));
            ensure!(sound, "the regularization is {factors:?}; give one or more factors, each from 0 to 1e12");
        }
        match self.pruning.map(|pruning| pruning.heat) {
            Some(Heat::Share(share)) => {
                ensure!((0.0..1.0).contains(&share), "the share to prune is {share}, and must be from 0 to below 1");
            }
            Some(Heat::Temperature(heat)) => {
                ensure!(heat.is_finite() && heat > 0.0, "the temperature is {heat}, and must be above 0");
            }
            None => {}
        }
        Ok(())
    }
}

impl Unit {
    /// ½(1 + sin(x/2)).
    pub const NBIS_SINE: Self = Self { function: Some(Function::RaisedSin), gain: 0.5 };
}

impl From<Function> for Unit {
    fn from(function: Function) -> Self {
        Self { function: Some(function), gain: 1.0 }
    }
}

/// Reads an activation's name, `linear`, `nbis-sine`, or `nbis-linear`, which is x/4.
impl FromStr for Unit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "linear" => Ok(Self { function: None, gain: 1.0 }),
            "nbis-linear" => Ok(Self { function: None, gain: 0.25 }),
            "nbis-sine" => Ok(Self::NBIS_SINE),
            _ => text.parse::<Function>().map(Self::from),
        }
    }
}

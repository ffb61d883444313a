//! Example 2 of Weaver, Baird and Polycarpou: a 1-10-10-1 network learns sin 2πx while its input
//! sweeps slowly back and forth over [0, 1].
//!
//! The paper names neither the activation nor the rate. Logistic hidden units, a linear output and
//! α = 0.2 match its figures.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{
    Backend, Engine, Function, Grid, Init, LearnOptions, Learner, LocalizeOptions, MapOptions, Method, Network,
    Preserve, Result,
};

/// The L1 error at which the function counts as learned.
pub const THRESHOLD: f64 = 0.2;

/// The steps in one sweep there and back (Eq. 15).
pub const PERIOD: u64 = 160;

const RATE: f64 = 0.2;

/// A way to learn the function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// Backprop on inputs drawn at random: the easy case.
    RandomInputs,
    /// Backprop on the sweep.
    Backprop,
    /// Eq. 11, with ν = 0.97 and one random pair a step.
    Localizing,
    /// Ī is lowered over 64 points before any sample is seen; then backprop.
    LocalizeFirst,
    /// The default learner, with its default options.
    LeastInterference,
}

impl Way {
    /// Every way.
    pub const ALL: [Self; 5] =
        [Self::RandomInputs, Self::Backprop, Self::Localizing, Self::LocalizeFirst, Self::LeastInterference];

    /// Its name in tables and legends.
    pub fn label(self) -> &'static str {
        ["random inputs", "backprop", "localizing", "localize first", "least interference"][self as usize]
    }

    /// The steps that it is given.
    pub fn budget(self) -> u64 {
        [32_000, 400_000, 400_000, 32_000, 4_000][self as usize]
    }

    /// The steps that the paper reports for it.
    pub fn paper_steps(self) -> Option<u64> {
        [Some(2_500), Some(165_000), None, None, None][self as usize]
    }

    /// Its learner, before the first sample.
    pub fn learner(self, engine: &Engine, seed: u64) -> Result<Learner> {
        let network = network(seed)?;
        let backprop = LearnOptions { method: Method::Backprop, rate: Some(RATE), seed, ..LearnOptions::default() };
        match self {
            Self::RandomInputs | Self::Backprop => Learner::from_trained(network, &backprop),
            Self::Localizing => Learner::from_trained(
                network,
                &LearnOptions { method: Method::Localizing, ranges: [0.0..1.0].into(), ..backprop },
            ),
            Self::LocalizeFirst => {
                let (points, options) = (
                    Grid::line(0.0..1.0, 64).points()?,
                    LocalizeOptions { preserve: Preserve::Nothing, ..LocalizeOptions::default() },
                );
                let local = engine.localize(&network, &points, options, |_| ControlFlow::Continue(()))?;
                Learner::from_trained(local.network, &LearnOptions { rate: None, ..backprop })
            }
            Self::LeastInterference => Learner::new(network, &LearnOptions::default()),
        }
    }
}

/// The paper's network, with its 141 weights drawn from [−2, 2].
pub fn network(seed: u64) -> Result<Network> {
    Network::mlp(&[1, 10, 10, 1], Function::Sigmoid, Init::Uniform(2.0), seed)
}

/// The function to be learned (Eq. 14).
pub fn target(x: f64) -> f64 {
    (TAU * x).sin()
}

/// The sweep's input at a step (Eq. 15).
pub fn input(step: u64, period: u64) -> f64 {
    0.5 + 0.5 * (TAU * (step % period) as f64 / period as f64).sin()
}

/// One run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    /// How it learns.
    pub way: Way,
    /// Fixes the starting weights, and all else that is random.
    pub seed: u64,
    /// The steps in one sweep there and back.
    pub period: u64,
    /// Whether it stops as soon as the error is below the threshold.
    pub stop_early: bool,
}

/// The network part of the way through a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checkpoint {
    /// The samples so far.
    pub step: u64,
    /// The L1 error over the whole domain (Fig. 4a).
    pub error: f64,
    /// The mean of |I| under backprop (Fig. 4b).
    pub interference: f64,
}

/// How a run went.
pub struct Outcome {
    /// The learner at the end.
    pub learner: Learner,
    /// Checkpoints, evenly spaced in the logarithm of the step.
    pub curve: Vec<Checkpoint>,
    /// The step at which the error was first seen below the threshold.
    pub first_below: Option<u64>,
    /// The step from which it was always seen below, if that covers the last tenth of the run.
    pub stays_below: Option<u64>,
}

impl Trial {
    /// The paper's sweep, for the way's whole budget.
    pub fn new(way: Way, seed: u64) -> Self {
        Self { way, seed, period: PERIOD, stop_early: false }
    }

    /// Runs it. `engine` localizes first, if that is the way. A run that diverges keeps its last good weights.
    pub fn run(self, engine: &Engine) -> Result<Outcome> {
        let mut outcome = Outcome {
            learner: self.way.learner(engine, self.seed)?,
            curve: Vec::new(),
            first_below: None,
            stays_below: None,
        };
        let (cpu, points) = (Engine::new(Backend::Cpu)?, Grid::line(0.0..1.0, 48).points()?);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(!self.seed);
        let (mut next_look, mut next_checkpoint) = (1, 1);
        for step in 1..=self.way.budget() {
            let x = if self.way == Way::RandomInputs { rng.random() } else { input(step - 1, self.period) };
            _ = outcome.learner.update(&[x], &[target(x)]);
            if step == next_look {
                // The gaps are odd, so the looks fall on every phase of the sweep.
                next_look += (step / 500).min(100) | 1;
                let below = error(&mut outcome.learner, THRESHOLD)? < THRESHOLD;
                outcome.stays_below = outcome.stays_below.or(Some(step)).filter(|_| below);
                outcome.first_below = outcome.first_below.or(outcome.stays_below);
                if below && self.stop_early {
                    break;
                }
            }
            if step == next_checkpoint && !self.stop_early {
                // Later checkpoints fall on one phase, so that the curve does not swing with the sweep.
                next_checkpoint = (step + step.div_ceil(8))
                    .next_multiple_of(if step < 4 * self.period { 1 } else { self.period })
                    .min(self.way.budget());
                let survey =
                    cpu.map(&outcome.learner.network()?, &points, &MapOptions::default()).and_then(|map| map.survey());
                let interference =
                    survey.ok().and_then(|survey| survey.summary.mean_abs_interference).unwrap_or(f64::NAN);
                outcome.curve.push(Checkpoint {
                    step,
                    error: error(&mut outcome.learner, f64::INFINITY)?,
                    interference,
                });
            }
        }
        outcome.stays_below = outcome.stays_below.filter(|&step| step <= self.way.budget() / 10 * 9);
        Ok(outcome)
    }
}

/// The L1 error, by the midpoint rule. The sum is given up once it reaches `enough`.
fn error(learner: &mut Learner, enough: f64) -> Result<f64> {
    let mut sum = 0.0;
    for index in 0..100 {
        let x = (f64::from(index) + 0.5) / 100.0;
        sum += (learner.predict(&[x])?[0] - target(x)).abs() / 100.0;
        if sum >= enough {
            break;
        }
    }
    Ok(sum)
}

//! Example 1 of Weaver, Baird and Polycarpou: a network of two radial basis functions learns two
//! points, r and s, and is then retrained at r alone. How far does its output at s move?
//!
//! The paper gives no coordinates; those here are ours.

use ndarray::{Array1, Array2, array, aview1};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Builder, LearnOptions, Learner, Method, Network, Pointwise, Result};

/// r and s, each with its target.
pub const SAMPLES: [(f64, f64); 2] = [(-0.5, 0.5), (0.5, 0.8)];

/// The new target at r.
pub const RETRAINED: f64 = 1.0;

/// A phase ends when every term that it minimizes is below this, or after so many steps.
const TOLERANCE: f64 = 1e-4;
const MAX_STEPS: usize = 20_000;

/// One network through both phases.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// After learning both points (Fig. 2).
    pub trained: Network,
    /// Whether that phase ended before its last step.
    pub converged: bool,
    /// After backprop on the new target at r (Fig. 3).
    pub retrained: Network,
    /// How far that moved the output at s.
    pub moved: f64,
}

/// One seed's networks.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// With its six weights drawn from [−1, 1] (Fig. 1).
    pub initial: Network,
    /// Trained by backprop.
    pub backprop: Branch,
    /// Trained by Eq. 11, with ν = 0.5.
    pub localizing: Branch,
}

/// Runs both branches from the same weights.
pub fn run(seed: u64) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut draw = || rng.random_range(-1.0..1.0);
    let (mut builder, x) = Builder::new(1)?;
    let bumps = builder.radial_basis(
        "bumps",
        x,
        &Array2::from_shape_simple_fn((2, 1), &mut draw),
        &Array1::from_shape_simple_fn(2, &mut draw),
    )?;
    let sum = builder.dense("heights", bumps, &Array2::from_shape_simple_fn((1, 2), &mut draw), None)?;
    let initial = builder.finish(sum)?;

    let branch = |method| {
        let (trained, converged) = train(&initial, method, &SAMPLES, seed)?;
        let (retrained, _) = train(&trained, Method::Backprop, &[(SAMPLES[0].0, RETRAINED)], seed)?;
        let moved = (output(&retrained, SAMPLES[1].0) - output(&trained, SAMPLES[1].0)).abs();
        Ok::<_, crate::Error>(Branch { trained, converged, retrained, moved })
    };
    Ok(Outcome { backprop: branch(Method::Backprop)?, localizing: branch(Method::Localizing)?, initial })
}

/// The network's output.
pub fn output(network: &Network, x: f64) -> f64 {
    Pointwise::new(network).forward(network, &[x])[0]
}

/// The network with all but one of its two basis functions silenced.
pub fn basis(network: &Network, kept: usize) -> Network {
    let (mut network, heights) = (network.clone(), network.parameters().len() - 2);
    network.parameters_mut()[heights + 1 - kept] = 0.0;
    network
}

/// The trained network, and whether it converged. One that diverges keeps its last good weights.
fn train(network: &Network, method: Method, samples: &[(f64, f64)], seed: u64) -> Result<(Network, bool)> {
    let protect = Some(array![[SAMPLES[0].0], [SAMPLES[1].0]]);
    let mut learner = Learner::from_trained(
        network.clone(),
        &LearnOptions { method, rate: Some(0.1), nu: 0.5, protect, seed, ..LearnOptions::default() },
    )?;
    for &(x, y) in samples.iter().cycle().take(MAX_STEPS) {
        if learner.update(&[x], &[y]).is_err() {
            break;
        }
        let fits =
            samples.iter().all(|&(x, y)| learner.predict(&[x]).is_ok_and(|output| (output[0] - y).abs() < TOLERANCE));
        if fits && (method == Method::Backprop || interference(&learner.network()?) < TOLERANCE) {
            return Ok((learner.network()?, true));
        }
    }
    Ok((learner.network()?, false))
}

/// The greater of |I(r, s)| and |I(s, r)|.
pub fn interference(network: &Network) -> f64 {
    let mut pointwise = Pointwise::new(network);
    let [r, s] = SAMPLES.map(|(x, _)| {
        let mut gradient = [0.0; 6];
        pointwise.gradient(network, &[x], &[1.0], &mut gradient);
        aview1(&gradient).to_owned()
    });
    r.dot(&s).abs() / r.dot(&r).min(s.dot(&s))
}

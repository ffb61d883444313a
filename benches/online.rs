//! Times the online learners' updates, and prints JSON. online_peers.py puts JAX's times beside them.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../src/cli/experiments/sweep.rs"]
mod sweep;

#[path = "../src/cli/experiments/timing.rs"]
mod timing;

use std::f64::consts::TAU;

use gradgram::*;
use rayon::prelude::*;

use self::sweep::{PERIOD, Way};
use self::timing::best_seconds;

/// Of all seeds together, on Example 2.
fn steps_per_second(way: Way, seeds: u64) -> Result<f64> {
    let engine = Engine::new(Backend::Cpu)?;
    let samples: Vec<_> =
        (0..20_000).map(|step| sweep::input(step, PERIOD)).map(|x| ([x], [sweep::target(x)])).collect();
    let run = |seed| {
        let mut learner = way.learner(&engine, seed)?;
        samples.iter().try_for_each(|(x, y)| learner.update(x, y))
    };
    Ok((seeds * 20_000) as f64 / best_seconds(|| (0..seeds).into_par_iter().try_for_each(run))?)
}

/// With all 64 anchors in use, on an orbit in the plane.
fn least_interference_seconds(sizes: &[usize]) -> Result<f64> {
    let mut learner = Learner::new(Network::mlp(sizes, Function::Tanh, Init::FanIn, 0)?, &LearnOptions::default())?;
    let sample = |step: u32| {
        let x: Vec<_> = (0..sizes[0])
            .map(|input| (TAU * f64::from(step) / (300.0 + 77.0 * input as f64) + input as f64).sin())
            .collect();
        let y: Vec<_> =
            (0..sizes[sizes.len() - 1]).map(|output| (2.0 * x[0] + output as f64).sin() * x[x.len() - 1]).collect();
        (x, y)
    };
    let samples: Vec<_> = (0..2000).map(sample).collect();
    Ok(best_seconds(|| samples.iter().try_for_each(|(x, y)| learner.update(x, y)))? / 2000.0)
}

fn main() -> Result<()> {
    let report = serde_json::json!({
        "backprop_steps_per_second": steps_per_second(Way::Backprop, 1)?,
        "localizing_steps_per_second": { "1": steps_per_second(Way::Localizing, 1)?, "32": steps_per_second(Way::Localizing, 32)? },
        "least_interference_microseconds": {
            "2-16-16-1": 1e6 * least_interference_seconds(&[2, 16, 16, 1])?,
            "8-64-64-1": 1e6 * least_interference_seconds(&[8, 64, 64, 1])?,
            "6-32-32-4": 1e6 * least_interference_seconds(&[6, 32, 32, 4])?,
        },
    });
    println!("{report:#}");
    Ok(())
}

//! Times the online learners' updates, and prints JSON. online_peers.py puts JAX's times beside them.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../src/cli/experiments/sweep.rs"]
mod sweep;

#[path = "../src/cli/experiments/timing.rs"]
mod timing;

use std::f64::consts::TAU;
use std::time::Instant;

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
        samples.iter().try_for_each(|(x, y)| learner.update(x, y).map(drop))
    };
    Ok((seeds * 20_000) as f64 / best_seconds(|| (0..seeds).into_par_iter().try_for_each(run))?)
}

/// The mean, the median and the 99.9th percentile of a new learner's first 10,000 updates, in µs, on an
/// orbit. Each update's time is its least in three runs, which leaves out the operating system's pauses.
fn least_interference_microseconds(sizes: &[usize]) -> Result<serde_json::Value> {
    let sample = |step: u32| {
        let x: Vec<_> = (0..sizes[0])
            .map(|input| (TAU * f64::from(step) / (300.0 + 77.0 * input as f64) + input as f64).sin())
            .collect();
        let y: Vec<_> =
            (0..sizes[sizes.len() - 1]).map(|output| (2.0 * x[0] + output as f64).sin() * x[x.len() - 1]).collect();
        (x, y)
    };
    let samples: Vec<_> = (0..10_000).map(sample).collect();
    let mut times = vec![f64::INFINITY; samples.len()];
    for _ in 0..3 {
        let mut learner = Learner::new(Network::mlp(sizes, Function::Tanh, Init::FanIn, 0)?, &LearnOptions::default())?;
        for ((x, y), time) in samples.iter().zip(&mut times) {
            let start = Instant::now();
            learner.update(x, y)?;
            *time = time.min(1e6 * start.elapsed().as_secs_f64());
        }
    }
    times.sort_by(f64::total_cmp);
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    Ok(serde_json::json!({ "mean": mean, "median": times[4_999], "99.9%": times[9_989], "longest": times[9_999] }))
}

fn main() -> Result<()> {
    let mut least_interference = serde_json::Map::new();
    for (inputs, outputs) in [(2, 1), (8, 1), (30, 1), (8, 2), (8, 4), (21, 7)] {
        let sizes = Learner::sizes(inputs, outputs);
        least_interference
            .insert(sizes.map(|size| size.to_string()).join("-"), least_interference_microseconds(&sizes)?);
    }
    let report = serde_json::json!({
        "backprop_steps_per_second": steps_per_second(Way::Backprop, 1)?,
        "localizing_steps_per_second": { "1": steps_per_second(Way::Localizing, 1)?, "32": steps_per_second(Way::Localizing, 32)? },
        "least_interference_microseconds": least_interference,
    });
    println!("{report:#}");
    Ok(())
}

//! Scaled conjugate gradient, and localization by it.

mod common;

use std::ops::ControlFlow::{self, Break, Continue};

use common::assert_close;
use gradgram::ndarray::array;
use gradgram::{
    Backend, Engine, Error, Function, Grid, Init, LocalizeOptions, Network, Objective, Preserve, Progress, Scg, Stop,
};

fn go_on(_: Progress) -> ControlFlow<()> {
    Continue(())
}

fn minimize(objective: &mut dyn Objective, start: &[f64], iterations: usize) -> (Scg, Stop) {
    let mut scg = Scg::new(objective, start.to_vec()).unwrap();
    let mut last = scg.progress().value;
    let stop = scg.run(objective, iterations, |progress| {
        assert!(progress.value <= std::mem::replace(&mut last, progress.value));
        Continue(())
    });
    (scg, stop.unwrap())
}

/// Rosenbrock's valley, with its minimum at (`size`, `size`).
fn valley(size: f64) -> impl Objective {
    move |weights: &[f64], gradient: &mut [f64]| {
        let (x, y) = (weights[0] / size, weights[1] / size);
        gradient.copy_from_slice(&[(2.0 * (x - 1.0) - 400.0 * x * (y - x * x)) * size, 200.0 * (y - x * x) * size]);
        Ok(((1.0 - x).powi(2) + 100.0 * (y - x * x).powi(2)) * size * size)
    }
}

#[test]
fn finds_the_same_minimum_at_any_scale() {
    for size in [1.0, 1e-8, 1e8] {
        for start in [[-1.2 * size, size], [0.0, 0.0]] {
            let (scg, stop) = minimize(&mut valley(size), &start, 500);
            assert!(matches!(stop, Stop::NoProgress | Stop::Stationary), "{stop:?}");
            scg.weights().iter().for_each(|&weight| assert_close(weight / size, 1.0, 1e-8, size));
        }
    }
}

#[test]
fn a_quadratic_takes_about_as_many_iterations_as_it_has_weights() {
    let mut bowl = |weights: &[f64], gradient: &mut [f64]| {
        (0..20).for_each(|i| gradient[i] = (1 + i * i) as f64 * (weights[i] - 1.0));
        Ok((0..20).map(|i| 0.5 * gradient[i] * (weights[i] - 1.0)).sum())
    };
    let (scg, _) = minimize(&mut bowl, &[3.0; 20], 60);
    assert!(scg.progress().value < 1e-12, "{:?}", scg.progress());
}

#[test]
fn stops_at_once_at_a_minimum_or_on_a_plateau() {
    let mut flat = |_: &[f64], gradient: &mut [f64]| {
        gradient.fill(0.0);
        Ok(4.0)
    };
    for (scg, stop) in
        [minimize(&mut flat, &[1.0, 2.0], usize::MAX), minimize(&mut valley(1.0), &[1.0, 1.0], usize::MAX)]
    {
        assert_eq!((stop, scg.progress().iterations), (Stop::Stationary, 0));
    }
    let mut false_slope = |_: &[f64], gradient: &mut [f64]| {
        gradient.fill(1.0);
        Ok(4.0)
    };
    assert_eq!(minimize(&mut false_slope, &[1.0], 200).1, Stop::NoProgress);
}

#[test]
fn backs_off_from_where_the_objective_is_not_finite() {
    for beyond in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let mut cliff = |weights: &[f64], gradient: &mut [f64]| {
            gradient[0] = if weights[0] < 2.0 { weights[0] - 10.0 } else { beyond };
            Ok(if weights[0] < 2.0 { 0.5 * (weights[0] - 10.0).powi(2) } else { beyond })
        };
        let (scg, stop) = minimize(&mut cliff, &[1.0], 1000);
        assert_eq!(stop, Stop::NoProgress);
        assert!((1.999..2.0).contains(&scg.weights()[0]) && scg.progress().value.is_finite());
        assert_eq!(minimize(&mut cliff, &[3.0], 1000).1, Stop::NotFinite);
    }
}

#[test]
fn can_be_cancelled_and_taken_up_again() {
    let mut objective = valley(1.0);
    let mut scg = Scg::new(&mut objective, vec![-1.2, 1.0]).unwrap();
    let stop = scg
        .run(&mut objective, 100, |progress| if progress.iterations == 3 { Break(()) } else { Continue(()) })
        .unwrap();
    assert_eq!((stop, scg.progress().iterations), (Stop::Cancelled, 3));
    assert_eq!(scg.run(&mut objective, 7, go_on).unwrap(), Stop::Iterations);
    assert_eq!(scg.weights(), minimize(&mut objective, &[-1.2, 1.0], 10).0.weights());

    let mut broken = |_: &[f64], _: &mut [f64]| Err(Error::Gpu("lost".into()));
    assert!(matches!(scg.step(&mut broken), Err(Error::Gpu(_))));
}

#[test]
fn exclusive_or_never_gives_nan() {
    let (engine, points, targets) = (
        Engine::new(Backend::Cpu).unwrap(),
        array![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]],
        array![[0.0], [1.0], [1.0], [0.0]],
    );
    let mut solved = 0;
    for seed in 0..100 {
        let network =
            Network::mlp(&[2, 4, 1], [Function::Tanh, Function::Sigmoid][seed as usize % 2], Init::Uniform(1.0), seed)
                .unwrap();
        let (scg, _) =
            minimize(&mut *engine.batch_error(&network, &points, &targets).unwrap(), network.parameters(), 500);
        assert!(scg.weights().iter().all(|weight| weight.is_finite()) && scg.progress().value.is_finite());
        solved += usize::from(scg.progress().value < 1e-6);
    }
    assert!(solved >= 90, "{solved} of 100");
}

#[test]
fn localizing_trades_outputs_for_locality() {
    let (engine, points) = (Engine::new(Backend::Cpu).unwrap(), Grid::line(-1.0..1.0, 64).points().unwrap());
    let network = Network::mlp(&[1, 12, 12, 1], Function::Tanh, Init::Uniform(1.0), 0).unwrap();
    let localize =
        |preserve| engine.localize(&network, &points, LocalizeOptions { preserve, iterations: 300 }, go_on).unwrap();
    let [tight, held, loose] = [0.999, Preserve::NU, 0.5].map(|nu| {
        let found = localize(Preserve::Outputs { nu });
        let cost = |localization: f64, change: f64| nu * change * change + (1.0 - nu) / localization;
        assert!(cost(found.after, found.output_change) < cost(found.before, 0.0), "Eq. 10's cost rose at ν = {nu}");
        found
    });
    let free = localize(Preserve::Nothing);
    assert!(tight.after > tight.before && tight.output_change < 0.01, "{}, {}", tight.after, tight.output_change);
    assert!(held.after > 1.1 * held.before && held.output_change > tight.output_change, "{}", held.after);
    assert!(loose.after > held.after && loose.output_change > held.output_change);
    assert!(free.after > 2.0 * free.before);
    assert_close(held.after, engine.localization(&held.network, &points).unwrap(), 0.0, "the reported localization");
}

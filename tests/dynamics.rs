//! The recurrent models, against the cases that can be solved by hand.

mod common;

use common::{Random, assert_close};
use gradgram::dynamics::{Flow, Quadratic, SineUnits};
use gradgram::ndarray::{Array1, Array2, array};

#[test]
fn one_unit_follows_its_closed_form() {
    for (f, g, start) in [(-1.0, 2.0, 0.1), (0.5, -1.0, 1.5), (-0.3, -0.2, 4.0_f64)] {
        let states =
            Quadratic::new(array![[f]], array![[g]]).unwrap().trajectory(array![start].view(), 0.25, 20).unwrap();
        for (step, &found) in states.iter().enumerate() {
            let growth = (g * 0.25 * step as f64).exp();
            assert_close(
                found,
                start * growth / (1.0 - start * f / g * (growth - 1.0)),
                1e-8,
                format_args!("step {step}"),
            );
        }
    }
}

#[test]
fn a_solution_that_blows_up_is_an_error() {
    let flow = Quadratic::new(array![[1.0]], array![[1.0]]).unwrap();
    assert!(flow.advance(array![1.0].view(), 0.69).is_ok());
    assert!(flow.advance(array![1.0].view(), 0.7).unwrap_err().to_string().contains("blows up"));
}

#[test]
fn the_linear_case_is_a_matrix_exponential() {
    let g = array![[0.0, -2.0, 0.0, 0.0], [2.0, 0.0, 0.0, 0.0], [0.0, 0.0, -1.0, 0.0], [0.0, 0.0, 0.0, 0.5]];
    let flow = Quadratic::new(Array2::zeros((4, 4)), g).unwrap();
    let found = flow.advance(array![1.0, 0.0, 1.0, 1.0].view(), 3.0).unwrap();
    for (found, expected) in found.into_iter().zip([6.0_f64.cos(), 6.0_f64.sin(), (-3.0_f64).exp(), 1.5_f64.exp()]) {
        assert_close(found, expected, 1e-8, "U(3)");
    }
    let split = flow.manifolds(Array1::zeros(4).view(), 1e-9).unwrap();
    assert_eq!([&split.stable, &split.centre, &split.unstable].map(Vec::len), [1, 2, 1]);
    for (found, expected) in [(split.stable[0].0, -1.0), (split.centre[1].1.abs(), 2.0), (split.unstable[0].0, 0.5)] {
        assert_close(found, expected, 1e-12, "eigenvalue");
    }
}

fn sine_units(random: &mut Random) -> SineUnits {
    SineUnits::new(random.matrix(5, 5, 0.6), random.vector(5, 0.3) + 1.0, random.vector(5, 1.0)).unwrap()
}

#[test]
fn jacobians_match_finite_differences() {
    let mut random = Random::new(0);
    let flows: [&dyn Flow; 2] =
        [&Quadratic::new(random.matrix(5, 5, 1.0), random.matrix(5, 5, 1.0)).unwrap(), &sine_units(&mut random)];
    let (state, step) = (random.vector(5, 1.0), random.vector(5, 1e-5));
    for flow in flows {
        let change = (flow.velocity((&state + &step).view()) - flow.velocity((&state - &step).view())) / 2.0;
        flow.jacobian(state.view())
            .dot(&step)
            .into_iter()
            .zip(change)
            .for_each(|(a, b)| assert_close(a, b, 1e-13, "J δ"));
    }
}

#[test]
fn sine_units_settle_where_newton_says() {
    let (flow, start) = (sine_units(&mut Random::new(1)), Array1::zeros(5));
    let steady = flow.steady_state(start.view()).unwrap();
    flow.advance(start.view(), 100.0)
        .unwrap()
        .into_iter()
        .zip(&steady)
        .for_each(|(a, &b)| assert_close(a, b, 1e-8, "U"));
    assert_eq!(flow.manifolds(steady.view(), 1e-9).unwrap().stable.len(), 5);
    let restless = Quadratic::new(array![[1.0]], array![[0.0]]).unwrap();
    assert!(restless.steady_state(array![1.0, 2.0].view()).is_err());
}

#[test]
fn four_species_are_chaotic() {
    let (flow, start) = Quadratic::competing_species().unwrap();
    assert_close(flow.lyapunov_exponent(start.view(), 10.0, 2000).unwrap(), 0.020, 0.003, "Lyapunov exponent");
}

//! Maps of sketched gradients, against the exact ones.

use gradgram::ndarray::Array2;
use gradgram::{Backend, Engine, Function, Init, MapOptions, Measure, Network, Summary};

use crate::common::{Random, assert_close};
use crate::shaped::convolutional;
use crate::{engine, matrix, reference};

crate::tests![
    a_sketch_has_the_error_that_it_reports,
    a_sketch_does_not_lower_the_localization,
    what_a_sketch_cannot_resolve_is_left_out
];

fn summary(engine: &Engine, network: &Network, points: &Array2<f64>) -> Summary {
    engine.map(network, points, &MapOptions::default()).unwrap().summary().unwrap()
}

/// A linear model's gradients are its inputs, and random ones are nearly orthogonal.
fn nearly_orthogonal(points: usize) -> (Network, Array2<f64>) {
    (Network::mlp(&[3000, 1], Function::Tanh, Init::FanIn, 0).unwrap(), Random::new(0).matrix(points, 3000, 1.0))
}

fn a_sketch_has_the_error_that_it_reports(backend: Backend) {
    let (exact, mut random) = (engine(backend), Random::new(2));
    let (network, points) = (convolutional(&mut random, 12), random.matrix(250, 64, 1.0));
    let sketched = exact.sketched(256).unwrap();
    let [found, expected] =
        [&sketched, &exact].map(|own| matrix(own, &network, &points, &MapOptions::default(), Measure::Cosine));
    let error = (found - expected).pow2().mean().unwrap().sqrt();
    assert!((0.01..0.1).contains(&error), "{error}");
    assert_close(summary(&sketched, &network, &points).sketch_error.unwrap(), error, 0.25 * error, "the error");
    assert_eq!(summary(&exact, &network, &points).sketch_error, None);
}

/// With the bias of 1/K left in, it would be under two thirds of the truth.
fn a_sketch_does_not_lower_the_localization(backend: Backend) {
    let (engine, (network, points)) = (engine(backend), nearly_orthogonal(400));
    let expected = summary(&engine, &network, &points).localization;
    let found = summary(&engine.sketched(512).unwrap(), &network, &points);
    let [least, most] = found.localization_interval.unwrap();
    assert!((least..most).contains(&expected), "{expected} is not between {least} and {most}");
    assert_close(found.localization, expected, 0.05 * expected, "localization");
}

fn what_a_sketch_cannot_resolve_is_left_out(backend: Backend) {
    let (engine, (network, points)) = (engine(backend), nearly_orthogonal(1500));
    let expected = summary(&engine, &network, &points).localization;
    let found = summary(&engine.sketched(16).unwrap(), &network, &points);
    let [least, most] = found.localization_interval.unwrap();
    assert!((least..=most).contains(&expected), "{expected} is not between {least} and {most}");
    assert!(found.localization.is_nan() && found.localization_without_diagonal.is_none(), "{found:?}");

    assert!(engine.sketched(15).err().unwrap().to_string().contains("the limits are 16 and"));
    let refusal = reference().sketched(64).unwrap().localization(&network, &points).unwrap_err();
    assert!(refusal.to_string().contains("the reference is exact"), "{refusal}");
}

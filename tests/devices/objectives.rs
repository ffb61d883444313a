//! The objectives' values and gradients, against the reference.

use gradgram::ndarray::{Array2, Axis};
use gradgram::{Backend, Engine, Function, Init, Loss, Network, Objective, Targets};

use crate::common::{Random, assert_close};
use crate::properties::{engines, jiggle};
use crate::{engine, reference};

crate::tests![
    interference_gradient_matches_the_reference,
    squared_error_matches_the_reference,
    cross_entropy_matches_the_reference,
    a_weight_of_three_lists_a_point_three_times,
    a_batch_longer_than_65535
];

/// The value, and then the gradient.
pub fn evaluate(mut objective: Box<dyn Objective + '_>, network: &Network) -> (f64, Vec<f64>) {
    let mut gradient = vec![f64::NAN; network.parameters().len()];
    (objective.evaluate(network.parameters(), &mut gradient).unwrap(), gradient)
}

/// The tolerance is 1e-5 + 8c, as for the kernel, relative to the value and to the gradient's scale.
fn compare(
    backend: Backend,
    seeds: std::ops::Range<u64>,
    of: impl Fn(&Engine, &Network, &Array2<f64>) -> (f64, Vec<f64>),
) {
    let (engines, exact) = (engines(backend), reference());
    let (cases, mut ordinary) = (seeds.end - seeds.start, 0);
    for seed in seeds {
        let mut random = Random::new(seed);
        let (network, most) = (random.network(), random.pick(&[10, 60, 60, 200]));
        let count = random.count(most);
        let points = random.matrix(count, network.inputs(), 1.5);
        let (value, gradient) = of(&exact, &network, &points);
        let size = gradient.iter().fold(value, |size, x| size.max(x.abs()));
        let mut sensitivity: f64 = 0.0;
        for _ in 0..3 {
            let (network, points) = jiggle(&mut random, &network, &points, 1.0);
            sensitivity = of(&exact, &network, &points)
                .1
                .iter()
                .zip(&gradient)
                .fold(sensitivity, |most, (a, b)| most.max((a - b).abs() / size));
        }
        ordinary += u64::from(sensitivity < 1e-5);

        let (found, tolerance) =
            (of(&engines[seed as usize % engines.len()], &network, &points), 1e-5 + 8.0 * sensitivity);
        assert_close(found.0, value, tolerance * value, format_args!("seed {seed}, value"));
        for (index, (&found, &expected)) in found.1.iter().zip(&gradient).enumerate() {
            assert_close(found, expected, tolerance * size, format_args!("seed {seed}, parameter {index}"));
        }
    }
    assert!(ordinary * 10 > cases * 8, "only {ordinary} cases had a tight tolerance");
}

fn interference_gradient_matches_the_reference(backend: Backend) {
    compare(backend, 3000..3060, |engine, network, points| {
        evaluate(engine.mean_squared_interference(network, points).unwrap(), network)
    });
}

fn squared_error(engine: &Engine, network: &Network, points: &Array2<f64>) -> (f64, Vec<f64>) {
    let targets = Random::new(0).matrix(points.nrows(), network.outputs(), 1.0);
    evaluate(engine.batch_error(network, points, &targets).unwrap(), network)
}

fn squared_error_matches_the_reference(backend: Backend) {
    compare(backend, 4000..4060, squared_error);
}

fn a_batch_longer_than_65535(backend: Backend) {
    let network = Network::mlp(&[2, 5, 2], Function::Tanh, Init::FanIn, 0).unwrap();
    let points = Random::new(1).matrix(300_000, 2, 1.0);
    let (found, expected) =
        (squared_error(&engine(backend), &network, &points), squared_error(&reference(), &network, &points));
    assert_close(found.0, expected.0, 1e-6 * expected.0, "value");
    found.1.into_iter().zip(expected.1).for_each(|(found, expected)| assert_close(found, expected, 1e-6, "gradient"));
}

fn cross_entropy_matches_the_reference(backend: Backend) {
    compare(backend, 5000..5060, |engine, network, points| {
        let classes = Array2::from_shape_fn((points.nrows(), network.outputs()), |(row, class)| {
            f64::from(row % network.outputs() == class)
        });
        let weights: Vec<_> = (0..points.nrows()).map(|row| 1.0 + (row % 5) as f64).collect();
        let targets = Targets { values: classes.view(), loss: Loss::CrossEntropy, weights: Some(&weights) };
        evaluate(engine.batch_error(network, points, targets).unwrap(), network)
    });
}

fn a_weight_of_three_lists_a_point_three_times(backend: Backend) {
    let (engine, network) = (engine(backend), Network::mlp(&[3, 7, 4], Function::Sin, Init::Uniform(1.0), 0).unwrap());
    let (points, values) = (Random::new(0).matrix(4, 3, 1.0), Array2::eye(4));
    for loss in [Loss::Squared, Loss::CrossEntropy] {
        let of = |rows: &[usize], weights| {
            let (points, values) = (points.select(Axis(0), rows), values.select(Axis(0), rows));
            let (value, gradient) = evaluate(
                engine.batch_error(&network, &points, Targets { values: values.view(), loss, weights }).unwrap(),
                &network,
            );
            gradient.into_iter().chain([value])
        };
        let weighted = of(&[0, 1, 2, 3], Some(&[1.0, 3.0, 0.0, 1.0]));
        weighted
            .zip(of(&[0, 1, 1, 1, 3], None))
            .for_each(|(found, expected)| assert_close(found, expected, 2e-6, format_args!("{loss:?}")));
    }
}

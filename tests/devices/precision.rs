//! Answers that f32 alone would get wrong.

use gradgram::ndarray::{Array2, array};
use gradgram::{
    Backend, Builder, Engine, Function, Goals, Init, LearnOptions, Learner, Limits, MapOptions, Measure, Network,
    Selection,
};

use crate::common::{Random, assert_close, assert_kernels_close};
use crate::{engine, kernel, matrix, reference, selected_kernel};

crate::tests![
    fixed_offsets_are_taken_out_in_f64,
    an_input_that_is_also_used_bare_keeps_its_origin,
    a_check_turns_to_f64_where_numbers_cancel,
    a_check_leaves_ordinary_networks_in_f32,
    outputs_far_from_0_keep_their_differences,
    a_loss_near_its_minimum_keeps_its_digits,
    eigenvalues_are_right_or_left_out,
    averages_are_those_of_the_matrix,
];

const EPOCH: f64 = 1.7e9;

/// Ten minutes of Unix times, beside an ordinary input.
fn times(count: usize) -> Array2<f64> {
    Array2::from_shape_fn((count, 2), |(row, input)| {
        [EPOCH + 600.0 * row as f64 / count as f64, (row as f64).sin()][input]
    })
}

/// A perceptron behind some fixed arithmetic on two inputs.
fn behind(prepare: impl Fn(&mut Builder, gradgram::Value) -> gradgram::Result<gradgram::Value>) -> Network {
    let (mut random, (mut builder, x)) = (Random::new(1), Builder::new(2).unwrap());
    let prepared = prepare(&mut builder, x).unwrap();
    let first = random.matrix(8, builder.width(prepared), 1.0);
    let sums = builder.dense("0", prepared, &first, Some(&random.vector(8, 1.0))).unwrap();
    let hidden = builder.apply(Function::Tanh, sums).unwrap();
    let output = builder.dense("2", hidden, &random.matrix(2, 8, 1.0), None).unwrap();
    builder.finish(output).unwrap()
}

fn outputs(engine: &Engine, network: &Network, points: &Array2<f64>) -> Array2<f64> {
    engine.predict(network, points).unwrap().0.into_f64()
}

#[track_caller]
fn assert_as_reference(engine: &Engine, network: &Network, points: &Array2<f64>) {
    assert_kernels_close(&kernel(engine, network, points), &kernel(&reference(), network, points), 1e-5);
    let gradients = |engine: &Engine| engine.gradients(network, points, 0).unwrap().into_f64();
    let [found, expected] = [engine, &reference()].map(|engine| [outputs(engine, network, points), gradients(engine)]);
    for (found, expected) in found.iter().flatten().zip(expected.iter().flatten()) {
        assert_close(*found, *expected, 1e-5, "an output or a slope");
    }
}

fn fixed_offsets_are_taken_out_in_f64(backend: Backend) {
    let (engine, points) = (engine(backend), times(60));
    let scaled_first = behind(|builder, x| builder.affine(x, &[1.0 / 300.0, 2.0], &[-EPOCH / 300.0 - 1.0, 0.5]));
    let shifted_first = behind(|builder, x| {
        let [time, other] = [0..1, 1..2].map(|own| builder.slice(x, own).unwrap());
        let centred = builder.affine(time, &[1.0], &[-EPOCH])?;
        builder.affine(centred, &[0.003], &[-1.0]).and_then(|scaled| builder.concat(&[other, scaled]))
    });
    for network in [scaled_first, shifted_first] {
        assert_as_reference(&engine, &network, &points);
        let objectives = |engine: &Engine| {
            let mut both = [
                engine.batch_error(&network, &points, &Array2::zeros((60, 2))).unwrap(),
                engine.mean_squared_interference(&network, &points).unwrap(),
            ];
            both.each_mut().map(|objective| {
                let mut gradient = network.parameters().to_vec();
                [objective.evaluate(network.parameters(), &mut gradient).unwrap(), gradient[0]]
            })
        };
        for (found, expected) in
            objectives(&engine).into_iter().flatten().zip(objectives(&reference()).into_iter().flatten())
        {
            assert_close(found, expected, 1e-5, "an objective");
        }

        let mut learner = Learner::from_trained(network, &LearnOptions::default()).unwrap();
        for point in [[EPOCH + 300.0, 0.0], [EPOCH + 310.0, 0.0]].iter().cycle().take(400) {
            learner.update(point, &[(point[0] - EPOCH) / 300.0, 0.0]).unwrap();
        }
        assert_close(learner.predict(&[EPOCH + 310.0, 0.0]).unwrap()[0], 310.0 / 300.0, 0.005, "what was learned");
    }
}

fn an_input_that_is_also_used_bare_keeps_its_origin(backend: Backend) {
    let network = behind(|builder, x| {
        let shifted = builder.affine(x, &[1e-6], &[1.0])?;
        builder.concat(&[x, shifted])
    });
    assert_as_reference(&engine(backend), &network, &Random::new(2).matrix(20, 2, 1.0));
}

fn cancelling() -> Network {
    behind(|builder, x| {
        let raised = builder.affine(x, &[1.0], &[1e10])?;
        builder.apply(Function::Relu, raised).and_then(|same| builder.affine(same, &[1.0], &[-1e10]))
    })
}

fn a_check_turns_to_f64_where_numbers_cancel(backend: Backend) {
    let (network, points) = (cancelling(), Random::new(3).matrix(70, 2, 2.0));
    let small = Engine::with_limits(backend, Limits { memory: 1 << 12, tile: 32, ..Limits::default() }).unwrap();
    for engine in [engine(backend).always_checked(), small.always_checked(), engine(Backend::Auto)] {
        assert_as_reference(&engine, &network, &points);
        let ran = engine.map(&network, &points, &MapOptions::default()).unwrap().ran().clone();
        assert!(ran.adapter.ends_with("gradients in float64") && ran.backend != Backend::Reference, "{ran}");
    }
    // Only the points felt at lie where f32 fails.
    let (network, far) = (behind(|builder, x| builder.project(x, array![[1.0, -1.0]].view())), &points + 1e7);
    let options = MapOptions { against: Some((&far).into()), ..MapOptions::default() };
    let [found, expected] = [engine(backend).always_checked(), reference()]
        .map(|engine| matrix(&engine, &network, &points, &options, Measure::Cosine));
    found.iter().zip(&expected).for_each(|(found, expected)| assert_close(*found, *expected, 1e-5, "a cosine"));
}

fn a_check_leaves_ordinary_networks_in_f32(backend: Backend) {
    let engine = engine(backend).always_checked();
    for activation in Function::ACTIVATIONS {
        let network = Network::mlp(&[8, 64, 64, 3], activation, Init::FanIn, 0).unwrap();
        let points = Random::new(4).matrix(100, 8, 2.0);
        assert!(!engine.map(&network, &points, &MapOptions::default()).unwrap().ran().adapter.contains("float64"));
        assert_eq!(engine.predict(&network, &points).unwrap().1.backend, backend);
    }
}

fn outputs_far_from_0_keep_their_differences(backend: Backend) {
    let (mut builder, x) = Builder::new(1).unwrap();
    let time = builder.dense("0", x, &array![[1.0]], Some(&array![EPOCH])).unwrap();
    let found = outputs(&engine(backend).always_checked(), &builder.finish(time).unwrap(), &array![[1.0], [2.5]]);
    assert_eq!(found, array![[EPOCH + 1.0], [EPOCH + 2.5]]);
}

fn a_loss_near_its_minimum_keeps_its_digits(backend: Backend) {
    let (network, points) = (behind(|_, x| Ok(x)), Random::new(5).matrix(30, 2, 1.0));
    let targets = outputs(&reference(), &network, &points) + Random::new(6).matrix(30, 2, 1e-7);
    let selection = Selection { targets: Some(Goals::Values(targets)), ..Selection::default() };
    let [found, expected] =
        [engine(backend), reference()].map(|engine| selected_kernel(&engine, &network, &points, selection.clone()));
    assert_kernels_close(&found, &expected, 1e-5);
}

fn eigenvalues_are_right_or_left_out(backend: Backend) {
    let points = Array2::from_shape_fn((200, 1), |(row, _)| row as f64 / 100.0 - 1.0);
    // The wide network is too large for a second try in f64.
    for (width, init, floor) in [(10, Init::Uniform(2.0), 1e-10), (400, Init::FanIn, 1e-4)] {
        let network = Network::mlp(&[1, width, width, 1], Function::Sigmoid, init, 0).unwrap();
        let exact = kernel(&reference(), &network, &points);
        let mut expected =
            nalgebra::DMatrix::from_fn(200, 200, |i, j| exact[[i, j]]).symmetric_eigenvalues().as_slice().to_vec();
        expected.sort_by(|a, b| b.total_cmp(a));
        for (engine, floor) in [(engine(backend), floor), (reference(), 1e-10)] {
            let found = engine.map(&network, &points, &MapOptions::default()).unwrap().spectrum(40).unwrap();
            assert_eq!(found.len(), expected.iter().filter(|&&value| value > floor * expected[0]).count());
            for (found, expected) in found.iter().zip(&expected) {
                assert_close(*found, *expected, 0.01 * expected, "an eigenvalue");
            }
        }
    }
}

fn averages_are_those_of_the_matrix(backend: Backend) {
    let network = Network::mlp(&[1, 2, 1], Function::Tanh, Init::Uniform(2.0), 0).unwrap();
    let [few, many] = [30, 1500].map(|count| Random::new(7).matrix(count, 1, 3.0));
    // The many take the linear way.
    for (points, against) in [(&few, None), (&few, Some(&many)), (&many, None)] {
        let options = MapOptions { against: against.map(Into::into), ..MapOptions::default() };
        for measure in [Measure::Cosine, Measure::Kernel, Measure::Interference] {
            let values = matrix(&reference(), &network, points, &options, measure);
            for engine in [engine(backend), reference()] {
                let found = engine.map(&network, points, &options).unwrap().averages(measure).unwrap();
                let squared = values.pow2().mean().unwrap();
                assert_close(found.mean, values.mean().unwrap(), 1e-5 * squared.sqrt(), "the mean");
                assert_close(found.mean_squared, squared, 1e-5 * squared, "the mean square");
            }
        }
    }
}

//! Inputs of the kinds that have broken other tools.

use gradgram::ndarray::{Array1, Array2, array, s};
use gradgram::{
    Backend, Builder, Engine, Error, Function, Init, Limits, MapOptions, Measure, Network, Outputs, Selection,
};

use crate::common::{Random, assert_close, assert_kernels_close};
use crate::{engine, engine_with, kernel, matrix, reference, selected_kernel};

crate::tests![
    ordinary_networks_hold_five_digits,
    ten_thousand_points_need_no_batch_size,
    sizes_need_not_divide_each_other,
    tile_size_changes_only_rounding,
    all_output_pairs_have_the_kernel_as_block_traces,
    two_outputs_add_their_kernels,
    largest_output_is_each_points_own,
    a_million_gradient_norms,
    a_set_against_itself_is_exactly_symmetric,
    layers_add_up_to_the_whole,
    dead_units_without_a_bias_cause_nothing,
    dead_units_with_a_bias_move_everything,
    layer_norm_gain_and_bias_count,
    shared_weights_are_summed_before_the_product,
    saturated_tanh_and_distant_sine_stay_right,
    faint_gradients_keep_their_interference,
    interference_beyond_f32_is_refused,
    results_larger_than_a_buffer_are_tiled,
    one_point_no_points_and_nan,
    reductions_longer_than_65535,
    more_points_than_65535,
    long_positive_factors_hold_five_digits,
];

fn mlp(sizes: &[usize], activation: Function) -> Network {
    Network::mlp(sizes, activation, Init::FanIn, 1).unwrap()
}

fn points(count: usize, network: &Network) -> Array2<f64> {
    Random::new(count as u64).matrix(count, network.inputs(), 1.0)
}

fn interference(engine: &Engine, network: &Network, points: &Array2<f64>) -> Array2<f64> {
    matrix(engine, network, points, &MapOptions::default(), Measure::Interference)
}

#[track_caller]
fn assert_matches_reference(engine: &Engine, network: &Network, points: &Array2<f64>) {
    assert_kernels_close(&kernel(engine, network, points), &kernel(&reference(), network, points), 1e-5);
}

fn ordinary_networks_hold_five_digits(backend: Backend) {
    let engine = engine(backend);
    for activation in Function::ACTIVATIONS {
        let network = mlp(&[8, 64, 64, 3], activation);
        assert_matches_reference(&engine, &network, &points(50, &network));
    }
    let wide = mlp(&[300, 200, 130, 10], Function::Tanh);
    assert_matches_reference(&engine, &wide, &points(20, &wide));
}

fn ten_thousand_points_need_no_batch_size(backend: Backend) {
    let network = mlp(&[1, 3, 1], Function::Tanh);
    let points = points(10_000, &network);
    let found = engine(backend).interference(&network, &points).unwrap();
    let expected = interference(&reference(), &network, &points.slice(s![..;97, ..]).to_owned());
    assert_eq!(found.dim(), (10_000, 10_000));
    for (index, &value) in found.slice(s![..;97, ..;97]).indexed_iter() {
        assert_close(value.into(), expected[index], 1e-5, format_args!("{index:?}"));
    }
}

fn sizes_need_not_divide_each_other(backend: Backend) {
    let network = mlp(&[3, 7, 2], Function::Gelu);
    let both = points(97 + 101, &network);
    let (trained_at, felt_at) = (both.slice(s![..97, ..]).to_owned(), both.slice(s![97.., ..]));
    let options = MapOptions { against: Some(felt_at.into()), ..MapOptions::default() };
    let found = matrix(&engine(backend), &network, &trained_at, &options, Measure::Interference);
    assert_eq!(found.dim(), (97, 101));
    for (index, &value) in interference(&reference(), &network, &both).slice(s![..97, 97..]).indexed_iter() {
        assert_close(found[index], value, 1e-5, format_args!("{index:?}"));
    }
}

fn tile_size_changes_only_rounding(backend: Backend) {
    let network = mlp(&[4, 33, 17, 2], Function::Silu);
    let points = points(300, &network);
    let tiled = |tile| kernel(&engine_with(backend, Limits { tile, ..Limits::default() }), &network, &points);
    let whole = tiled(300);
    assert_kernels_close(&tiled(31), &whole, 1e-6);
    assert_kernels_close(&tiled(129), &whole, 1e-6);
}

fn all_output_pairs_have_the_kernel_as_block_traces(backend: Backend) {
    let (engine, network) = (engine(backend), mlp(&[5, 12, 10], Function::Tanh));
    let points = points(64, &network);
    let pairs = engine.output_kernel(&network, &points).unwrap().into_f64();
    assert_eq!(pairs.dim(), (640, 640));
    let traces = Array2::from_shape_fn((64, 64), |(i, j)| (0..10).map(|o| pairs[[10 * i + o, 10 * j + o]]).sum());
    assert_kernels_close(&traces, &kernel(&reference(), &network, &points), 1e-5);

    let gradients = |output| reference().gradients(&network, &points, output).unwrap().into_f64();
    assert_close(
        pairs[[10 * 3 + 2, 10 * 40 + 7]],
        gradients(2).row(3).dot(&gradients(7).row(40)),
        1e-5,
        "outputs 2 and 7",
    );
}

fn two_outputs_add_their_kernels(backend: Backend) {
    let (engine, network) = (engine(backend), mlp(&[3, 9, 9, 2], Function::Sigmoid));
    let points = points(20, &network);
    let single = |output| {
        selected_kernel(&engine, &network, &points, Selection { outputs: Outputs::One(output), ..Selection::default() })
    };
    assert_kernels_close(&kernel(&engine, &network, &points), &(single(0) + single(1)), 1e-5);
}

fn largest_output_is_each_points_own(backend: Backend) {
    let network = Network::mlp(&[2, 16, 4], Function::Tanh, Init::Uniform(2.0), 3).unwrap();
    let points = points(40, &network);
    let values = reference().predict(&network, &points).unwrap().0.into_f64();
    let picks: Vec<_> =
        values.rows().into_iter().map(|row| (0..4).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap()).collect();
    assert!(picks.iter().any(|&pick| pick != picks[0]));
    let of = |engine: &Engine, outputs| {
        selected_kernel(engine, &network, &points, Selection { outputs, ..Selection::default() })
    };
    assert_kernels_close(&of(&engine(backend), Outputs::Largest), &of(&reference(), Outputs::PerPoint(picks)), 1e-5);
}

fn a_million_gradient_norms(backend: Backend) {
    let (engine, network) = (engine(backend), mlp(&[1, 3, 1], Function::Tanh));
    let points = points(1_000_000, &network);
    let map = engine.map(&network, &points, &MapOptions::default()).unwrap();
    let expected = kernel(&reference(), &network, &points.slice(s![..;9973, ..]).to_owned());
    assert_eq!(map.gradient_norms().len(), 1_000_000);
    for (norm, &square) in map.gradient_norms().iter().step_by(9973).zip(expected.diag()) {
        assert_close(norm * norm, square, 1e-5 * square, "|g|²");
    }
}

fn a_set_against_itself_is_exactly_symmetric(backend: Backend) {
    let network = mlp(&[6, 90, 70, 3], Function::Relu);
    let (points, copy) = (points(450, &network), points(450, &network));
    let options = MapOptions { against: Some((&copy).into()), ..MapOptions::default() };
    for tile in [200, 450] {
        let engine = engine_with(backend, Limits { tile, ..Limits::default() });
        let kernel = matrix(&engine, &network, &points, &options, Measure::Kernel);
        assert_eq!(kernel, kernel.t());
        assert!(
            matrix(&engine, &network, &points, &options, Measure::Interference).diag().iter().all(|&own| own == 1.0)
        );
    }
}

fn layers_add_up_to_the_whole(backend: Backend) {
    let (engine, network) = (engine(backend), mlp(&[3, 8, 8, 2], Function::Tanh));
    let points = points(30, &network);
    let only = |name: &str| {
        selected_kernel(&engine, &network, &points, Selection { only: vec![name.into()], ..Selection::default() })
    };
    let sum = only("0.") + only("2.weight") + only("2.bias") + only("4.");
    assert_kernels_close(&sum, &kernel(&reference(), &network, &points), 1e-5);
}

/// Every unit is dead below x = 0.
fn half_dead(output_bias: Option<&Array1<f64>>) -> (Network, Array2<f64>) {
    let (mut builder, x) = Builder::new(1).unwrap();
    let z = builder.dense("0", x, &array![[1.0], [2.0]], Some(&array![0.0, -0.1])).unwrap();
    let hidden = builder.apply(Function::Relu, z).unwrap();
    let y = builder.dense("2", hidden, &array![[0.5, -1.5]], output_bias).unwrap();
    (builder.finish(y).unwrap(), array![[-1.0], [0.5], [1.0]])
}

fn dead_units_without_a_bias_cause_nothing(backend: Backend) {
    let (engine, (network, points)) = (engine(backend), half_dead(None));
    let found = interference(&engine, &network, &points);
    assert_eq!(found.row(0), array![0.0, 0.0, 0.0]);
    assert_eq!(found.diag(), array![0.0, 1.0, 1.0]);
    let summary = engine.map(&network, &points, &MapOptions::default()).unwrap().survey().unwrap().summary;
    assert_eq!(summary.zero_gradient_points, 1);
    assert_close(summary.mean_squared_interference, found.pow2().mean().unwrap(), 1e-6, "Ī");
}

fn dead_units_with_a_bias_move_everything(backend: Backend) {
    let (network, points) = half_dead(Some(&array![0.3]));
    interference(&engine(backend), &network, &points).row(0).for_each(|&value| assert_close(value, 1.0, 1e-6, "I"));
}

fn layer_norm_gain_and_bias_count(backend: Backend) {
    let (mut builder, x) = Builder::new(4).unwrap();
    let y = builder.layer_norm("norm", x, &array![1.0, 2.0, 3.0, 4.0], &Array1::zeros(4), 0.0).unwrap();
    let network = builder.finish(y).unwrap();
    // The biases give 4. The gains give the standardized points' dot product: 4 with itself, −4 reversed.
    let found = kernel(&engine(backend), &network, &array![[1.0, 2.0, 3.0, 4.0], [8.0, 6.0, 4.0, 2.0]]);
    assert_kernels_close(&found, &array![[8.0, 0.0], [0.0, 8.0]], 1e-5);
}

fn shared_weights_are_summed_before_the_product(backend: Backend) {
    let (mut builder, x) = Builder::new(1).unwrap();
    let weight = builder.tensor("weight", array![[3.0]].view()).unwrap();
    let once = builder.linear(x, weight, None).unwrap();
    let twice = builder.linear(once, weight, None).unwrap();
    // f = w²x, so g = 2wx.
    let found = kernel(&engine(backend), &builder.finish(twice).unwrap(), &array![[1.0], [2.0]]);
    assert_kernels_close(&found, &array![[36.0, 72.0], [72.0, 144.0]], 1e-6);
}

fn saturated_tanh_and_distant_sine_stay_right(backend: Backend) {
    for (function, fed) in [(Function::Tanh, 100.0), (Function::Sin, 1000.0), (Function::RaisedSin, 1000.0)] {
        let (mut builder, x) = Builder::new(1).unwrap();
        let z = builder.dense("0", x, &array![[1.0], [-1.0]], Some(&array![0.0, 0.5])).unwrap();
        let hidden = builder.apply(function, z).unwrap();
        let y = builder.dense("2", hidden, &array![[0.5, -1.5]], Some(&array![0.0])).unwrap();
        assert_matches_reference(
            &engine(backend),
            &builder.finish(y).unwrap(),
            &array![[fed], [-fed], [fed + 1.0], [0.25]],
        );
    }
}

fn narrow_bump() -> Network {
    let (mut builder, x) = Builder::new(1).unwrap();
    let bump = builder.radial_basis("bump", x, &array![[0.0]], &array![15.0]).unwrap();
    let y = builder.dense("height", bump, &array![[1.0]], None).unwrap();
    builder.finish(y).unwrap()
}

fn faint_gradients_keep_their_interference(backend: Backend) {
    // |g|² is below f32's range at the first points, and g itself at the second.
    for points in [array![[0.5], [0.515625], [0.53125]], array![[1.0], [1.0078125], [1.015625]]] {
        let (found, expected) = (
            interference(&engine(backend), &narrow_bump(), &points),
            interference(&reference(), &narrow_bump(), &points),
        );
        assert!(expected[[2, 0]] > 100.0);
        expected.indexed_iter().for_each(|(index, &value)| {
            assert_close(found[index], value, 1e-4 * value.abs(), format_args!("{index:?}"))
        });
    }
}

fn interference_beyond_f32_is_refused(backend: Backend) {
    let (device, network, points) = (engine(backend), narrow_bump(), array![[0.01], [1.0]]);
    assert!(matches!(device.interference(&network, &points), Err(Error::Range(_))));
    assert!(matches!(device.localization(&network, &points), Err(Error::Range(_))));
    let cosine = |engine| matrix(engine, &network, &points, &MapOptions::default(), Measure::Cosine)[[0, 1]];
    assert_close(cosine(&device), cosine(&reference()), 1e-5, "cosine");

    let auto = engine(Backend::Auto);
    assert_eq!(auto.map(&network, &points, &MapOptions::default()).unwrap().ran().backend, Backend::Reference);
    assert!(interference(&auto, &network, &points)[[1, 0]] > 1e90);
}

fn results_larger_than_a_buffer_are_tiled(backend: Backend) {
    let network = mlp(&[2, 10, 1], Function::Tanh);
    let engine = Engine::with_limits(backend, Limits { gpu_buffer: 200_000, ..Limits::default() }).unwrap();
    assert_matches_reference(&engine, &network, &points(500, &network));
}

fn one_point_no_points_and_nan(backend: Backend) {
    let (engine, mut network) = (engine(backend), mlp(&[2, 4, 1], Function::Tanh));
    assert_eq!(engine.interference(&network, &array![[0.3, 0.4]]).unwrap(), array![[1.0]]);
    let error = |network: &Network, points: Array2<f64>| engine.interference(network, &points).unwrap_err().to_string();
    assert_eq!(error(&network, Array2::zeros((0, 2))), "there are no points");
    assert!(error(&network, Array2::zeros((3, 5))).contains("5 columns, but the network takes 2"));
    assert!(error(&network, array![[0.0, 0.0], [0.0, f64::NAN]]).starts_with("row 1, column 1"));
    network.parameters_mut()[13] = f64::NAN;
    assert!(error(&network, Array2::zeros((3, 2))).starts_with("tensor 2.weight holds NaN"));
}

fn reductions_longer_than_65535(backend: Backend) {
    let network = mlp(&[70_000, 3, 2], Function::Tanh);
    let mut points = points(4, &network);
    // The last inputs decide the answer, so a sum that stops early cannot pass.
    points.slice_mut(s![.., 66_000..]).mapv_inplace(|x| 5.0 * x + 2.0);
    assert_matches_reference(&engine(backend), &network, &points);
}

/// Errors that lean one way add up here, as those of matrix units do.
fn long_positive_factors_hold_five_digits(backend: Backend) {
    let mut network = mlp(&[3000, 2000, 1], Function::Sigmoid);
    network.parameters_mut().iter_mut().for_each(|weight| *weight = weight.abs() / 50.0);
    assert_matches_reference(&engine(backend), &network, &points(6, &network).abs());
}

fn more_points_than_65535(backend: Backend) {
    let network = mlp(&[2, 5, 1], Function::Tanh);
    let (few, many) = (points(3, &network), points(70_000, &network));
    let options = MapOptions { against: Some((&many).into()), ..MapOptions::default() };
    let caused = |engine: Engine| engine.map(&network, &few, &options).unwrap().survey().unwrap().points[2].caused;
    assert_close(caused(engine(backend)), caused(reference()), 1e-5, "caused");
}

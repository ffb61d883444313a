//! Convolutions, pooling, attention and embeddings against the reference.

use std::ops::ControlFlow;

use gradgram::ndarray::{Array2, ArrayD, s};
use gradgram::{
    Backend, Builder, Convolution, Engine, Function, Goals, Limits, LocalizeOptions, MapOptions, Measure, Network,
    Outputs, Pool, Preserve, Selection, Window,
};

use crate::common::shaped::Shaped;
use crate::common::{Random, assert_close, assert_kernels_close};
use crate::objectives::evaluate;
use crate::properties::engines;
use crate::{engine, engine_with, matrix, reference, selected_kernel};

crate::tests![
    shaped_kernels_match_the_reference,
    shaped_outputs_and_gradients_match_the_reference,
    shaped_objectives_match_the_reference,
    localizing_a_convolutional_network_lowers_its_interference,
    gradients_that_are_not_kept_give_the_same_views,
    lists_too_long_to_hold_are_the_same,
    a_token_outside_its_table_is_refused
];

fn selection(random: &mut Random, network: &Network, points: usize) -> Selection {
    let outputs = network.outputs();
    let mut selection = Selection::default();
    match random.count(5) {
        1 => selection.outputs = Outputs::Largest,
        2 => selection.outputs = Outputs::PerPoint((0..points).map(|_| random.count(outputs) - 1).collect()),
        3 => selection.targets = Some(Goals::Values(random.matrix(points, outputs, 1.0) + 30.0)),
        _ => {}
    }
    if random.count(4) == 1 {
        selection.step_sizes = Some(network.parameters().iter().map(|_| random.number(1.0).max(0.0)).collect());
    }
    selection
}

fn shaped_kernels_match_the_reference(backend: Backend) {
    let (engines, exact) = (engines(backend), reference());
    for seed in 0..if backend == Backend::Cpu { 240 } else { 36 } {
        let mut random = Random::new(6000 + seed);
        let (shaped, most) = (random.shaped(), random.pick(&[5, 20, 70]));
        let count = random.count(most);
        let (points, selection) = (random.points_for(&shaped, count), selection(&mut random, &shaped.network, count));
        let [found, expected] = [&engines[seed as usize % engines.len()], &exact]
            .map(|engine| selected_kernel(engine, &shaped.network, &points, selection.clone()));
        for ((i, j), &value) in expected.indexed_iter() {
            let tolerance = 2e-5 * expected[[i, i]].sqrt() * expected[[j, j]].sqrt();
            assert_close(found[[i, j]], value, tolerance, format_args!("seed {seed}, K[{i}, {j}]"));
            assert_eq!(found[[i, j]], found[[j, i]], "seed {seed}");
        }
    }
}

#[track_caller]
fn assert_all_close<'a>(found: impl IntoIterator<Item = &'a f64>, expected: &[f64], share: f64, what: &str) {
    let (found, largest) = (Vec::from_iter(found), expected.iter().fold(0.0, |largest: f64, x| largest.max(x.abs())));
    assert_eq!(found.len(), expected.len());
    for (index, (&found, &value)) in found.into_iter().zip(expected).enumerate() {
        assert_close(found, value, share * largest, format_args!("{what}, {index}"));
    }
}

fn shaped_outputs_and_gradients_match_the_reference(backend: Backend) {
    let (device, exact) = (engine(backend), reference());
    for seed in 0..if backend == Backend::Cpu { 80 } else { 12 } {
        let mut random = Random::new(7000 + seed);
        let (shaped, count) = (random.shaped(), random.count(60));
        let (points, network) = (random.points_for(&shaped, count), &shaped.network);
        let both = |engine: &Engine| {
            [engine.predict(network, &points).unwrap().0, engine.gradients(network, &points, 0).unwrap()]
                .map(|own| own.into_f64())
        };
        for (found, expected) in both(&device).iter().zip(both(&exact)) {
            assert_all_close(found, expected.as_slice().unwrap(), 2e-5, &format!("seed {seed}"));
        }
    }
}

fn shaped_objectives_match_the_reference(backend: Backend) {
    let (device, exact) = (engine(backend), reference());
    for seed in 0..if backend == Backend::Cpu { 60 } else { 8 } {
        let mut random = Random::new(8000 + seed);
        let (shaped, count) = (random.shaped(), 1 + random.count(20));
        let (points, network) = (random.points_for(&shaped, count), &shaped.network);
        let targets = random.matrix(count, network.outputs(), 1.0);
        let both = |engine: &Engine| {
            [engine.batch_error(network, &points, &targets), engine.mean_squared_interference(network, &points)]
                .map(|objective| evaluate(objective.unwrap(), network))
        };
        for ((value, gradient), (exact_value, exact_gradient)) in both(&device).into_iter().zip(both(&exact)) {
            let expected = [exact_gradient, vec![exact_value]].concat();
            assert_all_close(gradient.iter().chain([&value]), &expected, 1e-4, &format!("seed {seed}"));
        }
    }
}

/// Two convolutions on images of 8 × 8, the second of which has far more weights than values.
pub fn convolutional(random: &mut Random, channels: usize) -> Network {
    let (mut builder, input) = Builder::new(64).unwrap();
    let mut value = builder.reshape(input, &[8, 8, 1]).unwrap();
    for (layer, inputs) in [1, channels].into_iter().enumerate() {
        let filters =
            ArrayD::from_shape_simple_fn(vec![channels, inputs, 3, 3], || random.number(0.6 / (inputs as f64).sqrt()));
        let options = Convolution { padding: 1, ..Convolution::default() };
        value = builder
            .convolution(&layer.to_string(), value, filters.view(), Some(&random.vector(channels, 0.2)), options)
            .unwrap();
        value = builder.apply(Function::Tanh, value).unwrap();
        value = builder.pool(value, Pool::Average, Window::new(2).strided(2)).unwrap();
    }
    let flat = builder.reshape(value, &[4 * channels]).unwrap();
    let output = builder.dense("last", flat, &random.matrix(2, 4 * channels, 0.3), None).unwrap();
    builder.finish(output).unwrap()
}

fn localizing_a_convolutional_network_lowers_its_interference(backend: Backend) {
    let (engine, mut random) = (engine(backend), Random::new(0));
    let (network, points) = (convolutional(&mut random, 4), random.matrix(30, 64, 1.0));
    let options = LocalizeOptions { iterations: 10, preserve: Preserve::Nothing };
    let localized = engine.localize(&network, &points, options, |_| ControlFlow::Continue(())).unwrap().network;
    let [before, after] = [&network, &localized].map(|network| reference().localization(network, &points).unwrap());
    assert!(after > 1.5 * before, "from {before} to {after}");
}

/// With no memory to spare, the second convolution's gradient is written out again for each tile, in several slices.
fn gradients_that_are_not_kept_give_the_same_views(backend: Backend) {
    let (engine, mut random) = (engine_with(backend, Limits { memory: 1, ..Limits::default() }), Random::new(1));
    let (network, points) = (convolutional(&mut random, 36), random.matrix(140, 64, 1.0));
    let selection = Selection { outputs: Outputs::One(1), ..Selection::default() };
    let [found, expected] =
        [&engine.always_checked(), &reference()].map(|own| selected_kernel(own, &network, &points, selection.clone()));
    assert_kernels_close(&found, &expected, 1e-5);

    let others = points.slice(s![100.., ..]).to_owned();
    let across = MapOptions { against: Some((&others).into()), selection: selection.clone() };
    let found = matrix(&engine, &network, &points, &across, Measure::Kernel);
    assert_all_close(&found, &Vec::from_iter(expected.slice(s![.., 100..]).iter().copied()), 1e-5, "against");

    let options = MapOptions { against: None, selection };
    let [found, expected] =
        [&engine, &reference()].map(|own| own.map(&network, &points, &options).unwrap().summary().unwrap());
    assert_close(found.localization, expected.localization, 1e-5 * expected.localization, "localization");
}

fn lists_too_long_to_hold_are_the_same(backend: Backend) {
    let mut random = Random::new(3);
    let (network, points) = (convolutional(&mut random, 2), random.matrix(700, 64, 1.0));
    let [found, expected] = [1, Limits::default().memory].map(|memory| {
        let engine = engine_with(backend, Limits { memory, ..Limits::default() });
        let lists = engine.map(&network, &points, &MapOptions::default()).unwrap().top(Measure::Kernel, 600).unwrap();
        Vec::from_iter(lists.concat().iter().map(|affected| affected.value.abs()))
    });
    assert_eq!(found.len(), 700 * 600);
    assert_all_close(&found, &expected, 1e-5, "the lists");
}

fn a_token_outside_its_table_is_refused(backend: Backend) {
    let shapes = (0..).map(|seed| Random::new(seed).shaped());
    let Shaped { network, .. } = shapes.into_iter().find(|shaped| shaped.vocabulary == Some(11)).unwrap();
    for token in [11.0, -1.0, 0.5] {
        let mut points = Array2::ones((3, network.inputs()));
        points[[2, 0]] = token;
        let refusal = engine(backend).interference(&network, &points).unwrap_err().to_string();
        assert!(refusal.contains("row 2, column 0") && refusal.contains("from 0 to 10"), "{refusal}");
    }
}

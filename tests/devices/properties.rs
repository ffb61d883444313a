//! The devices against the reference, over random networks, points and tile sizes.

use gradgram::ndarray::{Array2, Axis, s};
use gradgram::{Backend, Builder, Engine, Function, Limits, MapOptions, Measure, Network, Outputs, Selection};

use crate::common::{Random, assert_close};
use crate::{engine, engine_with, matrix, reference, selected_kernel, variants};

crate::tests![
    kernels_match_the_reference,
    outputs_and_gradients_match_the_reference,
    surveys_match_the_dense_matrix,
    functions_keep_their_digits
];

/// Engines that cut jobs up in different ways. Each keeps its pipelines from case to case.
pub fn engines(backend: Backend) -> Vec<Engine> {
    let whole = Limits::default();
    // Tiny tiles test the cutting up. To a variant they are the same padded tile again and again.
    let small = if variants::is_under_test() { 70 } else { 13 };
    let limits = [whole, Limits { tile: small, ..whole }, Limits { tile: 130, memory: 1, gpu_buffer: 64 << 20 }];
    limits.map(|limits| engine_with(backend, limits)).into()
}

fn selection(random: &mut Random, network: &Network, points: usize) -> Selection {
    let outputs = match random.count(4) {
        1 => Outputs::One(random.count(network.outputs()) - 1),
        2 => Outputs::PerPoint((0..points).map(|_| random.count(network.outputs()) - 1).collect()),
        _ => Outputs::All,
    };
    let tensor = &network.tensors()[random.count(network.tensors().len()) - 1];
    Selection {
        outputs,
        only: if random.count(5) == 1 { vec![tensor.name.clone()] } else { Vec::new() },
        ..Selection::default()
    }
}

/// The network and the points, with every number moved by up to so many f32 ulps.
pub fn jiggle(random: &mut Random, network: &Network, points: &Array2<f64>, ulps: f64) -> (Network, Array2<f64>) {
    let mut network = network.clone();
    let mut nudge = |x: f64| x * (1.0 + random.number(ulps * f64::from(f32::EPSILON)));
    network.parameters_mut().iter_mut().for_each(|x| *x = nudge(*x));
    (network, points.mapv(nudge))
}

/// The tolerance is 1e-5 + 8c, where c is the reference's own largest change when its inputs move
/// by an ulp. Points that such moves push over a ReLU's kink are skipped.
fn kernels_match_the_reference(backend: Backend) {
    let (engines, exact) = (engines(backend), reference());
    let (mut all_points, mut skipped, mut ordinary) = (0, 0, 0);
    let cases = 150;
    for seed in 0..cases {
        let mut random = Random::new(seed);
        let (network, most) = (random.network(), random.pick(&[10, 60, 60, 300]));
        let count = random.count(most);
        let points = random.matrix(count, network.inputs(), 1.5);
        let selection = selection(&mut random, &network, count);
        let expected = selected_kernel(&exact, &network, &points, selection.clone());
        let scale = |i: usize, j: usize| expected[[i, i]].sqrt() * expected[[j, j]].sqrt();

        let mut moved = |ulps| {
            let (network, points) = jiggle(&mut random, &network, &points, ulps);
            selected_kernel(&exact, &network, &points, selection.clone())
        };
        let (shoved, nudged) = (moved(8.0), [(); 3].map(|()| moved(1.0)));
        let smooth: Vec<_> =
            (0..count).filter(|&i| (shoved[[i, i]] - expected[[i, i]]).abs() <= 1e-2 * scale(i, i)).collect();
        let pairs = || smooth.iter().flat_map(|&i| smooth.iter().map(move |&j| (i, j)));
        let change = |(i, j)| {
            nudged.iter().map(|moved| (moved[[i, j]] - expected[[i, j]]).abs()).fold(0.0, f64::max) / scale(i, j)
        };
        let sensitivity = pairs().map(change).fold(0.0, f64::max);

        let found = selected_kernel(&engines[seed as usize % engines.len()], &network, &points, selection.clone());
        for (i, j) in pairs() {
            assert_close(
                found[[i, j]],
                expected[[i, j]],
                (1e-5 + 8.0 * sensitivity) * scale(i, j),
                format_args!("seed {seed}, K[{i}, {j}]"),
            );
        }
        all_points += count;
        skipped += count - smooth.len();
        ordinary += u64::from(sensitivity < 1e-5);
    }
    assert!(skipped * 100 < all_points, "{skipped} of {all_points} points were skipped");
    assert!(ordinary * 10 > cases * 8, "only {ordinary} cases had a tight tolerance");
}

fn outputs_and_gradients_match_the_reference(backend: Backend) {
    let (engines, exact) = (engines(backend), reference());
    for seed in 0..45 {
        let mut random = Random::new(1000 + seed);
        let (network, count) = (random.network(), random.count(150));
        let (points, output) = (random.matrix(count, network.inputs(), 1.5), random.count(network.outputs()) - 1);
        let both = |engine: &Engine, network: &Network, points: &Array2<f64>| {
            [engine.predict(network, points).unwrap().0, engine.gradients(network, points, output).unwrap()]
                .map(|matrix| matrix.into_f64())
        };
        let (found, expected) =
            (both(&engines[seed as usize % engines.len()], &network, &points), both(&exact, &network, &points));
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(found.dim(), expected.dim());
            let largest = expected.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
            for (index, &value) in expected.indexed_iter() {
                assert_close(found[index], value, 1e-5 * largest, format_args!("seed {seed}, {index:?}"));
            }
        }
    }
}

fn surveys_match_the_dense_matrix(backend: Backend) {
    let mut engines = engines(backend);
    engines.push(Engine::with_limits(Backend::Reference, Limits { tile: 29, ..Limits::default() }).unwrap());
    for seed in 0..32 {
        let (mut random, engine) = (Random::new(2000 + seed), &engines[seed as usize % engines.len()]);
        let (network, most) = (random.network(), if seed % 4 == 0 { 900 } else { 200 });
        let [points, others] =
            [random.count(most), random.count(most)].map(|count| random.matrix(count, network.inputs(), 1.5));
        let options = MapOptions { against: (random.count(3) == 1).then(|| (&others).into()), ..MapOptions::default() };
        let (measure, pixels) =
            (random.pick(&[Measure::Interference, Measure::Kernel, Measure::Cosine]), random.pick(&[1, 7, 64, 1000]));
        let survey = engine.map(&network, &points, &options).unwrap().survey_with_picture(measure, pixels).unwrap();
        let close = |found: f64, expected: f64, what: &str| {
            assert_close(found, expected, 1e-5 * expected, format_args!("seed {seed}, {what}"))
        };

        let interference = matrix(engine, &network, &points, &options, Measure::Interference);
        let squares = interference.pow2();
        close(survey.summary.mean_squared_interference, squares.mean().unwrap(), "mean square");
        close(survey.summary.mean_abs_interference.unwrap(), interference.abs().mean().unwrap(), "mean");
        for (point, row) in survey.points.iter().zip(squares.rows()) {
            close(point.caused, row.mean().unwrap().sqrt(), "caused");
        }
        for (point, column) in survey.against.as_ref().unwrap_or(&survey.points).iter().zip(squares.columns()) {
            close(point.received, column.mean().unwrap().sqrt(), "received");
        }
        assert_eq!(survey.summary.effective_rank.is_some(), options.against.is_none());
        if let Some(rank) = survey.summary.effective_rank {
            let kernel = matrix(engine, &network, &points, &options, Measure::Kernel);
            close(rank, kernel.diag().sum().powi(2) / kernel.pow2().sum(), "effective rank");
        }

        let (values, picture) = (matrix(engine, &network, &points, &options, measure), survey.picture.unwrap());
        assert_eq!(picture.dim(), (pixels.min(values.nrows()), pixels.min(values.ncols())));
        let span = |pixel: usize, axis| {
            let first = |pixel: usize| (pixel * values.len_of(axis)).div_ceil(picture.len_of(axis));
            first(pixel)..first(pixel + 1)
        };
        for ((row, column), &found) in picture.indexed_iter() {
            let block = values.slice(s![span(row, Axis(0)), span(column, Axis(1))]);
            let tolerance = 1e-5 * block.abs().mean().unwrap() + 1e-30;
            assert_close(found, block.mean().unwrap(), tolerance, format_args!("seed {seed}, pixel {row}, {column}"));
        }
    }
}

/// Each function's value and slope, far into its tails, to a few ulps of the change that an ulp of
/// its input makes.
fn functions_keep_their_digits(backend: Backend) {
    let (device, exact) = (engine(backend), reference());
    let sizes = (-120..=36).map(|step| f64::from(10_f32.powf(step as f32 / 24.0)));
    let points = Array2::from_shape_vec((2 * 157, 1), sizes.flat_map(|size| [size, -size]).collect()).unwrap();
    for function in Function::ACTIVATIONS.into_iter().chain([Function::ScaledSin(30.0), Function::Erf]) {
        let (mut builder, x) = Builder::new(1).unwrap();
        let shift = builder.parameter("shift", &[0.0].into_iter().collect()).unwrap();
        let z = builder.add(x, shift).unwrap();
        let y = builder.apply(function, z).unwrap();
        let network = builder.finish(y).unwrap();
        let both = |engine: &Engine, points: &Array2<f64>| {
            [engine.predict(&network, points).unwrap().0, engine.gradients(&network, points, 0).unwrap()]
                .map(|matrix| matrix.into_f64())
        };
        let (found, expected, moved) =
            (both(&device, &points), both(&exact, &points), both(&exact, &(&points * (1.0 + 1e-6))));
        for order in 0..2 {
            for (index, &z) in points.indexed_iter() {
                let value = expected[order][index];
                let floor = if function == Function::RaisedSin { 2e-7 } else { 1e-35 };
                let tolerance = 1e-6 * value.abs() + (moved[order][index] - value).abs() + floor;
                assert_close(found[order][index], value, tolerance, format_args!("{function}, order {order}, at {z}"));
            }
        }
    }
}

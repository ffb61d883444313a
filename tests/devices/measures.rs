//! Every measure and every view, against gradients that are written out one by one.

use std::iter::zip;

use gradgram::ndarray::{Array1, Array2, Axis, aview1, concatenate};
use gradgram::{
    Backend, Engine, Error, Function, Goals, Init, Labels, Limits, MapOptions, Measure, Network, Outputs, Pointwise,
    Selection, Watch,
};

use crate::common::{Random, assert_close, assert_kernels_close};
use crate::properties::engines;
use crate::{engine, matrix, reference, selected_kernel};

crate::tests![
    measures_match_explicit_gradients,
    a_losss_gradient_is_its_slope,
    confident_points_keep_their_cosines,
    layers_add_up_under_any_step_sizes,
    streamed_views_equal_the_dense_matrix,
    linear_time_views_equal_the_dense_matrix,
    a_cancelled_map_stops,
];

const MEASURES: [Measure; 3] = [Measure::Interference, Measure::Kernel, Measure::Cosine];

fn with_reference(backend: Backend) -> Vec<Engine> {
    engines(backend)
        .into_iter()
        .chain([
            Engine::with_limits(Backend::Reference, Limits { tile: 29, memory: 1 << 14, ..Limits::default() }).unwrap()
        ])
        .collect()
}

/// For each tensor: frozen, one size, or a size for each weight with some frozen.
fn step_sizes(random: &mut Random, network: &Network) -> Vec<f64> {
    let mut sizes = Vec::new();
    for tensor in network.tensors() {
        let (kind, shared) = (if sizes.is_empty() { 2 } else { random.count(4) }, 10_f64.powf(random.number(2.0)));
        sizes.extend(tensor.range.clone().map(|_| match kind {
            1 => 0.0,
            2 => shared,
            _ => shared * random.number(1.0).max(0.0),
        }));
    }
    sizes
}

/// Every point's gradients for each of its seeds, end to end and times the roots of the step sizes.
fn explicit(
    network: &Network,
    points: &Array2<f64>,
    sizes: &[f64],
    seeds: impl Fn(usize, &[f64]) -> Vec<Vec<f64>>,
) -> Array2<f64> {
    let (mut pointwise, mut all, mut gradient) = (Pointwise::new(network), Vec::new(), sizes.to_vec());
    for (index, point) in points.rows().into_iter().enumerate() {
        for seed in seeds(index, pointwise.forward(network, &point.to_vec())) {
            pointwise.backward(network, &seed, &mut gradient);
            all.extend(zip(&gradient, sizes).map(|(slope, size)| slope * size.sqrt()));
        }
    }
    Array2::from_shape_vec((points.nrows(), all.len() / points.nrows()), all).unwrap()
}

fn measures_match_explicit_gradients(backend: Backend) {
    let engines = with_reference(backend);
    for seed in 0..60 {
        let mut random = Random::new(6000 + seed);
        let network = std::iter::repeat_with(|| random.network()).find(|network| !network.ends_in_softmax()).unwrap();
        let (count, width) = (1 + random.count(40), network.outputs());
        let (points, sizes) = (random.matrix(count, network.inputs(), 1.5), step_sizes(&mut random, &network));
        let (values, picks) =
            (random.matrix(count, width, 2.0) + 30.0, Vec::from_iter((0..count).map(|_| random.count(width) - 1)));
        let only =
            |output: usize, size: f64| Vec::from_iter((0..width).map(|own| if own == output { size } else { 0.0 }));
        let (kind, column) = (random.count(if width > 1 { 5 } else { 4 }), values.select(Axis(1), &[0]));
        let (outputs, targets) = match kind {
            1 => (Outputs::All, None),
            2 => (Outputs::Largest, None),
            3 => (Outputs::All, Some(Goals::Values(values.clone()))),
            4 => (Outputs::PerPoint(picks.clone()), Some(Goals::Values(column.clone()))),
            _ => (Outputs::All, Some(Goals::Classes(picks.clone()))),
        };
        let gradients = explicit(&network, &points, &sizes, |point, outputs| match kind {
            1 => (0..width).map(|output| only(output, 1.0)).collect(),
            2 => vec![only((0..width).rev().max_by(|&a, &b| outputs[a].total_cmp(&outputs[b])).unwrap(), 1.0)],
            3 => vec![(&aview1(outputs) - &values.row(point)).to_vec()],
            4 => vec![only(picks[point], outputs[picks[point]] - column[[point, 0]])],
            _ => {
                vec![(aview1(outputs).exp() / aview1(outputs).exp().sum() - aview1(&only(picks[point], 1.0))).to_vec()]
            }
        });
        let (kernel, selection) = (
            gradients.dot(&gradients.t()),
            Selection { outputs, targets, only: Vec::new(), step_sizes: Some(sizes.into()) },
        );
        let (options, lengths) = (MapOptions { against: None, selection }, kernel.diag().sqrt());
        for measure in MEASURES {
            let found = matrix(&engines[seed as usize % engines.len()], &network, &points, &options, measure);
            for ((i, j), &product) in kernel.indexed_iter() {
                let divisor =
                    [lengths[i] * lengths[i], 1.0, lengths[i] * lengths[j]][measure as usize].max(f64::MIN_POSITIVE);
                let tolerance = 1e-4 * lengths[i] * lengths[j] / divisor;
                assert_close(
                    found[[i, j]],
                    product / divisor,
                    tolerance,
                    format_args!("seed {seed}, {measure:?}[{i}, {j}]"),
                );
            }
        }
    }
}

fn with_softmax(sizes: &[usize], bound: f64) -> Network {
    let (mut random, (mut builder, x)) = (Random::new(0), gradgram::Builder::new(sizes[0]).unwrap());
    let sums =
        builder.dense("0", x, &random.matrix(sizes[1], sizes[0], 1.0), Some(&random.vector(sizes[1], 1.0))).unwrap();
    let hidden = builder.apply(Function::Tanh, sums).unwrap();
    let logits = builder.dense("2", hidden, &random.matrix(sizes[2], sizes[1], bound), None).unwrap();
    let output = builder.softmax(logits).unwrap();
    builder.finish(output).unwrap()
}

/// Through a final softmax, by finite differences of the loss itself.
fn a_losss_gradient_is_its_slope(backend: Backend) {
    let (network, points, wanted) =
        (with_softmax(&[2, 4, 3], 1.0), Random::new(1).matrix(3, 2, 1.0), Array2::<f64>::eye(3));
    for targets in [Goals::Values(wanted.clone()), Goals::Classes(vec![0, 1, 2])] {
        let losses = |index: usize, step: f64| {
            let mut network = network.clone();
            network.parameters_mut()[index] += step;
            let outputs = reference().predict(&network, &points).unwrap().0.into_f64();
            if matches!(targets, Goals::Classes(_)) {
                -outputs.diag().ln()
            } else {
                0.5 * (outputs - &wanted).pow2().sum_axis(Axis(1))
            }
        };
        let slopes = Array2::from_shape_fn((3, network.parameters().len()), |(point, index)| {
            (losses(index, 1e-6) - losses(index, -1e-6))[point] / 2e-6
        });
        let found = selected_kernel(
            &engine(backend),
            &network,
            &points,
            Selection { targets: Some(targets), ..Selection::default() },
        );
        assert_kernels_close(&found, &slopes.dot(&slopes.t()), 1e-5);
    }
}

/// Their losses' gradients differ by far more than the range of f32.
fn confident_points_keep_their_cosines(backend: Backend) {
    let (network, points, device) =
        (with_softmax(&[2, 6, 2], 150.0), Random::new(1).matrix(60, 2, 3.0), engine(backend));
    let classes = Goals::Classes(Vec::from_iter((0..60).map(|point| point % 2)));
    let options = MapOptions { against: None, selection: Selection { targets: Some(classes), ..Selection::default() } };
    let [found, expected] = [&device, &reference()].map(|engine| {
        engine.map(&network, &points, &options).unwrap().survey_with_picture(Measure::Cosine, 60).unwrap()
    });
    assert!(expected.summary.squared_gradient_norm.least < 1e-100 * expected.summary.squared_gradient_norm.greatest);
    zip(found.picture.unwrap(), expected.picture.unwrap()).for_each(|(a, b)| assert_close(a, b, 1e-5, "cosine"));
    zip(found.points, expected.points).for_each(|(a, b)| assert_close(a.caused, b.caused, 1e-3 * b.caused, "caused"));
}

fn layers_add_up_under_any_step_sizes(backend: Backend) {
    let (device, mut random) = (engine(backend), Random::new(0));
    let network = Network::mlp(&[3, 9, 7, 2], Function::Tanh, Init::Uniform(1.0), 0).unwrap();
    let (points, sizes) = (random.matrix(20, 3, 1.0), random.vector(network.parameters().len(), 1.0).abs().to_vec());
    let selection = Selection { step_sizes: Some(sizes.into()), ..Selection::default() };
    let layers = selection.by_layer(&network).unwrap();
    let described = layers.iter().map(|(name, layer)| (name.as_str(), layer.parameter_count(&network).unwrap()));
    assert_eq!(Vec::from_iter(described), [("0", 36), ("2", 70), ("4", 16)]);
    let parts = layers.into_iter().map(|(_, layer)| selected_kernel(&device, &network, &points, layer));
    assert_kernels_close(
        &parts.reduce(|sum, part| sum + part).unwrap(),
        &selected_kernel(&device, &network, &points, selection),
        1e-5,
    );
}

/// Checks a map's spectrum, class averages and summary against its whole matrices.
fn check_products(engine: &Engine, network: &Network, points: &Array2<f64>, measure: Measure, what: u64) {
    let (map, count) = (engine.map(network, points, &MapOptions::default()).unwrap(), points.nrows());
    let [values, interference] =
        [measure, Measure::Interference].map(|measure| map.matrix(measure).unwrap().into_f64());

    // An f32 matrix's own rounding would pass for the eigenvalues that are left out.
    let kernel = selected_kernel(&reference(), network, points, Selection::default());
    let mut exact = nalgebra::DMatrix::from_iterator(count, count, kernel.iter().copied())
        .symmetric_eigenvalues()
        .as_slice()
        .to_vec();
    exact.sort_by(|a, b| b.total_cmp(a));
    let found = map.spectrum(4).unwrap();
    assert!(found.len() == 4 || exact.get(found.len()).is_none_or(|&left_out| left_out <= 2e-10 * exact[0]));
    zip(found, &exact).for_each(|(found, &value)| {
        assert_close(found, value, 1e-4 * value.abs() + 1e-6 * exact[0], format_args!("{what}, eigenvalue"))
    });

    let labels = Labels::new(&Vec::from_iter((0..count).map(|point| ["a", "b", "b", "c"][point % 4])));
    for ((a, b), &found) in map.class_averages(measure, &labels).unwrap().indexed_iter() {
        let within =
            |&((i, j), _): &((usize, usize), &f64)| i != j && (labels.of_points[i], labels.of_points[j]) == (a, b);
        let block = Array1::from_iter(values.indexed_iter().filter(within).map(|(_, &value)| value));
        match block.mean() {
            Some(mean) => assert_close(
                found,
                mean,
                1e-5 * (block.abs().mean().unwrap() + values.diag().abs().mean().unwrap()),
                format_args!("{what}, classes {a} and {b}"),
            ),
            None => assert!(found.is_nan()),
        }
    }

    let (summary, expected) = (map.summary().unwrap(), interference.pow2().mean().unwrap());
    assert_close(summary.mean_squared_interference, expected, 1e-5 * expected, format_args!("{what}, mean square"));
    let survey = map.survey().unwrap().summary;
    assert_close(
        summary.effective_rank.unwrap() / survey.effective_rank.unwrap(),
        1.0,
        1e-5,
        format_args!("{what}, rank"),
    );
    assert_close(
        summary.median_point_mean_squared_interference / survey.median_point_mean_squared_interference,
        1.0,
        1e-5,
        what,
    );
}

fn streamed_views_equal_the_dense_matrix(backend: Backend) {
    let limits = [
        Limits::default(),
        Limits { tile: 13, memory: 1 << 14, ..Limits::default() },
        Limits { memory: 1 << 16, ..Limits::default() },
    ];
    let mut engines = Vec::from(limits.map(|limits| Engine::with_limits(backend, limits).unwrap()));
    engines.extend(with_reference(backend).pop());
    for seed in 0..16 {
        let (mut random, engine) = (Random::new(7000 + seed), &engines[seed as usize % engines.len()]);
        let (network, measure) = (random.network(), random.pick(&MEASURES));
        let most = if seed % 2 == 0 { 200 } else { 50 };
        let [points, others] =
            [random.count(most), random.count(most)].map(|count| random.matrix(count, network.inputs(), 1.5));
        check_products(engine, &network, &points, measure, seed);

        let options = MapOptions { against: (seed % 3 == 0).then(|| (&others).into()), ..MapOptions::default() };
        let (map, mut strips) = (engine.map(&network, &points, &options).unwrap(), Vec::new());
        let [whole, cosines] = [measure, Measure::Cosine].map(|measure| map.matrix(measure).unwrap().into_f64());
        map.strips(measure, |strip| {
            strips.push(strip.clone().into_f64());
            Ok(())
        })
        .unwrap();
        let joined = concatenate(Axis(0), &Vec::from_iter(strips.iter().map(|strip| strip.view()))).unwrap();
        assert_eq!(joined.dim(), whole.dim());
        let count = random.pick(&[1, 5, 60]);
        for (point, top) in map.top(measure, count).unwrap().into_iter().enumerate() {
            let (row, is_other) = (whole.row(point), |other: &usize| options.against.is_some() || *other != point);
            let tolerance = 1e-6 * row.fold(0.0, |most: f64, x| most.max(x.abs()));
            zip(joined.row(point), row)
                .for_each(|(&a, &b)| assert_close(a, b, tolerance, format_args!("seed {seed}, row {point}")));
            let mut sizes = Vec::from_iter(
                (0..row.len()).filter(is_other).map(|other| row[other].abs()).filter(|&size| size > 0.0),
            );
            sizes.sort_by(|a, b| b.total_cmp(a));
            assert_eq!(top.len(), sizes.len().min(count));
            for (affected, size) in zip(top, sizes) {
                assert!(is_other(&affected.other));
                assert_close(affected.value, row[affected.other], tolerance, format_args!("seed {seed}, value"));
                assert_close(affected.value.abs(), size, tolerance, format_args!("seed {seed}, rank"));
                assert_close(
                    affected.cosine,
                    cosines[[point, affected.other]],
                    1e-6,
                    format_args!("seed {seed}, cosine"),
                );
            }
        }
    }
}

/// So few parameters and so many points go through the parameters' space, as the watch shows.
fn linear_time_views_equal_the_dense_matrix(backend: Backend) {
    let (network, points) =
        (Network::mlp(&[2, 2, 2], Function::Tanh, Init::Uniform(2.0), 0).unwrap(), Random::new(0).matrix(500, 2, 2.0));
    for (index, limits) in (0..).zip([Limits::default(), Limits { tile: 130, memory: 1 << 14, ..Limits::default() }]) {
        let watch = Watch::default();
        let engine = Engine::with_limits(backend, limits).unwrap().watched(&watch);
        check_products(&engine, &network, &points, Measure::Interference, index);
        let many = Random::new(1).matrix(20_000, 2, 2.0);
        let map = engine.map(&network, &many, &MapOptions::default()).unwrap();
        assert_eq!(
            [map.summary().map(|_| watch.task().name).unwrap(), map.spectrum(2).map(|_| watch.task().name).unwrap()],
            ["summing"; 2]
        );
    }
}

fn a_cancelled_map_stops(backend: Backend) {
    let (watch, network, points) =
        (Watch::default(), with_softmax(&[2, 30, 3], 1.0), Random::new(0).matrix(50, 2, 1.0));
    let engine = engine(backend).watched(&watch);
    let map = engine.map(&network, &points, &MapOptions::default()).unwrap();
    map.survey().unwrap();
    assert_eq!((watch.task().done, watch.task().total), (2500, 2500));
    watch.cancel();
    assert!(
        matches!(map.averages(Measure::Cosine), Err(Error::Cancelled))
            && matches!(map.top(Measure::Cosine, 1), Err(Error::Cancelled))
    );
}

//! The waste that can be counted on any adapter: waits, and bytes over the bus.

use std::time::Duration;

use gradgram::ndarray::{Array2, s};
use gradgram::{
    Backend, Builder, Engine, Error, Function, GpuWork, Init, Limits, MapOptions, Measure, Network, Objective, Scg,
    Watch,
};

use crate::common::{Random, assert_close};
use crate::{engine, engine_with, reference};

crate::tests![
    localization_waits_three_times_and_brings_back_only_sums,
    a_long_pass_shows_its_progress_and_can_be_cancelled,
    factors_that_are_made_again_need_no_waits,
    a_few_points_with_no_gradient_bring_no_batch_back,
    weights_are_uploaded_once_a_job,
    an_iteration_of_scaled_conjugate_gradient_uploads_only_weights,
    half_of_a_symmetric_matrix_crosses_the_bus,
    a_picture_and_a_ranking_come_back_once,
];

fn mlp(sizes: &[usize]) -> Network {
    Network::mlp(sizes, Function::Tanh, Init::FanIn, 0).unwrap()
}

fn tiled(backend: Backend, tile: usize) -> Engine {
    engine_with(backend, Limits { tile, ..Limits::default() })
}

/// The summary's own count, which must be all that a new engine has done.
fn localize(engine: &Engine, network: &Network, points: &Array2<f64>) -> (f64, GpuWork) {
    let report = engine.map(network, points, &MapOptions::default()).unwrap().report(Measure::Interference).unwrap();
    assert_eq!(report.gpu, engine.gpu_work());
    (report.summary.localization, report.gpu.unwrap())
}

fn localization_waits_three_times_and_brings_back_only_sums(backend: Backend) {
    let (network, points) = (mlp(&[2, 12, 12, 1]), Random::new(0).matrix(13_000, 2, 1.0));
    let (found, work) = localize(&engine(backend).always_checked(), &network, &points);
    assert!(work.waits <= 3 && work.bytes_downloaded < 64 * 13_000 && work.dispatches > 20, "{work:?}");
    assert_close(found, engine(Backend::Cpu).localization(&network, &points).unwrap(), 1e-5 * found, "localization");
}

fn a_long_pass_shows_its_progress_and_can_be_cancelled(backend: Backend) {
    // Nearly a million tiles would take minutes on any GPU.
    let (network, points) = (mlp(&[2, 40, 40, 1]), Random::new(0).matrix(13_000, 2, 1.0));
    let (engine, watch) = (tiled(backend, 10), Watch::default());
    let outcome = std::thread::scope(|scope| {
        let job = scope.spawn(|| engine.watched(&watch).localization(&network, &points));
        while !job.is_finished() && (watch.task().name != "pairs" || watch.task().done == 0) {
            std::thread::sleep(Duration::from_millis(1));
        }
        watch.cancel();
        job.join().unwrap()
    });
    assert!(matches!(outcome, Err(Error::Cancelled)) && watch.task().done < watch.task().total / 2);
    let few = points.slice(s![..30, ..]);
    assert_close(
        engine.localization(&network, few).unwrap(),
        reference().localization(&network, few).unwrap(),
        1e-4,
        "the next job",
    );
}

fn factors_that_are_made_again_need_no_waits(backend: Backend) {
    let engine = engine_with(backend, Limits { memory: 1, ..Limits::default() });
    let (_, work) = localize(&engine, &mlp(&[2, 12, 12, 1]), &Random::new(0).matrix(1000, 2, 1.0));
    assert!(work.waits == 2 && work.bytes_downloaded < 64 * 1000, "{work:?}");
}

fn a_few_points_with_no_gradient_bring_no_batch_back(backend: Backend) {
    // With no biases, the origin has no gradient.
    let (mut random, (mut builder, x)) = (Random::new(0), Builder::new(3).unwrap());
    let z = builder.dense("0", x, &random.matrix(50, 3, 1.0), None).unwrap();
    let hidden = builder.apply(Function::Tanh, z).unwrap();
    let y = builder.dense("1", hidden, &random.matrix(1, 50, 1.0), None).unwrap();
    let (network, mut points) = (builder.finish(y).unwrap(), random.matrix(1000, 3, 1.0));
    points.slice_mut(s![7..;200, ..]).fill(0.0);
    let (found, work) = localize(&tiled(backend, 256), &network, &points);
    assert!(work.waits == 2 && work.bytes_downloaded < 64 * 1000, "{work:?}");
    assert_close(found, reference().localization(&network, &points).unwrap(), 1e-5 * found, "localization");
}

fn weights_are_uploaded_once_a_job(backend: Backend) {
    let (network, points) = (mlp(&[2, 200, 200, 1]), Random::new(0).matrix(640, 2, 1.0));
    let weights = 4 * network.parameters().len() as u64;
    // The backward pass has its own copy, transposed.
    let (_, work) = localize(&tiled(backend, 128).always_checked(), &network, &points);
    assert!((2 * weights..3 * weights).contains(&work.bytes_uploaded), "{work:?}");

    let engine = tiled(backend, 128);
    engine.predict(&network, &points).unwrap();
    let work = engine.gpu_work().unwrap();
    assert!(work.bytes_uploaded < 2 * weights && work.waits == 1, "{work:?}");
}

/// The bytes that one iteration uploads and downloads, and its waits.
fn iteration(engine: &Engine, mut objective: Box<dyn Objective + Send>, network: &Network) -> [u64; 3] {
    let counts = || engine.gpu_work().map(|work| [work.bytes_uploaded, work.bytes_downloaded, work.waits]).unwrap();
    let mut scg = Scg::new(&mut *objective, network.parameters().to_vec()).unwrap();
    let before = counts();
    scg.step(&mut *objective).unwrap();
    [0, 1, 2].map(|index| counts()[index] - before[index])
}

fn an_iteration_of_scaled_conjugate_gradient_uploads_only_weights(backend: Backend) {
    let (engine, network) = (tiled(backend, 128), mlp(&[16, 64, 8]));
    let weights = 4 * network.parameters().len() as u64;
    let points = |count| Random::new(0).matrix(count, 16, 1.0);
    let of_error = |count| {
        iteration(&engine, engine.batch_error(&network, &points(count), &Array2::ones((count, 8))).unwrap(), &network)
    };
    // An iteration takes two gradients, each with its value. The backward pass has its own copy of the last layer.
    // A matrix's rows are packed in twelves, so 64 take the room of 72, and 8 that of 12.
    let [uploaded, downloaded, waits] = of_error(1000);
    assert!(uploaded < 2 * 4 * (72 * (16 + 1) + 12 * (64 + 1) + 72 * 8 + 100), "{uploaded}");
    assert_eq!([downloaded, waits], [2 * (weights + 4), 2]);
    assert_eq!(of_error(10), [uploaded, downloaded, waits]);

    // Ī has two programs with a few copies of the weights, and also brings back each gradient's length.
    let of_interference =
        |count| iteration(&engine, engine.mean_squared_interference(&network, &points(count)).unwrap(), &network);
    let [uploaded, downloaded, waits] = of_interference(384);
    assert!(uploaded < 2 * 5 * weights, "{uploaded}");
    assert_eq!([downloaded, waits], [2 * (weights + 4 + 4 * 384), 4]);
    assert_eq!(of_interference(10)[0], uploaded);
}

fn half_of_a_symmetric_matrix_crosses_the_bus(backend: Backend) {
    let engine = engine(backend);
    engine.interference(&mlp(&[2, 4, 1]), &Random::new(0).matrix(6000, 2, 1.0)).unwrap();
    let work = engine.gpu_work().unwrap();
    assert!(work.waits == 2 && work.bytes_downloaded < 4 * 6000 * 6000 * 6 / 10, "{work:?}");
}

fn a_picture_and_a_ranking_come_back_once(backend: Backend) {
    let (engine, network, points) = (tiled(backend, 128), mlp(&[2, 4, 1]), Random::new(0).matrix(1024, 2, 1.0));
    let map = engine.map(&network, &points, &MapOptions::default()).unwrap();
    map.survey_with_picture(Measure::Interference, 50).unwrap();
    map.top(Measure::Interference, 10).unwrap();
    // Each point's length, its three sums, and its ten values with their points.
    let work = engine.gpu_work().unwrap();
    assert_eq!((work.waits, work.bytes_downloaded), (3, 4 * (50 * 50 + 1024 * (1 + 3 + 20))));
}

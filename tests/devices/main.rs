//! One set of test bodies, run on the CPU and on the GPU.
//!
//! With no adapter the GPU tests are listed as ignored. `GRADGRAM_REQUIRE_GPU=1` makes them fail instead.
//! `GRADGRAM_REQUIRE_MATRIX_UNITS=1` does the same for an adapter without those.

mod answers;
mod cases;
mod classifiers;
#[path = "../common/mod.rs"]
mod common;
mod counts;
mod measures;
mod objectives;
mod precision;
mod properties;
mod shaped;
mod sketches;
mod tuning;
mod variants;
mod views;

use gradgram::ndarray::Array2;
use gradgram::{Adapter, Backend, Engine, Limits, MapOptions, Measure, Network, Selection};
use libtest_mimic::{Arguments, Trial};

type Test = (&'static str, fn(Backend));

/// The named functions, as tests.
#[macro_export]
macro_rules! tests {
    ($($test:ident),* $(,)?) => { pub const TESTS: &[$crate::Test] = &[$((stringify!($test), $test)),*]; };
}

fn main() -> std::process::ExitCode {
    let adapter = Adapter::all().into_iter().next();
    let skip_gpu = adapter.is_none() && std::env::var_os("GRADGRAM_REQUIRE_GPU").is_none();
    println!("GPU adapter: {}", adapter.as_ref().map_or("none".into(), |adapter| adapter.to_string()));
    let on_both = [
        properties::TESTS,
        shaped::TESTS,
        sketches::TESTS,
        answers::TESTS,
        cases::TESTS,
        objectives::TESTS,
        classifiers::TESTS,
        measures::TESTS,
        precision::TESTS,
        views::TESTS,
    ]
    .concat();
    let on_gpu = [&on_both, counts::TESTS, tuning::TESTS].concat();
    let mut trials = Vec::new();
    for (backend, tests) in [(Backend::Cpu, on_both.clone()), (Backend::Gpu, on_gpu)] {
        for (name, test) in tests {
            let ignored = backend == Backend::Gpu && skip_gpu;
            let trial = Trial::test(format!("{backend}::{name}"), move || {
                test(backend);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(ignored).with_kind(if ignored { "no GPU adapter found" } else { "" }));
        }
    }
    trials.extend(variants::trials(adapter.as_ref(), &on_both));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn engine(backend: Backend) -> Engine {
    engine_with(backend, Limits::default())
}

fn engine_with(backend: Backend, limits: Limits) -> Engine {
    let engine = Engine::with_limits(backend, limits).unwrap();
    if backend == Backend::Gpu { variants::under_test(engine) } else { engine }
}

fn reference() -> Engine {
    engine(Backend::Reference)
}

fn matrix(
    engine: &Engine,
    network: &Network,
    points: &Array2<f64>,
    options: &MapOptions,
    measure: Measure,
) -> Array2<f64> {
    engine.map(network, points, options).unwrap().matrix(measure).unwrap().into_f64()
}

fn kernel(engine: &Engine, network: &Network, points: &Array2<f64>) -> Array2<f64> {
    selected_kernel(engine, network, points, Selection::default())
}

fn selected_kernel(engine: &Engine, network: &Network, points: &Array2<f64>, selection: Selection) -> Array2<f64> {
    matrix(engine, network, points, &MapOptions { against: None, selection }, Measure::Kernel)
}

//! The tuner, through the library.

use gradgram::{Adapter, Backend, Function, Init, Kernel, MapOptions, Measure, Network};

use crate::common::Random;
use crate::engine;

crate::tests![the_tuner_checks_every_variant_and_later_jobs_run_the_fastest];

fn the_tuner_checks_every_variant_and_later_jobs_run_the_fastest(backend: Backend) {
    let engine = engine(backend);
    let trials = engine.tune().unwrap().variants;
    assert_eq!(trials.len(), Adapter::all()[0].variants().len());
    assert!(trials.iter().all(|trial| trial.matrix_units || trial.error.unwrap() < 1e-5), "{trials:?}");

    let (network, points) =
        (Network::mlp(&[2, 5, 1], Function::Tanh, Init::FanIn, 0).unwrap(), Random::new(0).matrix(9, 2, 1.0));
    let report = engine.map(&network, &points, &MapOptions::default()).unwrap().report(Measure::Interference).unwrap();
    let ran = report.gpu.unwrap().variants;
    for kernel in [Kernel::Gram, Kernel::Dense] {
        let passed =
            || trials.iter().filter(|trial| trial.kernel == kernel && trial.error.is_some_and(|error| error <= 1e-5));
        let [chosen] = passed().filter(|trial| trial.chosen).collect::<Vec<_>>()[..] else { panic!("{trials:?}") };
        assert!(passed().all(|trial| trial.seconds >= chosen.seconds) && ran.contains(&*chosen.name), "{ran:?}");
    }
}

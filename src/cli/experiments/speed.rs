//! Times the backends on five workloads, and checks the CPU and the GPU against the reference.

use std::io::Write;

use ndarray::{Array2, ArrayView2, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::timing::best_seconds;
use crate::device::cpu::Cpu;
use crate::{Adapter, Backend, Engine, Error, Function, Init, MapOptions, Matrix, Measure, Network, Result};

const WORKLOADS: [(&str, &[usize], Function, usize); 5] = [
    ("paper-1k", &[1, 10, 10, 1], Function::Sigmoid, 1024),
    ("paper-8k", &[1, 10, 10, 1], Function::Sigmoid, 8192),
    ("critic", &[8, 64, 64, 1], Function::Relu, 4096),
    ("field", &[2, 256, 256, 256, 1], Function::Tanh, 4096),
    ("classifier", &[784, 256, 128, 10], Function::Relu, 2048),
];

/// The reference builds every gradient whole, so it gets no more points than make this many
/// multiply-adds. The other backends are checked against it there.
const REFERENCE_WORK: usize = 4_000_000_000;

/// A software adapter gets no more points than this: its time says nothing about a GPU's.
const SOFTWARE_POINTS: usize = 256;

/// The greatest error of K, as a share of √(K′K″), that a device may have on these networks.
const TOLERANCE: f64 = 1e-5;

/// Which of the timings are taken.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    /// Runs only the workloads whose names contain this: paper-1k, paper-8k, critic, field or classifier
    pub filter: Option<String>,
    /// Uses this many points in every workload
    #[arg(long, value_name = "N")]
    pub points: Option<usize>,
}

impl Comparison {
    /// Writes a line for each workload on this backend, or with [`Backend::Auto`] on each that there
    /// is. It fails if a device disagrees with the reference.
    pub fn run(&self, only: Backend, out: &mut dyn Write) -> Result<()> {
        let wanted = |name: &str| self.filter.as_ref().is_none_or(|filter| name.contains(filter));
        let names = WORKLOADS.map(|workload| workload.0);
        if !names.iter().any(|name| wanted(name)) {
            return Err(Error::Invalid(format!("the workloads are {}", names.join(", "))));
        }
        let adapter = Adapter::all().into_iter().next();
        let backends = match only {
            Backend::Auto => [Backend::Cpu, Backend::Gpu, Backend::Reference]
                .into_iter()
                .filter(|&backend| backend != Backend::Gpu || adapter.is_some())
                .collect(),
            only => vec![only],
        };
        let engines =
            backends.into_iter().map(|backend| Ok((backend, Engine::new(backend)?))).collect::<Result<Vec<_>>>()?;
        writeln!(out, "cpu: {}", Cpu::describe())?;
        for ((_, engine), adapter) in engines.iter().filter(|(backend, _)| *backend == Backend::Gpu).zip(&adapter) {
            writeln!(out, "gpu: {adapter}, opened in {} ms", engine.startup().as_millis())?;
        }

        writeln!(out, "\nworkload    backend     points   matrix ms  gradients ms   survey ms  error of K")?;
        let mut faults = Vec::new();
        for (name, sizes, activation, count) in WORKLOADS.into_iter().filter(|workload| wanted(workload.0)) {
            let (network, count) = (Network::mlp(sizes, activation, Init::FanIn, 0)?, self.points.unwrap_or(count));
            if count > 100_000 {
                return Err(Error::Invalid(format!("{count} points were asked for, and the limit is 100000")));
            }
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
            let points = Array2::<f32>::from_shape_simple_fn((count, sizes[0]), || rng.random());
            let few = (REFERENCE_WORK / (network.parameters().len() * network.outputs())).isqrt().min(count).min(512);
            let exact = kernel(&Engine::new(Backend::Reference)?, &network, points.slice(s![..few, ..]))?;
            for (backend, engine) in &engines {
                let (label, used) = match backend {
                    Backend::Gpu if !adapter.as_ref().is_some_and(Adapter::is_hardware) => {
                        ("software".into(), count.min(SOFTWARE_POINTS))
                    }
                    Backend::Reference => (backend.to_string(), few),
                    _ => (backend.to_string(), count),
                };
                let found = kernel(engine, &network, points.slice(s![..few, ..]))?;
                let errors = exact
                    .indexed_iter()
                    .map(|((i, j), k)| (found[[i, j]] - k).abs() / (exact[[i, i]] * exact[[j, j]]).sqrt());
                let error = errors.max_by(f64::total_cmp).unwrap_or(f64::NAN);
                faults.extend((error.is_nan() || error > TOLERANCE).then(|| format!("{name} on {backend}")));
                let [matrix, gradients, survey] =
                    time(engine, &network, points.slice(s![..used, ..]))?.map(|seconds| seconds * 1e3);
                writeln!(
                    out,
                    "{name:<11} {label:<10} {used:>7} {matrix:>11.2} {gradients:>13.2} {survey:>11.2} {error:>11.1e}"
                )?;
            }
        }
        match faults.is_empty() {
            true => Ok(()),
            false => {
                Err(Error::Invalid(format!("these are over {TOLERANCE:e} from the reference: {}", faults.join(", "))))
            }
        }
    }
}

/// The seconds for the matrix; for the gradients alone; and for a survey.
fn time(engine: &Engine, network: &Network, points: ArrayView2<f32>) -> Result<[f64; 3]> {
    let map = || engine.map(network, points, &MapOptions::default());
    Ok([
        best_seconds(|| map()?.matrix(Measure::Interference))?,
        best_seconds(map)?,
        best_seconds(|| map()?.survey_with_picture(Measure::Interference, 1024))?,
    ])
}

fn kernel(engine: &Engine, network: &Network, points: ArrayView2<f32>) -> Result<Array2<f64>> {
    engine.map(network, points, &MapOptions::default())?.matrix(Measure::Kernel).map(Matrix::into_f64)
}

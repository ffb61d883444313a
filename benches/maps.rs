//! Times the interference matrix, from weights and points in memory to the N × N array in memory.
//!
//! `cargo bench --bench maps` compares the backends. peers.py runs it on files of its own.

mod common;

use std::path::{Path, PathBuf};

use clap::Parser;
use common::best_seconds;
use gradgram::formats::{LoadOptions, Model, Table, TableOptions, write_file, write_npy};
use gradgram::ndarray::{Array2, ArrayView2, s};
use gradgram::{Adapter, Backend, Engine, Function, Init, MapOptions, Matrix, Measure, Network, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const WORKLOADS: [(&str, &[usize], Function, usize); 5] = [
    ("paper-1k", &[1, 10, 10, 1], Function::Sigmoid, 1024),
    ("paper-8k", &[1, 10, 10, 1], Function::Sigmoid, 8192),
    ("critic", &[8, 64, 64, 1], Function::Relu, 4096),
    ("field", &[2, 256, 256, 256, 1], Function::Tanh, 4096),
    ("classifier", &[784, 256, 128, 10], Function::Relu, 2048),
];

/// The reference builds every gradient whole, so it gets no more points than make this many
/// multiply-adds. The other backends are checked against it there.
const REFERENCE_WORK: usize = 20_000_000_000;

/// A software adapter gets no more points than this: its time says nothing about a GPU's.
const SOFTWARE_POINTS: usize = 512;

#[derive(Parser)]
struct Arguments {
    /// Run only the workloads whose names contain this
    filter: Option<String>,
    /// Use this many points in every workload
    #[arg(long)]
    points: Option<usize>,
    /// Run only this backend
    #[arg(long)]
    backend: Option<Backend>,
    /// Time the file `model` on points.npy in this folder, write rows.npy there, and print JSON
    #[arg(long, requires = "backend")]
    folder: Option<PathBuf>,
    #[arg(long)]
    activation: Option<Function>,
    /// Given by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some((folder, backend)) = arguments.folder.as_ref().zip(arguments.backend) {
        return time_files(folder, arguments.activation, backend);
    }
    let adapter = Adapter::all().into_iter().next();
    println!("cpu: {}\ngpu: {}\n", Engine::describe_cpu(), adapter.as_ref().map_or("none".into(), Adapter::to_string));
    let wanted = |&backend: &Backend| {
        arguments.backend.is_none_or(|only| only == backend) && (backend != Backend::Gpu || adapter.is_some())
    };
    let backends = [Backend::Cpu, Backend::Gpu, Backend::Reference].into_iter().filter(wanted);
    let engines = backends.map(|backend| Ok((backend, Engine::new(backend)?))).collect::<Result<Vec<_>>>()?;

    println!("workload    backend     points   matrix ms  on device ms  gradients ms   survey ms  error of K");
    for (name, sizes, activation, count) in WORKLOADS {
        if arguments.filter.as_ref().is_some_and(|filter| !name.contains(filter)) {
            continue;
        }
        let (network, count) = (Network::mlp(sizes, activation, Init::FanIn, 0)?, arguments.points.unwrap_or(count));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let points = Array2::<f32>::from_shape_simple_fn((count, sizes[0]), || rng.random());
        let few = (REFERENCE_WORK / (network.parameters().len() * network.outputs())).isqrt().min(count);
        for (backend, engine) in &engines {
            let software = *backend == Backend::Gpu && adapter.as_ref().is_some_and(|adapter| !adapter.is_hardware());
            let used = if *backend == Backend::Reference {
                few
            } else {
                count.min(if software { SOFTWARE_POINTS } else { count })
            };
            let [matrix, device, gradients, survey] =
                time(engine, &network, points.slice(s![..used, ..])).map(|seconds| seconds * 1e3);
            let error = error(engine, &network, points.slice(s![..few.min(512), ..]))?;
            let backend = if software { "software".into() } else { backend.to_string() };
            println!(
                "{name:<11} {backend:<10} {used:>7} {matrix:>11.2} {device:>13.2} {gradients:>13.2} {survey:>11.2} {error:>11.1e}"
            );
        }
    }
    Ok(())
}

/// The seconds for the matrix; for it with no read-back; for the gradients alone; and for a survey.
fn time(engine: &Engine, network: &Network, points: ArrayView2<f32>) -> [f64; 4] {
    let map = || engine.map(network, points, &MapOptions::default()).expect("the workload is valid");
    [
        best_seconds(|| map().matrix(Measure::Interference).expect("the matrix fits")),
        best_seconds(|| map().rehearse(Measure::Interference).expect("the device works")),
        best_seconds(map),
        best_seconds(|| map().survey_with_picture(Measure::Interference, 1024).expect("the device works")),
    ]
}

/// The greatest difference from the reference's kernel, relative to √(K′K″).
fn error(engine: &Engine, network: &Network, points: ArrayView2<f32>) -> Result<f64> {
    let kernel = |engine: &Engine| {
        engine.map(network, points, &MapOptions::default())?.matrix(Measure::Kernel).map(Matrix::into_f64)
    };
    let (found, exact) = (kernel(engine)?, kernel(&Engine::new(Backend::Reference)?)?);
    let errors =
        exact.indexed_iter().map(|((i, j), k)| (found[[i, j]] - k).abs() / (exact[[i, i]] * exact[[j, j]]).sqrt());
    Ok(errors.max_by(f64::total_cmp).unwrap_or(f64::NAN))
}

fn time_files(folder: &Path, activation: Option<Function>, backend: Backend) -> Result<()> {
    let network = Model::load(folder.join("model"), &LoadOptions { activation, part: None })?.network;
    let points = Table::read(&folder.join("points.npy"), &TableOptions::default())?.values.mapv(|x| x as f32);
    let engine = Engine::new(backend)?;
    let rows = engine.interference(&network, &points)?.slice(s![..;61, ..]).to_owned();
    write_file(&folder.join("rows.npy"), |out| write_npy(out, &Matrix::F32(rows)))?;
    let [matrix, on_device, ..] = time(&engine, &network, points.view());
    let ran = engine.map(&network, &points, &MapOptions::default())?.ran().to_string();
    println!("{}", serde_json::json!({ "matrix": matrix, "on_device": on_device, "ran": ran }));
    Ok(())
}

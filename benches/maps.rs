//! Times the jobs that a user can ask of a map, from weights and points in memory to the result in memory.
//!
//! `cargo bench --bench maps` compares the backends, as `gradgram benchmark` does. peers.py and gpu.py
//! run it on files of its own.

#[path = "../src/cli/experiments/timing.rs"]
mod timing;

use std::path::{Path, PathBuf};

use clap::Parser;
use gradgram::formats::{LoadOptions, Model, Table, TableOptions, write_npy};
use gradgram::ndarray::{Array2, s};
use gradgram::{Backend, Engine, Function, MapOptions, Matrix, Measure, Result};

use self::timing::best_seconds;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value = "auto")]
    backend: Backend,
    /// Times the file `model` on points.npy and any against.npy in this folder, writes JOB.npy there, and prints JSON
    #[arg(long)]
    folder: Option<PathBuf>,
    #[arg(long)]
    activation: Option<Function>,
    #[arg(long, default_value = "interference")]
    measure: Measure,
    #[arg(long, value_delimiter = ',', default_value = "matrix")]
    jobs: Vec<Job>,
    /// Given by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Job {
    /// The summary and a picture of 1,024 × 1,024 pixels. The picture is written
    Survey,
    /// Each point's ten largest values, which are written
    Top,
    /// The N × N array. Every 61st row is written
    Matrix,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match &arguments.folder {
        Some(folder) => time_files(folder, &arguments),
        None => {
            let words = ["gradgram", "benchmark", "--backend", &arguments.backend.to_string()].map(Into::into);
            std::process::exit(gradgram::cli::execute(words.into_iter()).into())
        }
    }
}

fn time_files(folder: &Path, &Arguments { backend, activation, measure, ref jobs, .. }: &Arguments) -> Result<()> {
    let network = Model::load(folder.join("model"), &LoadOptions { activation, ..LoadOptions::default() })?.network;
    let read =
        |name| Table::read(&folder.join(name), &TableOptions::default()).map(|table| table.values.mapv(|x| x as f32));
    let (points, against) =
        (read("points.npy")?, folder.join("against.npy").exists().then(|| read("against.npy")).transpose()?);
    let (engine, options) =
        (Engine::new(backend)?, MapOptions { against: against.as_ref().map(Into::into), ..Default::default() });
    let map = || engine.map(&network, &points, &options);
    let mut report = serde_json::json!({ "ran": map()?.ran().to_string() });
    for job in jobs {
        let (survey, top, matrix) =
            (|| map()?.survey_with_picture(measure, 1024), || map()?.top(measure, 10), || map()?.matrix(measure));
        let (sample, seconds) = match job {
            Job::Survey => (survey()?.picture.expect("it was asked for"), best_seconds(survey)?),
            Job::Top => {
                let found = top()?;
                (
                    Array2::from_shape_fn((found.len(), 10), |(point, place)| found[point][place].value),
                    best_seconds(top)?,
                )
            }
            Job::Matrix => (matrix()?.into_f32().slice(s![..;61, ..]).mapv(f64::from), best_seconds(matrix)?),
        };
        let name = format!("{job:?}").to_lowercase();
        write_npy(&mut std::fs::File::create(folder.join(format!("{name}.npy")))?, &Matrix::F64(sample))?;
        report[name] = seconds.into();
    }
    println!("{report}");
    Ok(())
}

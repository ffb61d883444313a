//! Times the interference matrix, from weights and points in memory to the N × N array in memory.
//!
//! `cargo bench --bench maps` compares the backends, as `gradgram benchmark` does. peers.py runs it
//! on files of its own.

#[path = "../src/cli/experiments/timing.rs"]
mod timing;

use std::path::{Path, PathBuf};

use clap::Parser;
use gradgram::formats::{LoadOptions, Model, Table, TableOptions, write_npy};
use gradgram::ndarray::s;
use gradgram::{Backend, Engine, Function, MapOptions, Matrix, Measure, Result};

use self::timing::best_seconds;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value = "auto")]
    backend: Backend,
    /// Times the file `model` on points.npy and any against.npy in this folder, writes rows.npy there, and prints JSON
    #[arg(long)]
    folder: Option<PathBuf>,
    #[arg(long)]
    activation: Option<Function>,
    #[arg(long, default_value = "interference")]
    measure: Measure,
    /// Given by cargo
    #[arg(long, hide = true)]
    bench: bool,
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

fn time_files(folder: &Path, &Arguments { backend, activation, measure, .. }: &Arguments) -> Result<()> {
    let network = Model::load(folder.join("model"), &LoadOptions { activation, ..LoadOptions::default() })?.network;
    let read =
        |name| Table::read(&folder.join(name), &TableOptions::default()).map(|table| table.values.mapv(|x| x as f32));
    let (points, against) =
        (read("points.npy")?, folder.join("against.npy").exists().then(|| read("against.npy")).transpose()?);
    let (engine, options) =
        (Engine::new(backend)?, MapOptions { against: against.as_ref().map(Into::into), ..Default::default() });
    let map = || engine.map(&network, &points, &options);
    let rows = map()?.matrix(measure)?.into_f32().slice(s![..;61, ..]).to_owned();
    write_npy(&mut std::fs::File::create(folder.join("rows.npy"))?, &Matrix::F32(rows))?;
    let report = serde_json::json!({
        "matrix": best_seconds(|| map()?.matrix(measure))?,
        "ran": map()?.ran().to_string(),
    });
    println!("{report}");
    Ok(())
}

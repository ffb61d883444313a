//! Times the interference matrix, from weights and points in memory to the N × N array in memory.
//!
//! `cargo bench --bench maps` compares the backends, as `gradgram benchmark` does. peers.py runs it
//! on files of its own.

use std::path::{Path, PathBuf};

use clap::Parser;
use gradgram::experiments::speed::{Comparison, best_seconds};
use gradgram::formats::{LoadOptions, Model, Table, TableOptions, write_file, write_npy};
use gradgram::ndarray::s;
use gradgram::{Backend, Engine, Function, MapOptions, Matrix, Measure, Result};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    comparison: Comparison,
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
        None => arguments.comparison.run(arguments.backend, &mut std::io::stdout()),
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
    write_file(&folder.join("rows.npy"), |out| write_npy(out, &Matrix::F32(rows)))?;
    let report = serde_json::json!({
        "matrix": best_seconds(|| map()?.matrix(measure))?,
        "on_device": if backend == Backend::Gpu { Some(best_seconds(|| map()?.rehearse(measure))?) } else { None },
        "ran": map()?.ran().to_string(),
    });
    println!("{report}");
    Ok(())
}

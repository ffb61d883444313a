//! `gradgram predict`.

use std::fmt::Debug;
use std::io::Write;
use std::path::PathBuf;

use ndarray::Array2;

use super::common::Common;
use super::options::arguments::{ModelArgs, TableArgs};
use super::output::report::{refuse, say, write_output_names, write_outputs};
use crate::formats::{write_file, write_npy};
use crate::{Matrix, Result};

/// Writes a model's outputs for some points
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gradgram predict --model net.safetensors --activation relu --points x.csv --out y.csv"
)]
pub struct Predict {
    /// One point to a row: .npy, IDX or delimited text, each perhaps gzipped. For a network of several inputs, there may be
    /// a file for each
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    points: Vec<PathBuf>,
    /// A .npy or a .csv file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    table: TableArgs,
}

impl Predict {
    pub fn run(self, common: Common) -> Result<()> {
        let write: fn(&mut dyn Write, &Matrix) -> Result<()> =
            match self.out.extension().map(|end| end.to_ascii_lowercase()) {
                Some(end) if end == "npy" => write_npy,
                Some(end) if end == "csv" => |out, matrix| match matrix {
                    Matrix::F32(values) => write_csv(out, values),
                    Matrix::F64(values) => write_csv(out, values),
                },
                _ => refuse!("--out is {}; its name must end in .npy or .csv", self.out.display()),
            };
        common.inputs.protect(&self.out)?;
        let (engine, model) = (common.engine, self.model.load()?);
        let points = self.table.read(&self.points, &self.model.model, &model, None)?.values;
        let network = model.network;
        let (outputs, ran) = engine.predict(&network, &points)?;
        write_file(&self.out, |out| write(out, &outputs))?;
        Ok(say!("wrote {} ({} × {}; ran on {ran})", self.out.display(), points.nrows(), network.outputs())?)
    }
}

fn write_csv(out: &mut dyn Write, values: &Array2<impl Debug>) -> Result<()> {
    write_output_names(out, values.ncols())?;
    values.rows().into_iter().try_for_each(|row| write_outputs(out, row))
}

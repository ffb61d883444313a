//! `gradgram export`.

use std::path::PathBuf;

use super::common::Common;
use super::options::arguments::ModelArgs;
use super::output::report::{notes, refuse, say};
use crate::Result;
use crate::formats::export::{is_onnx, save_onnx};

/// Writes any of our networks as an ONNX file, in the user's units
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram export --model learned/model.safetensors --out model.onnx
  gradgram export --model policy.pth --activation relu --out policy.onnx")]
pub struct Export {
    /// The .onnx file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    model: ModelArgs,
}

impl Export {
    pub fn run(self, common: Common) -> Result<()> {
        common.inputs.protect(&self.out)?;
        if !is_onnx(&self.out) {
            refuse!("--out is {}; its name must end in .onnx", self.out.display());
        }
        let model = self.model.load()?;
        notes(&self.out, &save_onnx(&model, &self.out)?);
        let (inputs, outputs) = (model.network.inputs(), model.network.outputs());
        say!("wrote {} (input [batch, {inputs}], output [batch, {outputs}])", self.out.display())?;
        if model.classes.is_some() {
            say!("it gives the classes' scores; it fills in no missing value, and rejects no row")?;
        }
        Ok(())
    }
}

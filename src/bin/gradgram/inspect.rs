//! `gradgram inspect`.

use gradgram::{Result, Tensor};

use crate::arguments::ModelArgs;
use crate::report::say;

/// Lists a model's layers, shapes and parameter counts
#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    model: ModelArgs,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let network = self.model.load()?.network;
        say!("{:<16} {:>7} {:>11}  tensors", "layer", "width", "parameters")?;
        for layer in network.layers() {
            let count: usize = layer.tensors.iter().map(|tensor| tensor.range.len()).sum();
            let tensors: Vec<_> =
                layer.tensors.iter().map(|Tensor { name, shape, .. }| format!("{name} {shape:?}")).collect();
            let count = if count > 0 { count.to_string() } else { String::new() };
            say!(
                "{}",
                format!("{:<16} {:>7} {count:>11}  {}", layer.kind, layer.width, tensors.join(", ")).trim_end()
            )?;
        }
        Ok(say!(
            "\ninputs {}, outputs {}, parameters {}",
            network.inputs(),
            network.outputs(),
            network.parameters().len()
        )?)
    }
}

//! `gradgram inspect`.

use super::options::arguments::ModelArgs;
use super::output::report::{say, with_flags};
use crate::formats::{Model, StepSizes};
use crate::{Error, Result, Tensor};

/// Lists a model's layers, shapes, parameter counts and parts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gradgram inspect --model dqn.zip")]
pub struct Inspect {
    #[command(flatten)]
    model: ModelArgs,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let parts = match self.model.load() {
            Ok(model) => return describe(&model),
            Err(Error::File { source, path }) => match *source {
                Error::SeveralParts(parts) => parts,
                other => return Err(other.in_file(path)),
            },
            Err(other) => return Err(other),
        };
        for part in &parts {
            say!("part {part}\n")?;
            match self.model.weights.load_part(&self.model.model, Some(part.clone())) {
                Ok(model) => describe(&Model::from(model.network))?,
                Err(error) => say!("{error}")?,
            }
            say!("")?;
        }
        Ok(say!("parts {}; --part chooses one", parts.join(", "))?)
    }
}

fn describe(model: &Model) -> Result<()> {
    let network = &model.network;
    say!("{:<16} {:>7} {:>11}  tensors", "layer", "width", "parameters")?;
    for layer in network.layers() {
        let count: usize = layer.tensors.iter().map(|tensor| tensor.range.len()).sum();
        let tensors: Vec<_> =
            layer.tensors.iter().map(|Tensor { name, shape, .. }| format!("{name} {shape:?}")).collect();
        let count = if count > 0 { count.to_string() } else { String::new() };
        say!("{}", format!("{:<16} {:>7} {count:>11}  {}", layer.kind, layer.width, tensors.join(", ")).trim_end())?;
    }

    say!("\ninputs {}, outputs {}, parameters {}", network.inputs(), network.outputs(), network.parameters().len())?;
    if model.straightens_images {
        say!("its first layers centre each image, and shear it upright")?;
    }
    if model.parts.len() > 1 {
        say!("parts {}", model.parts.join(", "))?;
    }
    if let Some(bounds) = &model.bounds {
        let bounds: Vec<_> = bounds.iter().map(|range| format!("{}:{}", range.start, range.end)).collect();
        say!("bounds {}", bounds.join(" "))?;
    }
    if let Some(step) = model.training_step {
        say!("training step {step}")?;
    }
    if let Ok(StepSizes { note, frozen, .. }) = &model.step_sizes {
        say!("{note}; {frozen} parameters never had a gradient")?;
    }
    if model.optimizers.len() > 1 {
        say!("optimizers {}", Vec::from_iter(model.optimizers.keys().map(String::as_str)).join(", "))?;
    }
    if let Some(reason) = network.altered() {
        say!("only predicts: {}", with_flags(reason))?;
    }
    Ok(())
}

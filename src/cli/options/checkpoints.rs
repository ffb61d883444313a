//! One model, or several from one run in the order in which they were saved.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::WeightsArgs;
use crate::Result;
use crate::cli::output::report::{note, refuse};
use crate::formats::Model;

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct CheckpointArgs {
    /// An ONNX, PyTorch, Stable-Baselines3, .npz or safetensors file; or several checkpoints of one run
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    model: Vec<PathBuf>,
    #[command(flatten)]
    weights: WeightsArgs,
}

pub struct Checkpoint {
    pub path: PathBuf,
    pub model: Model,
    pub step: u64,
}

impl Checkpoint {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }
}

impl CheckpointArgs {
    pub fn are_several(&self) -> bool {
        self.model.len() > 1
    }

    /// At least one, in order of training.
    pub fn load(&self) -> Result<Vec<Checkpoint>> {
        let models = self.model.iter().map(|path| self.weights.load(path)).collect::<Result<Vec<_>>>()?;
        let shape = |model: &Model| (model.network.inputs(), model.network.outputs());
        if let Some(odd) = models.iter().position(|model| shape(model) != shape(&models[0])) {
            refuse!("{} and {} differ in their inputs or outputs", self.model[0].display(), self.model[odd].display());
        }
        let distinct = |steps: &Vec<u64>| steps.iter().enumerate().all(|(index, step)| !steps[..index].contains(step));
        let recorded = models.iter().map(|model| model.training_step).collect::<Option<_>>().filter(distinct);
        let named = self.model.iter().map(|path| last_number(path)).collect::<Option<_>>().filter(distinct);
        let (steps, source) = match (recorded, named) {
            (Some(steps), _) => (steps, "those that the files record"),
            (_, Some(steps)) => (steps, "the last numbers in the files' names"),
            _ => ((0..models.len() as u64).collect(), "the files' places on the command line"),
        };
        if models.len() > 1 {
            note(format_args!("the training steps are {source}"));
        }
        let checkpoint =
            |((path, model), step): ((&PathBuf, Model), u64)| Checkpoint { path: path.clone(), model, step };
        let mut checkpoints: Vec<_> = self.model.iter().zip(models).zip(steps).map(checkpoint).collect();
        checkpoints.sort_by_key(|checkpoint| checkpoint.step);
        Ok(checkpoints)
    }
}

fn last_number(path: &Path) -> Option<u64> {
    let name = path.with_extension("").display().to_string();
    name.rsplit(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

/// The last checkpoint's summary and, if there are several, each one's under `checkpoints`.
pub fn summary(checkpoints: &[Checkpoint], reports: &[impl Serialize]) -> Value {
    let mut summary = json!(reports.last());
    if reports.len() > 1 {
        let entry = |(checkpoint, report): (&Checkpoint, _)| {
            let mut entry = json!(report);
            (entry["model"], entry["step"]) = (checkpoint.path.display().to_string().into(), checkpoint.step.into());
            entry
        };
        summary["checkpoints"] = checkpoints.iter().zip(reports).map(entry).collect();
    }
    summary
}

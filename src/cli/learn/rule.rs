//! From the options to a learner: a new one, one for a trained network, or a saved one.

use std::ops::Range;
use std::path::Path;

use ndarray::Array2;

use super::arguments::{Columns, Learn, RuleArgs};
use crate::cli::options::arguments::{TableArgs, check_width};
use crate::cli::output::report::{note, refuse};
use crate::formats::Model;
use crate::{Function, Init, LearnOptions, Learner, Network, Result};

impl Learn {
    pub(super) fn learner(
        &self,
        model: Option<Model>,
        Columns { inputs, targets }: &Columns,
        known: Option<&[String]>,
        seed: u64,
    ) -> Result<Learner> {
        let (rule, usual) = (&self.rule, LearnOptions::default());
        let is_finite = |bounds: &Vec<Range<f64>>| bounds.iter().all(|range| (range.end - range.start).is_normal());
        let options = LearnOptions {
            method: rule.method.unwrap_or(usual.method),
            ranges: match &rule.range[..] {
                [] => model.as_ref().and_then(|model| model.bounds.clone()).filter(is_finite).unwrap_or_default(),
                [only] => vec![only.clone(); inputs.len()],
                each => each.to_vec(),
            },
            protect: rule.protect.as_ref().map(|path| self.protected(path, inputs.len(), known)).transpose()?,
            rate: rule.rate,
            nu: rule.nu.unwrap_or(usual.nu),
            pairs: rule.pairs.unwrap_or(usual.pairs),
            seed,
            anchors: rule.anchors.unwrap_or(usual.anchors),
            memory: rule.memory.unwrap_or(usual.memory),
        };
        let Some((model, path)) = model.zip(self.model.as_ref()) else {
            if self.weights.output_activation.is_some() {
                refuse!("a new network's output is linear; --output-activation describes the file of --model");
            }
            let sizes = match &self.hidden[..] {
                [] => Learner::sizes(inputs.len(), targets.len()).to_vec(),
                hidden => [&[inputs.len()], hidden, &[targets.len()]].concat(),
            };
            return Learner::new(
                Network::mlp(&sizes, self.weights.activation.unwrap_or(Function::Tanh), Init::FanIn, seed)?,
                &options,
            );
        };
        check_width(&self.data, inputs.len(), path, model.network.inputs())?;
        if targets.len() != model.network.outputs() {
            refuse!(
                "there are {} targets, but {} has {} outputs",
                targets.len(),
                path.display(),
                model.network.outputs()
            );
        }
        match model.learner().transpose().map_err(|error| error.in_file(path))? {
            Some(saved) if rule.method.is_none_or(|method| method == saved.method()) => {
                if *rule != (RuleArgs { method: rule.method, ..RuleArgs::default() }) {
                    note("the saved learner goes on with its own settings, not those given here");
                }
                Ok(saved)
            }
            _ => Learner::from_trained(model.network, &options),
        }
    }

    /// The file may hold the inputs alone, or the same columns as the data.
    fn protected(&self, path: &Path, inputs: usize, known: Option<&[String]>) -> Result<Array2<f64>> {
        let table = self.table.open(path)?;
        let columns = if table.choose(&[], &[])?.len() == inputs {
            TableArgs { inputs: Vec::new(), ignore: Vec::new(), ..self.table }.columns(&table, known, &[])?
        } else {
            self.table.columns(&table, known, &self.target)?
        };
        check_width(path, columns.len(), "the network".as_ref(), inputs)?;
        Ok(table.numbers(&columns)?.values / self.table.divide_by)
    }
}

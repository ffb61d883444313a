//! From the options to a learner: a new one, one for a trained network, or a saved one.

use std::ops::Range;
use std::path::{Path, PathBuf};

use gradgram::formats::Model;
use gradgram::ndarray::Array2;
use gradgram::{Function, Init, LearnOptions, Learner, Method, Network, Result};

use super::{Columns, Learn};
use crate::arguments::{TableArgs, check_width, finite, positive, range, refuse};
use crate::report::note;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Rule")]
pub struct RuleArgs {
    /// [default: least-interference, or the saved learner's]
    #[arg(long)]
    method: Option<Method>,
    /// The inputs' bounds, if they are known: once for all, or once for each
    #[arg(long, value_name = "LO:HI", value_parser = range, allow_hyphen_values = true, value_delimiter = ',')]
    range: Vec<Range<f64>>,
    /// Points where locality matters: the localizing rule's pairs, or permanent anchors
    #[arg(long, value_name = "FILE")]
    protect: Option<PathBuf>,
    /// The localizing rule's weight on the error; interference gets the rest [default: 0.97]
    #[arg(long, value_name = "V", value_parser = finite)]
    nu: Option<f64>,
    /// The pairs that the localizing rule draws at each step [default: 1]
    #[arg(long, value_name = "N")]
    pairs: Option<usize>,
    /// The rate of backprop and the localizing rule [default: ½ / the greatest |g|² so far]
    #[arg(long, value_name = "A", value_parser = positive)]
    rate: Option<f64>,
    /// The earlier inputs that least interference keeps [default: 64]
    #[arg(long, value_name = "N")]
    anchors: Option<usize>,
    /// The most rows that one anchor stands for; fewer follow a changing function sooner [default: 200]
    #[arg(long, value_name = "N")]
    memory: Option<u32>,
}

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
            let sizes = [&[inputs.len()], &self.hidden[..], &[targets.len()]].concat();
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

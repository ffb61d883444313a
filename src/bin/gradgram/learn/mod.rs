//! `gradgram learn`.

mod history;
mod session;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use gradgram::formats::{Column, Model, Row, Staged, Table};
use gradgram::ndarray::Array2;
use gradgram::{Engine, Error, Function, Init, LearnOptions, Learner, Method, Network, Result};

use self::history::{History, Sample};
use self::session::Session;
use crate::Common;
use crate::arguments::{TableArgs, WeightsArgs, check_width, finite, positive, range, refuse};
use crate::report::{grouped, note, notes, progress};

/// Learns from a stream of rows, in order and once, without forgetting the earlier ones
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gradgram learn --data log.csv --target torque --out learned
  sensor | gradgram learn --data - --target last --model learned/model.safetensors --predictions - --out learned")]
pub struct Learn {
    /// The rows: .npy, IDX or delimited text, or - for standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The columns to learn: names, numbers counted from 0, or `last`
    #[arg(long, value_name = "COLUMN", required = true, value_delimiter = ',', num_args = 1..)]
    target: Vec<Column>,
    /// The folder for model.safetensors, summary.json and the pictures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A new network's hidden layers; its activation is tanh unless another is given
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "16,16", conflicts_with = "model")]
    hidden: Vec<usize>,
    /// A network to go on from. One that `learn` saved goes on as if it had never stopped
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    weights: WeightsArgs,
    /// Rows with the same columns, on which the error is measured
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Writes each row's prediction, made before the row is learned; - for standard output
    #[arg(long, value_name = "FILE|-")]
    predictions: Option<PathBuf>,
    /// Also saves the model after every N rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    save_every: Option<u64>,
    #[command(flatten)]
    rule: RuleArgs,
    #[command(flatten)]
    table: TableArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Rule")]
struct RuleArgs {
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

/// The session, where the handler of Ctrl-C can reach it while this thread waits for a row.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn session() -> MutexGuard<'static, Option<Session>> {
    SESSION.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Saves and exits. Whichever thread comes first does it, and the other waits at the lock.
fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
    let mut guard = session();
    if let Some(Err(error)) = guard.take().map(|session| session.finish("interrupted")) {
        _ = writeln!(std::io::stderr(), "error: {error}");
    }
    std::process::exit(130);
}

/// A table's inputs and targets.
struct Columns([Vec<usize>; 2]);

impl Learn {
    pub fn run(self, common: Common) -> Result<()> {
        let (engine, seed) = (Engine::new(common.backend)?, common.seed.unwrap_or(0));
        let model = self.model.as_ref().map(|path| self.weights.load(path)).transpose()?;
        let known = model.as_ref().and_then(|model| model.input_names.clone());
        let (mut table, columns) = self.open(&self.data, known.as_deref())?;
        let input_names = known.or_else(|| table.headers(&columns.0[0]));
        let learner = self.learner(model, &columns, input_names.as_deref(), seed)?;
        let test = self.test.as_ref().map(|path| self.test_rows(path, &columns, input_names.as_deref())).transpose()?;

        // A folder that cannot be written is found out before the stream is spent.
        Staged::default().create(&self.out.join("summary.json"))?;
        let (mut files, live) = (Staged::default(), self.predictions.as_deref() == Some(Path::new("-")));
        let mut predictions: Option<Box<dyn Write + Send>> = match &self.predictions {
            Some(_) if live => Some(Box::new(std::io::stdout())),
            Some(path) => Some(Box::new(files.create(path)?)),
            None => None,
        };
        if let Some(out) = &mut predictions {
            writeln!(
                out,
                "{}",
                (0..columns.0[1].len()).map(|output| format!("output_{output}")).collect::<Vec<_>>().join(",")
            )?;
        }
        let (history, folder, save_every, began) =
            (History::new(test, seed), self.out.clone(), self.save_every, Instant::now());
        *session() = Some(Session {
            learner,
            history,
            engine,
            input_names,
            folder,
            save_every,
            files,
            predictions,
            live,
            predicted: Vec::new(),
            began,
        });
        ctrlc::set_handler(interrupt).map_err(std::io::Error::other)?;

        let streamed = self.stream(&mut table, &columns);
        let mut guard = session();
        let Some(session) = guard.take() else { return streamed };
        let rows = session.history.rows;
        session.finish(if streamed.is_ok() { "end of data" } else { "error" })?;
        match streamed {
            Ok(()) if rows == 0 => refuse!("{} has no rows", self.data.display()),
            Err(error) if rows > 0 && !matches!(error, Error::Io(_)) => {
                refuse!("{error}; what was learned from the {} rows before it is saved", grouped(rows))
            }
            other => other,
        }
    }

    fn stream(&self, table: &mut Table, columns: &Columns) -> Result<()> {
        let (bar, mut sample) = (progress(table.progress().map(|_| 1000)), Sample::default());
        for count in 0_u64.. {
            if INTERRUPTED.load(Ordering::Relaxed) {
                bar.finish_and_clear();
                interrupt();
            }
            if count % 256 == 0 && !bar.is_hidden() {
                bar.set_position((table.progress().unwrap_or(0.0) * 1000.0) as u64);
                bar.set_message(format!("{} rows", grouped(count)));
            }
            let Some(row) = table.next_row()? else { break };
            self.read(row, columns, &mut sample)?;
            if let Some(session) = session().as_mut() {
                session
                    .learn(&sample)
                    .map_err(|error| Error::Invalid(format!("{}: {error}", row.place())).in_file(&self.data))?;
                session.report_row()?;
            }
        }
        Ok(())
    }

    fn open(&self, path: &Path, known: Option<&[String]>) -> Result<(Table, Columns)> {
        let table = Table::open(path, self.table.header)?;
        let columns = [self.table.columns(&table, known, &self.target)?, table.choose(&self.target, &[])?];
        notes(path, &table.notes(&columns[0]));
        Ok((table, Columns(columns)))
    }

    fn read(&self, row: Row, Columns([inputs, targets]): &Columns, (x, y): &mut Sample) -> Result<()> {
        x.clear();
        y.clear();
        row.append(inputs, x)?;
        x.iter_mut().for_each(|x| *x /= self.table.divide_by);
        row.append(targets, y)
    }

    fn test_rows(&self, path: &Path, data: &Columns, known: Option<&[String]>) -> Result<Vec<Sample>> {
        let ((mut table, columns), mut rows) = (self.open(path, known)?, Vec::new());
        check_width(path, columns.0[0].len(), "the network".as_ref(), data.0[0].len())?;
        while let Some(row) = table.next_row()? {
            let mut sample = Sample::default();
            self.read(row, &columns, &mut sample)?;
            rows.push(sample);
        }
        Ok(rows)
    }

    fn learner(
        &self,
        model: Option<Model>,
        Columns([inputs, targets]): &Columns,
        known: Option<&[String]>,
        seed: u64,
    ) -> Result<Learner> {
        let (rule, usual) = (&self.rule, LearnOptions::default());
        let options = LearnOptions {
            method: rule.method.unwrap_or(usual.method),
            ranges: if rule.range.len() == 1 { vec![rule.range[0].clone(); inputs.len()] } else { rule.range.clone() },
            protect: rule.protect.as_ref().map(|path| self.protected(path, inputs.len(), known)).transpose()?,
            rate: rule.rate,
            nu: rule.nu.unwrap_or(usual.nu),
            pairs: rule.pairs.unwrap_or(usual.pairs),
            seed,
            anchors: rule.anchors.unwrap_or(usual.anchors),
            memory: rule.memory.unwrap_or(usual.memory),
        };
        let Some((model, path)) = model.zip(self.model.as_ref()) else {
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
        let table = Table::open(path, self.table.header)?;
        let columns = match table.choose(&[], &[])?.len() == inputs {
            true if table.names().is_none() => table.choose(&[], &[])?,
            true => self.table.columns(&table, known, &[]).or_else(|_| table.choose(&[], &[]))?,
            false => self.table.columns(&table, known, &self.target)?,
        };
        check_width(path, columns.len(), "the network".as_ref(), inputs)?;
        Ok(table.numbers(&columns)?.values / self.table.divide_by)
    }
}

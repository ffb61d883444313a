//! `gradgram learn`.

mod history;
mod interrupt;
mod rule;
mod session;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use gradgram::formats::{Column, Row, Staged, Table};
use gradgram::{Error, Result};

use self::history::{History, Sample};
use self::interrupt::{interrupt, interrupted, session};
use self::rule::RuleArgs;
use self::session::Session;
use crate::Common;
use crate::arguments::{TableArgs, WeightsArgs, check_width, refuse};
use crate::report::{grouped, notes, progress, write_output_names};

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

/// A table's inputs and targets.
struct Columns([Vec<usize>; 2]);

impl Learn {
    pub fn run(self, common: Common) -> Result<()> {
        let (engine, seed) = (common.engine, common.seed.unwrap_or(0));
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
            write_output_names(out, columns.0[1].len())?;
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
            if interrupted() {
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
}

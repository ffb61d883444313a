//! `gradgram learn`.

mod arguments;
mod history;
mod interrupt;
mod rule;
mod session;
mod shares;

use std::io::{LineWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use self::arguments::Learn;
use self::arguments::{Columns, Names};
use self::history::{History, Sample, has_targets};
use self::interrupt::{interrupt, interrupted, session};
use self::session::{Ending, MAP, MODEL, PICTURE, Session};
use super::common::Common;
use super::options::arguments::check_width;
use super::output::folder::Folder;
use super::output::inputs::{Inputs, resolved};
use super::output::report::{grouped, notes, output_names, progress, refuse};
use crate::formats::{Column, Row, Table};
use crate::{Error, Method, Result};

impl Learn {
    pub fn run(self, common: Common) -> Result<()> {
        let (engine, seed, mut folder) = (common.engine, common.seed.unwrap_or(0), self.folder(&common.inputs)?);
        let model = self.model.as_ref().map(|path| self.weights.load(path)).transpose()?;
        let known = model
            .as_ref()
            .map(|model| Names { inputs: model.input_names.clone(), targets: model.output_names.clone() });
        let known = known.unwrap_or_default();
        let (mut table, columns) = self.open(&self.data, &known, false)?;
        let names = Names {
            inputs: known.inputs.or_else(|| table.headers(&columns.inputs)),
            targets: table.headers(&columns.targets).or(known.targets),
        };
        let learner = self.learner(model, &columns, names.inputs.as_deref(), seed)?;
        if self.spread && learner.method() != Method::LeastInterference {
            refuse!("only least interference gives a spread; leave out --spread, or give that --method");
        }
        let test = self.test.as_ref().map(|path| self.test_rows(path, &columns, &names)).transpose()?;

        folder.probe()?;
        let on_stdout = self.predictions.as_deref() == Some(Path::new("-"));
        let mut predictions: Option<Box<dyn Write + Send>> = match &self.predictions {
            Some(_) if on_stdout => Some(Box::new(std::io::stdout())),
            // Whoever reads a pipe waits for each row.
            Some(path) if path.exists() && !path.is_file() => {
                Some(Box::new(LineWriter::new(folder.files.create(path)?.into_parts().0)))
            }
            Some(path) => Some(Box::new(folder.files.create(path)?)),
            None => None,
        };
        let mut header = output_names("output", columns.targets.len());
        if self.spread {
            header.extend(output_names("spread", columns.targets.len()));
        }
        if let Some(out) = &mut predictions {
            writeln!(out, "{}", header.join(","))?;
        }
        *session() = Some(Session {
            learner,
            has_model: self.model.is_some(),
            history: History::new(test, seed),
            engine,
            names,
            unfinished: unfinished_path(&folder, &common.inputs),
            folder,
            save_every: self.save_every,
            predictions,
            on_stdout,
            predicted: vec![0.0; header.len()],
            with_spread: self.spread,
            unlabelled: 0,
            skipped: 0,
            began: Instant::now(),
        });
        ctrlc::set_handler(interrupt).map_err(std::io::Error::other)?;

        let streamed = self.stream(&mut table, &columns);
        let mut guard = session();
        let Some(session) = guard.take() else { return streamed };
        let (rows, has_result) = (session.history.rows, session.has_result());
        session.finish(if streamed.is_ok() { Ending::Complete } else { Ending::Failed })?;
        match streamed {
            Ok(()) if !has_result => refuse!("{} has no rows to learn", self.data.display()),
            Err(error) if rows > 0 && !matches!(error, Error::Io(_)) => {
                refuse!("{error}; what was learned from the {} rows before it is saved", grouped(rows))
            }
            other => other,
        }
    }

    /// Only the model that the run goes on from may be overwritten, and only by the new one.
    fn folder(&self, inputs: &Inputs) -> Result<Folder> {
        let folder = Folder::new(&self.out, [PICTURE, MAP], inputs)?;
        inputs.without("model").protect(&folder.join(MODEL))?;
        if let Some(path) = &self.predictions {
            inputs.protect(path)?;
            if [MODEL, PICTURE, MAP, "summary.json"].iter().any(|name| resolved(&folder.join(name)) == resolved(path)) {
                refuse!("--predictions is {}, which is one of the run's other results", path.display());
            }
        }
        Ok(folder)
    }

    fn stream(&self, table: &mut Table, columns: &Columns) -> Result<()> {
        let (bar, mut sample) = (progress(table.progress().map(|_| 1000)), Sample::default());
        let numbers = [&columns.inputs[..], &columns.targets].concat();
        for count in 0_u64.. {
            if interrupted() {
                bar.finish_and_clear();
                interrupt();
            }
            if count % 256 == 0 && !bar.is_hidden() {
                bar.set_position((table.progress().unwrap_or(0.0) * 1000.0) as u64);
                bar.set_message(format!("{} rows", grouped(count)));
            }
            let Some(row) = table.next_row_or_fault(&numbers)? else { break };
            let row = row.and_then(|row| self.read(row, columns, &mut sample).map(|()| row));
            let mut guard = session();
            let Some(session) = guard.as_mut() else { break };
            match row {
                Ok(row) => {
                    let placed = |error| Error::Invalid(format!("{}: {error}", row.place())).in_file(&self.data);
                    session.learn(&sample).map_err(placed)?;
                    session.report_row(has_targets(&sample))?;
                }
                Err(fault) if self.skip_bad_rows => {
                    session.skip(&fault);
                    session.report_row(false)?;
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// Targets that are the `known` ones in another order are put in that. A file of test rows may
    /// have them anywhere.
    fn open(&self, path: &Path, known: &Names, is_test: bool) -> Result<(Table, Columns)> {
        let table = self.table.open(path)?;
        let by_name = known.targets.as_ref().and_then(|names| table.find_inputs(names).ok()?);
        let given = table.choose(&self.target, &[]);
        let is_reordering = |named: &Vec<usize>| {
            given.as_ref().is_ok_and(|given| given.len() == named.len() && given.iter().all(|own| named.contains(own)))
        };
        let (targets, others) = match by_name.filter(|named| is_test || is_reordering(named)) {
            Some(named) => (named, known.targets.iter().flatten().cloned().map(Column).collect()),
            None => (given?, self.target.clone()),
        };
        let inputs = self.table.columns(&table, known.inputs.as_deref(), &others)?;
        notes(path, &table.notes(&inputs));
        Ok((table, Columns { inputs, targets }))
    }

    fn read(&self, row: Row, Columns { inputs, targets }: &Columns, (x, y): &mut Sample) -> Result<()> {
        x.clear();
        y.clear();
        row.append(inputs, x)?;
        x.iter_mut().for_each(|x| *x /= self.table.divide_by);
        if targets.iter().all(|&column| row.is_missing(column)) {
            y.resize(targets.len(), f64::NAN);
            return Ok(());
        }
        row.append(targets, y)
    }

    fn test_rows(&self, path: &Path, data: &Columns, known: &Names) -> Result<Vec<Sample>> {
        let ((mut table, columns), mut rows) = (self.open(path, known, true)?, Vec::new());
        check_width(path, columns.inputs.len(), "the network".as_ref(), data.inputs.len())?;
        let numbers = [&columns.inputs[..], &columns.targets].concat();
        while let Some(row) = table.next_row(&numbers)? {
            let mut sample = Sample::default();
            self.read(row, &columns, &mut sample)?;
            rows.extend(Some(sample).filter(has_targets));
        }
        Ok(rows)
    }
}

/// Where a run keeps its model until the data end, if the folder has one that it does not go on from.
fn unfinished_path(folder: &Folder, inputs: &Inputs) -> Option<PathBuf> {
    let model = folder.join(MODEL);
    let is_another = model.exists() && inputs.readers(&model).next().is_none();
    let mut names = (1..).map(|number| folder.join(&format!("unfinished-{number}.safetensors")));
    is_another.then(|| names.find(|path| !path.exists())).flatten()
}

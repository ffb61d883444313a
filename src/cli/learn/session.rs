//! A learner at work on a stream, and what it leaves behind.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use ndarray::{Array2, Axis as Dimension};
use serde_json::json;

use super::arguments::Names;
use super::history::{Errors, History, Sample, has_targets};
use crate::cli::output::folder::Folder;
use crate::cli::output::pictures;
use crate::cli::output::report::{grouped, note, write_outputs};
use crate::formats::Model;
use crate::plot::{Figure, short};
use crate::{Engine, Error, Grid, Learner, MapOptions, Measure, Result};

pub const MODEL: &str = "model.safetensors";
pub const PICTURE: &str = "learning.png";
pub const MAP: &str = "interference.png";

/// Why there are no more rows.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum Ending {
    #[serde(rename = "end of data")]
    Complete,
    #[serde(rename = "error")]
    Failed,
    #[serde(rename = "interrupted")]
    Interrupted,
}

pub struct Session {
    pub learner: Learner,
    /// Whether the learner started from `--model`.
    pub has_model: bool,
    pub history: History,
    pub engine: Engine,
    pub names: Names,
    pub folder: Folder,
    /// Where the model goes until the data end, if the folder has another that must not be lost.
    pub unfinished: Option<PathBuf>,
    pub save_every: Option<u64>,
    pub predictions: Option<Box<dyn Write + Send>>,
    /// Whether the predictions go to standard output. The summary then goes to standard error.
    pub on_stdout: bool,
    /// The last row's predictions and then, `with_spread`, their spreads.
    pub predicted: Vec<f64>,
    pub with_spread: bool,
    /// The rows that had no target, and those that could not be read.
    pub unlabelled: u64,
    pub skipped: u64,
    pub began: Instant,
}

impl Session {
    /// Predicts a row, and learns it if it has targets.
    pub fn learn(&mut self, sample: &Sample) -> Result<()> {
        let (x, y) = sample;
        if self.with_spread {
            self.predicted[y.len()..].copy_from_slice(self.learner.predict_with_spread(x)?.1);
        }
        self.predicted[..y.len()].copy_from_slice(self.learner.update(x, y)?);
        if !has_targets(sample) {
            self.unlabelled += 1;
            return Ok(());
        }
        self.history.record(&mut self.learner, sample, &self.predicted[..y.len()])
    }

    /// Passes over a row that cannot be read. It still gets a line among the predictions, to keep them in step.
    pub fn skip(&mut self, fault: &Error) {
        if self.skipped == 0 {
            note(format_args!("{fault}; this and any other such rows are skipped"));
        }
        self.skipped += 1;
        self.predicted.fill(f64::NAN);
    }

    /// Writes what is due after a row, which may have been `learned`.
    pub fn report_row(&mut self, learned: bool) -> Result<()> {
        if let Some(out) = &mut self.predictions {
            write_outputs(out, &self.predicted)?;
        }
        if learned && self.save_every.is_some_and(|rows| self.history.rows.is_multiple_of(rows)) {
            self.model()?.save(self.unfinished.clone().unwrap_or_else(|| self.folder.join(MODEL)))?;
        }
        Ok(())
    }

    /// Whether a row was learned, or a given model predicted one.
    pub fn has_result(&self) -> bool {
        self.history.rows > 0 || (self.has_model && self.unlabelled > 0)
    }

    fn model(&self) -> Result<Model> {
        let mut model = Model::try_from(&self.learner)?;
        (model.input_names, model.output_names) = (self.names.inputs.clone(), self.names.targets.clone());
        Ok(model)
    }

    /// Saves what has been learned, if anything has.
    pub fn finish(mut self, ending: Ending) -> Result<()> {
        if !self.has_result() {
            return Ok(());
        }
        let (model, seconds) = (self.model()?, self.began.elapsed().as_secs_f64());
        if let Some(path) = self.unfinished.as_ref().filter(|_| ending != Ending::Complete) {
            model.save(path)?;
            let (path, earlier) = (path.display(), self.folder.join(MODEL));
            note(format_args!("this run did not finish, so {} is left as it was; wrote {path}", earlier.display()));
            return Ok(());
        }
        let [next, last, past, test] = self.history.errors(&mut self.learner)?;
        let method = json!(self.learner.method());
        let subtitle =
            format!("{}, {} rows", method.as_str().unwrap_or_default().replace('-', " "), grouped(self.history.rows));
        let summary = json!({
            "method": method,
            "rows": self.history.rows,
            "total_rows": self.learner.steps(),
            "rows_without_target": self.unlabelled,
            "skipped_rows": self.skipped,
            "ending": ending,
            "parameters": model.network.parameters().len(),
            "next_row_error": next.mean_absolute,
            "last_value_error": last.mean_absolute,
            "past_rows_error": past.mean_absolute,
            "test_error": test.mean_absolute,
            "share_of_variance": {
                "next_row": next.share_of_variance,
                "last_value": last.share_of_variance,
                "past_rows": past.share_of_variance,
                "test": test.share_of_variance,
            },
            "seconds": seconds,
        });
        self.folder.write(MODEL, |out| model.write(out))?;
        if self.history.rows > 0 {
            self.folder.write(PICTURE, |out| self.history.figure(subtitle.clone()).write(out))?;
            match self.own_map(&model, &subtitle) {
                Ok(figure) => self.folder.write(MAP, |out| figure.write(out))?,
                Err(error) => note(format_args!("the learner's own map was not drawn: {error}")),
            }
        }
        if let Some(mut out) = self.predictions.filter(|_| !self.on_stdout) {
            out.flush()?;
        }
        let paths = self.folder.commit("learn", &[PICTURE, MAP], summary)?;
        // This run wrote it, and has now written the whole model.
        if let Some(path) = self.unfinished.filter(|_| self.save_every.is_some_and(|rows| rows <= self.history.rows)) {
            _ = std::fs::remove_file(path);
        }

        let mut out: Box<dyn Write> =
            if self.on_stdout { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        writeln!(out, "{subtitle} in {} s", short(seconds))?;
        for (what, rows) in [("rows without a target", self.unlabelled), ("rows skipped", self.skipped)] {
            if rows > 0 {
                writeln!(out, "{what}: {}", grouped(rows))?;
            }
        }
        write_errors(&mut out, [next, last, past, test])?;
        Ok(paths.iter().try_for_each(|path| writeln!(out, "wrote {}", path.display()))?)
    }

    /// Where the learner's next step would be felt, over where the stream has been.
    fn own_map(&self, model: &Model, subtitle: &str) -> Result<Figure> {
        let past = &self.history.past;
        let points = Array2::from_shape_fn((past.len(), model.network.inputs()), |(row, input)| past[row].0[input]);
        let (points, axis) = if points.ncols() == 1 {
            let grid = Grid::line(
                points.fold(f64::MAX, |low, &x| low.min(x))..points.fold(f64::MIN, |high, &x| high.max(x)),
                256,
            );
            (grid.points()?, pictures::grid_axis(&grid, 0, self.names.inputs.as_deref()))
        } else {
            let order = self.engine.map(&model.network, &points, &MapOptions::default())?.similarity_order()?;
            (points.select(Dimension(0), &order), pictures::index_axis("from past rows, by similarity", past.len()))
        };
        let values = self.learner.interference(&self.engine, &points)?;
        let title = format!("localization {}", short(values.len() as f64 / values.pow2().sum()));
        let panel = pictures::pairs_panel(title, Measure::Interference, values, [axis.clone(), axis]);
        Ok(Figure {
            title: "Interference under the learner's own rule".into(),
            subtitle: subtitle.into(),
            rows: vec![vec![panel]],
            size: 768,
        })
    }
}

fn write_errors(out: &mut dyn Write, errors: [Errors; 4]) -> Result<()> {
    if errors.iter().any(|errors| errors.mean_absolute.is_some()) {
        writeln!(out, "{:<30}{:<15}squared, as a share of the variance", "error", "mean absolute")?;
    }
    let names = ["on each next row", "of repeating the last row", "on past rows, at the end", "on the test rows"];
    for (name, Errors { mean_absolute, share_of_variance }) in names.into_iter().zip(errors) {
        if let Some(error) = mean_absolute {
            writeln!(out, "  {name:<28}{:<15}{}", short(error), share_of_variance.map_or("-".into(), short))?;
        }
    }
    Ok(())
}

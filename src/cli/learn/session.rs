//! A learner at work on a stream, and what it leaves behind.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use ndarray::{Array2, Axis as Dimension};
use serde_json::json;

use super::arguments::Names;
use super::history::{History, Sample};
use crate::cli::output::folder::Folder;
use crate::cli::output::pictures;
use crate::cli::output::report::{grouped, note, write_outputs};
use crate::formats::Model;
use crate::plot::{Figure, short};
use crate::{Engine, Grid, Learner, MapOptions, Measure, Result};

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
    pub predicted: Vec<f64>,
    pub began: Instant,
}

impl Session {
    pub fn learn(&mut self, sample: &Sample) -> Result<()> {
        self.learner.predict(&sample.0)?.clone_into(&mut self.predicted);
        self.learner.update(&sample.0, &sample.1)?;
        self.history.record(&mut self.learner, sample, &self.predicted)
    }

    /// Writes what is due after a row.
    pub fn report_row(&mut self) -> Result<()> {
        if let Some(out) = &mut self.predictions {
            write_outputs(out, &self.predicted)?;
        }
        if self.save_every.is_some_and(|rows| self.history.rows.is_multiple_of(rows)) {
            self.model()?.save(self.unfinished.clone().unwrap_or_else(|| self.folder.join(MODEL)))?;
        }
        Ok(())
    }

    fn model(&self) -> Result<Model> {
        let mut model = Model::try_from(&self.learner)?;
        (model.input_names, model.output_names) = (self.names.inputs.clone(), self.names.targets.clone());
        Ok(model)
    }

    /// Saves what has been learned, if anything has.
    pub fn finish(mut self, ending: Ending) -> Result<()> {
        if self.history.rows == 0 {
            return Ok(());
        }
        let (model, seconds) = (self.model()?, self.began.elapsed().as_secs_f64());
        if let Some(path) = self.unfinished.as_ref().filter(|_| ending != Ending::Complete) {
            model.save(path)?;
            let (path, earlier) = (path.display(), self.folder.join(MODEL));
            note(format_args!("this run did not finish, so {} is left as it was; wrote {path}", earlier.display()));
            return Ok(());
        }
        let (next, past, test) = self.history.errors(&mut self.learner)?;
        let method = json!(self.learner.method());
        let subtitle =
            format!("{}, {} rows", method.as_str().unwrap_or_default().replace('-', " "), grouped(self.history.rows));
        let summary = json!({
            "method": method,
            "rows": self.history.rows,
            "total_rows": self.learner.steps(),
            "ending": ending,
            "parameters": model.network.parameters().len(),
            "next_row_error": next,
            "past_rows_error": past,
            "test_error": test,
            "seconds": seconds,
        });
        self.folder.write(MODEL, |out| model.write(out))?;
        self.folder.write(PICTURE, |out| self.history.figure(subtitle.clone()).write(out))?;
        match self.own_map(&model, &subtitle) {
            Ok(figure) => self.folder.write(MAP, |out| figure.write(out))?,
            Err(error) => note(format_args!("the learner's own map was not drawn: {error}")),
        }
        if let Some(mut out) = self.predictions.filter(|_| !self.on_stdout) {
            out.flush()?;
        }
        let paths = self.folder.commit("learn", &[MAP], summary)?;
        // This run wrote it, and has now written the whole model.
        if let Some(path) = self.unfinished.filter(|_| self.save_every.is_some_and(|rows| rows <= self.history.rows)) {
            _ = std::fs::remove_file(path);
        }

        let mut out: Box<dyn Write> =
            if self.on_stdout { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        writeln!(out, "{subtitle} in {} s\nmean absolute error", short(seconds))?;
        for (name, error) in
            [("on each next row", Some(next)), ("on past rows, at the end", Some(past)), ("on the test rows", test)]
        {
            error.map_or(Ok(()), |error| writeln!(out, "  {name:<26}{}", short(error)))?;
        }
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

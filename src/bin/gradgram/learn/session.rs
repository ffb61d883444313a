//! A learner at work on a stream, and what it leaves behind.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use gradgram::formats::{Model, Staged};
use gradgram::ndarray::{Array2, Axis as Dimension};
use gradgram::plot::{Figure, short};
use gradgram::{Engine, Grid, Learner, Measure, Result, Selection};
use serde_json::json;

use super::history::{History, Sample};
use crate::pictures;
use crate::report::{grouped, note, write_json, write_outputs};

const MODEL: &str = "model.safetensors";

pub struct Session {
    pub learner: Learner,
    pub history: History,
    pub engine: Engine,
    pub input_names: Option<Vec<String>>,
    pub folder: PathBuf,
    pub save_every: Option<u64>,
    pub files: Staged,
    pub predictions: Option<Box<dyn Write + Send>>,
    /// Whether the predictions go to standard output, row by row. The summary then goes to standard error.
    pub live: bool,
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
            self.model()?.save(self.folder.join(MODEL))?;
        }
        Ok(())
    }

    fn model(&self) -> Result<Model> {
        let mut model = Model::try_from(&self.learner)?;
        model.input_names.clone_from(&self.input_names);
        Ok(model)
    }

    /// Saves what has been learned, if anything has. `ending` says why there are no more rows.
    pub fn finish(mut self, ending: &str) -> Result<()> {
        if self.history.rows == 0 {
            return Ok(());
        }
        let (model, seconds) = (self.model()?, self.began.elapsed().as_secs_f64());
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
        self.files.write(&self.folder.join(MODEL), |out| model.write(out))?;
        self.files.write(&self.folder.join("summary.json"), |out| write_json(out, &summary))?;
        self.files.write(&self.folder.join("learning.png"), |out| self.history.figure(subtitle.clone()).write(out))?;
        match self.own_map(&model, &subtitle) {
            Ok(figure) => self.files.write(&self.folder.join("interference.png"), |out| figure.write(out))?,
            Err(error) => note(format_args!("the learner's own map was not drawn: {error}")),
        }
        if let Some(mut out) = self.predictions.filter(|_| !self.live) {
            out.flush()?;
        }
        let paths = self.files.commit()?;

        let mut out: Box<dyn Write> = if self.live { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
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
            (grid.points()?, pictures::grid_axis(&grid, 0, self.input_names.as_deref()))
        } else {
            let order = self.engine.similarity_order(&model.network, &points, &Selection::default())?;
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

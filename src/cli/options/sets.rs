//! A set of points from one file, or from one file for each of a network's inputs.

use std::iter::zip;
use std::path::{Path, PathBuf};

use ndarray::{Array2, Axis, concatenate};

use super::arguments::{TableArgs, check_width};
use crate::Result;
use crate::cli::output::report::{notes, refuse};
use crate::formats::{Model, Schema, Table, find_inputs};

pub struct NamedPoints {
    pub values: Array2<f64>,
    /// The columns' headers, if each has one.
    pub names: Option<Vec<String>>,
    /// A point's shape in its file, where that is known.
    pub shape: Vec<usize>,
}

impl From<Array2<f64>> for NamedPoints {
    fn from(values: Array2<f64>) -> Self {
        Self { values, names: None, shape: Vec::new() }
    }
}

impl TableArgs {
    /// Reads points for the model that came from the file `source`. If that does not know its inputs'
    /// names, those of the `earlier` points serve, provided that these have them all.
    pub fn read(
        &self,
        paths: &[PathBuf],
        source: &Path,
        model: &Model,
        earlier: Option<&[String]>,
    ) -> Result<NamedPoints> {
        let mut points = match (paths, &model.schema) {
            ([path], Some(schema)) => self.read_examples(path, source, schema)?.into(),
            ([path], None) => self.read_one(path, source, model, earlier)?,
            (_, Some(_)) => refuse!("{} is a classifier of one table's rows, so give one file", source.display()),
            (_, None) => self.read_several(paths, source, model, earlier)?,
        };
        points.values /= self.divide_by;
        Ok(points)
    }

    fn read_examples(&self, path: &Path, source: &Path, schema: &Schema) -> Result<Array2<f64>> {
        let table = self.open(path)?;
        let columns = self.columns_like(&table, Some(schema), None)?;
        check_width(path, columns.len(), source, schema.words.len())?;
        let examples = table.examples(&columns, None, Some(schema))?;
        if let Some(row) = examples.inputs.rows().into_iter().position(|row| row.sum().is_nan()) {
            refuse!(
                "{}: row {row} (counted from 0) has a blank cell or a new word, which only `classifier` takes",
                path.display()
            );
        }
        notes(path, &examples.notes);
        Ok(examples.inputs)
    }

    fn read_one(&self, path: &Path, source: &Path, model: &Model, earlier: Option<&[String]>) -> Result<NamedPoints> {
        let table = self.open(path)?;
        let earlier = earlier.map(|names| if table.find_inputs(names).is_ok() { names } else { &[] });
        let columns = self.columns(&table, model.input_names.as_deref().or(earlier), &[])?;
        check_width(path, columns.len(), source, model.network.inputs())?;
        read_columns(table, path, &columns)
    }

    /// The files' columns, side by side.
    fn read_several(
        &self,
        paths: &[PathBuf],
        source: &Path,
        model: &Model,
        earlier: Option<&[String]>,
    ) -> Result<NamedPoints> {
        if !self.inputs.is_empty() {
            refuse!("--inputs chooses among one file's columns; with several files, leave columns out with --ignore");
        }
        let tables = paths.iter().map(|path| self.open(path)).collect::<Result<Vec<_>>>()?;
        // A column to ignore need be in only one of the files.
        let columns_of = |table: &Table| {
            table.choose(&[], &Vec::from_iter(self.ignore.iter().filter(|column| table.find(column).is_ok()).cloned()))
        };
        let columns = tables.iter().map(columns_of).collect::<Result<Vec<_>>>()?;
        check_widths(paths, &Vec::from_iter(columns.iter().map(Vec::len)), source, model)?;
        let parts =
            zip(tables, zip(paths, &columns)).map(|(table, (path, columns))| read_columns(table, path, columns));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        if let Some(odd) = parts.iter().position(|part| part.values.nrows() != parts[0].values.nrows()) {
            let [first, other] =
                [0, odd].map(|part| format!("{} has {} rows", paths[part].display(), parts[part].values.nrows()));
            refuse!("{first}, but {other}; each file holds one input of the same points");
        }

        let blocks = Vec::from_iter(parts.iter().map(|part| part.values.view()));
        let mut values = concatenate(Axis(1), &blocks).expect("the files have as many rows");
        let mut names =
            parts.iter().map(|part| part.names.clone()).collect::<Option<Vec<_>>>().map(|names| names.concat());
        if let Some(own) = &names {
            let places = match (&model.input_names, earlier) {
                (Some(known), _) => find_inputs(own, known)?,
                (None, earlier) => earlier.and_then(|known| find_inputs(own, known).ok().flatten()),
            };
            if let Some(places) = places {
                (values, names) =
                    (values.select(Axis(1), &places), Some(places.iter().map(|&at| own[at].clone()).collect()));
            }
        }
        Ok(NamedPoints { values: values.as_standard_layout().into_owned(), names, shape: Vec::new() })
    }
}

fn read_columns(table: Table, path: &Path, columns: &[usize]) -> Result<NamedPoints> {
    let shape = if columns.iter().copied().eq(0..table.width()) { table.row_shape() } else { Vec::new() };
    let (names, numbers) = (table.headers(columns), table.numbers(columns)?);
    notes(path, &numbers.notes);
    Ok(NamedPoints { values: numbers.values, names, shape })
}

/// Where the model records as many inputs as there are files, each file must fit its own. That catches most wrong orders.
fn check_widths(paths: &[PathBuf], widths: &[usize], source: &Path, model: &Model) -> Result<()> {
    let sizes = Vec::from_iter(model.input_shapes.iter().map(|(_, shape)| shape.iter().product::<usize>()));
    let is_itemized = sizes.len() == widths.len();
    if widths.iter().sum::<usize>() == model.network.inputs() && (!is_itemized || sizes == widths) {
        return Ok(());
    }
    let given = Vec::from_iter(zip(paths, widths).map(|(path, width)| format!("{} ({width})", path.display())));
    let inputs = Vec::from_iter(zip(&model.input_shapes, sizes).map(|((name, _), size)| format!("{name} ({size})")));
    let taken = if is_itemized { inputs.join(", then ") } else { format!("{} inputs", model.network.inputs()) };
    let hint =
        if widths.iter().sum::<usize>() > model.network.inputs() { "; leave some out with --ignore" } else { "" };
    refuse!("the columns are those of {}, but {} takes {taken}{hint}", given.join(", then "), source.display())
}

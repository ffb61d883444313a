//! The one reader of points and data: .npy, IDX or delimited text, each perhaps gzipped.

mod binary;
mod columns;
mod comments;
mod dialect;
mod examples;
mod labels;
mod numbers;
pub mod options;
mod records;
mod text;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use ndarray::Array2;

use self::binary::Binary;
pub use self::columns::find_inputs;
pub use self::examples::{Examples, Schema};
use self::options::{Input, TableOptions};
use self::text::Text;
use super::arrays::{idx, npy};
use crate::error::{Error, Result, ensure, invalid};

/// Some of a table's columns, whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Numbers {
    /// One row for each point.
    pub values: Array2<f64>,
    /// What was used and what was skipped, for the user to check.
    pub notes: Vec<String>,
}

enum Source {
    Binary(Binary),
    Text(Text),
}

/// A table that is read row by row, in constant memory. Its errors name the file and the place.
pub struct Table {
    path: PathBuf,
    source: Source,
    /// Another handle on the file, which shares its position.
    file: Option<File>,
}

/// A table's present row.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a Table);

impl Table {
    /// Opens a file, or standard input for `-`. Its kind is told from its contents.
    pub fn open(path: &Path, options: &TableOptions) -> Result<Self> {
        Self::open_with(path, options, true)
    }

    /// `spaces` says whether spaces may separate cells.
    fn open_with(path: &Path, options: &TableOptions, spaces: bool) -> Result<Self> {
        let is_piped = path == Path::new("-");
        let file = (!is_piped).then(|| File::open(path)).transpose().map_err(|error| explain(error.into(), path))?;
        // A named pipe's or a device's rows arrive one by one, like those of standard input.
        let live = file.as_ref().is_none_or(|file| file.metadata().is_ok_and(|about| !about.is_file()));
        let open = || {
            let mut input: Input = match &file {
                Some(file) => Box::new(BufReader::with_capacity(1 << 16, file.try_clone()?)),
                None => Box::new(BufReader::new(io::stdin())),
            };
            if input.fill_buf()?.starts_with(b"\x1f\x8b") {
                input = Box::new(BufReader::new(MultiGzDecoder::new(input)));
            }
            let start = input.fill_buf()?;
            ensure!(
                !start.starts_with(b"PK\x03\x04"),
                "this is a workbook or a zip archive; save the table as CSV or .npy"
            );
            let layout = match (npy::recognizes(start), idx::recognizes(start)) {
                (true, _) => npy::read_header(&mut input)?,
                (_, true) => idx::read_header(&mut input)?,
                _ => return Text::new(input, options, spaces, live).map(Source::Text),
            };
            Binary::new(input, layout).map(Source::Binary)
        };
        let path = if is_piped { "standard input".into() } else { path.to_owned() };
        Ok(Self { source: open().map_err(|error| explain(error, &path))?, path, file })
    }

    /// Reads a whole table of points.
    pub fn read(path: &Path, options: &TableOptions) -> Result<Numbers> {
        let table = Self::open(path, options)?;
        let columns = table.choose(&options.inputs, &options.ignore)?;
        table.numbers(&columns)
    }

    /// Reads these columns of all the rows that are left.
    pub fn numbers(mut self, columns: &[usize]) -> Result<Numbers> {
        let mut values = Vec::new();
        while let Some(row) = self.next_row(columns)? {
            row.append(columns, &mut values)?;
        }
        if values.is_empty() {
            return Err(invalid!("there are no rows").in_file(&self.path));
        }
        let values =
            Array2::from_shape_vec((values.len() / columns.len(), columns.len()), values).expect("the rows are whole");
        Ok(Numbers { values, notes: self.notes(columns) })
    }

    /// The share of the file that has been read, if its length is known.
    pub fn progress(&self) -> Option<f64> {
        let mut file = self.file.as_ref()?;
        Some(file.stream_position().ok()? as f64 / file.metadata().ok().filter(|about| about.len() > 0)?.len() as f64)
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        match &self.source {
            Source::Binary(binary) => binary.width,
            Source::Text(text) => text.dialect.width,
        }
    }

    /// A row's shape: an array's axes after the first, or else the number of columns.
    pub fn row_shape(&self) -> Vec<usize> {
        match &self.source {
            Source::Binary(binary) => binary.layout.shape[1..].to_vec(),
            Source::Text(_) => vec![self.width()],
        }
    }

    /// The header, if there is one.
    pub fn names(&self) -> Option<&[String]> {
        match &self.source {
            Source::Binary(_) => None,
            Source::Text(text) => text.dialect.names.as_deref(),
        }
    }

    /// What a user should know of how these columns are read.
    pub fn notes(&self, columns: &[usize]) -> Vec<String> {
        let mut notes = Vec::new();
        if let Source::Text(text) = &self.source {
            notes.extend(text.dialect.titles.iter().map(|line| format!("line {line} is taken as a title")));
        }
        if matches!(self.source, Source::Text(_)) || columns.len() < self.width() {
            notes.push(format!("using columns {}", self.describe(columns)));
        }
        notes
    }

    /// The next row, or `None` at the end. `numbers` are the columns that will be read as numbers, by
    /// which a row that was commented out is told.
    pub fn next_row(&mut self, numbers: &[usize]) -> Result<Option<Row<'_>>> {
        self.next_row_or_fault(numbers)?.transpose()
    }

    /// The same, where the inner error is a fault of that row alone, after which more can be read.
    pub fn next_row_or_fault(&mut self, numbers: &[usize]) -> Result<Option<Result<Row<'_>>>> {
        let found = match &mut self.source {
            Source::Binary(binary) => binary.advance().map(|found| found.then_some(Ok(()))),
            Source::Text(text) => text.advance(numbers.contains(&0)).map(|found| found.then(|| text.check_row())),
        };
        let checked = found.map_err(|error| explain(error, &self.path))?;
        Ok(checked.map(|checked| checked.map(|()| Row(self)).map_err(|error| error.in_file(&self.path))))
    }
}

fn explain(error: Error, path: &Path) -> Error {
    match error {
        Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => invalid!("the file is cut short"),
        error => error,
    }
    .in_file(path)
}

impl Row<'_> {
    /// A cell as a finite number.
    pub fn number(self, column: usize) -> Result<f64> {
        let value = match &self.0.source {
            Source::Binary(binary) => Ok(binary.row[column]),
            Source::Text(text) => text.number(column),
        };
        match value {
            Ok(value) if value.is_finite() => Ok(value),
            Ok(value) => Err(self.fault(column, invalid!("is {value}; every value must be finite"))),
            Err(error) => Err(self.fault(column, error)),
        }
    }

    /// Whether a cell is blank, NaN, or a word such as `NA`.
    pub fn is_missing(self, column: usize) -> bool {
        match &self.0.source {
            Source::Binary(binary) => binary.row[column].is_nan(),
            Source::Text(text) => numbers::is_missing(text.cell(column)),
        }
    }

    /// Appends these cells to `out`, as finite numbers.
    pub fn append(self, columns: &[usize], out: &mut Vec<f64>) -> Result<()> {
        match &self.0.source {
            Source::Binary(binary) if columns.iter().all(|&column| binary.row[column].is_finite()) => {
                out.extend(columns.iter().map(|&column| binary.row[column]));
                Ok(())
            }
            _ => columns.iter().try_for_each(|&column| self.number(column).map(|value| out.push(value))),
        }
    }

    /// A cell as text that is not empty.
    pub fn label(self, column: usize) -> Result<String> {
        match &self.0.source {
            Source::Text(text) if !text.cell(column).is_empty() => {
                text.word(column).map(String::from).map_err(|error| self.fault(column, error))
            }
            _ => self.number(column).map(|value| value.to_string()),
        }
    }

    /// Where the row is in its file.
    pub fn place(self) -> String {
        match &self.0.source {
            Source::Binary(binary) => format!("row {} (counted from 0)", binary.done - 1),
            Source::Text(text) => format!("line {}", text.record.line),
        }
    }

    fn fault(self, column: usize, what: Error) -> Error {
        invalid!("{}, column {} {what}", self.place(), self.0.name(column)).in_file(&self.0.path)
    }
}

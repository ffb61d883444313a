//! A table as a classifier takes it: numbers, blank cells and words, and perhaps a column of labels.

use std::iter::zip;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::numbers::{is_date, is_missing, is_number};
use super::{Row, Source, Table};
use crate::error::{Result, invalid};
use crate::labels::fold_case;
use crate::setting::Setting::IgnoredColumns;

/// The most different words in a column. One with more holds names or free text.
const MAX_WORDS: usize = 100;

/// The columns that a classifier was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// Their headers, if each has one.
    pub names: Option<Vec<String>>,
    /// Where they stood.
    pub positions: Vec<usize>,
    /// The number of columns that the table had.
    pub width: usize,
    /// Each one's words, or none if it holds numbers. Each word is an input of 0 or 1.
    pub words: Vec<Vec<String>>,
}

impl Schema {
    /// That of a table which holds these columns of numbers, and no others.
    pub fn of_numbers(names: Vec<String>) -> Self {
        let width = names.len();
        Self { names: Some(names), positions: (0..width).collect(), width, words: vec![Vec::new(); width] }
    }

    /// The number of inputs that the columns become.
    pub fn inputs(&self) -> usize {
        self.words.iter().map(|words| words.len().max(1)).sum()
    }
}

/// A table's rows, whole.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Examples {
    /// One row for each, with NaN for a missing value.
    pub inputs: Array2<f64>,
    /// A row's shape in the file, if all of its columns are used, in order. Otherwise it is empty.
    pub shape: Vec<usize>,
    /// Each one's label, if a column holds them.
    pub labels: Vec<String>,
    /// How the columns were read.
    pub schema: Schema,
    /// What was used, skipped and missing, for the user to check.
    pub notes: Vec<String>,
}

/// One column while it is read.
#[derive(Clone, Default)]
struct Field {
    words: Vec<String>,
    /// Whether its words are fixed, or it is known to hold numbers.
    settled: bool,
    blanks: usize,
    strangers: usize,
}

impl Field {
    /// Whether its words repeat too seldom for anything to be learned from them.
    fn holds_names(&self, rows: usize) -> bool {
        let (words, filled) = (self.words.len(), rows - self.blanks);
        (words == rows && words > 2) || (words >= 10 && 4 * words > 3 * filled)
    }

    /// A number, a word's place, or NaN for a blank. A word that is not known has the place after the last.
    fn read(&mut self, row: Row, column: usize) -> Result<f64> {
        let cell = match &row.0.source {
            Source::Binary(binary) if binary.row[column].is_nan() => "",
            Source::Binary(_) => return row.number(column),
            Source::Text(text) => text.cell(column),
        };
        if is_missing(cell) {
            self.blanks += 1;
            return Ok(f64::NAN);
        }
        if self.words.is_empty() && (self.settled || is_number(cell)) {
            self.settled = true;
            return row.number(column);
        }
        let word = fold_case(&row.label(column)?);
        let alike = || self.words.iter().position(|known| self.settled && known.eq_ignore_ascii_case(cell));
        let place = self.words.iter().position(|known| *known == word).or_else(alike).unwrap_or(self.words.len());
        match place == self.words.len() {
            true if is_number(cell) => {
                return Err(row.fault(
                    column,
                    invalid!("is {cell}, but the column also holds words, such as '{}'", self.words[0]),
                ));
            }
            true if self.settled => self.strangers += 1,
            true if is_date(cell) => {
                let advice = format!("leave it out with {IgnoredColumns}, or turn it into a number");
                return Err(row.fault(column, invalid!("is '{cell}', which is a date or a time; {advice}")));
            }
            true if place == MAX_WORDS => {
                return Err(row.fault(
                    column,
                    invalid!("has over {MAX_WORDS} different words; leave it out with {IgnoredColumns}"),
                ));
            }
            true => self.words.push(word),
            false => {}
        }
        Ok(place as f64)
    }
}

impl Table {
    /// Reads these columns of all the rows that are left, as `known` says or else as they turn out.
    ///
    /// # Panics
    ///
    /// If `known` is of another number of columns.
    pub fn examples(mut self, columns: &[usize], label: Option<usize>, known: Option<&Schema>) -> Result<Examples> {
        let settled = |words: &Vec<String>| Field { words: words.clone(), settled: true, ..Field::default() };
        let mut fields =
            known.map_or(vec![Field::default(); columns.len()], |known| known.words.iter().map(settled).collect());
        assert_eq!(fields.len(), columns.len(), "the number of columns");
        let (mut cells, mut labels) = (Vec::new(), Vec::new());
        while let Some(row) = self.next_row(columns)? {
            for (field, &column) in zip(&mut fields, columns) {
                cells.push(field.read(row, column)?);
            }
            if columns.len() > 1 && cells[cells.len() - columns.len()..].iter().all(|cell| cell.is_nan()) {
                return Err(row.fault(columns[0], invalid!("has no value, and nor has any other input")));
            }
            labels.extend(label.map(|column| row.label(column)).transpose()?);
        }
        let rows = cells.len() / columns.len();
        if rows == 0 {
            return Err(invalid!("there are no rows").in_file(&self.path));
        }

        if let Some((_, &column)) = zip(&fields, columns).find(|(field, _)| known.is_none() && field.holds_names(rows))
        {
            let name = self.name(column);
            let error = invalid!(
                "column {name} has another word in nearly every row, as names do; leave it out with {IgnoredColumns}"
            );
            return Err(error.in_file(&self.path));
        }

        let mut notes = self.notes(columns);
        let those = |test: &dyn Fn(&Field) -> bool| {
            Vec::from_iter(zip(&fields, columns).filter(|pair| test(pair.0)).map(|pair| *pair.1))
        };
        for (columns, what) in [
            (those(&|field| !field.words.is_empty() && known.is_none()), "each word is an input of its own in"),
            (
                those(&|field| field.blanks > 0 && field.words.is_empty()),
                "blank cells count as the training rows' mean in",
            ),
            (those(&|field| field.strangers > 0), "words that were never trained on count as unknown in"),
        ] {
            notes.extend((!columns.is_empty()).then(|| format!("{what} columns {}", self.describe(&columns))));
        }
        let words = fields.into_iter().map(|field| field.words).collect();
        let schema = Schema { names: self.headers(columns), positions: columns.to_vec(), width: self.width(), words };
        if schema.words.iter().any(|words| !words.is_empty()) {
            cells =
                zip(cells, schema.words.iter().cycle()).flat_map(|(cell, words)| spell(cell, words.len())).collect();
        }
        let inputs = Array2::from_shape_vec((rows, schema.inputs()), cells).expect("the rows are whole");
        let shape = if columns.iter().copied().eq(0..self.width()) { self.row_shape() } else { Vec::new() };
        Ok(Examples { inputs, shape, labels, schema, notes })
    }
}

/// A cell's inputs. A blank is none of its column's words, and a strange word might be any.
fn spell(cell: f64, words: usize) -> impl Iterator<Item = f64> {
    (0..words.max(1)).map(move |place| match words {
        0 => cell,
        _ if cell == words as f64 => f64::NAN,
        _ => f64::from(cell == place as f64),
    })
}

//! Whether a line that starts with `# ` is a comment, or a row whose first cell happens to start so.

use super::numbers::{is_missing, is_number};
use super::records::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Line {
    Row,
    Comment,
    /// A row but for the mark, in a first column of numbers. It was commented out if those are read as
    /// numbers. Otherwise they only name the rows, and it is one.
    MarkedRow,
}

impl Line {
    /// `numeric` says of each of the table's columns whether it holds numbers.
    pub fn of(record: &Record, numeric: &[bool]) -> Self {
        if !record.is_marked() {
            return Self::Row;
        }
        let others = || record.cells.iter().zip(numeric).skip(1).filter(|(_, numeric)| **numeric).map(|(cell, _)| cell);
        if record.cells.len() > numeric.len() || !others().all(|cell| is_number(cell) || is_missing(cell)) {
            return Self::Comment;
        }
        let (has_number, is_full) = (others().any(is_number), record.cells.len() == numeric.len());
        match numeric[0] {
            true if has_number || (is_full && is_number(record.cells[0][1..].trim())) => Self::MarkedRow,
            false if has_number || is_full => Self::Row,
            _ => Self::Comment,
        }
    }
}

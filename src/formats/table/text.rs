//! The rows of delimited text, read one at a time.

use std::io::{BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::comments::Line;
use super::dialect::Dialect;
use super::numbers::{Mark, Reading, is_number};
use super::options::{Input, TableOptions};
use super::records::{LineFeeds, Record, Records, SEPARATORS};
use crate::error::{Result, ensure, invalid};
use crate::setting::Setting::TextEncoding;

/// The lines and the bytes from which the layout is worked out: at least so many of both.
const SAMPLE: (usize, usize) = (40, 1 << 15);

/// The longest line, in bytes.
const LONGEST_LINE: u64 = 1 << 26;

/// The end of a message about a cell that could not be decoded.
pub(super) fn not_decoded() -> String {
    let way_out = format!("name the file's own with {TextEncoding}, such as windows-1252");
    format!("with bytes that are not of the encoding it was read in (UTF-8 by default); {way_out}")
}

pub(super) struct Text {
    records: Records<Box<dyn Read + Send>>,
    pub dialect: Dialect,
    pub record: Record,
}

impl Text {
    /// From a `live` source no more is awaited than the first row of data.
    pub fn new(input: Input, options: &TableOptions, spaces: bool, live: bool) -> Result<Self> {
        let (mut decoder, encoding) = (DecodeReaderBytesBuilder::new(), options.encoding.map(|encoding| encoding.0));
        decoder.encoding(encoding).bom_override(true).strip_bom(true);
        let mut text = BufReader::new(LineFeeds::new(decoder.build(input)));
        let (mut sample, mut lines, mut seen_number) = (Vec::new(), 0, false);
        while (lines < SAMPLE.0 || sample.len() < SAMPLE.1) && !(live && seen_number && text.buffer().is_empty()) {
            let start = sample.len();
            let length = text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut sample)?;
            ensure!((length as u64) < LONGEST_LINE, "line {} is longer than {LONGEST_LINE} bytes", lines + 1);
            if length == 0 {
                break;
            }
            lines += 1;
            let mut cells = sample[start..].split(|byte| SEPARATORS.contains(byte));
            let is_marked = sample[start..].starts_with(b"# ");
            seen_number = !is_marked && cells.any(|cell| is_number(String::from_utf8_lossy(cell).trim()));
        }
        let dialect = Dialect::sniff(&sample, options.header, spaces)?;
        let records = Records::new(Box::new(Cursor::new(sample).chain(text)) as _, dialect.separator);
        Ok(Self { records, dialect, record: Record::default() })
    }

    /// Moves to the next row, if there is one. `first_is_number` says that the first column is read as numbers.
    pub fn advance(&mut self, first_is_number: bool) -> Result<bool> {
        while self.records.read(&mut self.record)? {
            let is_row = match Line::of(&self.record, &self.dialect.numeric) {
                Line::Row => true,
                Line::Comment => false,
                Line::MarkedRow => !first_is_number,
            };
            if self.record.line >= self.dialect.first_line && is_row {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Refuses a row with cells where the table has none.
    pub fn check_row(&self) -> Result<()> {
        let (line, cells, width) = (self.record.line, self.record.cells.len(), self.dialect.width);
        ensure!(cells <= width, "line {line} has {cells} cells, but the table has {width} columns");
        let stray = self.dialect.blank.iter().find(|&&column| !self.cell(column).is_empty());
        stray.map_or(Ok(()), |column| Err(invalid!("line {line} has a value in column {column}, which is empty above")))
    }

    pub fn cell(&self, column: usize) -> &str {
        self.record.cells.get(column).unwrap_or_default()
    }

    /// A cell that is told from others by its spelling, which bytes that were not decoded would lose.
    pub fn word(&self, column: usize) -> Result<&str> {
        let cell = self.cell(column);
        ensure!(!cell.contains(char::REPLACEMENT_CHARACTER), "is '{}', {}", cell.escape_debug(), not_decoded());
        Ok(cell)
    }

    /// A cell's value. The error says what the cell is instead.
    pub fn number(&self, column: usize) -> Result<f64> {
        let cell = self.cell(column);
        if let Some(value) = self.dialect.mark.and_then(|mark| mark.parse(cell)) {
            return Ok(value);
        }
        let reading = Reading::of(cell);
        match (reading.point, reading.comma, self.dialect.mark) {
            _ if cell.is_empty() => Err(invalid!("is empty")),
            (None, None, _) => Err(invalid!(
                "is '{}', which is not a number",
                cell.chars().take(40).collect::<String>().escape_debug()
            )),
            (Some(point), Some(comma), _) if point != comma => Err(invalid!(
                "is '{cell}', which could mean {point} or {comma}; save the file with decimal points and no grouping"
            )),
            (Some(value), _, None) | (_, Some(value), None) => Ok(value),
            (.., Some(mark)) => Err(invalid!(
                "is '{cell}', but the rows above have decimal {}s",
                if mark == Mark::Point { "point" } else { "comma" }
            )),
        }
    }
}

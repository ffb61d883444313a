//! Text cut into records of cells, with blank lines and trailing separators gone.

use std::io::{self, Read};

use crate::error::Result;

/// What separates cells. A space stands for any run of spaces and tabs.
pub(super) const SEPARATORS: [u8; 5] = *b"\t;|, ";

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    /// Counted from 1.
    pub line: u64,
    /// Trimmed, and without the empty ones at the end.
    pub cells: csv::StringRecord,
}

impl Record {
    /// Whether it starts like a comment, whose mark stands alone. `#DIV/0!` and `####` are a spreadsheet's bad cells.
    pub fn is_marked(&self) -> bool {
        &self.cells[0] == "#" || self.cells[0].starts_with("# ")
    }
}

pub(super) struct Records<R> {
    reader: csv::Reader<R>,
    separator: u8,
    raw: csv::ByteRecord,
}

impl<R: Read> Records<R> {
    /// Every line of `text` must end in a line feed, as [`LineFeeds`] sees to.
    pub fn new(text: R, separator: u8) -> Self {
        let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        Self { reader, separator, raw: csv::ByteRecord::new() }
    }

    /// Reads the next record that is not blank, if there is one.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        while self.reader.read_byte_record(&mut self.raw).map_err(io::Error::from)? {
            record.line = self.reader.position().line() - 1;
            record.cells.clear();
            let mut length = 0;
            for field in &self.raw {
                let field = String::from_utf8_lossy(field);
                let spaced = self.separator == b' ';
                for cell in
                    field.split(|c| spaced && c == '\t').map(str::trim).filter(|cell| !(spaced && cell.is_empty()))
                {
                    // A quote that follows padding is not one that `csv` removes.
                    record
                        .cells
                        .push_field(cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell));
                    length = if cell.is_empty() { length } else { record.cells.len() };
                }
            }
            record.cells.truncate(length);
            if length > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Ends every line, the last too, in one line feed, so that lines can be counted.
pub(super) struct LineFeeds<R> {
    text: R,
    previous: u8,
}

impl<R> LineFeeds<R> {
    pub fn new(text: R) -> Self {
        Self { text, previous: b'\n' }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut count = self.text.read(buffer)?;
            if count == 0 {
                if buffer.is_empty() || matches!(self.previous, b'\n' | b'\r') {
                    return Ok(0);
                }
                (buffer[0], count) = (b'\n', 1);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from((std::mem::replace(&mut self.previous, byte), byte) != (b'\r', b'\n'));
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

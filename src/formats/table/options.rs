//! What a user may say about a table.

use std::convert::Infallible;
use std::io::BufRead;
use std::str::FromStr;

use crate::error::{Error, Result, invalid};

/// Whether a text table's first row holds names, for when that cannot be told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Header {
    /// It does
    Yes,
    /// It is data
    No,
}

/// A text's encoding. It is parsed from a WHATWG label, such as `windows-1252`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        let known = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self);
        known.ok_or_else(|| invalid!("'{label}' is not an encoding's WHATWG label, such as windows-1252 or shift_jis"))
    }
}

/// How to read a table of points.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableOptions {
    /// `None` to work it out.
    pub header: Option<Header>,
    /// Of text with no byte order mark. The default is UTF-8.
    pub encoding: Option<Encoding>,
    /// The columns to use, in order. If there are none, all.
    pub inputs: Vec<Column>,
    /// Columns to leave out.
    pub ignore: Vec<Column>,
}

/// A table's bytes, after any decompression.
pub(super) type Input = Box<dyn BufRead + Send>;

/// A column as a user names it: by its header, by its number counted from 0, or as `last`.
#[derive(Clone, Debug, PartialEq)]
pub struct Column(pub String);

impl FromStr for Column {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.trim().to_owned()))
    }
}

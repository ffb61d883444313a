//! The crate's one error type.

use std::path::{Path, PathBuf};

use crate::setting::Setting;

/// Why a job could not be done. The message says what was found and what would work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A network, points or options that cannot be used as given.
    #[error("{0}")]
    Invalid(String),
    /// The answer is well defined, but lies outside the range of 32-bit floats.
    #[error("{0}; the reference backend works in float64")]
    Range(String),
    /// A file holds several networks, of these names, and none was chosen.
    #[error("there are several networks; choose one with {}: {}", Setting::Part, .0.join(", "))]
    SeveralParts(Vec<String>),
    /// The gradient at this row lies outside the range of 64-bit floats too.
    #[error("the gradient at row {0} (counted from 0) overflows, even in float64")]
    Overflow(usize),
    /// There is no GPU adapter, or it failed.
    #[error("{0}")]
    Gpu(String),
    /// The job's [`Watch`](crate::Watch) cancelled it.
    #[error("interrupted")]
    Cancelled,
    /// The operating system refused a read or a write.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Something is wrong with a file.
    #[error("{}: {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<Error>,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Says which file the error is about.
    pub fn in_file(self, path: impl AsRef<Path>) -> Self {
        Self::File { path: path.as_ref().to_owned(), source: Box::new(self) }
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)*));
        }
    }};
}

pub(crate) use {ensure, invalid};

//! Reading and writing files: models, tables of points, and results.

mod arrays;
pub mod export;
mod import;
mod model;
mod output;
mod table;

pub use self::arrays::npy::write_npy;
#[cfg(feature = "cli")]
pub(crate) use self::arrays::npy::write_npy_strip;
pub use self::import::options::LoadOptions;
pub use self::model::Model;
pub use self::model::classifier::ClassifierFile;
#[cfg(feature = "cli")]
pub(crate) use self::model::metadata::check_name;
pub use self::model::moments::Moments;
pub use self::model::step_sizes::StepSizes;
#[cfg(feature = "cli")]
pub(crate) use self::output::{Staged, write_file};
pub use self::table::options::{Column, Encoding, Header, TableOptions};
pub use self::table::{Examples, Numbers, Row, Schema, Table, find_inputs};

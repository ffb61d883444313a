//! Reading and writing files: models, tables of points, and results.

mod chain;
mod classifier;
mod element;
mod idx;
mod model;
mod npy;
mod output;
mod safetensors;
mod table;

pub use self::classifier::ClassifierFile;
pub use self::model::{LoadOptions, Model};
pub use self::npy::write_npy;
pub use self::output::{Staged, write_file};
pub use self::table::{Column, Examples, Header, Numbers, Row, Schema, Table, TableOptions};

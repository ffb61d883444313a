//! Reading and writing files: models, tables of points, and results.

mod archive;
mod chain;
mod classifier;
mod element;
mod given_steps;
mod idx;
mod import;
mod layers;
mod model;
mod npy;
mod npz;
mod onnx;
mod output;
mod ownership;
mod safetensors;
mod sb3;
mod step_sizes;
mod table;
mod torch;
mod weights;

pub use self::classifier::ClassifierFile;
pub use self::model::{LoadOptions, Model};
pub use self::npy::{write_npy, write_npy_strip};
pub use self::output::{Staged, check_room, write_file};
pub use self::step_sizes::StepSizes;
pub use self::table::{Column, Encoding, Examples, Header, Numbers, Row, Schema, Table, TableOptions, find_inputs};

//! Writes a model as an ONNX file, for other programs to run. docs/export.md describes the file.
//!
//! ```no_run
//! use gradgram::formats::{LoadOptions, Model, export};
//!
//! let model = Model::load("model.safetensors", &LoadOptions::default())?;
//! for note in export::save_onnx(&model, "model.onnx")? {
//!     eprintln!("{note}");
//! }
//! # Ok::<(), gradgram::Error>(())
//! ```

mod functions;
mod layout;
mod loops;
mod nests;
mod patterns;
mod precision;
mod translation;
mod writer;

use std::path::Path;

use prost::Message;

use self::precision::Precision;
use self::translation::{Translated, translate};
use super::Model;
use super::import::onnx::own::{self, OwnRecord};
use super::import::onnx::proto;
use super::output::write_file;
use crate::error::{Result, ensure};

/// The first operator set that has `Gelu`, and the version of the file format that came with it.
const OPERATOR_SET: i64 = 20;
const IR_VERSION: i64 = 9;

/// The most bytes in a protocol buffer.
const LARGEST_FILE: usize = i32::MAX as usize;

/// Whether a file's name ends in `.onnx`, in any letter case.
pub fn is_onnx(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("onnx"))
}

/// Writes an ONNX file that takes and gives the user's units, whole or not at all.
///
/// Its `input` and `output` have a row for each point. They are float32, unless that is too coarse for the model's
/// units: that end is then float64. The notes that are returned say so, and name anything else that the user must check.
pub fn save_onnx(model: &Model, path: impl AsRef<Path>) -> Result<Vec<String>> {
    let (bytes, notes) = encode(model).map_err(|error| error.in_file(&path))?;
    write_file(path.as_ref(), |out| Ok(out.write_all(&bytes)?))?;
    Ok(notes)
}

fn encode(model: &Model) -> Result<(Vec<u8>, Vec<String>)> {
    let network = &model.network;
    network.check_finite()?;
    let precision = Precision::of(network)?;
    let Translated { graph, parameters, padding } = translate(network, &precision)?;

    let mut notes = precision.notes;
    let last_operator = graph.node.last().map_or("", |node| &node.op_type);
    if network.ends_in_softmax() && !last_operator.ends_with("Softmax") {
        notes.push("the outputs are scaled after a softmax, so a map of this file is not taken at the logits".into());
    }
    let record =
        OwnRecord { parameters, padding, columns: model.schema.clone(), only_predicts: network.altered.is_some() };
    let file = proto::Model {
        ir_version: IR_VERSION,
        producer_name: "gradgram".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: Some(graph),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: OPERATOR_SET }],
        metadata_props: own::metadata(model, &record)?,
    };
    let size = file.encoded_len();
    ensure!(size <= LARGEST_FILE, "the file would have {size} bytes, and ONNX allows 2 GB; save it as .safetensors");
    Ok((file.encode_to_vec(), notes))
}

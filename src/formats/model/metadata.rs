//! What every file of ours has in common: one entry of a safetensors file's metadata, and its version.

use std::path::Path;

use crate::error::{Error, Result, ensure, invalid};

/// The entry of a safetensors file's metadata that makes it one of ours.
pub(crate) const KEY: &str = "gradgram";
pub(crate) const VERSION: u32 = 2;

pub(crate) const OTHER_FORMATS: [&str; 14] =
    ["onnx", "pt", "pth", "ckpt", "pkl", "pickle", "joblib", "zip", "npz", "npy", "h5", "keras", "json", "csv"];

pub(crate) fn damaged(cause: serde_json::Error) -> Error {
    invalid!("the model's metadata is damaged: {cause}")
}

/// Our entry of the metadata, if it is of a version that can be read.
pub(crate) fn parse_metadata(text: &str) -> Result<serde_json::Value> {
    let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    let version = &json["version"];
    ensure!(
        (1..=VERSION).any(|known| *version == known),
        "the model is in format version {version}, and this gradgram reads those up to {VERSION}; upgrade it"
    );
    Ok(json)
}

/// Refuses a name under which other programs would take a saved model for something else.
pub(crate) fn check_name(path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if OTHER_FORMATS.contains(&&*extension) {
        let then = if extension == "onnx" { ", and convert that file with `gradgram export`" } else { "" };
        let error =
            invalid!("models are saved as safetensors, not as .{extension}; end the name in .safetensors{then}");
        return Err(error.in_file(path));
    }
    Ok(())
}

//! Other programs' model files. A file's format is told from its contents.

mod chain;
mod layers;
mod module;
mod nature_cnn;
pub mod onnx;
mod optimizer;
pub mod options;
mod ownership;
mod sb3;
mod step_sizes;
mod torch;
mod weight;
mod weights;

use std::path::Path;

use self::weights::Weights;
use super::arrays::{archive, npz, safetensors};
use super::{LoadOptions, Model};
use crate::error::{Result, invalid};
use crate::network::Network;
use crate::setting::Setting::Part;

/// Weights hardly compress, so an archive that unpacks to more times its size is not a model.
const EXPANSION: u64 = 8;

const FORMATS: &str = "gradgram reads ONNX, PyTorch, Stable-Baselines3, .npz and safetensors files";

impl Model {
    /// Reads an ONNX, PyTorch, Stable-Baselines3, .npz or safetensors file, whatever its name.
    pub fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        read(path.as_ref(), options).map_err(|error| error.in_file(&path))
    }
}

impl Network {
    /// Reads a file that carries its architecture. For bare weights, see [`Model::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Model::load(path, &LoadOptions::default()).map(|model| model.network)
    }
}

fn read(path: &Path, options: &LoadOptions) -> Result<Model> {
    let bytes = std::fs::read(path)?;
    let is_called = |extension| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    match &bytes[..] {
        bytes if safetensors::recognizes(bytes) => read_safetensors(bytes, options),
        bytes if archive::recognizes(bytes) => read_archive(bytes, options),
        [0x80, 2..=5, ..] => torch::read(&bytes)?.into_model(options),
        [0x89, b'H', b'D', b'F', ..] => {
            Err(invalid!("this is an HDF5 file; export a Keras model to ONNX, and pass that"))
        }
        bytes if bytes.starts_with(b"version https://git-lfs") => {
            Err(invalid!("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`"))
        }
        // ONNX has no mark, but writers start with its first field, the version.
        bytes if bytes.starts_with(&[8]) || is_called("onnx") => onnx::read(bytes, path, options),
        bytes if is_called("safetensors") => read_safetensors(bytes, options),
        _ => Err(invalid!("this file is of another kind, cut short or damaged; {FORMATS}")),
    }
}

fn read_archive(bytes: &[u8], options: &LoadOptions) -> Result<Model> {
    let archive = archive::unpack(bytes, EXPANSION)?;
    if let Some(folder) = sb3::folder(&archive) {
        sb3::read(&archive, folder, options)
    } else if torch::folder(&archive).is_some() {
        torch::read_model(&archive, options)
    } else if npz::recognizes(&archive) {
        Weights::from(npz::read(&archive)?).into_model(options)
    } else {
        let names: Vec<_> = archive.keys().take(4).map(String::as_str).collect();
        Err(invalid!("this archive holds {}; {FORMATS}, so export the network to ONNX", names.join(", ")))
    }
}

fn read_safetensors(bytes: &[u8], options: &LoadOptions) -> Result<Model> {
    let (tensors, metadata) = safetensors::read(bytes)?;
    let Some(mut model) = Model::if_ours(&tensors, &metadata)? else {
        return Weights::from(tensors).into_model(options);
    };
    model.notes.extend(options.unused_activations());
    if options.part.is_some() {
        model.notes.push(format!("the file holds one network, so {Part} is not used"));
    }
    Ok(model)
}

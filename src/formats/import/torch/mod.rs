//! The files that `torch.save` writes: a pickle and its storages, in a zip archive or end to end.

mod checkpoint;
mod item;
mod optimizer;
mod pickle;
mod script;
mod storage;

use std::collections::HashMap;

use self::pickle::Pickle;
use self::storage::{Storages, element, storage};
pub(super) use super::module::Module;
use super::weights::Weights;
use crate::error::{Result, ensure, invalid};
use crate::formats::arrays::archive;
use crate::formats::arrays::archive::Archive;
use crate::formats::{LoadOptions, Model};

/// What the older container's first pickle holds.
const MAGIC: f64 = 0x1950_a86a_20f9_469c_fc6c_u128 as f64;

/// Reads either container, as PyTorch writes it: without compression.
pub(super) fn read(bytes: &[u8]) -> Result<Weights> {
    if archive::recognizes(bytes) { read_archive(&archive::unpack(bytes, 1)?, "data") } else { read_stream(bytes) }
}

/// The archive's one folder, whose name is the file's when it was saved.
pub(super) fn folder(archive: &Archive) -> Option<&str> {
    archive.keys().find_map(|name| name.strip_suffix("data.pkl").filter(|folder| folder.matches('/').count() < 2))
}

/// The network in an archive that `torch.save` or TorchScript wrote.
pub(super) fn read_model(archive: &Archive, options: &LoadOptions) -> Result<Model> {
    let (weights, folder) = (read_archive(archive, "data")?, folder(archive).unwrap_or_default());
    if !archive.contains_key(&format!("{folder}constants.pkl")) {
        return weights.into_model(options);
    }
    let mut constants = read_archive(archive, "constants")?.all;
    constants.iter_mut().for_each(|constant| constant.frozen = true);
    script::read(script::Script { archive, folder, constants: &constants }, &weights, options)
}

/// Reads the pickle of this name, whose storages lie in the folder of the same.
fn read_archive(archive: &Archive, pickle: &str) -> Result<Weights> {
    let folder = folder(archive).ok_or_else(|| invalid!("the archive has no data.pkl"))?;
    let files = archive.iter().filter_map(|(name, bytes)| Some((name.strip_prefix(folder)?, &bytes[..])));
    let files: HashMap<_, _> = files.collect();
    let storages =
        files.iter().filter_map(|(name, &bytes)| Some((name.strip_prefix(pickle)?.strip_prefix('/')?, bytes)));
    let big_endian = files.get("byteorder").is_some_and(|order| *order == b"big");
    let mut bytes = files[&*format!("{pickle}.pkl")];
    checkpoint::read(Pickle::read(&mut bytes)?.root(), Storages::new(storages.collect(), big_endian))
}

/// Five pickles: a magic number, a version, facts about the machine, the object, and the storages'
/// keys. Each storage follows, after its number of elements.
fn read_stream(mut bytes: &[u8]) -> Result<Weights> {
    let is_torch = Pickle::read(&mut bytes)?.root().number().is_some_and(|magic| (magic / MAGIC - 1.0).abs() < 1e-12);
    ensure!(is_torch, "this is a pickle that torch.save did not write; export the network to ONNX");
    let [_, _, object, keys] = [(); 4].map(|()| Pickle::read(&mut bytes));
    let (object, keys) = (object?, keys?);
    let classes: HashMap<_, _> = object.all().filter_map(storage).map(|(class, key)| (key, class)).collect();
    let mut storages = HashMap::new();
    for key in keys.root().elements() {
        let key = key.text().unwrap_or_default();
        let size = element(classes.get(key).ok_or_else(|| invalid!("no tensor uses the storage '{key}'"))?)?.size;
        let count = bytes.split_off(..8).and_then(|count| u64::from_le_bytes(count.try_into().ok()?).try_into().ok());
        let own = count.and_then(|count: usize| bytes.split_off(..count.checked_mul(size)?));
        storages.insert(key, own.ok_or_else(|| invalid!("the file is cut short, in the storage '{key}'"))?);
    }
    checkpoint::read(object.root(), Storages::new(storages, false))
}

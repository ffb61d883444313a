//! Zip archives, as PyTorch, NumPy and Stable-Baselines3 write them.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use zip::ZipArchive;

use crate::error::{Result, ensure, invalid};

/// Any archive may unpack to this many bytes.
const FREE_BYTES: u64 = 16 << 20;

/// Each file's contents, by name.
pub(crate) type Archive = BTreeMap<String, Vec<u8>>;

pub(crate) fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK")
}

/// A larger archive may unpack to `expansion` times its own size.
pub(crate) fn unpack(bytes: &[u8], expansion: u64) -> Result<Archive> {
    let damaged = |cause: &dyn std::fmt::Display| invalid!("this zip archive is cut short or damaged ({cause})");
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(&cause))?;
    let (mut archive, mut room) = (Archive::new(), FREE_BYTES.max(expansion * bytes.len() as u64));
    for index in 0..zip.len() {
        let file = zip.by_index(index).map_err(|cause| damaged(&cause))?;
        let (name, size) = (String::from_utf8_lossy(file.name_raw()).into_owned(), file.size());
        ensure!(
            size <= room,
            "{name} claims {size} bytes, too many for an archive of {}; save it uncompressed",
            bytes.len()
        );
        room -= size;
        let mut contents = Vec::with_capacity(size as usize);
        // The checksum is compared on reading past the end.
        file.take(size + 1).read_to_end(&mut contents).map_err(|cause| damaged(&format_args!("{name}: {cause}")))?;
        archive.insert(name, contents);
    }
    Ok(archive)
}

//! Keeps tunings in the user's cache folder. Whatever cannot be read there counts as not yet measured.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::tuning::Tuning;
use crate::device::gpu::fingerprint;
use crate::error::{Error, Result};

/// The most tunings in the file. Old drivers and releases drop out.
const KEPT: usize = 16;

/// The file, if the user has a cache folder.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cache(pub Option<PathBuf>);

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Of gradgram and of its shaders.
    version: String,
    #[serde(flatten)]
    tuning: Tuning,
}

fn version() -> String {
    format!("{} {:016x}", env!("CARGO_PKG_VERSION"), fingerprint())
}

impl Cache {
    pub fn of_user() -> Self {
        Self(dirs::cache_dir().map(|folder| folder.join("gradgram").join("tuning.json")))
    }

    /// This version's tunings, the latest first.
    pub fn tunings(&self) -> Vec<Tuning> {
        let is_current = |entry: &Entry| entry.tuning.speeds.are_possible() && entry.version == version();
        self.entries().into_iter().filter(is_current).map(|entry| entry.tuning).collect()
    }

    /// The file is replaced in one step, so that another process never reads half of it.
    pub fn keep(&self, tuning: &Tuning) -> std::io::Result<()> {
        let path = self.0.as_ref().ok_or_else(|| std::io::Error::other("the user has no cache folder"))?;
        let (mut entries, latest) = (self.entries(), Entry { version: version(), tuning: tuning.clone() });
        entries.retain(|entry| entry.version != latest.version || entry.tuning.adapter != tuning.adapter);
        entries.insert(0, latest);
        entries.truncate(KEPT);

        let folder = path.parent().expect("the file is in a folder");
        std::fs::create_dir_all(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&file, serde_json::to_vec_pretty(&entries)?)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    }

    fn entries(&self) -> Vec<Entry> {
        self.0.as_ref().and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok()).unwrap_or_default()
    }
}

impl Tuning {
    /// Writes it to the user's cache folder, where every later engine finds it.
    pub fn keep(&self) -> Result<()> {
        let cache = Cache::of_user();
        cache.keep(self).map_err(|error| Error::from(error).in_file(cache.0.unwrap_or_default()))
    }
}

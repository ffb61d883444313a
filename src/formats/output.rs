//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

use crate::error::{Error, Result, invalid};

/// A run's files. They are written under temporary names, and take their own only when all are
/// complete, so a run that fails leaves earlier results as they were.
#[derive(Debug, Default)]
pub struct Staged(Vec<(TempPath, PathBuf)>);

impl Staged {
    /// Opens the file that will be `path`, making its folder if need be. The caller must flush it.
    /// A pipe or a device cannot be replaced, and so is written to at once.
    pub fn create(&mut self, path: &Path) -> Result<BufWriter<File>> {
        let mut create = || {
            if path.is_dir() {
                return Err(invalid!("this is a folder, and a file's name is needed"));
            }
            if path.exists() && !path.is_file() {
                return Ok(File::options().write(true).open(path)?);
            }
            // A link keeps leading to its file.
            let target = if path.is_symlink() && path.exists() { path.canonicalize()? } else { path.to_owned() };
            let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            // Made by `fs` for its ordinary permissions: a temporary file's are its owner's alone.
            let (file, temporary) =
                Builder::new().prefix(".gradgram-").make_in(folder, |path| File::create_new(path))?.into_parts();
            self.0.push((temporary, target));
            Ok(file)
        };
        create().map(BufWriter::new).map_err(|error: Error| error.in_file(path))
    }

    /// Checks that a file could be written at `path`, before time is spent on its contents.
    pub fn probe(path: &Path) -> Result<()> {
        let is_stream = path.exists() && !path.is_file() && !path.is_dir();
        if is_stream { Ok(()) } else { Self::default().create(path).map(drop) }
    }

    /// Where the file that will be `path` lies for now, if it is one of these.
    pub fn pending(&self, path: &Path) -> Option<&Path> {
        self.0.iter().find(|(_, own)| own == path).map(|(temporary, _)| &**temporary)
    }

    /// Writes the file that will be `path`.
    pub fn write(&mut self, path: &Path, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out = self.create(path)?;
        contents(&mut out).and_then(|()| Ok(out.flush()?)).map_err(|error| error.in_file(path))
    }

    /// Gives the files their names, and returns those.
    pub fn commit(self) -> Result<Vec<PathBuf>> {
        let rename = |(temporary, path): (TempPath, PathBuf)| match temporary.persist(&path) {
            Ok(()) => Ok(path),
            Err(failure) => Err(Error::from(failure.error).in_file(path)),
        };
        self.0.into_iter().map(rename).collect()
    }
}

/// Writes one file, whole or not at all.
pub fn write_file(path: &Path, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut staged = Staged::default();
    staged.write(path, contents)?;
    staged.commit().map(drop)
}

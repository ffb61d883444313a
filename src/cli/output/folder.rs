//! A folder of results, which holds one run of each command.
//!
//! Some results are written only with certain options. summary.json records those, so that the
//! command's next run can remove the ones that it does not write again.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;
use serde_json::{Map, Value, json};

use super::inputs::Inputs;
use super::report::{note, write_json};
use crate::Result;
use crate::error::invalid;
use crate::formats::Staged;

const SUMMARY: &str = "summary.json";

/// The key of the record: for each command, each of its optional files' length and checksum.
const RECORD: &str = "optional_files";

/// The bytes at a file's start that its checksum covers.
const CHECKED: u64 = 1 << 26;

pub struct Folder {
    path: PathBuf,
    inputs: Inputs,
    pub files: Staged,
}

impl Folder {
    /// Refuses at once if the summary, or a result of one of these names, would overwrite an input.
    pub fn new<'a>(path: &Path, names: impl IntoIterator<Item = &'a str>, inputs: &Inputs) -> Result<Self> {
        names.into_iter().chain([SUMMARY]).try_for_each(|name| inputs.protect(&path.join(name)))?;
        Ok(Self { path: path.into(), inputs: inputs.clone(), files: Staged::default() })
    }

    /// Checks that the folder can be written, before time is spent on the results.
    pub fn probe(&self) -> Result<()> {
        Staged::probe(&self.join(SUMMARY))
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write(&mut self, name: &str, contents: impl FnOnce(&mut dyn io::Write) -> Result<()>) -> Result<()> {
        self.files.write(&self.path.join(name), contents)
    }

    /// Adds the summary, and gives all files their names. Of the command's `optional` files, those that
    /// are still as its last run left them are removed.
    pub fn commit(mut self, command: &str, optional: &[&str], mut summary: Value) -> Result<Vec<PathBuf>> {
        let earlier = self.earlier_summary().and_then(|mut summary| summary.get_mut(RECORD).map(Value::take));
        let mut record = if let Some(Value::Object(record)) = earlier { record } else { Map::new() };
        let (last, mut own, mut leftovers) = (record.remove(command).unwrap_or_default(), Map::new(), Vec::new());
        for &name in optional {
            let path = self.join(name);
            if let Some(pending) = self.files.pending(&path) {
                own.insert(name.into(), stamp(pending)?);
            } else if last.get(name).is_some_and(|recorded| self.is_leftover(&path, recorded)) {
                leftovers.push(path);
            }
        }
        record.extend((!own.is_empty()).then(|| (command.into(), own.into())));
        if !record.is_empty() {
            summary[RECORD] = record.into();
        }
        self.write(SUMMARY, |out| write_json(out, &summary))?;
        let written = self.files.commit()?;
        for path in leftovers {
            match fs::remove_file(&path) {
                Ok(()) => note(format_args!("removed {}, which an earlier run wrote", path.display())),
                Err(error) => {
                    note(format_args!("{} is of an earlier run, and could not be removed: {error}", path.display()))
                }
            }
        }
        Ok(written)
    }

    fn earlier_summary(&self) -> Option<Value> {
        let path = Some(self.join(SUMMARY)).filter(|path| path.is_file())?;
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    fn is_leftover(&self, path: &Path, recorded: &Value) -> bool {
        let is_plain = path.is_file() && !path.is_symlink();
        is_plain && self.inputs.readers(path).next().is_none() && stamp(path).is_ok_and(|stamp| stamp == *recorded)
    }
}

/// What tells a file from one that has taken its name.
fn stamp(path: &Path) -> io::Result<Value> {
    let file = File::open(path)?;
    let (length, mut reader) = (file.metadata()?.len(), flate2::CrcReader::new(file.take(CHECKED)));
    io::copy(&mut io::BufReader::with_capacity(1 << 18, &mut reader), &mut io::sink())?;
    Ok(json!({ "bytes": length, "crc32": reader.crc().sum() }))
}

/// Checks that the disk has room for a file of this size, whose folder need not exist yet.
pub fn check_room(path: &Path, bytes: f64) -> Result<()> {
    let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let [needed, free] = [bytes as u64, fs4::available_space(folder)?].map(DecimalBytes);
    if free.0 < needed.0 {
        Err(invalid!("this would take {needed}, and {free} are free").in_file(path))
    } else {
        Ok(())
    }
}

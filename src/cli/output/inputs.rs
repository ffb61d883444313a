//! The files that a run reads, which it must never write over.

use std::path::{Path, PathBuf};

use clap::ArgMatches;

use super::report::refuse;
use crate::Result;

/// The options that name what is written. Every other path on the command line is read.
const WRITTEN: [&str; 2] = ["out", "predictions"];

#[derive(Clone, Default)]
pub struct Inputs(Vec<Input>);

#[derive(Clone)]
struct Input {
    option: String,
    /// Without links or dots, so that two names of one file are equal.
    path: PathBuf,
}

impl Inputs {
    pub fn of(matches: &ArgMatches) -> Self {
        let mut inputs = matches.subcommand().map(|(_, inner)| Self::of(inner)).unwrap_or_default();
        for id in matches.ids().map(|id| id.as_str()).filter(|id| !WRITTEN.contains(id)) {
            for path in matches.try_get_many::<PathBuf>(id).into_iter().flatten().flatten() {
                // The shell may have opened a file as standard input.
                let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
                let path = path.canonicalize().ok().filter(|path| path.is_file());
                inputs.0.extend(path.map(|path| Input { option: id.replace('_', "-"), path }));
            }
        }
        inputs
    }

    /// The options that read this file.
    pub fn readers(&self, path: &Path) -> impl Iterator<Item = &str> {
        let path = resolved(path);
        self.0.iter().filter(move |input| input.path == path).map(|input| input.option.as_str())
    }

    /// The same without one option's files.
    pub fn without(&self, option: &str) -> Self {
        Self(self.0.iter().filter(|input| input.option != option).cloned().collect())
    }

    /// Refuses a result that would take an input's place.
    pub fn protect(&self, result: &Path) -> Result<()> {
        if let Some(option) = self.readers(result).next() {
            refuse!(
                "{} is read as --{option}, and would be overwritten; write the results elsewhere",
                result.display()
            );
        }
        Ok(())
    }
}

/// The file that a path leads to, even if that and its last folders are yet to be made.
pub fn resolved(path: &Path) -> PathBuf {
    let mut resolved = Path::new(".").canonicalize().unwrap_or_default();
    for step in path.components() {
        if step == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(step);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

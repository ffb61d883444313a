//! The README's commands, run as they stand in an empty folder.

#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use crate::common::files::Folder;

#[test]
fn the_readmes_commands_run() {
    let blocks = include_str!("../../README.md").split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let lines = blocks.flat_map(str::lines).map(|line| line.replace("cargo run --release --", "gradgram"));
    let script = Vec::from_iter(lines.filter(|line| !line.starts_with("cargo") && !line.starts_with("pip"))).join("\n");
    let (folder, programs) = (Folder::new(), Path::new(env!("CARGO_BIN_EXE_gradgram")).parent().unwrap());
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let output =
        Command::new("sh").args(["-ec", &script]).env("PATH", path).current_dir(folder.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(
        ["gradgram-out/interference.png", "maps/interference.png", "answers.csv"]
            .iter()
            .all(|file| folder.path(file).exists())
    );
}

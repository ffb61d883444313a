//! Writes that fail. Earlier results survive, and the message says what happened.

#![cfg(unix)]

use std::process::{Command, Stdio};

use crate::{Desk, assert_one_error};

const MAP: &str = "map --model net --points points --save-matrix --out maps";

#[test]
fn a_write_that_runs_out_of_room_changes_nothing() {
    let desk = Desk::new();
    desk.run(MAP);
    let contents = || {
        let names = std::fs::read_dir(desk.folder.path("maps")).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeMap::from_iter(names.map(|path| (path.clone(), std::fs::read(path).unwrap())))
    };
    let earlier = contents();
    // The limit on a file's size has room for the matrix, but not for the picture that follows it.
    let script = format!("trap '' XFSZ; ulimit -f 32; exec \"$0\" {MAP} --measure kernel");
    let output = Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_gradgram")])
        .current_dir(desk.folder.path(""))
        .output();
    assert_one_error(output.unwrap(), "interference.png: File too large");
    assert!(contents() == earlier);
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let desk = Desk::new();
    for command in [
        "map --model net --points points",
        "classifier train --data points --label b",
        "learn --data points --target b",
    ] {
        assert_one_error(desk.command(&format!("{command} --out points/out")).output().unwrap(), "points/out");
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_loses_no_file() {
    let desk = Desk::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = desk.command(MAP).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("error"));
    assert_eq!(desk.table("maps/matrix.npy").dim(), (40, 40));
}

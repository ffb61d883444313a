//! `tune`, its cache, and the variables that choose among the GPU's variants.

#![cfg(unix)]

use std::process::Output;

use serde_json::Value;

use crate::{Desk, assert_one_error};

const LOCALIZATION: &str = "localization --model net --points points --backend gpu";

/// With a cache folder of its own, in `home`.
fn run(desk: &Desk, home: &str, arguments: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = desk.command(arguments);
    command.env("HOME", desk.folder.path(home)).env_remove("XDG_CACHE_HOME").env_remove("GRADGRAM_TUNE");
    command.envs(variables.iter().copied()).output().unwrap()
}

#[track_caller]
fn json(output: Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn an_unknown_variant_and_tuning_the_cpu_are_errors() {
    let desk = Desk::new();
    assert_one_error(run(&desk, "home", LOCALIZATION, &[("GRADGRAM_VARIANT", "fastest")]), "the variants are gram-");
    assert_one_error(run(&desk, "home", "tune --backend cpu", &[]), "the backend is cpu");
    assert_one_error(run(&desk, "home", "tune", &[("WGPU_ADAPTER_NAME", "no such adapter")]), "no hardware GPU");
}

#[test]
#[ignore = "needs a GPU adapter; run it with --include-ignored"]
fn later_runs_take_the_winners_unless_they_are_told_otherwise() {
    let desk = Desk::new();
    let variants = |home, variables: &[_]| json(run(&desk, home, LOCALIZATION, variables))["gpu"]["variants"].clone();
    let untuned = variants("home", &[]);
    let tuning = json(run(&desk, "home", "tune --backend gpu", &[]));
    let chosen = tuning["variants"].as_array().unwrap().iter().filter(|trial| trial["chosen"] == true);
    assert_eq!(variants("home", &[]), Value::from_iter(chosen.map(|trial| trial["name"].clone())));
    assert_eq!(variants("home", &[("GRADGRAM_TUNE", "0")]), untuned);
    assert_eq!(variants("home", &[("GRADGRAM_VARIANT", "gram-64x64")])[1], "gram-64x64");

    // `points` is a file, so no cache can be read or written below it.
    let output = run(&desk, "points", "tune --backend gpu", &[]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("could not be kept"));
    assert!(json(output)["adapter"].is_string());
    assert_eq!(variants("points", &[]), untuned);
}

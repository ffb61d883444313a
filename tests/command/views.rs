//! The questions that `map` and `localization` can be asked, and the views that they give.

use std::process::Stdio;

use gradgram::ndarray::{Array2, s};
use gradgram::{Backend, Engine, Goals, MapOptions, Measure, Outputs, Selection};

use crate::common::files::state_dict;
use crate::common::{Random, assert_close, assert_kernels_close};
use crate::{Desk, assert_one_error, number};

impl Desk {
    fn expected(&self, selection: Selection, measure: Measure) -> Array2<f64> {
        let engine = Engine::new(Backend::Reference).unwrap();
        engine
            .map(&self.network, &self.points, &MapOptions { against: None, selection })
            .unwrap()
            .matrix(measure)
            .unwrap()
            .into_f64()
    }

    fn matrix(&self, options: &str) -> Array2<f64> {
        self.run(&format!("map --model net --points points --save-matrix --out maps {options}"));
        self.table("maps/matrix.npy")
    }

    fn column(&self, name: &str, value: impl Fn(usize) -> String) {
        self.folder.write(name, String::from_iter((0..40).map(|row| value(row) + "\n")));
    }
}

#[test]
fn targets_are_classes_or_values() {
    let desk = Desk::new();
    desk.column("classes", |row| (row % 3).to_string());
    desk.column("values", |row| format!("{row},0.5,-1"));
    let classes = Vec::from_iter((0..40).map(|row| row % 3));
    let (one, all) = (Array2::from_shape_fn((40, 1), |(row, _)| classes[row] as f64), desk.table("values"));
    for (options, outputs, targets) in [
        ("--targets classes", Outputs::All, Goals::Classes(classes)),
        ("--targets values", Outputs::All, Goals::Values(all)),
        ("--targets classes --output max", Outputs::Largest, Goals::Values(one)),
    ] {
        let expected =
            desk.expected(Selection { outputs, targets: Some(targets), ..Selection::default() }, Measure::Cosine);
        assert_kernels_close(&desk.matrix(options), &expected, 1e-5);
    }
    desk.folder.write("spare", "1,2,3\n".repeat(41));
    assert_one_error(
        desk.command("map --model net --points points --targets spare --out maps").output().unwrap(),
        "41 rows for 40",
    );
    desk.column("rewards", |row| format!("{row}.5"));
    assert_one_error(
        desk.command("localization --model net --points points --targets rewards").output().unwrap(),
        "add --output",
    );
}

#[test]
fn step_sizes_come_in_either_layout() {
    let desk = Desk::new();
    let sizes = Random::new(0).matrix(8, 2, 1.0).abs().mapv(|size| size as f32);
    let all = sizes.iter().map(|&size| f64::from(size)).chain([0.0; 8]).chain([0.25; 27]).collect();
    let expected = desk.expected(Selection { step_sizes: Some(all), ..Selection::default() }, Measure::Kernel);
    for matrix in [sizes.view(), sizes.t()] {
        let values = Vec::from_iter(matrix.iter().copied());
        let tensors: [(&str, &[usize], &[f32]); 4] = [
            ("0.weight", matrix.shape(), &values),
            ("0.bias", &[8], &[0.0; 8]),
            ("2.weight", &[], &[0.25]),
            ("2.bias", &[1], &[0.25]),
        ];
        desk.folder.write("steps", state_dict(&tensors));
        assert_kernels_close(&desk.matrix("--step-sizes steps --measure kernel"), &expected, 1e-5);
        assert_eq!(desk.json("maps/summary.json")["parameters"], 16 + 27);
        desk.folder.write("steps", state_dict(&tensors[..3]));
    }
    assert_one_error(
        desk.command("localization --model net --points points --step-sizes steps").output().unwrap(),
        "no step sizes for 2.bias",
    );
    assert_one_error(
        desk.command("localization --model net --points points --optimizer saved").output().unwrap(),
        "optimizer",
    );
}

#[test]
fn all_output_pairs_are_laid_out_point_by_point() {
    let desk = Desk::new();
    let expected =
        Engine::new(Backend::Reference).unwrap().output_kernel(&desk.network, &desk.points).unwrap().into_f64();
    assert_kernels_close(&desk.matrix("--output pairs --measure kernel"), &expected, 1e-5);
}

#[test]
fn every_view_agrees_with_the_matrix_under_a_tiny_memory_limit() {
    let desk = Desk::new();
    desk.column("labels", |row| if row < 10 { "few" } else { "many" }.into());
    let matrix = desk.matrix("--labels labels --top 2 --spectrum 40 --layers --memory-limit 0.000004");
    matrix.iter().zip(&desk.interference()).for_each(|(&a, &b)| assert_close(a, b, 1e-5, "I"));

    let top = desk.table("maps/top.csv");
    assert_eq!((top.nrows(), top[[79, 0]]), (80, 39.0));
    top.rows()
        .into_iter()
        .for_each(|row| assert_close(row[2], matrix[[row[0] as usize, row[1] as usize]], 1e-5, "top"));
    let averages = String::from_utf8(desk.bytes("maps/classes.csv")).unwrap();
    let mean = averages.lines().find_map(|line| line.strip_prefix("few,many,")).unwrap().parse().unwrap();
    assert_close(mean, matrix.slice(s![..10, 10..]).mean().unwrap(), 1e-5, "mean");

    let (summary, trace) = (desk.json("maps/summary.json"), desk.table("maps/points.csv").column(3).pow2().sum());
    assert_close(summary["eigenvalues"].as_array().unwrap().iter().map(number).sum(), trace, 1e-5 * trace, "trace");
    let first =
        desk.expected(Selection { only: vec!["0.".into()], ..Selection::default() }, Measure::Kernel).diag().sum();
    assert_close(number(&summary["layers"][0]["share"]), first / trace, 1e-5, "share");
    assert!(
        desk.colour("maps/layers.png") > 0.1
            && desk.colour("maps/classes.png") > 0.1
            && desk.colour("maps/spectrum.png") > 0.0
    );
}

#[test]
fn checkpoints_are_put_in_order_of_training() {
    let desk = Desk::new();
    for (name, scale) in [("run-1000.model", 1.0), ("run-200.model", 0.3), ("run-30.model", 0.1)] {
        let mut network = desk.network.clone();
        network.parameters_mut().iter_mut().for_each(|weight| *weight *= scale);
        network.save(desk.folder.path(name)).unwrap();
    }
    let models = "--model run-1000.model run-200.model run-30.model --points points";
    desk.run(&format!("map {models} --out maps"));
    for summary in
        [desk.json("maps/summary.json"), serde_json::from_str(&desk.run(&format!("localization {models}"))).unwrap()]
    {
        let each = |key: &str| {
            Vec::from_iter(summary["checkpoints"].as_array().unwrap().iter().map(|entry| number(&entry[key])))
        };
        assert_eq!(each("step"), [30.0, 200.0, 1000.0]);
        assert!(each("effective_rank").is_sorted());
        assert_close(each("localization")[2] * desk.interference().pow2().mean().unwrap(), 1.0, 1e-5, "the last");
    }
    assert!(desk.colour("maps/checkpoints.png") > 0.1 && desk.colour("maps/training.png") > 0.0);
}

#[test]
fn jobs_past_the_limits_are_refused_at_once() {
    let desk = Desk::new();
    assert_one_error(
        desk.command("map --model net --grid 3000 --range 0:1 --save-matrix --out maps").output().unwrap(),
        "324.00 TB, and",
    );
    assert_one_error(
        desk.command("map --model net --grid 3200 --range 0:1 --top 1 --out maps").output().unwrap(),
        "past the limit",
    );
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_earlier_results_and_no_partial_file() {
    let desk = Desk::new();
    let earlier = desk.matrix("");
    let files = || {
        std::fs::read_dir(desk.folder.path("maps"))
            .unwrap()
            .map(|entry| entry.unwrap().metadata().map_or(0, |about| about.len()))
    };
    let (count, bytes) = (files().count(), files().sum::<u64>());
    let mut command = desk.command(
        "map --model net --grid 100 --range 0:1 --save-matrix --backend reference --memory-limit 0.001 --out maps",
    );
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while files().sum::<u64>() == bytes && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    assert!(std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert_eq!(
        (child.wait().unwrap().code(), files().count(), desk.table("maps/matrix.npy")),
        (Some(130), count, earlier)
    );
}

#[test]
fn the_benchmark_checks_the_cpu_against_the_reference() {
    let printed = Desk::new().run("benchmark critic --points 50 --backend cpu");
    let error: f64 = printed.split_whitespace().last().unwrap().parse().unwrap();
    assert!(printed.contains("critic") && !printed.contains("field") && error > 0.0 && error < 1e-5, "{printed}");
}

#[test]
fn a_sketch_is_used_only_when_asked_for_and_gives_its_error() {
    let desk = Desk::new();
    let printed = desk.run("map --model net --points points --out maps --sketch 16");
    let summary = desk.json("maps/summary.json");
    assert!(printed.contains("sketch's error") && (0.01..0.5).contains(&number(&summary["sketch_error"])), "{printed}");
    assert!(number(&summary["localization_interval"][0]) <= number(&summary["localization_interval"][1]));
    assert!(!desk.run("localization --model net --points points").contains("sketch"));
    let exactly = desk.command("localization --model net --points points --sketch 16 --backend reference").output();
    assert_one_error(exactly.unwrap(), "do without --sketch");
}

#[test]
fn lists_too_long_to_hold_are_written_strip_by_strip() {
    let desk = Desk::new();
    let [held, streamed] = ["1", "0.001"].map(|limit| {
        desk.run(&format!("map --model net --grid 27 --range -1:1 --top 600 --memory-limit {limit} --out maps"));
        desk.table("maps/top.csv")
    });
    assert_eq!((streamed.nrows(), streamed.column(0)), (27 * 27 * 600, held.column(0)));
    assert!((streamed.column(2).abs() - held.column(2).abs()).iter().all(|difference| difference.abs() < 1e-4));
}

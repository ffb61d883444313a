//! The command, as a user runs it.

mod answers;
mod classifier;
#[path = "../common/mod.rs"]
mod common;
mod export;
mod faults;
mod files;
mod gpu;
mod readme;
mod views;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};

use common::files::Folder;
use common::{Random, assert_close};
use gradgram::formats::{Table, TableOptions};
use gradgram::ndarray::{Array2, s};
use gradgram::{Backend, Engine, Function, Init, Network};
use serde_json::Value;

/// A folder with `net` (2-8-3) and 40 `points`.
struct Desk {
    folder: Folder,
    network: Network,
    points: Array2<f64>,
}

impl Desk {
    fn new() -> Self {
        let (folder, points) = (Folder::new(), Random::new(0).matrix(40, 2, 1.0));
        let network = Network::mlp(&[2, 8, 3], Function::Tanh, Init::Uniform(1.5), 0).unwrap();
        network.save(folder.path("net")).unwrap();
        folder.write(
            "points",
            points.rows().into_iter().fold("a,b\n".to_owned(), |text, row| text + &format!("{},{}\n", row[0], row[1])),
        );
        Self { folder, network, points }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gradgram"));
        command.args(arguments.split_whitespace()).current_dir(self.folder.path(""));
        command
    }

    /// Standard output.
    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.folder.path(name)).unwrap()
    }

    fn table(&self, name: &str) -> Array2<f64> {
        Table::read(&self.folder.path(name), &TableOptions::default()).unwrap().values
    }

    /// The share of a picture's pixels that are clearly coloured.
    fn colour(&self, name: &str) -> f64 {
        let picture = image::load_from_memory(&self.bytes(name)).unwrap().into_rgb8();
        picture.pixels().filter(|pixel| pixel[0].abs_diff(pixel[2]) > 20).count() as f64 / picture.pixels().len() as f64
    }

    fn interference(&self) -> Array2<f64> {
        Engine::new(Backend::Reference).unwrap().interference(&self.network, &self.points).unwrap().mapv(f64::from)
    }

    /// One slow pass over a sine, far from the origin.
    fn stream(&self, name: &str, rows: std::ops::Range<u32>) {
        let line = |row| format!("{},{}\n", 5000.0 + f64::from(row), 0.001 * (f64::from(row) / 100.0).sin());
        self.folder.write(name, "time,force\n".to_owned() + &rows.map(line).collect::<String>());
    }
}

#[track_caller]
fn assert_one_error(output: Output, cause: &str) {
    let text = String::from_utf8_lossy(&output.stderr);
    let errors: Vec<_> = text.lines().filter(|line| line.starts_with("error")).collect();
    assert!(matches!(output.status.code(), Some(1 | 2)) && errors.len() == 1 && errors[0].contains(cause), "{text}");
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_bare_command_tells_the_story() {
    let desk = Desk::new();
    let printed = desk.run("--grid 64 --out story");
    assert!(printed.contains("maps ran on cpu") && printed.contains("interference.png"));
    let summary = desk.json("story/summary.json");
    let localization = |stage: &str| number(&summary["stages"][stage]["localization"]);
    assert!(localization("localizing") > localization("backprop") && localization("backprop") > localization("before"));
    assert!(number(&summary["stages"]["least_interference"]["error"]) < 0.05);
    assert_eq!(
        (&summary["points"], &summary["parameters"], desk.table("story/points.csv").dim()),
        (&64.into(), &141.into(), (64, 5))
    );
    assert!(desk.colour("story/interference.png") > 0.15);
}

#[test]
fn map_keeps_the_files_order_whatever_the_pictures() {
    let desk = Desk::new();
    let expected = desk.interference();
    desk.folder.write("labels", "cat\ndog\nbird\ndog\n".repeat(10));
    for extra in ["--backend cpu", "--backend reference --order file", "--labels labels", "--against points"] {
        desk.run(&format!("map --model net --points points --save-matrix --out out {extra}"));
        assert!((desk.table("out/matrix.npy") - &expected).iter().all(|error| error.abs() < 1e-5));
        assert_eq!(
            String::from_utf8_lossy(&desk.bytes("out/matrix.npy")[..40]).contains("<f8"),
            extra.contains("reference")
        );
        assert_close(
            number(&desk.json("out/summary.json")["localization"]),
            1.0 / expected.pow2().mean().unwrap(),
            1e-5,
            extra,
        );
        for (point, row) in desk.table("out/points.csv").rows().into_iter().enumerate() {
            assert_close(row[1], expected.row(point).pow2().mean().unwrap().sqrt(), 1e-5, "caused");
            assert_close(row[2], expected.column(point).pow2().mean().unwrap().sqrt(), 1e-5, "received");
        }
        assert!(desk.colour("out/interference.png") > 0.3);
    }
}

#[test]
fn similarity_puts_like_points_together() {
    let desk = Desk::new();
    let points = Array2::from_shape_fn((1500, 2), |(row, column)| {
        [[-1.0, 1.0], [1.0, 1.0], [0.0, -1.0]][row % 3][column] + row as f64 * 1e-5
    });
    for count in [30, 1500] {
        let mut order = Engine::new(Backend::Cpu)
            .unwrap()
            .map(&desk.network, points.slice(s![..count, ..]), &Default::default())
            .unwrap()
            .similarity_order()
            .unwrap();
        assert_eq!(order.chunk_by(|a, b| a % 3 == b % 3).count(), 3);
        order.sort();
        assert!(order.into_iter().eq(0..count));
    }
}

#[test]
fn map_against_other_points() {
    let desk = Desk::new();
    desk.folder.write(
        "others",
        (0..7).map(|row| format!("{} {}\n", desk.points[[row, 0]], desk.points[[row, 1]])).collect::<String>(),
    );
    desk.run("map --model net --points points --against others --save-matrix --out out");
    let expected = desk.interference().slice_move(s![.., ..7]);
    assert!((desk.table("out/matrix.npy") - &expected).iter().all(|error| error.abs() < 1e-5));
    for (point, row) in desk.table("out/against.csv").rows().into_iter().enumerate() {
        assert_close(row[2], expected.column(point).pow2().mean().unwrap().sqrt(), 1e-5, "received");
    }
}

#[test]
fn grids_over_a_line_and_a_plane() {
    let desk = Desk::new();
    desk.folder.write("line", "0.25,-1\n0.25,0.5\n0.25,2\n");
    desk.folder.write("plane", "-1,0\n-1,3\n1,0\n1,3\n");
    for (grid, file) in [("--grid 3 --range -1:2 --vary 1 --at 0.25,0", "line"), ("--grid 2 --range -1:1 0:3", "plane")]
    {
        desk.run(&format!("map --model net {grid} --save-matrix --out grid"));
        desk.run(&format!("map --model net --points {file} --save-matrix --out file"));
        assert_eq!(desk.table("grid/matrix.npy"), desk.table("file/matrix.npy"));
        let printed: Value = serde_json::from_str(&desk.run(&format!("localization --model net {grid}"))).unwrap();
        // With the matrix at hand the sums are taken in f64, and otherwise in f32.
        let [in_f32, in_f64] =
            [&printed, &desk.json("grid/summary.json")].map(|own| own["localization"].as_f64().unwrap());
        assert_close(in_f32, in_f64, 1e-6 * in_f64, "the localization");
        desk.run(&format!("map --model net {grid} --out grid"));
        assert_eq!(printed["localization"], desk.json("grid/summary.json")["localization"]);
        assert!(desk.colour("grid/interference.png") > 0.3);
    }
    desk.run("map --model net --grid 130 --range -1:1 --out large");
    assert_eq!(
        [&desk.json("large/summary.json")["points"], &desk.json("large/summary.json")["against"]],
        [130 * 130, 64 * 64]
    );
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let desk = Desk::new();
    for threads in ["1", "5"] {
        let arguments = format!("map --model net --grid 40 --range -2:2 --backend cpu --out {threads}");
        assert!(desk.command(&arguments).env("RAYON_NUM_THREADS", threads).output().unwrap().status.success());
    }
    assert_eq!(desk.bytes("1/points.csv"), desk.bytes("5/points.csv"));
}

#[test]
fn predict_inspect_and_devices() {
    let desk = Desk::new();
    let expected =
        Engine::new(Backend::Reference).unwrap().predict(&desk.network, &(&desk.points / 2.0)).unwrap().0.into_f64();
    for name in ["y.csv", "y.NPY"] {
        desk.run(&format!("predict --model net --points points --divide-by 2 --out {name}"));
        assert!((desk.table(name) - &expected).iter().all(|error| error.abs() < 1e-5));
    }
    let layers = desk.run("inspect --model net");
    assert!(layers.contains("0.weight [8, 2]") && layers.contains("tanh") && layers.contains("parameters 51"));
    assert!(desk.run("devices").starts_with("cpu"));
}

#[test]
fn bad_input_gives_one_error_and_leaves_earlier_results() {
    let desk = Desk::new();
    desk.run("map --model net --points points --out out");
    let earlier = desk.bytes("out/summary.json");
    desk.folder.write("wide", "1,2,3\n");
    desk.folder.write("nan", "1,2\n3,nan\n");
    desk.folder.write("cut", &desk.bytes("net")[..300]);
    for (arguments, cause) in [
        ("--model net --points wide", "wide has 3 columns, but net takes 2 inputs"),
        ("--model net --points nan", "nan: line 2, column 1 is NaN"),
        ("--model cut --points points", "cut: this is not a whole safetensors file"),
        ("--model absent --points points", "absent: No such file"),
        ("--model net --points points --output 3", "numbered 0 to 2"),
        ("--model net --points points --only 9.", "the names are 0.weight"),
        ("--model net --points points --labels nan", "labels need one"),
        ("--model net --grid 5 --range 0:1 --vary 0", "--at must give all 2 inputs"),
        ("--model net --grid 5 --range 1:0", "LO must be below HI"),
        ("--model net --grid 0 --range 0:1", "at least one point"),
        ("--model net --grid 99999999 --range 0:1", "past the limit"),
    ] {
        assert_one_error(desk.command(&format!("map {arguments} --save-matrix --out out")).output().unwrap(), cause);
    }
    let mut without_gpu = desk.command("map --model net --points points --backend gpu --out out");
    assert_one_error(
        without_gpu.env("WGPU_ADAPTER_NAME", "no such adapter").output().unwrap(),
        "no GPU adapter was found",
    );

    // This run fails after it has written all but its last file.
    std::fs::create_dir_all(desk.folder.path("blocked/summary.json")).unwrap();
    assert_one_error(
        desk.command("map --model net --points points --out blocked").output().unwrap(),
        "summary.json: this is a folder",
    );
    let files = |name| std::fs::read_dir(desk.folder.path(name)).unwrap().count();
    assert_eq!((files("blocked"), files("out"), desk.bytes("out/summary.json")), (1, 3, earlier));
}

#[test]
fn localize_writes_a_more_local_model() {
    let desk = Desk::new();
    let localization = |model| {
        number(
            &serde_json::from_str::<Value>(&desk.run(&format!("localization --model {model} --points points")))
                .unwrap()["localization"],
        )
    };
    desk.run("localize --model net --points points --out held");
    desk.run("localize --model net --points points --untrained --out free");
    assert!(localization("net") < localization("held") && localization("held") < localization("free"));
}

#[test]
fn learn_resumes_as_if_it_had_never_stopped() {
    let desk = Desk::new();
    for (name, rows) in [("whole", 0..600), ("early", 0..250), ("late", 250..600)] {
        desk.stream(name, rows);
    }
    desk.run("learn --data whole --target force --test early --predictions guesses.csv --out once");
    desk.run("learn --data early --target last --out twice");
    desk.run("learn --data late --target last --model twice/model.safetensors --out twice");
    assert_eq!(desk.bytes("once/model.safetensors"), desk.bytes("twice/model.safetensors"));
    assert!(number(&desk.json("once/summary.json")["test_error"]) < 2e-5);
    assert_eq!(desk.table("guesses.csv").dim(), (600, 1));
    assert!(desk.colour("once/learning.png") > 0.002 && desk.colour("once/interference.png") > 0.1);

    // The model finds its column by name, and gives the user's units.
    desk.run("predict --model once/model.safetensors --points whole --out fit.csv");
    assert!((desk.table("fit.csv").column(0).to_owned() - desk.table("whole").column(1)).abs().mean().unwrap() < 2e-5);

    desk.run("learn --data whole --target 1 --method localizing --range 5000:5600 --hidden 10,10 --activation sigmoid --out other");
    assert_eq!(desk.json("other/summary.json")["parameters"], 141);
    assert_one_error(
        desk.command("learn --data whole --target 1 --method localizing --out other").output().unwrap(),
        "--range or --protect",
    );
}

#[test]
fn protected_points_are_matched_to_the_inputs_by_name() {
    let desk = Desk::new();
    desk.folder.write("data", "a,b,y\n1,20,3\n2,10,4\n");
    let learn = |name: &str, contents: &str| {
        desk.folder.write(name, contents);
        desk.command(&format!("learn --data data --target y --protect {name} --out {name}-out")).output().unwrap()
    };
    for (name, contents) in
        [("bare", "1,30\n2,40\n"), ("swapped", "b,a\n30,1\n40,2\n"), ("whole", "a,b,y\n1,30,0\n2,40,0\n")]
    {
        assert!(learn(name, contents).status.success());
        assert_eq!(desk.bytes(&format!("{name}-out/model.safetensors")), desk.bytes("bare-out/model.safetensors"));
    }
    assert_one_error(learn("misnamed", "b,alpha\n30,1\n40,2\n"), "no column 'a'");
}

#[test]
fn a_bad_row_is_named_and_what_came_before_it_is_saved() {
    let desk = Desk::new();
    desk.stream("good", 0..100);
    desk.folder.write("bad", [desk.bytes("good"), b"5100,oops\n5101,0\n".to_vec()].concat());
    desk.run("learn --data good --target force --out expected");
    assert_one_error(
        desk.command("learn --data bad --target force --out saved").output().unwrap(),
        "bad: line 102, column force is 'oops'",
    );
    assert_eq!(desk.bytes("saved/model.safetensors"), desk.bytes("expected/model.safetensors"));
}

#[test]
fn rows_without_a_target_are_only_predicted_and_bad_ones_may_be_skipped() {
    let desk = Desk::new();
    desk.stream("good", 0..100);
    let odd = b"5100,\n5100,NaN\n5100,oops\n,1\n5100,1,2,3\n".to_vec();
    desk.folder.write("bad", [desk.bytes("good"), odd].concat());
    desk.run("learn --data good --target force --out expected");
    desk.run("learn --data bad --target force --skip-bad-rows --predictions guesses.csv --spread --out saved");
    assert_eq!(desk.bytes("saved/model.safetensors"), desk.bytes("expected/model.safetensors"));
    let summary = desk.json("saved/summary.json");
    assert_eq!([&summary["rows"], &summary["rows_without_target"], &summary["skipped_rows"]], [100, 2, 3]);
    let guesses = String::from_utf8(desk.bytes("guesses.csv")).unwrap();
    let lines: Vec<_> = guesses.lines().collect();
    assert_eq!((lines[0], &lines[103..]), ("output_0,spread_0", &["NaN,NaN"; 3][..]));

    desk.folder.write(
        "blank",
        [desk.bytes("good").split_inclusive(|&byte| byte == b'\n').next().unwrap(), b"5100,\n"].concat(),
    );
    desk.run("learn --data blank --target force --model saved/model.safetensors --predictions again.csv --spread --out saved");
    assert_eq!(String::from_utf8(desk.bytes("again.csv")).unwrap().lines().nth(1), Some(lines[101]));
}

#[test]
fn the_summary_sets_the_error_beside_that_of_repeating_the_last_row() {
    let desk = Desk::new();
    desk.stream("rows", 0..200);
    desk.run("learn --data rows --target force --predictions guesses.csv --out learned");
    let (targets, guesses) = (desk.table("rows").column(1).to_vec(), desk.table("guesses.csv").column(0).to_vec());
    let later = gradgram::ndarray::aview1(&targets[1..]);
    for (key, guesses) in [("next_row", &guesses[1..]), ("last_value", &targets[..199])] {
        let expected = (&later - &gradgram::ndarray::aview1(guesses)).pow2().mean().unwrap() / later.var(0.0);
        assert!((number(&desk.json("learned/summary.json")["share_of_variance"][key]) / expected - 1.0).abs() < 1e-9);
    }
}

#[cfg(unix)]
#[test]
fn a_live_stream_is_answered_row_by_row_and_ctrl_c_saves() {
    let desk = Desk::new();
    let mut command = desk.command("learn --data - --target y --predictions - --out live");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut answers) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    input.write_all(b"x,y\n0,5\n").unwrap();
    assert_eq!(answers.nth(1).unwrap().unwrap(), "0.0");
    input.write_all(b"0.5,5\n").unwrap();
    assert_eq!(answers.next().unwrap().unwrap(), "5.0");

    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(desk.json("live/summary.json")["rows"], 2);
    assert_eq!(Network::load(desk.folder.path("live/model.safetensors")).unwrap().inputs(), 1);
}

#[test]
fn the_papers_examples_come_out() {
    let desk = Desk::new();
    desk.run("reproduce example-1 --out one");
    assert!(number(&desk.json("one/summary.json")["median_ratio"]) > 10.0);
    assert!(desk.colour("one/figure-3.png") > 0.001);

    desk.run("reproduce example-2 --seeds 3 --out two");
    let steps = |way: &str| number(&desk.json("two/summary.json")["median_steps"][way]);
    assert!(
        steps("least_interference") <= 250.0
            && steps("localize_first") <= 3000.0
            && steps("backprop") > 10.0 * steps("random_inputs")
    );
    assert!(desk.colour("two/figure-4.png") > 0.01);
}

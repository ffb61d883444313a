//! No run loses a file that it did not write, and a folder holds one run.

use std::collections::BTreeSet;

use crate::common::assert_close;
use crate::{Desk, assert_one_error, number};

impl Desk {
    fn listing(&self, folder: &str) -> BTreeSet<String> {
        let entries = std::fs::read_dir(self.folder.path(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn copy(&self, from: &str, to: &str) {
        std::fs::create_dir_all(self.folder.path(to).parent().unwrap()).unwrap();
        self.folder.write(to, self.bytes(from));
    }

    fn write_classes(&self, name: &str, classes: &[&str]) {
        let row = |row: usize| {
            let (class, noise) = (row % classes.len(), 0.05 * (row as f64).sin());
            let angle = class as f64 * std::f64::consts::TAU / classes.len() as f64;
            format!("{},{},\"{}\"\n", angle.cos() + noise, angle.sin() - noise, classes[class])
        };
        self.folder.write(name, "a,b,kind\n".to_owned() + &(0..10 * classes.len()).map(row).collect::<String>());
    }
}

#[test]
fn no_command_overwrites_its_input() {
    let desk = Desk::new();
    desk.write_classes("classes", &["in", "out"]);
    desk.run("classifier train --data classes --label kind --method knn --out knn");
    for (original, input, command) in [
        ("points", "d/points.csv", "map --model net --points d/points.csv --out d"),
        ("points", "d/against.csv", "map --model net --points points --against d/against.csv --out ./d/new/.."),
        ("points", "d/top.csv", "map --model net --points d/top.csv --top 3 --out d"),
        ("points", "x.csv", "predict --model net --points x.csv --out ./x.csv"),
        ("net", "own", "localize --model own --points points --out own"),
        ("points", "x.csv", "learn --data x.csv --target b --predictions x.csv --out learned"),
        ("points", "d/model.safetensors", "learn --data d/model.safetensors --target b --out d"),
        ("classes", "own", "classifier train --data own --label kind --out own"),
        ("classes", "x.csv", "classifier predict --model knn --data x.csv --out x.csv"),
        ("knn", "own", "classifier predict --model own --data classes --out own"),
        (
            "classes",
            "d/error-reject.csv",
            "classifier evaluate --model knn --data d/error-reject.csv --label kind --out d",
        ),
    ] {
        desk.copy(original, input);
        assert_one_error(desk.command(command).output().unwrap(), "would be overwritten");
        assert!(desk.bytes(input) == desk.bytes(original), "{command}");
    }
    assert!(!desk.listing("d").contains("summary.json"));
    let clash = "learn --data points --target b --predictions new/model.safetensors --out new";
    assert_one_error(desk.command(clash).output().unwrap(), "other results");
    assert_one_error(
        desk.command("localize --model net --points points --out m.onnx").output().unwrap(),
        "safetensors",
    );
}

#[cfg(unix)]
#[test]
fn an_input_is_known_behind_a_link_and_as_standard_input() {
    let desk = Desk::new();
    std::os::unix::fs::symlink("points", desk.folder.path("link.csv")).unwrap();
    let output = desk.command("predict --model net --points points --out link.csv").output();
    assert_one_error(output.unwrap(), "would be overwritten");
    if cfg!(target_os = "linux") {
        let mut learn = desk.command("learn --data - --target b --predictions points --out learned");
        let output = learn.stdin(std::fs::File::open(desk.folder.path("points")).unwrap()).output();
        assert_one_error(output.unwrap(), "would be overwritten");
    }
}

#[test]
fn a_second_map_removes_only_what_the_first_left() {
    let (desk, map) = (Desk::new(), "map --model net --points points --out d");
    desk.run(&format!("{map} --save-matrix --top 2 --layers --spectrum 2"));
    desk.folder.write("d/top.csv", "the user's own\n");
    desk.folder.write("d/classes.csv", "never written by a run\n");
    // Another command's summary keeps the record.
    desk.run("learn --data points --target b --out d");
    desk.run(&format!("{map} --layers"));
    let kept = "classes.csv interference.png layers.png learning.png model.safetensors points.csv summary.json top.csv";
    assert_eq!(Vec::from_iter(desk.listing("d")).join(" "), kept);

    // An earlier result that is now an input stays, and a forged record reaches no other file.
    desk.run("map --model net --grid 2 --range 0:1 --vary 0 --at 0,0 --save-matrix --out e");
    let mut summary = desk.json("e/summary.json");
    desk.copy("e/matrix.npy", "e/model.safetensors");
    summary["optional_files"]["map"]["model.safetensors"] = summary["optional_files"]["map"]["matrix.npy"].clone();
    desk.folder.write("e/summary.json", summary.to_string());
    desk.run("map --model net --points e/matrix.npy --out e");
    assert!(desk.listing("e").is_superset(&["matrix.npy", "model.safetensors"].map(String::from).into()));
}

#[test]
fn a_new_run_that_fails_leaves_the_good_model() {
    let desk = Desk::new();
    desk.stream("good", 0..200);
    desk.folder.write("bad", "time,force\n1,2\n2,oops\n3,4\n4,5\n");
    desk.run("learn --data good --target force --out d");
    let earlier = ["d/model.safetensors", "d/summary.json"].map(|name| desk.bytes(name));
    for options in ["", "--save-every 1"] {
        let output = desk.command(&format!("learn --data bad --target force --out d {options}")).output().unwrap();
        assert_one_error(output, "line 3");
        assert!(earlier == ["d/model.safetensors", "d/summary.json"].map(|name| desk.bytes(name)));
    }
    desk.run("inspect --model d/unfinished-2.safetensors");

    // One that ends well takes the model's place, and leaves the unfinished ones of other runs.
    desk.run("learn --data points --target b --save-every 7 --out d");
    assert!(desk.bytes("d/model.safetensors") != earlier[0]);
    assert_eq!(desk.listing("d").iter().filter(|name| name.starts_with("unfinished")).count(), 2);
}

#[cfg(unix)]
#[test]
fn named_pipes_are_streams() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Command;

    let desk = Desk::new();
    assert!(
        Command::new("mkfifo").args(["rows", "answers"].map(|name| desk.folder.path(name))).status().unwrap().success()
    );
    let mut child = desk.command("learn --data rows --target y --predictions answers --out d").spawn().unwrap();
    let mut rows = std::fs::File::options().write(true).open(desk.folder.path("rows")).unwrap();
    rows.write_all(b"x,y\n0.5,1\n").unwrap();
    let mut answers = BufReader::new(std::fs::File::open(desk.folder.path("answers")).unwrap()).lines().skip(1);
    answers.next().unwrap().unwrap();
    rows.write_all(b"0.6,1\n").unwrap();
    assert_close(answers.next().unwrap().unwrap().parse().unwrap(), 1.0, 0.5, "the second answer");
    Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    assert_eq!((child.wait().unwrap().code(), &desk.json("d/summary.json")["rows"]), (Some(130), &2.into()));
}

#[test]
fn other_tables_have_their_columns_found_by_name() {
    let desk = Desk::new();
    let table = |name: &str, header: &str, line: fn(f64) -> String| {
        desk.folder
            .write(name, (0..60).fold(format!("{header}\n"), |text, row| text + &line(f64::from(row) / 30.0) + "\n"))
    };
    table("train", "time,x,u,v", |x| format!("{x},{x},{},{}", 2.0 * x, -x));
    table("test", "v,x,u", |x| format!("{},{x},{}", -x, 2.0 * x));
    desk.run("learn --data train --ignore time --target u,v --test test --out d");
    assert!(number(&desk.json("d/summary.json")["test_error"]) < 0.05);
    desk.run("learn --data test --model d/model.safetensors --target v,u --out d");
    assert!(number(&desk.json("d/summary.json")["next_row_error"]) < 0.05);

    table("ab", "id,a,b", |x| format!("7,{x},{}", x * x));
    table("ba", "b,a", |x| format!("{},{x}", x * x));
    desk.run("map --model net --points ab --ignore id --against ba --save-matrix --out e");
    desk.table("e/matrix.npy").diag().iter().for_each(|&own| assert_close(own, 1.0, 1e-5, "a point with itself"));
}

#[test]
fn unix_times_predict_as_they_were_learned() {
    let desk = Desk::new();
    let line = |second: u32| format!("{},{}\n", 1_700_000_000 + second, (f64::from(second) / 100.0).sin());
    desk.folder.write("log", "time,level\n".to_owned() + &(0..600).map(line).collect::<String>());
    desk.run("learn --data log --target level --out d");
    let [found, expected] = ["auto", "reference"].map(|backend| {
        desk.run(&format!("predict --model d/model.safetensors --points log --out y.csv --backend {backend}"));
        desk.table("y.csv")
    });
    found.iter().zip(&expected).for_each(|(found, expected)| assert_close(*found, *expected, 1e-5, "an output"));
}

#[test]
fn the_summary_is_of_the_measure_asked_for() {
    let desk = Desk::new();
    desk.folder.write("targets", "0\n1\n2\n1\n".repeat(10));
    let output =
        desk.command("map --model net --points points --targets targets --save-matrix --out d").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.contains("mean cosine") && !printed.contains("localization") && !printed.contains("--measure"));
    let (summary, cosines) = (desk.json("d/summary.json"), desk.table("d/matrix.npy"));
    assert_close(number(&summary["mean_cosine"]), cosines.mean().unwrap(), 1e-6, "the mean");
    assert_close(number(&summary["mean_squared_cosine"]), cosines.pow2().mean().unwrap(), 1e-6, "the mean square");
}

/// Two classes that a picture cannot tell apart could swap names and leave it as it was.
#[test]
fn every_class_can_be_told_from_the_others() {
    let desk = Desk::new();
    let pictures = |classes: &[&str]| {
        desk.write_classes("rows", classes);
        desk.run("classifier train --data rows --label kind --method knn --out knn");
        desk.run("classifier evaluate --model knn --data rows --label kind --out d");
        ["d/confusion.png", "d/regions.png"].map(|name| desk.bytes(name))
    };
    let long = ["a", "b", "c"].map(|letter| format!("{0}{letter}{0}", "a very long name ".repeat(2)));
    for [first, second, third] in
        [["犬", "猫", "鳥"], ["x\ny", "x\nz", "x\tz"], ["🦀", "🦊", "🦉"], long.each_ref().map(String::as_str)]
    {
        let [one, other] = [[first, second], [first, third]].map(|classes| pictures(&classes));
        assert!(one[0] != other[0] && one[1] != other[1], "{second}");
    }

    let names: Vec<_> = (0..12).map(|class| format!("c{class}")).collect();
    let regions = image::load_from_memory(&pictures(&Vec::from_iter(names.iter().map(String::as_str)))[1]).unwrap();
    let mut areas = std::collections::HashMap::<_, usize>::new();
    regions.into_rgb8().pixels().for_each(|pixel| *areas.entry(pixel.0).or_default() += 1);
    assert_eq!(areas.iter().filter(|&(&colour, &area)| area > 10_000 && colour != [255; 3]).count(), 12);
}

//! `classifier`, and the experiments that use it.

use std::fmt::Write;

use gradgram::formats::{LoadOptions, Model};
use gradgram::ndarray::s;

use crate::common::files::npy;
use crate::common::{Random, assert_close};
use crate::{Desk, assert_one_error};

const QUICK: &str = "--hidden 16 --iterations 20";

/// Rows of an id, a size, a colour, a noisy weight and a class, which the size and the colour decide.
fn animals(seed: u64, rows: usize) -> Vec<[String; 5]> {
    let mut random = Random::new(seed);
    let row = |id: usize| {
        let (size, colour) = (random.number(1.0), random.pick(&["Red", "red", "blue"]));
        let class = if size > 0.8 {
            "=rare()"
        } else if (size > 0.0) == (colour == "blue") {
            "big, old"
        } else {
            "007"
        };
        let weight = if id % 17 == 16 { String::new() } else { format!("{:.0}", 1e6 + random.number(1e5)) };
        [format!("n{id}"), format!("{size:.4}"), colour.into(), weight, format!("\"{class}\"")]
    };
    (0..rows).map(row).collect()
}

fn csv(rows: &[[String; 5]], order: &[usize]) -> String {
    let header = ["id", "size", "colour", "weight", "kind"].map(String::from);
    let line = |row: &[String; 5]| Vec::from_iter(order.iter().map(|&column| row[column].as_str())).join(",") + "\n";
    std::iter::once(&header).chain(rows).map(line).collect()
}

fn trained() -> Desk {
    let desk = Desk::new();
    desk.folder.write("train", csv(&animals(0, 300), &[0, 1, 2, 3, 4]));
    desk.folder.write("test", csv(&animals(1, 200), &[0, 1, 2, 3, 4]));
    let said = desk.run(&format!("classifier train --data train --label kind --ignore id --out model {QUICK}"));
    assert!(said.contains("held out") && said.contains("50% of them pruned"), "{said}");
    desk
}

fn records(desk: &Desk, name: &str) -> Vec<Vec<String>> {
    let bytes = desk.bytes(name);
    let records = csv::ReaderBuilder::new().has_headers(false).from_reader(&bytes[..]).into_records();
    records.map(|record| record.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn a_table_of_words_and_blanks_is_classified() {
    let desk = trained();
    desk.run("classifier evaluate --model model --data test --label kind --out report");
    desk.run("classifier predict --model model --data test --max-error 0.01 --probabilities --out answers");
    let (summary, answers) = (desk.json("report/summary.json"), records(&desk, "answers"));
    assert_eq!(answers[0], ["class", "confidence", "rejected", "p_007", "p_=rare()", "p_big, old"]);
    assert!(answers.iter().any(|row| row[0] == "'=rare()") && answers.iter().any(|row| row[2] == "false"));

    // The summary's errors follow from the answers.
    let truths = animals(1, 200).into_iter().map(|row| row[4].replace('"', ""));
    let mut judged: Vec<(f64, bool)> = answers[1..]
        .iter()
        .zip(truths)
        .map(|(row, truth)| (row[1].parse().unwrap(), row[0].replace('\'', "") != truth))
        .collect();
    judged.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (key, kept) in [("error", &judged[..]), ("error_at_10_percent_reject", &judged[20..])] {
        let error = kept.iter().filter(|row| row.1).count() as f64 / kept.len() as f64;
        assert_close(summary[key].as_f64().unwrap(), error, 1e-9, key);
        assert!(error < 0.1);
    }
    assert!(summary["pruned_fraction"].as_f64().unwrap() >= 0.5 && summary["majority_error"].as_f64().unwrap() > 0.4);
    assert!(
        desk.colour("report/regions.png") > 0.1
            && desk.colour("report/confusion.png") > 0.1
            && desk.colour("report/error-reject.png") > 0.0
    );
    assert_eq!(desk.table("report/error-reject.csv")[[0, 1]], summary["error"].as_f64().unwrap());
}

#[test]
fn columns_are_found_again_in_any_order() {
    let desk = trained();
    desk.folder.write("shuffled", csv(&animals(1, 200), &[3, 2, 1]).replace(',', ";").replace('.', ","));
    desk.run("classifier predict --model model --data test --out a");
    desk.run("classifier predict --model model --data shuffled --out b");
    assert_eq!(desk.bytes("a"), desk.bytes("b"));

    desk.folder.write("whole", csv(&animals(1, 16), &[2, 3, 1]));
    desk.run("map --model model --points whole --out maps");
    assert_eq!(desk.json("maps/summary.json")["parameters"], 4 * 16 + 16 + 16 * 3 + 3);
}

#[test]
fn errors_are_weighted_by_the_priors() {
    let desk = Desk::new();
    desk.folder.write("train", "0,a\n1,a\n10,b\n11,b\n");
    desk.folder.write("test", "0,a\n1,a\n2,a\n9,a\n10,b\n1,b\n");
    desk.run("classifier train --data train --label last --method knn --neighbours 1 --priors a=0.9,b=0.1 --out model");
    desk.run("classifier evaluate --model model --data test --label last --out report");
    let summary = desk.json("report/summary.json");
    let rare = &summary["classes"][1];
    for (found, expected) in [
        (&summary["error"], 0.9 * 0.25 + 0.1 * 0.5),
        (&summary["balanced_error"], 0.375),
        (&summary["majority_error"], 0.1),
        (&rare["recall"], 0.5),
        (&rare["precision"], 0.05 / (0.05 + 0.225)),
    ] {
        assert_close(found.as_f64().unwrap(), expected, 1e-12, "figure");
    }
    // A file with no header may keep its label column.
    desk.run("classifier predict --model model --data test --out answers");
    assert_eq!(String::from_iter(records(&desk, "answers")[1..].iter().map(|row| row[0].as_str())), "aaabba");
}

#[test]
fn what_is_odd_is_pointed_out_or_refused() {
    let desk = trained();
    desk.folder.write(
        "numbered",
        (0..30).fold("1\t2\t3\n".to_owned(), |text, row| text + &format!("{row}\t{}\t{}\n", row * row % 7, row % 2)),
    );
    desk.folder.write("far", "size,colour,weight\n0,red,1000000\n500,green,1000000\n");
    desk.folder.write("new", "size,colour,weight,kind\n0,red,1000000,emu\n");
    desk.folder.write("units", "size,colour,weight\n-,,-\n0,red,1000000\n");
    desk.folder.write("cases", "1,Cat\n2,cat\n3,cat\n4,Aa\n5,Aa\n6,AA\n7,AA\n");
    desk.folder.write("typo", "a,b,kind\n1,2,x\n2,3,y\n3,4,x\n4,5,y\n5,6,x\n6,7o,y\n");
    for (arguments, succeeds, message) in [
        (
            "classifier train --data numbered --label last --method pnn --out pnn",
            true,
            "class '3' has one member, in the first row",
        ),
        (
            "classifier predict --model model --data far --out x",
            true,
            "far outside the training data, and get the confidence of a guess: 1 ",
        ),
        (
            "classifier predict --model model --data far --out x",
            true,
            "never trained on count as unknown in columns colour",
        ),
        (
            "classifier evaluate --model model --data new --label kind --out x",
            false,
            "new: 'emu' is not among the classes",
        ),
        ("classifier train --data train --label kind --out x", false, "column id has over 100 different words"),
        ("classifier train --data typo --label kind --out x", false, "line 7, column b is '7o'"),
        (
            "classifier train --data train --label kind --ignore id --priors 007=1 --out x",
            false,
            "leave out class =rare()",
        ),
        (
            "classifier train --data train --label size --ignore id --method pnn --hidden 3 --out x",
            false,
            "for --method mlp",
        ),
        ("classifier predict --model net --data test --out x", false, "net: this is not a classifier"),
        ("map --model pnn --points test --out x", false, "pnn: a PNN or k-NN classifier has no weights"),
        ("classifier predict --model model --data units --out x", false, "line 2, column size has no value"),
        (
            "classifier train --data cases --label 1 --method knn --out x",
            true,
            "'AA' and 'Aa' are taken as two classes",
        ),
        (
            "classifier evaluate --model x --data new --inputs size --label kind --out y",
            false,
            "which are AA, Aa, cat\n",
        ),
        (
            "classifier train --data cases --label 1 --method pnn --features raw --divide-by 1e-60 --out x",
            false,
            "float32 cannot take",
        ),
        ("classifier train --data cases --label kind --out x", false, "pass --header yes"),
        ("reproduce digits --out x", false, "pass --data"),
    ] {
        let output = desk.command(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() == succeeds && said.contains(message), "{arguments}: {said}");
    }
}

/// Writes `images` of 8 × 12, the same rows as `flat` text, and their `labels`. Each has two leaning strokes in a
/// random place, and its class is the gap between them.
fn write_strokes(desk: &Desk, count: usize) {
    let (mut random, mut pixels, mut flat) = (Random::new(0), Vec::new(), String::new());
    for index in 0..count {
        let (left, top, slant) = (4.0 + random.number(2.0), random.pick(&[0, 1, 2, 3]), random.number(0.5));
        let ink = |pixel: usize| {
            let (row, column) = (pixel / 12, (pixel % 12) as f64);
            let place = column - left - slant * (row as f64 - top as f64 - 2.0);
            let stroke = |at: f64| (1.0 - (place - at).abs()).max(0.0);
            if (top..top + 5).contains(&row) { stroke(0.0) + stroke([2.0, 3.0][index % 2]) } else { 0.0 }
        };
        let image = Vec::from_iter((0..8 * 12).map(|pixel| (255.0 * ink(pixel)) as u8));
        writeln!(flat, "{}", Vec::from_iter(image.iter().map(u8::to_string)).join(",")).unwrap();
        pixels.extend(image);
    }
    desk.folder.write("images", npy("|u1", false, &format!("({count}, 1, 8, 12)"), &pixels));
    desk.folder.write("flat", flat);
    desk.folder.write("labels", "narrow\nwide\n".repeat(count / 2));
}

#[test]
fn images_are_straightened_by_every_command() {
    let desk = Desk::new();
    write_strokes(&desk, 60);
    let train = |more: &str| format!("classifier train --labels labels --out model --components 8 {QUICK} {more}");
    assert!(!desk.run(&train("--data flat")).contains("upright"));
    for data in ["--data flat --image 8x12", "--data images"] {
        let said = desk.run(&train(data));
        assert!(said.contains("centred and sheared upright"), "{said}");
    }
    assert!(Model::load(desk.folder.path("model"), &LoadOptions::default()).unwrap().straightens_images);

    desk.run("classifier predict --model model --data flat --probabilities --out answers");
    let answers = records(&desk, "answers");
    // A network that is made from the classifier is saved in the ordinary format, and must straighten too.
    desk.run("localize --model model --points images --iterations 0 --out local");
    for model in ["model", "local"] {
        desk.run(&format!("predict --model {model} --points images --out outputs.csv"));
        for (found, answer) in desk.table("outputs.csv").slice(s![.., 0]).iter().zip(&answers[1..]) {
            assert_close(*found, answer[2].parse().unwrap(), 1e-4, model);
        }
    }
    desk.run("map --model model --points images --out maps");
    assert_eq!(desk.json("maps/summary.json")["parameters"], 8 * 16 + 16 + 16 * 2 + 2);

    for (more, cause) in [
        ("--data flat --features upright", "give their height and width with --image"),
        ("--data images --image 8x8", "an image of 8x8 has 64 pixels, but a row has 96 inputs"),
        ("--data flat --image 4x8x3", "with one channel"),
    ] {
        assert_one_error(desk.command(&train(more)).output().unwrap(), cause);
    }
}

#[test]
fn images_whose_place_is_their_class_are_left_as_they_are() {
    let desk = Desk::new();
    desk.folder.write("dots", "1,0,0,0,0,0,0,0,0,a\n0,0,0,0,0,0,0,0,1,b\n".repeat(5));
    let said = desk.run("classifier train --data dots --label last --image 3x3 --method knn --out model");
    assert!(!said.contains("upright"), "{said}");
}

/// The class is the side of a line. The rows are sorted by it, and only ten are of a third class, off to one side.
#[test]
fn many_rows_are_learned_beyond_their_sample() {
    let (desk, mut random, mut table) = (Desk::new(), Random::new(0), String::new());
    for row in 0..20_010 {
        let (class, side, height) = [("left", -1.0, 0.0), ("right", 1.0, 0.0), ("above", 1.0, 4.0)][row / 10_000];
        writeln!(table, "{:.4},{:.4},{class}", side * random.number(1.0).abs(), height + random.number(1.0)).unwrap();
    }
    desk.folder.write("rows", table);
    for (method, pruned) in [("--hidden 32 --spread 1", "50% of them pruned"), ("--method knn --neighbours 1", "")] {
        let options = format!("--features standard --priors balanced --backend cpu {method}");
        let said = desk.run(&format!("classifier train --data rows --label last --out model {options}"));
        assert!(said.contains("On 2001 rows while they were held out") && said.contains(pruned), "{said}");
        desk.run("classifier evaluate --model model --data rows --label last --out report");
        assert!(desk.json("report/summary.json")["error"].as_f64().unwrap() < 0.02, "{said}");
    }
}

#[test]
fn the_second_papers_experiments_run() {
    let (desk, mut random) = (Desk::new(), Random::new(0));
    for split in ["train", "t10k"] {
        let (mut features, mut labels) = (String::new(), String::new());
        for (class, name) in ["A", "L", "R", "T", "W"].iter().enumerate().cycle().take(40) {
            writeln!(features, "{},{}", class as f64 + random.number(0.3), random.number(1.0)).unwrap();
            writeln!(labels, "{name}").unwrap();
        }
        desk.folder.write(&format!("{split}-features.csv"), features);
        desk.folder.write(&format!("{split}-labels.txt"), labels);
    }
    desk.run("reproduce fingerprints --seeds 1 --data . --out results");
    let summary = desk.json("results/summary.json");
    assert!(
        ["sine", "sigmoid", "12_bit_weights", "no_pruning", "pnn"]
            .iter()
            .all(|key| summary[key]["error"].as_f64().unwrap() < 0.2),
        "{summary:#}"
    );
    assert!(
        summary["no_pruning"]["pruned_fraction"].as_f64().unwrap() < 0.1 && desk.colour("results/figure-4.png") > 0.0
    );

    desk.run("reproduce dynamics --seeds 1 --out results");
    let counts = &desk.json("results/summary.json")["near_zero_singular_values"];
    assert!(counts[0]["sine"].as_u64() > counts[3]["sine"].as_u64() && desk.colour("results/sensitivity.png") > 0.0);
}

//! `map --paired`, `--forecast`, suspects and eigenvectors, and points that come in several files.

use std::iter::zip;

use gradgram::ndarray::{Array2, Axis, s};
use gradgram::{Backend, Engine, Goals, Labels, MapOptions, Measure, Outputs, Selection};

use crate::common::{Random, assert_close};
use crate::{Desk, assert_one_error, number};

impl Desk {
    fn write_table(&self, name: &str, header: &str, values: &Array2<f64>) {
        let rows = values.rows().into_iter().map(|row| Vec::from_iter(row.iter().map(f64::to_string)).join(",") + "\n");
        self.folder.write(name, format!("{header}\n{}", String::from_iter(rows)));
    }

    /// Writes 40 `others`, and returns them.
    fn others(&self) -> Array2<f64> {
        let others = Random::new(1).matrix(40, 2, 1.0);
        self.write_table("others", "a,b", &others);
        others
    }

    fn across(&self, others: &Array2<f64>, selection: Selection, measure: Measure) -> Array2<f64> {
        let (engine, options) =
            (Engine::new(Backend::Reference).unwrap(), MapOptions { against: Some(others.into()), selection });
        engine.map(&self.network, &self.points, &options).unwrap().matrix(measure).unwrap().into_f64()
    }

    fn refuses(&self, arguments: &str, cause: &str) {
        assert_one_error(self.command(arguments).output().unwrap(), cause);
    }
}

#[test]
fn paired_rows_have_an_output_on_each_side_and_replace_the_map() {
    let desk = Desk::new();
    let (others, actions) = (desk.others(), Vec::from_iter((0..40).map(|row| row % 3)));
    desk.folder.write("actions", String::from_iter(actions.iter().map(|action| format!("{action}\n"))));
    let question = "map --model net --points points --against others --output actions --out maps";
    desk.run(&format!("{question} --against-output max"));
    desk.run(&format!("{question} --against-output max --paired"));
    assert!(!desk.folder.path("maps/points.csv").exists() && desk.colour("maps/interference.png") > 0.0);

    let selection =
        Selection { outputs: Outputs::sides(Outputs::PerPoint(actions), Outputs::Largest), ..Selection::default() };
    let (pairs, summary) = (desk.table("maps/pairs.csv"), desk.json("maps/summary.json"));
    assert!(desk.bytes("maps/pairs.csv").starts_with(b"point,interference,kernel,cosine\n0,") && pairs.nrows() == 40);
    for (column, (name, measure)) in
        zip(1.., [("interference", Measure::Interference), ("kernel", Measure::Kernel), ("cosine", Measure::Cosine)])
    {
        let expected = desk.across(&others, selection.clone(), measure).into_diag();
        zip(pairs.column(column), &expected).for_each(|(&found, &value)| assert_close(found, value, 1e-4, name));
        assert_close(number(&summary[format!("mean_{name}")]), expected.mean().unwrap(), 1e-4, name);
    }
    assert_eq!(
        number(&summary["share_below_zero"]),
        pairs.column(1).iter().filter(|&&own| own < 0.0).count() as f64 / 40.0
    );

    desk.refuses(&format!("{question} --paired"), "or give --against-output");
    desk.write_table("fewer", "a,b", &others.slice(s![1.., ..]).to_owned());
    desk.refuses("map --model net --points points --against fewer --output 0 --paired --out maps", "40 and 39");
}

#[test]
fn a_networks_inputs_may_come_from_a_file_each() {
    let desk = Desk::new();
    let others = desk.others();
    for (name, points) in [("now", &desk.points), ("next", &others)] {
        desk.write_table(&format!("{name}-a"), "a", &points.select(Axis(1), &[0]));
        desk.write_table(&format!("{name}-b"), "time,b", &points.select(Axis(1), &[0, 1]));
    }
    let pairs = |sets: &str| {
        desk.run(&format!("map --model net {sets} --paired --out maps"));
        desk.bytes("maps/pairs.csv")
    };
    let whole = pairs("--points points --against others");
    assert_eq!(pairs("--points now-a now-b --against next-a next-b --ignore time"), whole);
    // The second set's columns are found by the first's names.
    assert_eq!(pairs("--points now-a now-b --against next-b next-a --ignore time"), whole);

    desk.refuses("localization --model net --points now-a now-b", "now-a (1), then now-b (2), but net takes 2 inputs");
    desk.folder.write("short", "c\n1\n2\n");
    desk.refuses("localization --model net --points now-a short", "now-a has 40 rows, but short has 2");
}

#[test]
fn a_forecast_stands_alone_or_beside_the_map_and_follows_checkpoints() {
    let desk = Desk::new();
    let (others, classes) = (desk.others(), Vec::from_iter((0..80).map(|row| row * row % 7 % 3)));
    for (name, rows) in [("new", 0..40), ("old", 40..80), ("both", 0..80)] {
        desk.folder.write(name, String::from_iter(classes[rows].iter().map(|class| format!("{class}\n"))));
    }
    let selection = Selection { targets: Some(Goals::Classes(classes)), ..Selection::default() };
    let [kernel, cosines] = [Measure::Kernel, Measure::Cosine].map(|own| desk.across(&others, selection.clone(), own));
    desk.network.save(desk.folder.path("net-9")).unwrap();
    let mut earlier = desk.network.clone();
    earlier.parameters_mut().iter_mut().for_each(|weight| *weight *= 0.5);
    earlier.save(desk.folder.path("net-1")).unwrap();

    for (options, has_map) in [("net --targets both --top 1", true), ("net-9 net-1 --targets new old", false)] {
        desk.run(&format!("map --points points --against others --forecast --out maps --model {options}"));
        let (forecast, summary) = (desk.table("maps/forecast.csv"), desk.json("maps/summary.json"));
        assert!(desk.bytes("maps/forecast.csv").starts_with(b"point,loss,change\n0,") && forecast.nrows() == 40);
        zip(forecast.column(2), kernel.columns())
            .for_each(|(&found, own)| assert_close(found, -own.mean().unwrap(), 1e-4, "change"));
        assert_close(number(&summary["mean_cosine"]), cosines.mean().unwrap(), 1e-6, "the mean cosine");
        assert_close(number(&summary["mean_loss"]), forecast.column(1).mean().unwrap(), 1e-9, "the mean loss");
        assert_eq!([desk.folder.path("maps/points.csv").exists(), summary["checkpoints"].is_null()], [has_map; 2]);
    }
    let summary = desk.json("maps/summary.json");
    assert!(
        summary["checkpoints"][0]["mean_cosine"] != summary["mean_cosine"] && desk.colour("maps/training.png") > 0.0
    );
}

#[test]
fn suspects_come_worst_first_and_points_have_their_positions() {
    let desk = Desk::new();
    let names = Vec::from_iter(
        (0..40).map(|row| if (desk.points[[row, 0]] > 0.0) == (row != 7) { "=right" } else { "left, far" }),
    );
    desk.folder.write("labels", String::from_iter(names.iter().map(|name| format!("\"{name}\"\n"))));
    desk.run("map --model net --points points --labels labels --out maps");

    let (engine, labels) = (Engine::new(Backend::Reference).unwrap(), Labels::new(&names));
    let expected = engine.map(&desk.network, &desk.points, &MapOptions::default()).unwrap().suspects(&labels).unwrap();
    let text = desk.bytes("maps/suspects.csv");
    let rows: Vec<(usize, String, String, f64)> =
        csv::Reader::from_reader(&text[..]).deserialize().map(Result::unwrap).collect();
    assert!(
        text.starts_with(b"point,label,suggested,score\n7,")
            && rows.len() == 40
            && rows.is_sorted_by(|a, b| a.3 >= b.3)
    );
    for (point, label, suggested, score) in rows {
        let written = |class: usize| ["'=right", "left, far"][class];
        assert_eq!([label, suggested], [labels.of_points[point], expected[point].suggested].map(written));
        assert_close(score, expected[point].score, 1e-5, "a score");
    }
    let positions = desk.table("maps/points.csv").column(4).to_vec();
    assert!(labels.order().into_iter().enumerate().all(|(position, point)| positions[point] == position as f64));
}

#[test]
fn eigenvectors_are_saved_and_drawn_over_a_grid() {
    let desk = Desk::new();
    for grid in ["--grid 12", "--grid 144 --vary 1 --at 0.5,0"] {
        desk.run(&format!(
            "map --model net {grid} --range -1:1 --spectrum 3 --measure kernel --save-matrix --out maps"
        ));
        let (vectors, kernel) = (desk.table("maps/eigenvectors.npy"), desk.table("maps/matrix.npy"));
        assert_eq!(vectors.dim(), (144, 3));
        for (vector, value) in zip(vectors.columns(), desk.json("maps/summary.json")["eigenvalues"].as_array().unwrap())
        {
            assert_close(vector.dot(&kernel.dot(&vector)) / number(value), 1.0, 1e-4, "an eigenvalue");
        }
        assert!(desk.colour("maps/eigenvectors.png") > 0.001);
    }
    desk.run("map --model net --points points --spectrum 3 --out maps");
    assert!(!desk.folder.path("maps/eigenvectors.png").exists());
}

//! `export`.

use crate::common::assert_close;
use crate::{Desk, assert_one_error};

impl Desk {
    /// Exports the model, and compares the two files' predictions. Returns all that `export` said.
    fn export_and_compare(&self, model: &str, points: &str, tolerance: f64) -> String {
        let output = self.command(&format!("export --model {model} --out model.onnx")).output().unwrap();
        let said = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert!(output.status.success(), "{said}");
        let [expected, found] = [model, "model.onnx"].map(|file| {
            self.run(&format!("predict --model {file} --points {points} --backend reference --out y.csv"));
            self.table("y.csv")
        });
        assert_eq!(found.dim(), expected.dim());
        found.iter().zip(&expected).for_each(|(&found, &expected)| assert_close(found, expected, tolerance, "output"));
        said
    }
}

#[test]
fn an_exported_learner_keeps_units_far_from_the_origin() {
    let desk = Desk::new();
    let line = |row: u32| format!("{},{}\n", (f64::from(row) / 20.0).sin(), 1e6 + 1e-4 * f64::from(row));
    desk.folder.write("stream", "force,time\n".to_owned() + &(0..100).map(line).collect::<String>());
    desk.run("learn --data stream --target force --out learned");
    // The column `time` is found by its name.
    let said = desk.export_and_compare("learned/model.safetensors", "stream", 1e-5);
    assert!(said.contains("the input is float64") && said.contains("wrote model.onnx (input [batch, 1]"), "{said}");
}

#[test]
fn an_exported_classifier_reads_the_same_table() {
    let desk = Desk::new();
    let line = |row: usize| format!("{},{},{}\n", row % 7, ["red", "blue"][row % 2], ["low", "high"][row % 7 / 4]);
    desk.folder.write("rows", "size,colour,kind\n".to_owned() + &(0..60).map(line).collect::<String>());
    desk.run("classifier train --data rows --label kind --hidden 4 --iterations 5 --out model");
    assert!(desk.export_and_compare("model", "rows", 1e-5).contains("rejects no row"));
    let file = String::from_utf8_lossy(&desk.bytes("model.onnx")).into_owned();
    assert!(file.contains(r#"["size","colour=red","colour=blue"]"#) && file.contains(r#"["high","low"]"#));

    desk.run("classifier train --data rows --label kind --method knn --out knn");
    assert_one_error(desk.command("export --model knn --out knn.onnx").output().unwrap(), "is not a network");
}

#[test]
fn export_writes_only_a_new_onnx_file() {
    let desk = Desk::new();
    desk.run("export --model net --out net.onnx");
    let written = desk.bytes("net.onnx");
    for (command, cause) in [
        ("export --model net.onnx --out ./net.onnx", "would be overwritten"),
        ("export --model net --out net.safetensors", "must end in .onnx"),
        ("localize --model net --points points --out net.onnx", "`gradgram export`"),
    ] {
        assert_one_error(desk.command(command).output().unwrap(), cause);
    }
    assert!(desk.bytes("net.onnx") == written && !desk.folder.path("net.safetensors").exists());
}

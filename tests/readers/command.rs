//! The commands, on other programs' files.

use std::process::Command;

use gradgram::Network;
use gradgram::formats::{Table, TableOptions};
use serde_json::json;

use crate::common::Random;
use crate::common::files::Folder;
use crate::onnx::{SPELLED_OUT, normalized};
use crate::sb3::dqn;
use crate::{assert_says, load, names, outputs, zip};

const PROGRAM: &str = env!("CARGO_BIN_EXE_gradgram");

/// Standard output, or else standard error.
fn run(folder: &Folder, arguments: &str) -> Result<String, String> {
    let output = Command::new(PROGRAM).args(arguments.split(' ')).current_dir(folder.path("")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn inspect_lists_every_part() {
    let folder = Folder::new();
    folder.write("dqn", zip(&dqn("stable_baselines3.dqn", json!({}))));
    let all = run(&folder, "inspect --model dqn").unwrap();
    assert_says(all, &["part q_net\n", "q_net_target.q_net.2.weight [3, 4]", "parts q_net, q_net_target"]);
    let one = run(&folder, "inspect --model dqn --part q_net").unwrap();
    assert_says(one, &["parameters 27", "bounds -1.2:0.6 -inf:inf", "training step 5000"]);
}

#[test]
fn finite_bounds_are_the_default_range() {
    let folder = Folder::new();
    folder.write("dqn", zip(&dqn("stable_baselines3.dqn", json!({}))));
    let map = |points| {
        run(&folder, &format!("map --model dqn --part q_net --backend cpu --save-matrix --out map --grid 5{points}"))
            .map(|_| Table::read(&folder.path("map/matrix.npy"), &TableOptions::default()).unwrap().values)
    };
    assert_eq!(map(" --vary 0").unwrap(), map(" --vary 0 --range -1.2:0.6 --at 0,0").unwrap());
    assert_ne!(map(" --vary 0").unwrap(), map(" --vary 0 --range -1:1").unwrap());
    assert_says(map("").unwrap_err(), &["no finite bounds for input 1", "--range"]);
}

#[test]
fn an_imported_network_is_saved_localized_and_taught() {
    let nodes = SPELLED_OUT.replace("n = Add", "m = Add") + "\n c = Clip m min:-1.5 max:1.5 \n e = Erf c \n n = Sin e";
    let (folder, file) = (Folder::new(), normalized(&nodes).file(13, "y"));
    let (imported, points) = (load(&file).unwrap().network, Random::new(0).matrix(300, 3, 1.0));
    imported.save(folder.path("saved")).unwrap();
    assert_eq!(Network::load(folder.path("saved")).unwrap(), imported);

    let target = |x: &[f64]| [x[0] * x[1], x[2]];
    let rows = || points.rows().into_iter().map(|x| x.to_vec());
    let line = |x: Vec<f64>| format!("{},{},{},{},{}\n", x[0], x[1], x[2], target(&x)[0], target(&x)[1]);
    let table: String = rows().map(line).collect();
    folder.write("points", &table);
    folder.write("data", table.repeat(30));
    folder.write("net", file);
    run(
        &folder,
        "localize --model net --points points --inputs 0,1,2 --untrained --iterations 30 --backend cpu --out local",
    )
    .unwrap();
    let local = Network::load(folder.path("local")).unwrap();
    let localization =
        |network| gradgram::Engine::new(gradgram::Backend::Cpu).unwrap().localization(network, &points).unwrap();
    assert_eq!(names(&local), names(&imported));
    assert!(localization(&local) > 1.5 * localization(&imported));

    let error = |network: &Network| rows().map(|x| (outputs(network, &x)[1] - target(&x)[1]).abs()).sum::<f64>();
    for method in ["backprop", "localizing", "least-interference"] {
        run(
            &folder,
            &format!("learn --model net --data data --target 3 4 --range -1:1 --method {method} --out {method}"),
        )
        .unwrap();
        let taught = Network::load(folder.path(&format!("{method}/model.safetensors"))).unwrap();
        let left = error(&taught) / error(&imported);
        assert!(left < 0.5, "{method} leaves {left} of the error");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn absurd_sizes_are_refused_within_a_gigabyte() {
    use crate::common::files::npy;
    use crate::pickle::{Py, Tensor, dict, tensor};
    use crate::protobuf::Onnx;

    let graph = |width| Onnx::default().input("x", &[0, width]).floats("w", &[1, 1], [1.0]);
    let grown =
        |nodes: &str| graph(1).integers("n", &[1, 1 << 30]).integers("m", &[1, 1 << 22]).nodes(nodes).file(13, "y");
    let torch = |shape: [i32; 2], strides: [i32; 2]| {
        let huge = Tensor { shape: shape.into(), strides: strides.into(), ..tensor(&[1], &[1.0]) };
        dict([("weight", Py::Tensor(huge))])
    };
    let mut long_storage = torch([1, 1], [1, 1]).streamed();
    let count = long_storage.len() - 12;
    long_storage[count + 5] = 1;
    let mut long_member = zip(&[("w.npy", vec![0; 100])]);
    let directory = long_member.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    long_member[directory + 27] = 0xf0;
    let start = &long_storage[..24];

    let folder = Folder::new();
    for (file, reason) in [
        (graph(1 << 40).nodes("y = MatMul x w").file(13, "y"), "wide"),
        (graph(1 << 25).nodes("y = MatMul x w").file(13, "y"), "too large"),
        (graph(1).floats("v", &[1 << 40, 1 << 40], [1.0]).nodes("y = MatMul x v").file(13, "y"), "holds 1 values"),
        (grown("y = Expand x n"), "too large"),
        (grown("y = Tile x n"), "too large"),
        (grown("c = ConstantOfShape n \n y = Add x c"), "too large"),
        (grown("e = Expand x m \n y = Softmax e axis:0"), "too large"),
        (b"\x08\x07\x3a\xff\xff\xff\xff\xff\x7f".to_vec(), "cut short"),
        (torch([1 << 30, 1 << 30], [1 << 30, 1]).zipped(), "its storage holds 1 values"),
        (torch([1 << 20, 1 << 20], [0, 0]).zipped(), "far more values"),
        (long_storage.clone(), "cut short"),
        ([start, b"\x80\x04\x8d\0\0\0\0\0\x01\0\0"].concat(), "cut short"),
        ([start, b"\x80\x02", &[b']'; 5_000_000]].concat(), "millions of objects"),
        (zip(&[("a/data.pkl", [&b"\x80\x02N"[..], &[0x85; 100_000], b"."].concat())]), "nested too deeply"),
        (zip(&[("w.npy", npy("<f4", false, "(99999999999, 99999999999)", &[0; 4]))]), "holds 1 values"),
        (long_member, "claims"),
        (b"\xff\xff\xff\xff\0\0\0\0{}".to_vec(), "cut short"),
    ] {
        let capped = ["-c", "ulimit -v 1000000 && exec \"$0\" inspect --model \"$1\"", PROGRAM];
        let output = Command::new("sh").args(capped).arg(folder.write("absurd", file)).output().unwrap();
        assert_says(String::from_utf8_lossy(&output.stderr), &["absurd: ", reason]);
        assert_eq!(output.status.code(), Some(1), "{reason}");
    }
}

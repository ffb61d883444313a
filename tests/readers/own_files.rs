//! Tables and our own models, changed at random. Each is refused, or can be used.

use gradgram::formats::{ClassifierFile, LoadOptions, Model, Table};
use gradgram::ndarray::Array2;
use gradgram::{Backend, Engine, Labels, Result};
use serde_json::{Value, json};

use crate::common::Random;
use crate::common::files::{Folder, gzip, npy};
use crate::damage::{mutate, trials};

/// Fails if `attempt` panics, or if it nearly always or hardly ever refuses.
fn survives(attempt: impl Fn(&mut Random) -> Result<()>) {
    let refused = (0..trials()).filter(|&seed| attempt(&mut Random::new(seed)).is_err()).count() as u64;
    assert!((trials() / 10..trials() * 19 / 20).contains(&refused), "{refused} were refused");
}

#[test]
fn tables() {
    let (folder, values) = (Folder::new(), Vec::from_iter((0..12).flat_map(|value| (value as f32).to_le_bytes())));
    let text = "Title\r\n# note\n,a,\"b c\",kind,\n0,1.5,-2e3,cat,\n\n1,,\"1,234.5\",dog,\n2,3,4,cat,\n";
    let files = [
        text.into(),
        "x;y\n1,5;2 000,25\n3;−4\n".into(),
        " 1  2\t3\n4 5 6\n".into(),
        [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect(),
        gzip(text.as_bytes()),
        npy("<f4", false, "(4, 3)", &values),
        npy(">i2", true, "(2, 3, 4)", &values),
        [&[0, 0, 8, 2, 0, 0, 0, 4, 0, 0, 0, 12], &values[..]].concat(),
    ];
    survives(|random| {
        let file = &files[random.count(files.len()) - 1];
        let path = folder.write("table", mutate(file, random));
        _ = Labels::read(&path, 3, None);
        let table = Table::open(&path, &Default::default())?;
        let columns = table.choose(&[], &[])?;
        let examples = table.examples(&columns, None, None)?;
        assert!(examples.inputs.iter().all(|x| !x.is_infinite()));
        Ok(())
    });
}

/// Changes one value somewhere within.
fn corrupt(value: &mut Value, random: &mut Random) {
    match value {
        Value::Array(items) if !items.is_empty() => match (random.count(12), random.count(items.len()) - 1) {
            (1, index) => drop(items.remove(index)),
            (2, index) => items.push(items[index].clone()),
            (_, index) => corrupt(&mut items[index], random),
        },
        Value::Object(fields) => {
            let index = random.count(fields.len()) - 1;
            corrupt(fields.values_mut().nth(index).unwrap(), random)
        }
        _ => {
            let odd = [
                json!(0),
                json!(1),
                json!(2),
                json!(7),
                json!(u64::MAX),
                json!(-1),
                json!(1e308),
                json!(1e-320),
                json!(null),
                json!([]),
                json!(true),
            ];
            *value = odd[random.count(odd.len()) - 1].clone();
        }
    }
}

/// A saved file with its description changed, or else its numbers.
fn damaged(names: &[&str], random: &mut Random) -> Vec<u8> {
    let bytes =
        std::fs::read(format!("{}/tests/{}.safetensors", env!("CARGO_MANIFEST_DIR"), random.pick(names))).unwrap();
    let (header, data) = bytes[8..].split_at(u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize);
    let mut header: Value = serde_json::from_slice(header).unwrap();
    let entry = &mut header["__metadata__"]["gradgram"];
    let (mut description, mut data) = (serde_json::from_str(entry.as_str().unwrap()).unwrap(), data.to_vec());
    match random.count(4) {
        1 => data = mutate(&data, random),
        _ => corrupt(&mut description, random),
    }
    *entry = description.to_string().into();
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

#[test]
fn networks_and_learners() {
    let (folder, engine) = (Folder::new(), Engine::new(Backend::Cpu).unwrap());
    survives(|random| {
        let dense = ["version-1/network", "version-1/least-interference", "version-1/localizing"];
        let names = [&dense[..], &["version-2/anchored", "version-2/convolutional", "version-2/transformer"]].concat();
        let model = Model::load(folder.write("model", damaged(&names, random)), &LoadOptions::default())?;
        // Whole numbers serve as tokens too.
        let points = random.matrix(3, model.network.inputs(), 1.0).mapv(|x| (3.0 * x).abs().floor().min(6.0));
        assert!(engine.interference(&model.network, &points)?.iter().all(|value| !value.is_nan()));
        if let Some(mut learner) = model.learner().transpose()? {
            learner.update(&points.row(0).to_vec(), &[0.5])?;
            learner.update(&points.row(1).to_vec(), &[0.1])?;
        }
        Ok(())
    });
}

#[test]
fn what_longer_searches_found() {
    let edited = |name: &str, from: &str, to: &str| {
        let bytes =
            std::fs::read(format!("{}/tests/version-1/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let (header, data) = bytes[8..].split_at(u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize);
        let header = String::from_utf8_lossy(header).replace(from, to);
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
    };
    let (folder, engine) = (Folder::new(), Engine::new(Backend::Cpu).unwrap());
    let endless = Model::load(
        folder.write("model", edited("localizing", r#"pairs\":"#, r#"pairs\":99999999999"#)),
        &LoadOptions::default(),
    );
    assert!(endless.unwrap().learner().unwrap().is_err_and(|error| error.to_string().contains("pairs")));
    let huge = ClassifierFile::from_bytes(&edited("knn", "[1.0,1.0,1.0]", "[1.797e308,1.797e308,1.797e308]"))
        .unwrap()
        .classifier;
    assert!(
        huge.predict(&engine, Array2::ones((1, 4)).view()).is_err_and(|error| error.to_string().contains("damaged"))
    );
}

#[test]
fn classifiers() {
    let engine = Engine::new(Backend::Cpu).unwrap();
    let names = ["version-1/perceptron", "version-1/nbis", "version-1/pnn", "version-1/knn"];
    survives(|random| {
        let classifier = ClassifierFile::from_bytes(&damaged(&names, random))?.classifier;
        let found = classifier.predict(&engine, Array2::ones((2, classifier.inputs())).view())?;
        assert!(found.confidences.iter().chain(&found.probabilities).all(|value| !value.is_nan()));
        classifier.held_out().curve.error_at(0.1);
        _ = classifier.network();
        Ok(())
    });
}

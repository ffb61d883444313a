//! ONNX files that gradgram wrote, read back.

use gradgram::formats::export::save_onnx;
use gradgram::formats::{LoadOptions, Model};
use gradgram::ndarray::{Array2, array};
use gradgram::{Backend, Builder, Engine, Function, MapOptions, Measure, Network};

use crate::common::files::Folder;
use crate::common::{Random, assert_close, assert_kernels_close};
use crate::{assert_says, mlp, names, outputs};

/// The model that comes back, and the exporter's notes.
fn round_trip(model: impl Into<Model>) -> Result<(Model, Vec<String>), String> {
    let folder = Folder::new();
    let path = folder.path("model.onnx");
    let notes = save_onnx(&model.into(), &path).inspect_err(|_| assert!(!path.exists()));
    let notes = notes.map_err(|error| error.to_string())?;
    Ok((Model::load(&path, &LoadOptions::default()).unwrap(), notes))
}

/// The same tensors, outputs and kernel, but for the rounding of fixed numbers to float32.
#[track_caller]
fn assert_survives(mut network: Network, points: &Array2<f64>) {
    network.parameters_mut().iter_mut().for_each(|weight| *weight = f64::from(*weight as f32));
    let (Model { network: back, .. }, notes) = round_trip(network.clone()).unwrap();
    assert_eq!(notes, [""; 0]);
    let sizes = |network: &Network| {
        std::collections::BTreeSet::from_iter(network.tensors().iter().map(|own| (own.name.clone(), own.range.len())))
    };
    assert_eq!(sizes(&back), sizes(&network));
    assert_eq!(back.ends_in_softmax(), network.ends_in_softmax());

    let engine = Engine::new(Backend::Reference).unwrap();
    let [(found, found_kernel), (expected, expected_kernel)] = [&back, &network].map(|network| {
        let kernel = engine.map(network, points, &MapOptions::default()).unwrap().matrix(Measure::Kernel).unwrap();
        (engine.predict(network, points).unwrap().0.into_f64(), kernel.into_f64())
    });
    let largest = expected.fold(1.0, |most: f64, output| most.max(output.abs()));
    assert_eq!(found.dim(), expected.dim());
    found.iter().zip(&expected).for_each(|(&found, &expected)| assert_close(found, expected, 1e-5 * largest, "output"));
    assert_kernels_close(&found_kernel, &expected_kernel, 1e-5);
}

#[test]
fn random_networks_keep_their_outputs_and_their_kernels() {
    for seed in 0..100 {
        let mut random = Random::new(seed);
        let network = random.network();
        let points = random.matrix(3, network.inputs(), 1.5);
        assert_survives(network, &points);
    }
}

#[test]
fn so_do_convolutional_networks_and_transformers() {
    for seed in 0..60 {
        let mut random = Random::new(seed);
        let shaped = random.shaped();
        let points = random.points_for(&shaped, 3);
        assert_survives(shaped.network, &points);
    }
}

#[test]
fn a_perceptron_comes_back_as_it_was_with_its_names() {
    let mut model = Model::from(mlp(&[2, 5, 3], Function::Tanh));
    model.input_names = Some(vec!["angle, \"θ\"".into(), "speed".into()]);
    model.output_names = Some(["x", "y", "z"].map(String::from).into());
    let (back, _) = round_trip(model.clone()).unwrap();
    assert_eq!(
        (back.network.tensors(), back.network.parameters()),
        (model.network.tensors(), model.network.parameters())
    );
    assert_eq!((back.input_names, back.output_names), (model.input_names, model.output_names));
}

#[test]
fn a_tensor_may_have_a_name_that_the_graph_uses() {
    let (mut builder, x) = Builder::new(1).unwrap();
    let [gain, shift] = ["input", "output"].map(|name| builder.parameter(name, &array![name.len() as f64]).unwrap());
    let scaled = builder.multiply(x, gain).unwrap();
    let y = builder.add(scaled, shift).unwrap();
    let back = round_trip(builder.finish(y).unwrap()).unwrap().0.network;
    assert_eq!((names(&back), outputs(&back, &[2.0])), (vec!["input_", "output_"], vec![16.0]));
}

/// tanh(weight × (x − centre) / radius), and then the same units again.
fn in_units(weight: f64, [before, after]: [(f64, f64); 2]) -> Network {
    let (mut builder, x) = Builder::new(1).unwrap();
    let x = builder.affine(x, &[before.1.recip()], &[-before.0 / before.1]).unwrap();
    let z = builder.dense("0", x, &array![[weight]], None).unwrap();
    let y = builder.apply(Function::Tanh, z).unwrap();
    let y = builder.affine(y, &[after.1], &[after.0]).unwrap();
    builder.finish(y).unwrap()
}

#[test]
fn units_that_float32_cannot_hold_take_float64() {
    let (near, far, vast) = ((3.0, 2.0), (1e6 + 0.003, 0.01), (0.0, 1e60));
    for (units, ends) in [
        ([near, near], &[][..]),
        ([far, near], &["input"]),
        ([near, far], &["output"]),
        ([far, far], &["input", "output"]),
        ([vast, vast], &["input", "output"]),
    ] {
        let (back, notes) = round_trip(in_units(0.5, units)).unwrap();
        assert_eq!(notes.len(), ends.len(), "{notes:?}");
        notes.iter().zip(ends).for_each(|(note, end)| assert_says(note, &[&format!("the {end} is float64")]));
        let [(centre, radius), (output_centre, output_radius)] = units;
        let found = outputs(&back.network, &[centre + 0.6 * radius])[0];
        assert_close((found - output_centre) / output_radius, 0.3_f64.tanh(), 1e-6, "output");
    }
}

#[test]
fn weights_that_float32_cannot_hold_are_named() {
    let (_, notes) = round_trip(in_units(1e8 + 3.0, [(0.0, 1.0); 2])).unwrap();
    assert_says(notes.concat(), &["rounds tensor 0.weight by up to 3.0e0"]);
    assert_says(round_trip(in_units(1e40, [(0.0, 1.0); 2])).unwrap_err(), &["0.weight is too large for float32"]);

    let (mut builder, x) = Builder::new(1).unwrap();
    let z = builder.dense("0", x, &array![[1.0]], None).unwrap();
    let z = builder.affine(z, &[1e40], &[0.0]).unwrap();
    let y = builder.apply(Function::Tanh, z).unwrap();
    assert_says(round_trip(builder.finish(y).unwrap()).unwrap_err(), &["1e40 is too large for float32"]);
}

//! ONNX files with the habits of real exporters.

use gradgram::formats::{LoadOptions, Model};
use gradgram::ndarray::{Array1, array};
use gradgram::{Builder, Function, Network, Result, Value};

use crate::common::files::Folder;
use crate::protobuf::{Onnx, bytes, integer, tensor_of};
use crate::{assert_same, assert_says, load, load_with, mlp, names};

const PERCEPTRON: &str = "
    z = Gemm x 0.weight 0.bias transB:1
    h = Tanh z
    y = Gemm h 2.weight 2.bias transB:1";

fn perceptron() -> Network {
    mlp(&[3, 4, 2], Function::Tanh)
}

fn start() -> Onnx {
    Onnx::default().input("x", &[0, 3]).weights(&perceptron())
}

/// The perceptron's two layers, with other things before, between and after them.
fn around(step: impl Fn(&mut Builder, usize, Value) -> Result<Value>) -> Network {
    let (mut builder, mut value) = Builder::new(3).unwrap();
    for layer in 0..2 {
        let [weight, bias] = [0, 1].map(|own| tensor_of(&perceptron(), 2 * layer + own));
        let (weight, bias) = (weight.into_dimensionality().unwrap(), bias.into_dimensionality().unwrap());
        value = step(&mut builder, layer, value).unwrap();
        value = builder.dense(&layer.to_string(), value, &weight, Some(&bias)).unwrap();
    }
    let output = step(&mut builder, 2, value).unwrap();
    builder.finish(output).unwrap()
}

#[test]
fn an_old_file_with_four_axes_and_weights_among_its_inputs() {
    let graph = Onnx::default().input("0.weight", &[4, 3]).input("raw", &[1, 1, 1, 3]).weights(&perceptron());
    let graph = graph.floats("mean", &[1, 1, 1, 3], [0.0; 3]).nodes("x = Sub raw mean broadcast:1").nodes(PERCEPTRON);
    let model = load(&graph.file(6, "y")).unwrap();
    assert_same(&model.network, &perceptron());
    assert_says(model.notes.concat(), &["fixed, not parameters: mean"]);
}

#[test]
fn dense_layers_written_as_convolutions() {
    let values = |index| tensor_of(&perceptron(), index);
    let file = |width| {
        let graph = Onnx::default().input("x", &[0, 1, 1, width]).floats("a", &[4, 1, 1, 3], values(0));
        let graph =
            graph.floats("b", &[4], values(1)).floats("c", &[2, 4, 1, 1], values(2)).floats("d", &[2], values(3));
        graph.nodes("z = Conv x a b pads:0,0,0,0 \n h = Tanh z \n o = Conv h c d \n y = Flatten o").file(8, "y")
    };
    assert_same(&load(&file(3)).unwrap().network, &perceptron());
    assert_says(load(&file(2)).unwrap_err(), &["Conv node 'node z'", "a window of 3 does not fit"]);
}

#[test]
fn scaled_inputs_silu_and_a_final_split() {
    let graph = start().floats("mean", &[3], [1.0, 2.0, 0.5]).floats("deviation", &[3], [2.0, 4.0, 0.5]).nodes(
        "centred = Sub x mean
        scaled = Div centred deviation
        clipped = Clip scaled min:-0.75 max:1.0
        z = Gemm clipped 0.weight 0.bias transB:1
        gate = Sigmoid z
        h = Mul z gate
        both = Gemm h 2.weight 2.bias transB:1
        y spread = Split both axis:-1",
    );
    let expected = around(|builder, place, value| match place {
        0 => builder
            .affine(value, &[0.5, 0.25, 2.0], &[-0.5, -0.5, -1.0])
            .and_then(|x| builder.clip(x, &[-0.75], &[1.0])),
        1 => builder.apply(Function::Silu, value),
        _ => builder.slice(value, 0..1),
    });
    assert_same(&load(&graph.file(9, "y")).unwrap().network, &expected);
}

#[test]
fn the_one_deterministic_output_is_chosen() {
    let graph = start().floats("version", &[1], [3.0]).floats("sigma", &[2], [1.0; 2]).nodes(PERCEPTRON);
    let graph = graph.nodes("noise = RandomNormalLike y \n e = Mul noise sigma \n drawn = Add y e \n size = Shape y");
    let model = load(&graph.clone().file(9, "version drawn size y")).unwrap();
    assert_same(&model.network, &perceptron());
    assert_says(model.notes.concat(), &["only y is used", "play no part in y: sigma"]);

    let two = graph.file(9, "y h");
    assert_says(load(&two).unwrap_err(), &["`LoadOptions::part`: y, h"]);
    assert_eq!(names(&load_with(&two, None, Some("z")).unwrap().network), ["0.weight", "0.bias"]);
    assert_says(load_with(&two, None, Some("q")).unwrap_err(), &["no part 'q'", "y, h"]);
}

/// As scikit-learn's classifiers are exported.
pub fn classifier() -> Onnx {
    let values = |index| tensor_of(&perceptron(), index);
    let graph = Onnx::default().input("x", &[0, 3]).array("a", values(0).t()).floats("b", &[1, 4], values(1));
    graph.array("c", values(2).t()).floats("d", &[1, 2], values(3)).typed("classes", &[1], 8, bytes(6, "cat")).nodes(
        "real = Cast x to:1
        product = MatMul real a
        z = Add product b
        h = Tanh z
        second = MatMul h c
        logits = Add d second
        p = Softmax logits
        best = ArgMax p axis:1
        probabilities = ZipMap p
        label = ArrayFeatureExtractor classes best",
    )
}

#[test]
fn a_classifier_gives_probabilities_and_is_mapped_before_them() {
    let expected = around(|builder, place, value| match place {
        0 => Ok(value),
        1 => builder.apply(Function::Tanh, value),
        _ => builder.softmax(value),
    });
    let network = load(&classifier().file(21, "label probabilities")).unwrap().network;
    assert!(network.ends_in_softmax());
    assert_same(&network, &expected);
    assert_says(
        load(&classifier().file(21, "label")).unwrap_err(),
        &["ArgMax node 'node best'", "`LoadOptions::part` 'p'"],
    );
}

/// A scaled input, LayerNorm in these nodes from `z` to `n`, a residual sum, and shape arithmetic.
pub fn normalized(nodes: &str) -> Onnx {
    let graph = start().floats("gain", &[4], [1.0, 2.0, 0.5, -1.0]).floats("shift", &[4], [0.0; 4]);
    let graph = graph.floats("epsilon", &[], [0.125]).floats("two", &[], [2.0]).floats("scale", &[3], [2.0, 1.0, 0.5]);
    let before = "shape = Shape x
        count = Gather shape zero
        wanted = Concat count free axis:0
        flat = Reshape x wanted
        scaled = Mul flat scale
        z = Gemm scaled 0.weight 0.bias transB:1";
    let after = "t = Tanh n \n h = Add t z \n y = Gemm h 2.weight 2.bias transB:1";
    graph.integers("zero", &[0]).integers("free", &[-1]).nodes(before).nodes(nodes).nodes(after)
}

pub const SPELLED_OUT: &str = "mean = ReduceMean z axes:-1,
    centred = Sub z mean
    squares = Pow centred two
    variance = ReduceMean squares axes:-1,
    padded = Add variance epsilon
    deviation = Sqrt padded
    plain = Div centred deviation
    gained = Mul plain gain
    n = Add gained shift";

#[test]
fn layer_norm_is_found_however_it_is_written() {
    let expected = around(|builder, place, value| match place {
        0 => builder.affine(value, &[2.0, 1.0, 0.5], &[0.0]),
        1 => {
            let normalized = builder.layer_norm("n", value, &array![1.0, 2.0, 0.5, -1.0], &Array1::zeros(4), 0.125)?;
            builder.apply(Function::Tanh, normalized).and_then(|change| builder.add(change, value))
        }
        _ => Ok(value),
    });
    let (statistics, _) = SPELLED_OUT.split_once("plain").unwrap();
    let keras = "inverse = Reciprocal deviation
        rate = Mul inverse gain
        main = Mul z rate
        drift = Mul mean rate
        offset = Sub shift drift
        n = Add main offset";
    for nodes in ["n = LayerNormalization z gain shift epsilon:0.125", SPELLED_OUT, &format!("{statistics}{keras}")] {
        let network = load(&normalized(nodes).file(17, "y")).unwrap().network;
        assert_same(&network, &expected);
        // A matrix that one dense layer uses is what the engine keeps as an outer product.
        let dense = network.layers().into_iter().filter(|layer| layer.kind == "dense");
        let used: Vec<_> = dense.flat_map(|layer| layer.tensors).map(|tensor| tensor.name).collect();
        assert_eq!(used, ["0.weight", "0.bias", "2.weight", "2.bias"]);
    }
}

#[test]
fn equal_gains_that_were_stored_once_are_two_parameters() {
    let nodes = "copy = Identity gain \n m = LayerNormalization z gain \n n = LayerNormalization m copy";
    let network = load(&normalized(nodes).file(17, "y")).unwrap().network;
    assert_eq!(names(&network), ["0.weight", "0.bias", "gain", "copy", "2.weight", "2.bias"]);

    let nodes = "m = LayerNormalization z gain shift \n n = LayerNormalization m gain shift";
    let network = load(&normalized(nodes).file(17, "y")).unwrap().network;
    assert_eq!(names(&network), ["0.weight", "0.bias", "gain", "shift", "shift#2", "2.weight", "2.bias"]);
}

#[test]
fn several_inputs_and_an_example_batch() {
    let graph = Onnx::default().input("state", &[32, 2]).input("unused", &[32, 5]).input("action", &[32, 1]);
    let graph = graph.weights(&perceptron()).integers("shape", &[32, 3]);
    let file =
        graph.nodes("both = Concat state action axis:1 \n x = Reshape both shape").nodes(PERCEPTRON).file(13, "y");
    let model = load(&file).unwrap();
    assert_same(&model.network, &perceptron());
    assert_says(model.notes.concat(), &["state (2), then action (1)", "of 32"]);
}

#[test]
fn an_example_batch_in_a_constant_is_undone_or_refused() {
    let file = |rows: [f64; 6]| {
        let graph = Onnx::default().input("raw", &[2, 3]).weights(&perceptron()).floats("rows", &[2, 3], rows);
        graph.nodes("x = Mul raw rows").nodes(PERCEPTRON).file(13, "y")
    };
    assert_same(&load(&file([1.0; 6])).unwrap().network, &perceptron());
    assert_says(load(&file([1.0, 1.0, 1.0, 2.0, 2.0, 2.0])).unwrap_err(), &["tied to batches of 2"]);
}

#[test]
fn a_column_may_be_multiplied_from_the_left() {
    let graph =
        Onnx::default().input("x", &[3, 1]).weights(&perceptron()).floats("b", &[4, 1], tensor_of(&perceptron(), 1));
    let nodes = "p = MatMul 0.weight x \n z = Add p b \n h = Tanh z \n y = Gemm h 2.weight 2.bias transA:1 transB:1";
    assert_same(&load(&graph.nodes(nodes).file(13, "y")).unwrap().network, &perceptron());
}

#[test]
fn every_way_of_storing_real_numbers() {
    let values = [0.5, -1.25, 3.0];
    let each = |encode: fn(f64) -> Vec<u8>| values.into_iter().flat_map(encode).collect::<Vec<_>>();
    for (data_type, data) in [
        (1, bytes(4, each(|x| (x as f32).to_le_bytes().into()))),
        (11, bytes(10, each(|x| x.to_le_bytes().into()))),
        (11, bytes(9, each(|x| x.to_le_bytes().into()))),
        (10, bytes(9, each(|x| half::f16::from_f64(x).to_le_bytes().into()))),
        (10, each(|x| integer(5, half::f16::from_f64(x).to_bits().into()))),
        (16, bytes(9, each(|x| half::bf16::from_f64(x).to_le_bytes().into()))),
        (16, each(|x| integer(5, half::bf16::from_f64(x).to_bits().into()))),
    ] {
        let graph = Onnx::default().input("x", &[0, 3]).typed("w", &[3, 1], data_type, data).nodes("y = MatMul x w");
        assert_eq!(load(&graph.file(13, "y")).unwrap().network.parameters(), values, "type {data_type}");
    }
}

#[test]
fn external_data_must_lie_in_the_models_folder() {
    let (folder, data) = (Folder::new(), bytemuck::cast_slice::<f32, u8>(&[9.0, 1.0, 2.0, 3.0]));
    std::fs::create_dir(folder.path("inner")).unwrap();
    let [_, outside] = ["inner/data", "data"].map(|name| folder.write(name, data));
    let load = |location: &str, offset: &str| {
        let entry = |key, value| bytes(13, [bytes(1, key), bytes(2, value)].concat());
        let place = [entry("location", location), entry("offset", offset), integer(14, 1)].concat();
        let graph = Onnx::default().input("x", &[0, 3]).typed("w", &[3, 1], 1, place).nodes("y = MatMul x w");
        Model::load(folder.write("inner/model", graph.file(13, "y")), &LoadOptions::default())
    };
    assert_eq!(load("data", "4").unwrap().network.parameters(), [1.0, 2.0, 3.0]);
    for (location, offset, reason) in [
        ("../data", "4", "not a file in the model's folder"),
        (outside.to_str().unwrap(), "4", "not a file in the model's folder"),
        ("lost", "4", "'lost', which must lie beside the model"),
        ("data", "8", "end at byte 20"),
    ] {
        assert_says(load(location, offset).unwrap_err().to_string(), &["tensor w", reason]);
    }
}

#[test]
fn an_unsupported_operator_is_named_with_its_node() {
    let file = start().nodes(&PERCEPTRON.replace("Tanh", "LSTM")).file(13, "y");
    assert_says(
        load(&file).unwrap_err(),
        &["model: the LSTM node 'node h'", "not supported", "`LoadOptions::part` 'z'"],
    );
}

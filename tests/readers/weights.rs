//! Files that hold weights and no graph: PyTorch's, NumPy's and safetensors.

use gradgram::formats::Model;
use gradgram::ndarray::ArrayViewD;
use gradgram::{Function, Network};

use crate::common::assert_close;
use crate::common::files::{Folder, npy, state_dict};
use crate::pickle::{Py, Tensor, adam, dict, layers, optimizer, tensor};
use crate::protobuf::tensor_of;
use crate::{assert_same, assert_says, load_with, mlp, names, outputs, zip};

fn network() -> Network {
    mlp(&[3, 4, 2], Function::Relu)
}

fn state() -> Py {
    dict(layers(&network(), &["fc1", "fc2"]))
}

fn load(contents: &[u8], part: Option<&str>) -> Result<Model, String> {
    load_with(contents, Some(Function::Relu), part)
}

#[test]
fn both_containers_in_every_precision() {
    for class in ["Float", "Double", "Half", "BFloat16"] {
        let retyped = layers(&network(), &["fc1", "fc2"]).into_iter().map(|(name, value)| match value {
            Py::Tensor(tensor) => (name, Py::Tensor(Tensor { class, ..tensor })),
            other => (name, other),
        });
        let state = dict(retyped);
        for file in [state.zipped(), state.streamed()] {
            let model = load(&file, None).unwrap();
            assert_same(&model.network, &network());
            assert_says(model.notes.concat(), &["the chain fc1.weight → fc2.weight, with relu"]);
            assert_says(load_with(&file, None, None).unwrap_err(), &["pass `LoadOptions::activation`"]);
        }
    }
}

#[test]
fn a_tensor_may_be_a_strided_view() {
    let view =
        Tensor { offset: 1, shape: vec![2, 3], strides: vec![1, 2], ..tensor(&[7], &[9., 1., 4., 2., 5., 3., 6.]) };
    let model = load(&dict([("weight", Py::Tensor(view))]).zipped(), None).unwrap();
    assert_eq!(model.network.parameters(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
}

#[test]
fn one_tensor_under_two_names_is_shared() {
    let weight = || Py::Tensor(tensor(&[1, 1], &[3.0]));
    let network = load(&dict([("0.weight", weight()), ("2.weight", weight())]).zipped(), None).unwrap().network;
    assert_eq!((names(&network), outputs(&network, &[1.0])), (vec!["0.weight"], vec![9.0]));
}

#[test]
fn a_critic_that_takes_its_action_midway_is_refused() {
    let both =
        [layers(&mlp(&[3, 4], Function::Relu), &["fcs1"]), layers(&mlp(&[5, 6, 1], Function::Relu), &["fc2", "fc3"])];
    let refusal = load(&dict(both.concat()).streamed(), None).unwrap_err();
    assert_says(refusal, &["fcs1.weight (3 → 4)", "fc2.weight (5 → 6)", "do not make one chain", "ONNX"]);
}

pub fn checkpoint() -> Py {
    let other = ("loss", Py::Tensor(tensor(&[], &[0.5])));
    dict([
        ("epoch", Py::Int(3)),
        ("global_step", Py::Int(700)),
        ("model", state()),
        ("adam", adam(&network(), 4, 0.5)),
        other,
    ])
}

#[test]
fn a_checkpoint_gives_its_weights_step_and_step_sizes() {
    for file in [checkpoint().zipped(), checkpoint().streamed()] {
        let model = load(&file, None).unwrap();
        assert_same(&model.network, &network());
        assert_eq!((names(&model.network)[0], model.training_step), ("fc1.weight", Some(700)));
        assert_says(model.notes.concat(), &["left out: loss"]);
        let sizes = model.step_sizes.unwrap();
        assert_eq!((sizes.values.len(), sizes.values[0], sizes.frozen), (26, 0.0, 1));
        (1..26).for_each(|i| assert_close(sizes.values[i], 0.5 / (i as f64 + 0.25), 1e-12, i));
    }
}

#[test]
fn other_optimizers_give_step_sizes_or_a_reason() {
    let sizes =
        |optimizer| load(&dict([("model", state()), ("optimizer", optimizer)]).zipped(), None).unwrap().step_sizes;
    let settings = || vec![("lr", Py::Float(2.0)), ("alpha", Py::Float(0.9)), ("eps", Py::Float(1.0))];
    let rmsprop = |state| sizes(optimizer(&network(), 4, settings(), state)).unwrap().values;
    assert_eq!(rmsprop(&[("square_avg", |_| 25.0)]), [2.0 / 6.0; 26]);
    assert_eq!(rmsprop(&[("square_avg", |_| 25.0), ("grad_avg", |_| 4.0)]), [0.5; 26]);

    let first_layer_only = sizes(adam(&mlp(&[3, 4], Function::Relu), 2, -1e-7)).unwrap();
    assert_eq!((first_layer_only.values[1], first_layer_only.frozen), (0.8, 11));
    assert_says(first_layer_only.note, &["run down to 0"]);
    assert_says(sizes(optimizer(&network(), 4, vec![], &[("momentum_buffer", |_| 1.0)])).unwrap_err(), &["not Adam"]);
    assert_says(sizes(adam(&mlp(&[7, 7], Function::Relu), 2, 0.1)).unwrap_err(), &["fits none"]);
    assert_says(sizes(Py::Int(0)).unwrap_err(), &["no optimizer"]);
}

#[test]
fn one_of_several_state_dicts_is_chosen() {
    let file = dict([("target", state()), ("online", state()), ("optimizer", adam(&network(), 4, 0.5))]).zipped();
    assert_says(load(&file, None).unwrap_err(), &["`LoadOptions::part`: online, target"]);
    let [online, target] = ["online", "target"].map(|part| load(&file, Some(part)).unwrap());
    assert_says(online.notes.concat(), &["left out: target.fc1.bias"]);
    assert!(online.step_sizes.is_ok() && target.step_sizes.is_err());
    assert_eq!(online.training_step, Some(2));
}

#[test]
fn a_whole_module_gives_its_state_dict() {
    let module = |table, entries| {
        let attributes = dict([("training", Py::Int(0)), (table, entries)]);
        Py::Call("torch.nn\nModule", vec![], Some(Box::new(attributes)))
    };
    let weight = Py::Call("torch._utils\n_rebuild_parameter", vec![Py::Tensor(tensor(&[1, 2], &[1.0, 2.0]))], None);
    let whole = module("_modules", dict([("head", module("_parameters", dict([("weight", weight)])))]));
    assert_eq!(names(&load(&whole.zipped(), None).unwrap().network), ["head.weight"]);
}

#[test]
fn a_call_in_a_pickle_is_not_made() {
    let folder = Folder::new();
    let call = Py::Call("os\nmkdir", vec![Py::Text(folder.path("made").to_str().unwrap().into())], None);
    assert_same(&load(&dict([("hook", call), ("model", state())]).streamed(), None).unwrap().network, &network());
    assert!(!folder.path("made").exists());
}

pub fn npz_members(names: [&str; 4], transposed: bool) -> Vec<(String, Vec<u8>)> {
    let member = |name, array: ArrayViewD<f64>| {
        // A matrix in column-major order is its transpose in row-major order.
        let shape = if transposed { array.t().shape().to_vec() } else { array.shape().to_vec() };
        let shape = format!("({})", shape.iter().map(|length| format!("{length},")).collect::<String>());
        (format!("{name}.npy"), npy("<f8", transposed, &shape, bytemuck::cast_slice(array.as_slice().unwrap())))
    };
    names.iter().enumerate().map(|(index, name)| member(name, tensor_of(&network(), index).view())).collect()
}

#[test]
fn npz_arrays_by_their_names_or_their_shapes() {
    for (names, transposed) in [
        (["0.weight", "0.bias", "2.weight", "2.bias"], false),
        (["dense/kernel:0", "dense/bias:0", "dense_1/kernel:0", "dense_1/bias:0"], true),
        (["W1", "b1", "W2", "b2"], false),
        (["arr_8", "arr_9", "arr_10", "arr_11"], true),
    ] {
        assert_same(&load(&zip(&npz_members(names, transposed)), None).unwrap().network, &network());
    }
    let square = zip(&[("W.npy", npy("<f4", false, "(2, 2)", &[0; 16]))]);
    assert_says(load(&square, None).unwrap_err(), &["W [2, 2] fit both", "kernel"]);
}

#[test]
fn nested_numbers_in_names_and_a_scaled_sine() {
    let file =
        state_dict(&[("10.weight", &[1, 1], &[3.0]), ("0.0.weight", &[1, 1], &[0.5]), ("2.0.weight", &[1, 1], &[2.0])]);
    let network = load_with(&file, "sin:30".parse().ok(), None).unwrap().network;
    assert_close(outputs(&network, &[1.0])[0], 3.0 * (60.0 * 15_f64.sin()).sin(), 1e-12, "output");
}

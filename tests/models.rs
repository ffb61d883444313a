//! Reading other programs' weights, and our own files.

mod common;

use common::files::{Folder, state_dict};
use common::{Random, assert_close};
use gradgram::formats::{ClassifierFile, LoadOptions, Model, Table};
use gradgram::ndarray::{Array2, array};
use gradgram::{Backend, Engine, Function, Init, LearnOptions, Learner, Method, Network, Pointwise};

fn load(contents: &[u8], activation: Option<Function>, part: Option<&str>) -> Result<Network, String> {
    let (folder, options) =
        (Folder::new(), LoadOptions { activation, part: part.map(String::from), ..LoadOptions::default() });
    Model::load(folder.write("model", contents), &options).map(|model| model.network).map_err(|error| error.to_string())
}

fn output(tensors: &[(&str, &[usize], &[f32])], x: &[f64]) -> Vec<f64> {
    let network = load(&state_dict(tensors), Some(Function::Relu), None).unwrap();
    Pointwise::new(&network).forward(&network, x).to_vec()
}

#[test]
fn layer_10_comes_after_layer_2() {
    let tensors: [(_, &[_], &[_]); 3] =
        [("10.weight", &[1, 1], &[3.0]), ("2.weight", &[1, 1], &[1.0]), ("2.bias", &[1], &[5.0])];
    assert_eq!(output(&tensors, &[1.0]), [18.0]);
}

#[test]
fn named_layers_are_ordered_by_their_shapes() {
    let (first, second): (&[f32], &[f32]) = (&[1.0, 2.0, 3.0, -4.0, 0.0, 1.0], &[1.0, 10.0, 100.0]);
    assert_eq!(output(&[("input.weight", &[3, 2], first), ("head.weight", &[1, 3], second)], &[1.0, 1.0]), [103.0]);
    assert_eq!(
        output(&[("Dense_0/kernel", &[2, 3], first), ("Dense_1/kernel", &[3, 1], second)], &[1.0, 1.0]),
        [420.0]
    );
}

#[test]
fn weights_that_do_not_say_enough_are_refused() {
    let refusal =
        |tensors: &[(&str, &[usize], &[f32])]| load(&state_dict(tensors), Some(Function::Relu), None).unwrap_err();
    let (square, wide) = ((&[2, 2], &[1.0; 4]), (&[1, 3], &[1.0; 3]));
    let two = state_dict(&[("0.weight", square.0, square.1), ("2.weight", square.0, square.1)]);
    assert!(load(&two, None, None).unwrap_err().contains("pass `LoadOptions::activation` (relu, tanh"));
    assert!(
        refusal(&[("fc1.weight", square.0, square.1), ("fc2.weight", wide.0, wide.1)])
            .contains("do not make one chain")
    );
    assert!(
        refusal(&[("encoder.weight", square.0, square.1), ("decoder.weight", square.0, square.1)])
            .contains("more than one order")
    );
    assert!(refusal(&[("0.weight", square.0, square.1), ("log_std", &[1], &[0.0])]).contains("log_std"));
    assert!(
        refusal(&[("0.weight", square.0, square.1), ("1.weight", &[2], &[1.0; 2])]).contains("1.weight has shape [2]")
    );
    assert!(refusal(&[("0.weight", square.0, square.1), ("0.bias", &[3], &[1.0; 3])]).contains("0.bias has 3 values"));
    assert!(refusal(&[("0.weight", &[1, 2], &[1.0, f32::NAN])]).contains("0.weight holds NaN"));
    assert!(load(&two[..two.len() - 1], Some(Function::Relu), None).unwrap_err().contains("cut short"));
}

#[test]
fn a_part_can_be_chosen() {
    let file = state_dict(&[
        ("actor.0.weight", &[2, 3], &[1.0; 6]),
        ("critic.0.weight", &[1, 5], &[1.0; 5]),
        ("critic_target.0.weight", &[1, 5], &[1.0; 5]),
    ]);
    assert_eq!(load(&file, None, Some("critic")).unwrap().parameters().len(), 5);
    assert!(load(&file, None, Some("value")).unwrap_err().contains("the parts are actor, critic, critic_target"));
}

#[test]
fn any_network_is_saved_whole() {
    let folder = Folder::new();
    for network in (0..50).flat_map(|seed| [Random::new(seed).network(), Random::new(seed).shaped().network]) {
        network.save(folder.path("model")).unwrap();
        assert_eq!(Network::load(folder.path("model")).unwrap(), network);
    }
}

#[test]
fn our_files_have_pytorchs_layout_and_a_version() {
    let mut bytes = Vec::new();
    Model::from(Network::mlp(&[3, 5, 2], Function::Gelu, Init::FanIn, 0).unwrap()).write(&mut bytes).unwrap();
    let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let mut shapes: Vec<_> = file.iter().map(|(name, view)| format!("{name} {:?}", view.shape())).collect();
    shapes.sort();
    assert_eq!(shapes, ["0.bias [5]", "0.weight [5, 3]", "2.bias [2]", "2.weight [2, 5]"]);

    let version = bytes.windows(11).position(|window| window == br#"version\":2"#).unwrap();
    bytes[version + 10] = b'7';
    assert!(load(&bytes, None, None).unwrap_err().contains("format version 7"));
}

#[test]
fn a_damaged_architecture_is_refused_or_still_runs() {
    let (mut random, mut refused) = (Random::new(0), 0);
    for trial in 0..800 {
        let mut bytes = Vec::new();
        Model::from(if trial < 500 { random.network() } else { random.shaped().network }).write(&mut bytes).unwrap();
        let header = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        let digits: Vec<_> = (8..header).filter(|&index| bytes[index].is_ascii_digit()).collect();
        bytes[random.pick(&digits)] = random.pick(b"0123456789");
        match load(&bytes, None, None) {
            Ok(network) => assert_eq!(
                Pointwise::new(&network).forward(&network, &vec![0.5; network.inputs()]).len(),
                network.outputs()
            ),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100);
}

/// A file that was written in that version of the format. None may ever be written again.
fn pinned(name: &str) -> String {
    format!("{}/tests/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn pinned_networks_and_learners_open_whole() {
    for (name, expected) in [
        ("version-1/network", 0.7624988234953517),
        ("version-1/least-interference", -0.7636871273799449),
        ("version-1/localizing", -0.20956844679422904),
        ("version-2/network", 0.7624988234953517),
        ("version-2/least-interference", -0.7636871273799449),
        ("version-2/anchored", -0.06977339274099761),
    ] {
        let (path, is_network) = (pinned(name), name.ends_with("network"));
        let model = Model::load(path, &LoadOptions::default()).unwrap();
        let (network, x) = (&model.network, [0.25, -0.5]);
        assert_close(Pointwise::new(network).forward(network, &x)[0], expected, 1e-12, name);
        assert_eq!((network.ends_in_softmax(), model.learner().is_none()), (is_network, is_network));
        if let Some(mut learner) = model.learner().transpose().unwrap() {
            assert_eq!((learner.steps(), model.input_names.unwrap()), (40, vec!["a".into(), "b".into()]));
            learner.update(&x, &[expected + 1.0]).unwrap();
            assert!(learner.predict(&x).unwrap()[0] > expected);
        }
    }
}

/// The learner had seen 40 samples. It now learns a plane far from those, which its four units cannot quite do as well.
#[test]
fn a_learner_of_version_1_goes_on_under_todays_rule() {
    let model = Model::load(pinned("version-1/least-interference"), &LoadOptions::default()).unwrap();
    let forgetting = |learner: &mut Learner| {
        let at_anchors = |learner: &mut Learner| {
            [[0.0, 1.0], [0.84, 0.76], [0.14, -0.5], [-1.0, 0.15]].map(|x| learner.predict(&x).unwrap()[0])
        };
        let before = at_anchors(learner);
        for step in (0..1000).map(f64::from) {
            let x = [4.0 + (step / 7.0).sin(), (step / 11.0).cos()];
            learner.update(&x, &[x[1]]).unwrap();
        }
        before.iter().zip(at_anchors(learner)).map(|(before, after)| (before - after).abs()).sum::<f64>()
    };
    let mut learner = model.learner().unwrap().unwrap();
    assert_close(learner.predict(&[0.25, -0.5]).unwrap()[0], -0.7636871273799449, 1e-12, "as it was saved");
    let backprop = LearnOptions { method: Method::Backprop, ..LearnOptions::default() };
    assert!(forgetting(&mut learner) < 0.1 * forgetting(&mut Learner::from_trained(model.network, &backprop).unwrap()));
    let (mean, spread) = learner.predict_with_spread(&[4.2, 0.3]).unwrap();
    assert!((mean[0] - 0.3).abs() < 1.645 * spread[0] && spread[0] < 0.1, "{mean:?} ± {spread:?}");
}

/// Output 1 at the first point, and the dot product of its gradients at both, are PyTorch's. The transformer has
/// masked attention, and a tied embedding whose row 0 is for padding.
#[test]
fn pinned_convolutions_and_attention_open_whole() {
    let images = Array2::from_shape_fn((2, 50), |(image, pixel)| ((50 * image + pixel) as f64).sin());
    let tokens = array![[3.0, 1.0, 3.0, 0.0], [5.0, 3.0, 0.0, 0.0]];
    let engine = Engine::new(Backend::Reference).unwrap();
    for (name, points, output, kernel) in [
        ("version-2/convolutional", images, 0.1520190885010789, 2.124850225936882),
        ("version-2/transformer", tokens, -0.8618062957109394, 11.191600947055015),
    ] {
        let network = Network::load(pinned(name)).unwrap();
        assert_close(Pointwise::new(&network).forward(&network, &points.row(0).to_vec())[1], output, 1e-12, name);
        let gradients = engine.gradients(&network, &points, 1).unwrap().into_f64();
        assert_close(gradients.row(0).dot(&gradients.row(1)), kernel, 1e-12, name);
    }
}

#[test]
fn pinned_classifiers_open_whole() {
    let (engine, folder) = (Engine::new(Backend::Reference).unwrap(), Folder::new());
    let row = folder.write("row", "weight,height,colour\n2400,0.9,red\n");
    for (name, class, confidence) in [
        ("version-1/perceptron", "dog", 0.9922675923602794),
        ("version-1/nbis", "dog", 0.9645584928805239),
        ("version-1/pnn", "dog", 1.0),
        ("version-1/knn", "dog", 1.0),
        ("version-2/perceptron", "dog", 0.9922675923602794),
    ] {
        let path = pinned(name);
        let ClassifierFile { classifier, schema } = ClassifierFile::load(&path).unwrap();
        let inputs =
            Table::open(&row, &Default::default()).unwrap().examples(&[0, 1, 2], None, schema.as_ref()).unwrap().inputs;
        let found = classifier.predict(&engine, inputs.view()).unwrap();
        assert_eq!((classifier.classes()[found.classes[0]].as_str(), classifier.held_out().rows), (class, 15));
        assert_close(found.confidences[0], confidence, 1e-12, name);
        assert_eq!(schema.unwrap().names.unwrap(), ["weight", "height", "colour"]);
        assert_eq!(Network::load(path).is_ok(), classifier.vote().is_none());
    }
}

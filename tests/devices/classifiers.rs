//! Classifiers, and the ways in which training them has gone wrong in other tools.

use std::ops::ControlFlow::Continue;

use gradgram::classify::{
    Classifier, ClassifierModel, ClassifierOptions, FeatureKind, Heat, Predictions, Priors, Pruning, Recipe,
};
use gradgram::formats::ClassifierFile;
use gradgram::ndarray::{Array2, Axis, array};
use gradgram::{Backend, Engine, Error, Function, Init, Labels, Network, Scg, Stop, Watch};

use crate::common::{Random, assert_close};
use crate::properties::engines;
use crate::{engine, reference};

crate::tests![
    prototypes_match_the_reference,
    a_pnn_follows_its_formula,
    a_far_query_takes_the_nearest_prototypes_class,
    many_neighbours_in_the_worst_order,
    exclusive_or_is_learned_from_many_seeds,
    training_at_the_exact_minimum_stops_at_once,
    the_inputs_units_change_nothing,
    awkward_rows_train_without_nan,
    every_kind_is_the_same_when_loaded,
    a_perceptron_is_a_network_in_the_users_units,
    a_network_straightens_images_as_its_classifier_does,
    priors_move_the_boundary,
    nbis_prunes_and_learns,
    the_work_that_was_expected_is_done,
    training_can_be_cancelled,
];

const PNN: ClassifierModel = ClassifierModel::Pnn { smoothing: None };
const KNN: ClassifierModel = ClassifierModel::Knn { neighbours: None };

/// Three overlapping clouds.
fn clouds(seed: u64, rows: usize, width: usize) -> (Array2<f64>, Labels) {
    let mut inputs = Random::new(seed).matrix(rows, width, 1.0);
    (0..rows).for_each(|row| inputs[[row, row % 3 % width]] += 1.5);
    (inputs, Labels::new(&Vec::from_iter((0..rows).map(|row| ["cat", "dog", "eel"][row % 3]))))
}

/// A perceptron that a software adapter trains quickly.
fn small() -> ClassifierModel {
    ClassifierModel::Mlp(Recipe {
        hidden: vec![8],
        iterations: 8,
        regularization: Some(vec![20.0, 5.0]),
        ..Recipe::default()
    })
}

fn with(model: ClassifierModel, features: FeatureKind) -> ClassifierOptions {
    ClassifierOptions { model, features: Some(features), ..ClassifierOptions::default() }
}

fn train(engine: &Engine, (inputs, labels): &(Array2<f64>, Labels), options: &ClassifierOptions) -> Classifier {
    Classifier::train(engine, inputs.view(), labels, options).unwrap()
}

fn predict(classifier: &Classifier, engine: &Engine, inputs: &Array2<f64>) -> Predictions {
    classifier.predict(engine, inputs.view()).unwrap()
}

#[track_caller]
fn assert_all_close(found: &Array2<f64>, expected: &Array2<f64>, tolerance: f64) {
    assert_eq!(found.dim(), expected.dim());
    found.indexed_iter().for_each(|(at, &value)| assert_close(value, expected[at], tolerance, format_args!("{at:?}")));
}

fn prototypes_match_the_reference(backend: Backend) {
    let (engines, exact) = (engines(backend), reference());
    for (seed, (rows, width, queries)) in (0..).zip([(4, 1, 1), (97, 5, 101), (700, 3, 50), (310, 70, 200)]) {
        let (data, queries) = (clouds(seed, rows, width), clouds(seed + 100, queries, width).0);
        for (model, engine) in [PNN, KNN].iter().flat_map(|model| engines.iter().map(move |engine| (model, engine))) {
            let options = with(model.clone(), FeatureKind::Standard);
            let (found, expected) = (train(engine, &data, &options), train(&exact, &data, &options));
            assert_eq!(found.vote(), expected.vote());
            assert_eq!(found.held_out().classes, expected.held_out().classes);
            assert_all_close(
                &predict(&found, engine, &queries).probabilities,
                &predict(&expected, &exact, &queries).probabilities,
                1e-4,
            );
        }
    }
}

fn a_pnn_follows_its_formula(backend: Backend) {
    let (engine, data) = (engine(backend), (array![[0.0], [1.0], [3.0]], Labels::new(&["a", "a", "b"])));
    let options = ClassifierOptions {
        priors: "a=0.2,b=0.8".parse().unwrap(),
        ..with(ClassifierModel::Pnn { smoothing: Some(0.3) }, FeatureKind::Raw)
    };
    let (a, b) = (0.2 / 2.0 * ((-0.3_f64 * 4.0).exp() + (-0.3_f64).exp()), 0.8 * (-0.3_f64).exp());
    let found = predict(&train(&engine, &data, &options), &engine, &array![[2.0]]);
    assert_all_close(&found.probabilities, &array![[a / (a + b), b / (a + b)]], 1e-6);
}

fn a_far_query_takes_the_nearest_prototypes_class(backend: Backend) {
    let (engine, data) = (engine(backend), clouds(0, 60, 3));
    let queries = array![[1e3, 0.0, 0.0], [0.0, 1e9, 0.0], [0.0, 0.0, 1e90], [0.0, 1.5, 0.0]];
    let found = predict(&train(&engine, &data, &with(PNN, FeatureKind::Kl)), &engine, &queries);
    assert_eq!((found.classes, found.unusual), (vec![0, 1, 2, 1], vec![0, 1, 2]));
    assert_all_close(&found.probabilities.sum_axis(Axis(1)).insert_axis(Axis(1)), &Array2::ones((4, 1)), 1e-12);
    assert!(found.confidences[0] < 0.34 && found.confidences[3] > 0.5);
}

/// Every prototype is nearer than the one before, so each sinks through the whole heap.
fn many_neighbours_in_the_worst_order(backend: Backend) {
    let labels = Labels::new(&Vec::from_iter((0..4500).map(|row| if row < 4200 { "far" } else { "near" })));
    let data = (Array2::from_shape_fn((4500, 1), |(row, _)| row as f64), labels);
    let classifier =
        train(&engine(Backend::Cpu), &data, &with(ClassifierModel::Knn { neighbours: Some(1000) }, FeatureKind::Raw));
    assert_all_close(
        &predict(&classifier, &engine(backend), &array![[5000.0]]).probabilities,
        &array![[0.7, 0.3]],
        1e-5,
    );
}

fn exclusive_or_is_learned_from_many_seeds(backend: Backend) {
    let corners = Array2::from_shape_fn((20, 2), |(row, column)| f64::from(row >> column & 1 == 1));
    let labels = Labels::new(&Vec::from_iter((0..20).map(|row| ["even", "odd", "odd", "even"][row % 4])));
    let (engine, data) = (engine(backend), (corners, labels));
    for seed in 0..if backend == Backend::Cpu { 30 } else { 2 } {
        let model = ClassifierModel::Mlp(Recipe { hidden: vec![32], iterations: 15, ..Recipe::default() });
        let found = predict(
            &train(&engine, &data, &ClassifierOptions { seed, ..with(model, FeatureKind::Standard) }),
            &engine,
            &data.0,
        );
        assert!(found.classes == data.1.of_points && found.confidences.iter().all(|&sure| sure > 0.5), "seed {seed}");
    }
}

fn training_at_the_exact_minimum_stops_at_once(backend: Backend) {
    let (engine, points) = (engine(backend), Random::new(0).matrix(9, 2, 1.0));
    let network = Network::mlp(&[2, 4, 1], Function::Sin, Init::FanIn, 0).unwrap();
    let own = engine.predict(&network, &points).unwrap().0.into_f64();
    let mut error = engine.batch_error(&network, &points, &own).unwrap();
    let mut scg = Scg::new(&mut *error, network.parameters().to_vec()).unwrap();
    assert_eq!(
        (scg.run(&mut *error, 100, |_| Continue(())).unwrap(), scg.progress().iterations),
        (Stop::Stationary, 0)
    );
}

fn the_inputs_units_change_nothing(backend: Backend) {
    let (engine, (inputs, labels)) = (engine(backend), clouds(1, 45, 3));
    for (kind, units) in [
        (FeatureKind::Standard, array![1e-8, 1.0, 1e8]),
        (FeatureKind::Log, array![1e8, 1e-8, 3.0]),
        (FeatureKind::Kl, array![1e8]),
    ] {
        let [plain, scaled] = [inputs.clone(), (&inputs + 1e4) * units].map(|inputs| {
            let data = (inputs, labels.clone());
            predict(&train(&engine, &data, &with(small(), kind)), &engine, &data.0).probabilities
        });
        assert_all_close(&scaled, &plain, 1e-3);
    }
}

/// A class with one member, a constant column, one with no values, and a blank cell.
fn awkward_rows_train_without_nan(backend: Backend) {
    let (engine, (mut inputs, labels)) = (engine(backend), clouds(2, 61, 5));
    inputs.column_mut(3).fill(0.1);
    inputs.column_mut(4).fill(f64::NAN);
    inputs[[7, 0]] = f64::NAN;
    let names = |last: &str| {
        Labels::new(&Vec::from_iter((0..61).map(|row| if row < 60 { &labels.classes[row % 3] } else { last })))
    };
    for model in [small(), PNN, KNN] {
        let classifier =
            train(&engine, &(inputs.clone(), names("yak")), &ClassifierOptions { model, ..Default::default() });
        let found = predict(&classifier, &engine, &inputs);
        assert!(found.probabilities.iter().all(|p| (0.0..=1.0).contains(p)) && found.unusual.is_empty());
        assert!(classifier.evaluate(&found, &names("Yak")).unwrap().error < 0.25);
        let message = classifier.evaluate(&found, &names("emu")).unwrap_err().to_string();
        assert_eq!(message, "'emu' is not among the classes trained on, which are cat, dog, eel, yak");
    }
}

fn every_kind_is_the_same_when_loaded(backend: Backend) {
    let (engine, data) = (engine(backend), clouds(3, 45, 4));
    for (model, kind) in
        [(small(), FeatureKind::Kl), (small(), FeatureKind::Log), (PNN, FeatureKind::Standard), (KNN, FeatureKind::Raw)]
    {
        let file = ClassifierFile::from(train(
            &engine,
            &data,
            &ClassifierOptions { priors: Priors::Balanced, ..with(model, kind) },
        ));
        let loaded = ClassifierFile::from_bytes(&file.to_bytes().unwrap()).unwrap();
        assert_eq!(loaded, file);
        assert_eq!(predict(&loaded.classifier, &engine, &data.0), predict(&file.classifier, &engine, &data.0));
    }
}

fn a_perceptron_is_a_network_in_the_users_units(backend: Backend) {
    let (engine, (inputs, labels)) = (engine(backend), clouds(4, 45, 4));
    let data = (inputs * array![30.0, 1.0, 5.0, 0.1] + 7.0, labels);
    for kind in [FeatureKind::Kl, FeatureKind::Standard, FeatureKind::Log] {
        let classifier = train(&engine, &data, &ClassifierOptions { components: 3, ..with(small(), kind) });
        let network = classifier.network().unwrap();
        assert_eq!(network.parameters(), classifier.parameters());
        assert!(classifier.pruned_fraction().unwrap() >= 0.5);
        let outputs = engine.predict(&network, &data.0).unwrap().0.into_f64();
        assert_all_close(&outputs, &predict(&classifier, &engine, &data.0).probabilities, 1e-4);
    }
}

fn a_network_straightens_images_as_its_classifier_does(backend: Backend) {
    let (engine, (mut images, labels)) = (engine(backend), clouds(7, 45, 5 * 7));
    // Cubes are mostly near 0, so that the ink is far off centre.
    images.mapv_inplace(|value| 1000.0 + value.powi(3));
    let options = ClassifierOptions { image: Some([5, 7]), components: 6, ..with(small(), FeatureKind::Upright) };
    let mut file = ClassifierFile::from(train(&engine, &(images.clone(), labels), &options));
    file = ClassifierFile::from_bytes(&file.to_bytes().unwrap()).unwrap();
    let outputs = engine.predict(&file.classifier.network().unwrap(), &images).unwrap().0.into_f64();
    assert_all_close(&outputs, &predict(&file.classifier, &engine, &images).probabilities, 1e-4);
}

fn priors_move_the_boundary(backend: Backend) {
    // The input says nothing, so the best answer is the prior.
    let data = (Array2::from_shape_fn((40, 1), |(row, _)| (row / 20) as f64), Labels::new(&["a", "b"].repeat(20)));
    let (engine, model) = (
        engine(backend),
        ClassifierModel::Mlp(Recipe {
            hidden: vec![4],
            regularization: Some(vec![1.0]),
            pruning: None,
            ..Recipe::default()
        }),
    );
    for (model, class_weights, expected) in
        [(&model, true, 0.9), (&model, false, 0.5), (&ClassifierModel::Pnn { smoothing: Some(1.0) }, true, 0.9)]
    {
        let options = ClassifierOptions {
            priors: "a=9,b=1".parse().unwrap(),
            class_weights,
            ..with(model.clone(), FeatureKind::Raw)
        };
        assert_close(
            predict(&train(&engine, &data, &options), &engine, &data.0).probabilities[[0, 0]],
            expected,
            0.01,
            "p(a)",
        );
    }
}

fn nbis_prunes_and_learns(backend: Backend) {
    let pruning = Some(Pruning { heat: Heat::Temperature(1e-2), ..Pruning::default() });
    let recipe =
        Recipe { hidden: vec![12], iterations: 15, regularization: Some(vec![0.1, 0.01]), pruning, ..Recipe::nbis() };
    let options = ClassifierOptions { model: ClassifierModel::Mlp(recipe), ..ClassifierOptions::nbis() };
    let classifier = train(&engine(backend), &clouds(5, 90, 3), &options);
    assert_eq!(Vec::from_iter(classifier.stages().iter().map(|stage| stage.factor)), [0.1, 0.01]);
    assert!(classifier.pruned_fraction().unwrap() > 0.1 && classifier.held_out().error < 0.2, "{classifier:?}");
}

fn the_work_that_was_expected_is_done(backend: Backend) {
    let watch = Watch::default();
    train(&engine(backend).watched(&watch), &clouds(9, 45, 3), &with(small(), FeatureKind::Standard));
    assert!(watch.task().done > 0 && watch.task().done == watch.task().total, "{:?}", watch.task());
}

fn training_can_be_cancelled(backend: Backend) {
    let (watch, (inputs, labels)) = (Watch::default(), clouds(6, 30, 2));
    watch.cancel();
    for model in [small(), PNN] {
        let found =
            Classifier::train(&engine(backend).watched(&watch), inputs.view(), &labels, &with(model, FeatureKind::Raw));
        assert!(matches!(found, Err(Error::Cancelled)));
    }
}

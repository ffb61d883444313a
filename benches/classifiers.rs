//! Times an iteration of scaled conjugate gradient, a PNN and k-NN, and prints JSON.
//! classifier_peers.py puts the peers' times beside them, and checks that the answers agree.

#[path = "../src/cli/experiments/timing.rs"]
mod timing;

use std::ops::ControlFlow::Continue;

use gradgram::classify::{Classifier, ClassifierModel, ClassifierOptions, FeatureKind};
use gradgram::ndarray::Array2;
use gradgram::{Backend, Engine, Function, Init, Labels, Network, Result, Scg};
use serde_json::json;

use self::timing::best_seconds;

const ITERATIONS: usize = 20;

/// Scattered values within ±1 that the script can make too.
fn scattered(rows: usize, columns: usize, start: usize) -> Array2<f64> {
    let value = |index: usize| (index as u64).pow(2).wrapping_mul(2_654_435_761) % 1_000_003;
    Array2::from_shape_fn((rows, columns), |(row, column)| {
        value(start + row * columns + column) as f64 / 500_001.0 - 1.0
    })
}

fn measure(engine: &Engine, [rows, queries, features, hidden]: [usize; 4]) -> Result<serde_json::Value> {
    let (points, queries) = (scattered(rows, features, 0), scattered(queries, features, rows * features));
    let mut network = Network::mlp(&[features, hidden, 10], Function::Sin, Init::FanIn, 0)?;
    let weights = (0.2 * scattered(1, network.parameters().len(), 7)).into_raw_vec_and_offset().0;
    network.parameters_mut().copy_from_slice(&weights);
    let targets = Array2::from_shape_fn((rows, 10), |(row, class)| f64::from(row % 10 == class));
    let mut error = engine.batch_error(&network, &points, &targets)?;
    let start = Scg::new(&mut *error, weights)?;
    let seconds = best_seconds(|| start.clone().run(&mut *error, ITERATIONS, |_| Continue(())))?;
    let mut report =
        json!({ "scg": { "seconds": seconds / ITERATIONS as f64, "answer": start.progress().gradient_norm } });

    let labels = Labels::new(&Vec::from_iter((0..rows).map(|row| (row % 10).to_string())));
    for (name, model) in
        [("pnn", ClassifierModel::Pnn { smoothing: Some(0.5) }), ("knn", ClassifierModel::Knn { neighbours: Some(5) })]
    {
        let options = ClassifierOptions { model, features: Some(FeatureKind::Raw), ..Default::default() };
        let classifier = Classifier::train(engine, points.view(), &labels, &options)?;
        let predict = || classifier.predict(engine, queries.view());
        let answer = predict()?.probabilities.pow2().sum() / queries.nrows() as f64;
        report[name] = json!({ "seconds": best_seconds(predict)?, "answer": answer });
    }
    Ok(report)
}

fn main() -> Result<()> {
    let engine = Engine::new(Backend::Cpu)?;
    let mut report = Vec::new();
    for sizes in [[7480, 23_140, 48, 96], [500, 200, 13, 32], [30_000, 5000, 150, 300]] {
        report.push(json!({ "sizes": sizes, "jobs": measure(&engine, sizes)? }));
    }
    println!("{:#}", json!(report));
    Ok(())
}

//! Other programs' files, built here byte by byte.

mod command;
#[path = "../common/mod.rs"]
mod common;
mod damage;
mod export;
mod onnx;
mod operators;
mod own_files;
mod pickle;
mod protobuf;
mod sb3;
mod weights;

use std::io::{Cursor, Write};

use common::files::Folder;
use common::{Random, assert_close, assert_kernels_close};
use gradgram::formats::{LoadOptions, Model};
use gradgram::{Backend, Engine, Function, MapOptions, Measure, Network, Pointwise};
use zip::write::{SimpleFileOptions, ZipWriter};

fn load_with(contents: &[u8], activation: Option<Function>, part: Option<&str>) -> Result<Model, String> {
    let (folder, options) =
        (Folder::new(), LoadOptions { activation, part: part.map(String::from), ..LoadOptions::default() });
    Model::load(folder.write("model", contents), &options).map_err(|error| error.to_string())
}

fn load(contents: &[u8]) -> Result<Model, String> {
    load_with(contents, None, None)
}

fn zip(files: &[(impl AsRef<str>, Vec<u8>)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in files {
        writer.start_file(name.as_ref(), SimpleFileOptions::default()).unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A perceptron whose weights every format holds exactly, down to bf16.
fn mlp(sizes: &[usize], activation: Function) -> Network {
    let mut network = Network::mlp(sizes, activation, gradgram::Init::Uniform(1.0), sizes[1] as u64).unwrap();
    network.parameters_mut().iter_mut().for_each(|weight| *weight = (*weight * 64.0).round() / 64.0);
    network
}

fn outputs(network: &Network, x: &[f64]) -> Vec<f64> {
    Pointwise::new(network).forward(network, x).to_vec()
}

fn names(network: &Network) -> Vec<&str> {
    network.tensors().iter().map(|tensor| tensor.name.as_str()).collect()
}

/// The same number of parameters, the same outputs and the same kernel.
#[track_caller]
fn assert_same(found: &Network, expected: &Network) {
    assert_eq!(found.parameters().len(), expected.parameters().len());
    assert_eq!((found.inputs(), found.outputs()), (expected.inputs(), expected.outputs()));
    let (engine, points) = (Engine::new(Backend::Reference).unwrap(), Random::new(7).matrix(6, found.inputs(), 2.0));
    let [(found, found_kernel), (expected, expected_kernel)] = [found, expected].map(|network| {
        let kernel = engine.map(network, &points, &MapOptions::default()).unwrap().matrix(Measure::Kernel).unwrap();
        (engine.predict(network, &points).unwrap().0.into_f64(), kernel.into_f64())
    });
    found.iter().zip(&expected).for_each(|(&found, &expected)| assert_close(found, expected, 1e-10, "output"));
    assert_kernels_close(&found_kernel, &expected_kernel, 1e-10);
}

#[track_caller]
fn assert_says(message: impl AsRef<str>, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.as_ref().contains(phrase), "'{phrase}' is not in: {}", message.as_ref());
    }
}
